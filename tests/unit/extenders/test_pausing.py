"""An attempt pauses for an extender, and the cluster goes on changing."""

import asyncio
from random import Random

import pytest

import berth
from berth.testing import Cluster
from tests.support.extenders import (
    SHARE,
    URL,
    Booking,
    Extended,
    Script,
    accepting,
    section,
    sharing,
)
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.queues import queue, queued_pod


def slow(*manifests, reply=None, **options):
    script = Script(filter=reply or accepting(*"abc"))
    engine = Extended(script, *manifests, slow=True, **options)
    engine.run()
    return engine


def order_of(engine):
    placed = []
    while engine.in_flight:
        assert len(engine.in_flight) == 1
        placed += engine.answer().binds()
    return placed


def test_other_pods_go_on_and_one_call_is_in_flight():
    engine = slow(node("a"), sharing("first"), sharing("second"))
    assert engine.apply(pod("plain"), sharing("urgent", priority=5)).binds() == {"plain": "a"}
    assert order_of(engine) == ["first", "urgent", "second"]


def test_profiles_share_the_one_call():
    profiles = [{"schedulerName": "berth"}, {"schedulerName": "other"}]
    pods = sharing("p"), sharing("q", schedulerName="other")
    engine = slow(node("a"), *pods, config={"profiles": profiles})
    assert order_of(engine) == ["p", "q"]


def test_a_slow_extender_holds_up_no_other_extender():
    other = section(
        f"{URL}/other", managedResources=[{"name": "a.b/c", "ignoredByScheduler": True}]
    )
    objects = node("a"), sharing("p"), pod("q", requests={"a.b/c": 1})
    assert slow(*objects, extenders=[section(), other]).answer(1).binds() == {"q": "a"}


def test_queues_take_turns_at_an_extender():
    pods = [queued_pod(f"{q}-{i}", requests={SHARE: 1}) for q in "xy" for i in range(3)]
    engine = slow(node("a", cpu=8), queue("x"), queue("y"), *pods[:3])
    engine.apply(*pods[3:]).run()
    assert [name[0] for name in order_of(engine)][:4] in (list("xyxy"), list("xyyx"))


def test_room_that_is_taken_meanwhile_is_not_given_twice():
    engine = slow(node("a"), sharing("p", cpu=3))
    assert engine.apply(pod("plain", cpu=3)).binds() == {"plain": "a"}
    assert engine.answer().binds() == {}
    assert "Insufficient cpu" in engine.why_pending("p")


@pytest.mark.parametrize("change", ["cordon", "delete", "fill"])
def test_if_the_booked_node_is_lost_the_extender_is_asked_again(change):
    engine = slow(node("a"), node("b"), sharing("p", cpu=1), reply=Booking(a=1, b=1))
    if change == "delete":
        engine.delete(node("b")).apply(node("c"))  # It takes the same row.
    else:
        engine.apply(
            node("b", unschedulable=True) if change == "cordon" else pod("x", cpu=4, nodeName="b")
        )
    assert engine.answer().binds() == {}
    assert engine.answer().binds() == {"p": "a"}
    assert engine.script.asked()[0] == ("p", ["a", "b"])


def test_a_lower_priority_cannot_take_the_room_meanwhile():
    engine = slow(node("a"), sharing("p", cpu=3, priority=5))
    assert engine.apply(pod("low", cpu=3)).binds() == {}
    assert engine.answer().binds() == {"p": "a"}


def test_a_pod_that_has_waited_keeps_its_turn_for_freed_room():
    running = pod("running", cpu=4, nodeName="a")
    engine = slow(node("a"), running, sharing("older", cpu=4), pod("newer", cpu=4))
    assert engine.delete(running).binds(20) == {}
    assert engine.answer().binds() == {"older": "a"}


@pytest.mark.parametrize("reply", [accepting(), (500, "")], ids=["refuses", "fails"])
def test_a_hopeless_pod_holds_no_room_in_later_attempts(reply):
    engine = slow(node("a"), sharing("p", cpu=3, priority=5), reply=reply)
    engine.answer().run()
    engine.apply(node("a", labels={"new": "label"})).run(20)
    assert len(engine.in_flight) == 1
    assert engine.apply(pod("low", cpu=3)).binds() == {"low": "a"}


def test_the_extenders_own_edit_of_the_pod_does_not_void_its_answer():
    engine = slow(node("a"), sharing("p"))
    engine.apply(sharing("p", annotations={"booked": "a"}))
    assert (engine.answer().binds(), engine.in_flight) == ({"p": "a"}, [])


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_change_before_the_attempt_resumes_is_not_lost(is_answered):
    other = pod("other", nodeName="a")
    engine = slow(node("a"), other, sharing("p"), reply=accepting())
    (engine.answer().delete(other) if is_answered else engine.delete(other).answer()).run()
    assert len(engine.in_flight) == 1
    engine.answer().run(60)
    assert engine.in_flight == []


def test_a_call_for_a_deleted_pod_still_counts_until_it_ends():
    engine = slow(node("a"), sharing("p", priority=1), sharing("q"))
    engine.delete(sharing("p")).run()
    assert (len(engine.in_flight), bool(engine.cluster.holds.by_uid)) == (1, True)
    assert order_of(engine) == ["q"]
    assert (engine.cluster.holds.by_uid, engine.scheduler.answers) == ({}, {})


