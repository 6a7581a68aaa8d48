"""Gangs and preemption are planned in trials, in which no extender may be asked."""

import pytest

import berth
from berth.planning.forecast.starts import NOT_ASKED
from berth.testing import Cluster
from tests.support import forecasts
from tests.support.engine import with_args
from tests.support.explaining import explained
from tests.support.extenders import (
    SHARE,
    URL,
    Booking,
    Extended,
    Script,
    accepting,
    pod_name,
    section,
    sharing,
)
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.preemption import low
from tests.support.rebalancing import Rebalanced, replicas
from tests.support.views import gpu_node

NODES = [node(name) for name in "abc"]


def shared_gang(size, **fields):
    return gang("g", size, requests={SHARE: 1}, **fields)


def test_each_member_is_asked_about_once_and_goes_where_it_is_booked():
    script = Script(filter=(booking := Booking(a=1, c=2)))
    assert Extended(script, *NODES, *shared_gang(3)).binds() == booking.booked
    assert sorted(booking.booked.values()) == ["a", "c", "c"]
    assert len(script.calls) == 3


def test_a_member_is_not_offered_the_room_of_another():
    script = Script(filter=Booking(a=9, b=9, c=9))
    assert sorted(Extended(script, *NODES, *shared_gang(3, cpu=3)).binds().values()) == [*"abc"]


def test_members_swap_nodes_if_the_extender_wants_them_to():
    for wanted in ({"g-0": "a", "g-1": "b"}, {"g-0": "b", "g-1": "a"}):
        script = Script(filter=lambda body, on=wanted: accepting(on[pod_name(body)])(body))
        assert Extended(script, *NODES[:2], *shared_gang(2, cpu=3)).binds() == wanted


@pytest.mark.parametrize("reply", [Booking(a=1, b=1), (500, "")], ids=["refuses", "fails"])
def test_a_gang_whose_member_is_turned_down_binds_nobody_and_takes_no_room(reply):
    permitted = []

    class Permits(berth.Plugin):
        def permit(self, pod, node_name):
            permitted.append(pod.name)

    engine = Extended(Script(filter=reply), *NODES, *shared_gang(3), plugins=[Permits])
    assert (engine.binds(), engine.cluster.pods, permitted) == ({}, {}, [])
    messages = " ".join(engine.why_pending(f"g-{i}") for i in range(3))
    assert ("3 no share left" if callable(reply) else "returned 500") in messages
    engine.script.replies["filter"] = Booking(a=3)
    assert len(engine.apply(node("d")).binds(11)) == 3


def test_a_refused_gang_is_not_asked_about_again_until_something_changes():
    engine = Extended(Script(filter=accepting()), *NODES, *shared_gang(2))
    for _ in range(5):
        engine.run(11)
    assert len(engine.script.calls) == 1


def test_a_gang_that_is_refused_node_after_node_gives_up():
    nodes = [node(f"n{i}") for i in range(12)]
    engine = Extended(Script(filter=accepting()), *nodes, *shared_gang(12, cpu=3))
    assert engine.binds() == {}
    assert "Gang default/g cannot start" in engine.why_pending("g-0")


@pytest.mark.parametrize("rack", [0, 7])
def test_a_gang_that_must_stay_together_tries_each_domain(rack):
    nodes = [node(f"n{i}", labels={"rack": f"r{i}"}) for i in range(8)]
    members = shared_gang(2, annotations={"berth.scheduler/topology-key": "rack"})
    engine = Extended(Script(filter=Booking(**{f"n{rack}": 2})), *nodes, *members)
    assert list(engine.binds().values()) == [f"n{rack}"] * 2


def test_an_error_for_a_spare_member_stops_no_other():
    def reply(body):
        return {"Error": "bad pod"} if pod_name(body) == "g-1" else accepting("a")(body)

    engine = Extended(Script(filter=reply), *NODES, *shared_gang(3, min_member=2))
    assert engine.binds().keys() == {"g-0", "g-2"}


def test_a_gang_does_not_pass_a_more_urgent_pod_in_line():
    engine = Extended(Script(filter=accepting("a")), node("a"), sharing("first"), slow=True)
    engine.run()
    engine.apply(*shared_gang(2)).run()
    engine.apply(sharing("urgent", priority=9)).run()
    engine.slow = False
    assert list(engine.binds()) == ["first", "urgent", "g-0", "g-1"]


def test_a_gang_keeps_its_turn_through_a_plan_of_several_slices():
    class Laborious(berth.Plugin):
        def filter(self, pod, nodes):
            engine.now += 0.011 * pod.name.startswith("g-")
            return ()

    members = shared_gang(3, priority=9)
    engine = Extended(Script(filter=accepting()), node("a"), *members, plugins=[Laborious])
    engine.run()
    engine.script.replies["filter"], engine.slow = accepting("a"), True
    engine.apply(sharing("first"), sharing("last")).run()
    engine.apply(node("b")).run(20)
    engine.slow = False
    assert list(engine.binds()) == ["first", "g-0", "g-1", "g-2", "last"]


def test_bookings_are_cancelled_when_a_gang_gives_up_and_only_then():
    cancelled = []

    class Books(berth.Plugin):
        async def filter(self, pod, nodes):
            yield berth.Rejection("no", nodes.mask(pod.name == "g-2"))

        async def cancel_booking(self, pod, api):
            cancelled.append(pod.name)

    cluster = Cluster(node("a"), *gang("g", 3), pod("p"), plugins=[Books])
    assert (cluster.schedule(), sorted(cancelled)) == ({"p": "a"}, ["g-0", "g-1"])