def test_an_answer_from_an_earlier_term_binds_nothing():
    engine = slow(node("a"), sharing("p"), *gang("g", 2, requests={SHARE: 1}))
    engine.scheduler.stand_by()
    assert (engine.cluster.pods, engine.cluster.holds.by_uid) == ({}, {})
    engine.scheduler.take_over()
    assert engine.answer().binds(20) == {}
    assert sorted(order_of(engine)) == ["g-0", "g-1", "p"]


def test_a_nominated_pod_is_offered_its_node_first_and_then_the_rest():
    nominee = sharing("p") | {"status": {"nominatedNodeName": "a"}}
    engine = Extended(Script(filter=accepting("b")), node("a"), node("b"), nominee)
    assert engine.binds() == {"p": "b"}
    assert engine.script.asked() == [("p", ["a"]), ("p", ["b"])]


class Lookup(berth.Plugin):
    async def filter(self, pod, nodes):
        await asyncio.sleep(0)
        yield berth.Rejection("node(s) were not in the inventory", ~nodes.matching({"in": "yes"}))


class Ranking(berth.Plugin):
    async def score(self, pod, nodes):
        return nodes.matching({"in": "yes"}) * 100


@berth.node_filter("were not in the inventory")
async def each_node(pod, node):
    return "in" in node.labels


@berth.array_filter("were not in the inventory")
async def all_nodes(pod, nodes):
    return nodes.matching({"in": "yes"})


@pytest.mark.parametrize("plugin", [Lookup, Ranking, each_node, all_nodes])
def test_a_users_plugin_may_be_async(plugin):
    nodes = [node("a"), node("b", labels={"in": "yes"}), node("c")]
    assert Cluster(*nodes, pod("p"), plugins=[plugin]).schedule() == {"p": "b"}


def test_users_filters_are_asked_about_many_pods_at_once_and_only_those_they_want():
    class Picky(Lookup):
        def applies_to(self, pod):
            return pod.name != "plain"

    engine = slow(node("a"), pod("p"), pod("q"), plugins=[Picky])
    assert (len(engine.in_flight), engine.apply(pod("plain")).binds()) == (2, {"plain": "a"})
    engine.answer().run()
    assert "1 node(s) were not in the inventory" in engine.why_pending("p")


@pytest.mark.parametrize(("answer", "cause"), [(None, "must yield"), (KeyError, "test_pausing.py")])
def test_a_users_mistake_fails_one_attempt(answer, cause):
    class Faulty(berth.Plugin):
        async def filter(self, pod, nodes):
            if answer:
                raise answer

    cluster = Cluster(node("a"), pod("p"), plugins=[Faulty])
    assert (cluster.schedule(), cause in cluster.why_pending("p")) == ({}, True)


@pytest.mark.parametrize("seed", range(40))
def test_random_histories_bind_only_what_was_booked_and_leave_nothing_behind(seed):
    random = Random(seed)
    booking = Booking(**{name: random.randint(0, 3) for name in "abc"})
    engine = slow(*map(node, "abc"), reply=booking, seed=seed)
    live, bound, gangs = {}, {}, {}

    def run(seconds=0):
        for name, node_name in engine.binds(seconds).items():
            assert name.startswith("plain") or booking.booked[name] == node_name
            bound[name] = node_name
            engine.apply(live[name] | {"spec": live[name]["spec"] | {"nodeName": node_name}})
        assert len(engine.in_flight) <= 1
        assert (engine.cluster.nodes.free("cpu") >= 0).all()
        assert all(len({name in bound for name in members}) == 1 for members in gangs.values())

    def remove(name):
        for each in gangs.pop(name.rpartition("-")[0], [name]):
            engine.delete(live.pop(each))
            bound.pop(each, None)

    for step in range(60):
        fields = {"cpu": random.randint(1, 3), "preemptionPolicy": "Never"}
        fields["priority"], new = random.randint(0, 1), []
        match random.choice("ssgpddaaaat"):
            case "s":
                new = [sharing(f"s{step}", **fields)]
            case "p":
                new = [pod(f"plain{step}", **fields)]
            case "g":
                new = gang(f"g{step}", random.randint(2, 3), requests={SHARE: 1}, **fields)
                gangs[f"g{step}"] = [each["metadata"]["name"] for each in new]
            case "d" if live:
                remove(random.choice(sorted(live)))
            case "a" if engine.in_flight:
                engine.answer()
        live |= {each["metadata"]["name"]: each for each in new}
        booking.booked = {name: on for name, on in booking.booked.items() if name in live}
        engine.apply(*new)
        run(random.choice([0, 0, 3]))

    # With room for all, every pod starts.
    booking.shares, engine.slow = dict.fromkeys("abc", 99), False
    engine.apply(*(node(name, cpu=999) for name in "abc"))
    for _ in range(3):
        run(11)
    assert bound.keys() == live.keys()
    assert not any((engine.cluster.holds, engine.scheduler.answers, engine.scheduler._pauses))