def test_a_gang_starts_without_the_members_that_it_can_spare():
    engine = Extended(Script(filter=Booking(a=2)), *NODES, *shared_gang(4, min_member=2))
    assert list(engine.binds().values()) == ["a", "a"]


def test_a_gang_that_waits_for_an_extender_gives_way_to_an_urgent_pod():
    engine = Extended(Script(filter=accepting("a")), node("a"), *shared_gang(2, cpu=2), slow=True)
    engine.run()
    assert engine.apply(pod("urgent", cpu=4, priority=9)).binds() == {"urgent": "a"}
    assert (engine.answer().binds(), engine.evicted()) == ({}, [])


FULL = [*NODES, *(low(f"on-{n}", n, 4, priority) for priority, n in enumerate("abc"))]
URGENT = sharing("urgent", cpu=4, priority=10)


def keeping(*names, **changed):
    def reply(body):
        sent = body["NodeNameToMetaVictims"]
        kept = {name: sent[name] for name in names if name in sent}
        kept |= {
            n: {"pods": [{"uid": f"Pod/default/{v}"} for v in vs]} for n, vs in changed.items()
        }
        return {"NodeNameToMetaVictims": kept}

    return reply


REVIEWS = {
    "all may go": (keeping(*"abc"), ["on-a"]),
    "the cheapest may not": (keeping(*"bc"), ["on-b"]),
    "none may": (keeping(), []),
    "it adds a victim": (keeping(c=["on-c", "idle"]), ["on-c", "idle"]),
    "it adds one that outranks the pod": (keeping("b", a=["on-a", "vital"]), ["on-b"]),
    "it leaves too few": (keeping(c=["idle"]), []),
}


@pytest.mark.parametrize(("reply", "victims"), REVIEWS.values(), ids=REVIEWS)
def test_the_preempt_verb_narrows_the_candidates(reply, victims):
    others = low("idle", "c", 0), low("vital", "a", 0, priority=99)
    engine = Extended(script := Script(preempt=reply), *FULL, *others, URGENT)
    engine.run()
    assert engine.evicted() == victims
    [(_, body)] = script.calls
    assert body["NodeNameToMetaVictims"]["b"] == {
        "Pods": [{"UID": "Pod/default/on-b"}],
        "NumPDBViolations": 0,
    }
    assert victims or f"refused by extender {URL}" in engine.why_pending("urgent")


@pytest.mark.parametrize("reply", [keeping(z=["on-a"]), keeping(a=["on-b"]), b"[", (500, "")])
def test_a_faulty_review_evicts_nobody(reply):
    engine = Extended(Script(preempt=reply), *FULL, URGENT)
    engine.run()
    assert (engine.evicted(), engine.report("urgent").reason) == ([], "SchedulerError")


def test_victims_are_checked_again_after_the_review():
    engine = Extended(Script(preempt=keeping(*"ab")), *FULL, URGENT, slow=True)
    engine.run()
    engine.apply(node("a", unschedulable=True)).answer().run()
    assert engine.evicted() == ["on-b"]


def test_a_gangs_victims_are_reviewed_too():
    script = Script(preempt=keeping(*"bc"), filter=accepting(*"abc"))
    engine = Extended(script, *FULL, *shared_gang(2, cpu=4, priority=10))
    engine.run()
    assert (sorted(engine.evicted()), script.asked()) == (["on-b", "on-c"], [])


def test_members_whose_first_choice_is_refused_find_victims_of_their_own():
    victims = [low(f"{n}{i}", n, priority=rank) for rank, n in enumerate("ab") for i in (1, 2)]
    members = shared_gang(2, cpu=2, priority=10)
    engine = Extended(Script(preempt=keeping("b")), *NODES[:2], *victims, *members)
    engine.run()
    assert sorted(engine.evicted()) == ["b1", "b2"]


def test_a_pod_that_is_refused_the_room_that_it_made_does_not_evict_again_at_once():
    engine = Extended(Script(filter=accepting()), *FULL, URGENT)
    engine.run()
    engine.delete(FULL[3]).run()
    assert engine.evicted() == ["on-a"]
    assert "backing off for 2s, because an extender" in engine.why_pending("urgent")


def test_nothing_is_evicted_where_the_filter_has_said_no():
    objects = node("a"), node("b"), low("small", "a", 1), low("large", "b", 4)
    engine = Extended(Script(filter=accepting("b")), *objects, sharing("p", cpu=2, priority=5))
    engine.run()
    assert (engine.evicted(), engine.script.asked()) == (["large"], [("p", ["a"])])


CONFIG = {"extenders": [section()]}


@pytest.mark.parametrize(("target", "names"), [(sharing("p"), [f"extender {URL}"]), (pod("p"), [])])
def test_explain_says_what_it_did_not_ask(target, names):
    answer = explained(target, node("a"), config=CONFIG)
    assert (answer["fits"], [each["name"] for each in answer["notEvaluated"]]) == (True, names)


def test_a_forecast_gives_no_time_that_rests_on_an_extender():
    objects = gpu_node("a"), sharing("p"), pod("plain")
    starts = forecasts.starts_of(*objects, config=CONFIG)
    assert starts == {"p": (NOT_ASKED, NOT_ASKED), "plain": (0, 0)}


def test_rebalancing_leaves_the_pods_of_an_extender():
    pods = replicas("web", "aaa", requests={SHARE: 1})
    profile = with_args("NodeResourcesFit", ignoredResources=[SHARE])
    assert Rebalanced(*NODES, *pods, profile=profile, holding=True).moves()
    plan = Rebalanced(*NODES, *pods, config=CONFIG, holding=True).plan()
    assert (plan.moves, "cannot be asked" in plan.spared["default/web-0"]) == ([], True)
