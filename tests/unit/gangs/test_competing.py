"""Gangs against each other and against single pods: preemption, holds and lost members."""

import pytest

from berth.engine.instructions import Bind, Report
from berth.framework.plugin import Plugin
from berth.model.groups import TOPOLOGY_KEY
from tests.support.engine import Harness, with_args
from tests.support.gangs import gang, in_phase, member, pod_group
from tests.support.manifests import manifest, node, pod

NODES = [node(name, cpu=4) for name in "abcd"]


def filler(name, on, cpu=4, **fields):
    return pod(name, cpu=cpu, nodeName=on, **fields)


def nominations(harness):
    return {i.nominated_node for i in harness.instructions if isinstance(i, Report)} - {""}


def test_gangs_created_alternately_do_not_deadlock():
    first, second = gang("x", 3), gang("y", 3)
    blocker = filler("blocker", "a")
    harness = Harness(NODES[0], blocker)
    for pair in zip(first, second, strict=True):
        harness.apply(*pair).run(1)
    assert harness.delete(blocker).binds().keys() == {"x-0", "x-1", "x-2"}
    assert harness.binds(1000) == {}
    assert harness.delete(*first).binds().keys() == {"y-0", "y-1", "y-2"}


def test_nothing_is_evicted_for_a_gang_that_would_not_fit():
    harness = Harness(*NODES[:2], filler("p", "a"), filler("q", "b"))
    assert harness.apply(*gang("g", 3, cpu=4, priority=10)).binds() == {}
    assert (harness.evicted(), nominations(harness)) == ([], set())


def test_victims_are_evicted_once_and_the_gang_waits_for_the_last():
    victims = [filler("p", "a"), filler("q", "b")]
    harness = Harness(*NODES[:3], *victims, *gang("g", 3, cpu=4, priority=10))
    assert harness.binds() == {}
    assert nominations(harness) == {"a", "b", "c"}
    assert harness.delete(victims[0]).apply(pod("small", cpu=1, priority=10)).binds() == {}
    assert harness.delete(victims[1]).binds().keys() == {"g-0", "g-1", "g-2"}
    assert sorted(harness.evicted()) == ["p", "q"]


def test_nominations_are_cleared_when_the_plan_falls_through():
    harness = Harness(*NODES[:2], filler("p", "a"), *gang("g", 2, cpu=4, priority=10))
    harness.run()
    harness.delete(NODES[1]).run()
    assert [harness.report(f"g-{i}").nominated_node for i in range(2)] == ["", ""]
    assert not harness.cluster.holds


def running(name, on, **fields):
    return gang(name, len(on), on=on, cpu=4, **fields)


VICTIM_CASES = {
    "single pods before a gang": (
        [*running("x", "ab"), filler("p", "c"), filler("q", "d")],
        gang("g", 2, cpu=4, priority=10),
        ["p", "q"],
    ),
    "one gang, not half of two": (
        [*running("x", "ac"), *running("y", "bd", priority=1)],
        gang("g", 2, cpu=4, priority=10),
        ["x-0", "x-1"],
    ),
    "one large gang, not two small ones": (
        [node("e"), *running("x", "a"), *running("y", "b"), *running("z", "cde", priority=1)],
        gang("g", 3, cpu=4, priority=10),
        ["z-0", "z-1", "z-2"],
    ),
    "only as many as the minimum needs": (
        [filler(name, name, priority=i) for i, name in enumerate("abcd")],
        gang("g", 4, cpu=4, priority=10, min_member=2),
        ["a", "b"],
    ),
    "a single pod spares a gang": (
        [*running("x", "abc"), filler("p", "d")],
        [pod("high", cpu=4, priority=10)],
        ["p"],
    ),
    "a single pod spares a gang on the same node": (
        [*gang("x", 2, on="ab", cpu=2), filler("p", "a", cpu=2)],
        [pod("high", cpu=2, priority=10, nodeSelector={"kubernetes.io/hostname": "a"})],
        ["p"],
    ),
    "never a sibling": (
        running("g", "abcd", min_member=5),
        [member("g-4", "g", cpu=4, priority=10)],
        [],
    ),
    "never, by its policy": (
        [filler(name, name) for name in "abcd"],
        gang("g", 2, cpu=4, priority=10, preemptionPolicy="Never"),
        [],
    ),
}


@pytest.mark.parametrize(("placed", "pending", "victims"), VICTIM_CASES.values(), ids=VICTIM_CASES)
def test_choice_of_victims(placed, pending, victims):
    harness = Harness(*NODES, *placed, *pending)
    harness.run()
    assert sorted(harness.evicted()) == victims


def test_preemption_stays_in_the_cheapest_domain():
    nodes = [node(name, labels={"rack": name[0]}) for name in ("p0", "p1", "q0", "q1")]
    placed = [filler(name, name) for name in ("p0", "p1", "q0")]
    harness = Harness(*nodes, *placed)
    harness.apply(*gang("g", 2, cpu=4, priority=10, annotations={TOPOLOGY_KEY: "rack"})).run()
    assert harness.evicted() == ["q0"]


def test_a_large_gang_preempts_beyond_the_nearest_domain():
    nodes = [node(name, cpu=40, labels={"rack": name}) for name in "pq"]
    harness = Harness(*nodes, filler("peer", "p", cpu=1, priority=10), filler("low", "q", cpu=40))
    harness.apply(*gang("g", 40, priority=10, annotations={TOPOLOGY_KEY: "rack"})).run()
    assert harness.evicted() == ["low"]


def test_a_failed_plan_spends_no_disruption_budget():
    budget = manifest(
        "policy/v1",
        "PodDisruptionBudget",
        "one",
        spec={"selector": {"matchLabels": {"app": "x"}}},
        status={"disruptionsAllowed": 1},
    )
    harness = Harness(
        *NODES[:2],
        budget,
        *(filler(name, name, labels={"app": "x"}) for name in "ab"),
        profile=with_args("DefaultPreemption", neverBreakDisruptionBudgets=True),
    )
    harness.apply(*gang("g", 2, cpu=4, priority=10)).run()
    assert harness.evicted() == []
    harness.apply(pod("high", cpu=4, priority=10)).run()
    assert len(harness.evicted()) == 1


def test_a_lost_members_room_waits_for_its_replacement():
    members = gang("g", 4, on="aaaa")
    harness = Harness(NODES[0], *members, pod("eager", cpu=1))
    harness.run()
    assert harness.apply(in_phase(members[0], "Failed")).binds(5) == {}
    assert harness.apply(member("again", "g", cpu=1)).binds(5) == {"again": "a"}
    assert not harness.cluster.holds


RELEASE_CASES = {
    "the timeout passes": lambda harness, members: harness.run(21),
    "the job is deleted": lambda harness, members: harness.delete(*members[1:]).run(),
}


@pytest.mark.parametrize("release", RELEASE_CASES.values(), ids=RELEASE_CASES)
def test_a_lost_members_room_is_not_kept_for_ever(release):
    members = gang("g", 4, on="aaaa")
    group = pod_group("g", minMember=4, scheduleTimeoutSeconds=20)
    harness = Harness(NODES[0], group, *members, pod("eager", cpu=1))
    assert harness.delete(members[0]).binds() == {}
    release(harness, members)
    assert [i.pod.name for i in harness.instructions if isinstance(i, Bind)] == ["eager"]


def test_a_succeeded_members_room_is_free_at_once():
    members = gang("g", 4, on="aaaa")
    harness = Harness(NODES[0], *members, pod("eager", cpu=1))
    assert harness.apply(in_phase(members[0], "Succeeded")).binds() == {"eager": "a"}


def test_a_refused_bind_keeps_its_room_through_the_backoff():
    harness = Harness(NODES[0], *gang("g", 4), pod("eager", cpu=1))
    refused = harness.run()[0].pod
    harness.scheduler.bind_failed(refused, "403")
    assert harness.binds() == {}
    assert harness.binds(2) == {refused.name: "a"}


def test_after_a_restart_a_half_bound_gang_goes_first():
    harness = Harness(NODES[0], pod("eager", cpu=2), *gang("g", 4, on="aa"))
    assert harness.binds().keys() == {"g-2", "g-3"}


def test_a_half_bound_gang_collects_room_without_waiting():
    others = [filler(name, "a", cpu=1) for name in "pq"]
    harness = Harness(NODES[0], *others, pod("eager", cpu=1), *gang("g", 4, on="aa"))
    harness.run()
    assert harness.delete(others[0]).binds() == {}
    assert harness.delete(others[1]).binds().keys() == {"g-2", "g-3"}


def test_two_half_bound_gangs_do_not_split_the_room():
    others = [filler(name, "a", cpu=1) for name in "pq"]
    harness = Harness(node("a"), *others, *gang("x", 3, on="a"), *gang("y", 3, on="a"))
    harness.run()
    harness.delete(others[0]).run()
    assert harness.delete(others[1]).binds().keys() == {"x-1", "x-2"}


def test_a_half_bound_gang_does_not_hold_what_another_could_finish_with():
    other = filler("p", "a", cpu=2)
    harness = Harness(node("a", cpu=4), other, *gang("x", 4, on="a"), *gang("y", 3, on="a"))
    harness.run()
    assert harness.delete(other).binds().keys() == {"y-1", "y-2"}


def stream(harness, node_names, rounds):
    """Full nodes, on which the oldest small pod ends every ten seconds and another is waiting."""
    alive = [filler(f"old-{name}{i}", name, cpu=1) for i in range(4) for name in node_names]
    harness.apply(*alive)
    yield {}
    for i in range(rounds):
        binds = harness.apply(pod(f"new-{i}", cpu=1)).binds(10)
        binds |= harness.delete(*alive[:1]).binds()
        alive = alive[1:] + [pod(name) for name in binds if name.startswith("new")]
        yield binds


@pytest.mark.parametrize(("wait", "starts"), [(60, True), (10_000, False)])
def test_small_pods_do_not_starve_a_gang(wait, starts):
    harness = Harness(*NODES[:3], profile=with_args("Coscheduling", starvationWaitSeconds=wait))
    rounds = stream(harness, "abc", 25)
    next(rounds)
    harness.apply(*gang("g", 2, cpu=4))
    assert any("g-0" in binds for binds in rounds) == starts
    assert not nominations(harness)


def test_small_pods_do_not_starve_a_driver():
    harness = Harness(*NODES[:3])
    rounds = stream(harness, "abc", 25)
    next(rounds)
    harness.apply(pod_group("s", minResources={"cpu": 6}), member("driver", "s", cpu=1))
    assert any("driver" in binds for binds in rounds)


def starving(*manifests):
    harness = Harness(*NODES[:3], filler("p", "b", cpu=1), filler("q", "c", cpu=2), *manifests)
    harness.run()
    harness.run(61)
    return harness


def test_a_hold_leaves_other_nodes_alone_and_yields_to_higher_priority():
    harness = starving(*gang("g", 2, cpu=4))
    assert harness.apply(*(pod(f"s{i}", cpu=1) for i in range(3))).binds() == {"s0": "c", "s1": "c"}
    assert harness.apply(pod("high", cpu=4, priority=1)).binds()["high"] == "a"


def test_no_room_is_held_for_a_gang_that_can_never_fit():
    daemon = filler("daemon", "a", cpu=1)
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    assert not starving(*gang("g", 4, cpu=4)).cluster.holds
    assert not starving(daemon, *gang("g", 3, cpu=4)).cluster.holds


def test_the_oldest_gang_that_could_fit_holds_and_then_the_next():
    first = gang("x", 2, cpu=4)
    harness = starving(*gang("huge", 9, cpu=4), *first, *gang("y", 2, cpu=4))
    assert {each.pod.name for each in harness.cluster.holds.by_uid.values()} == {"x-0", "x-1"}
    harness.delete(*first).run()
    assert {each.pod.name for each in harness.cluster.holds.by_uid.values()} == {"y-0", "y-1"}


def test_a_hold_does_not_undo_a_placement_that_came_first():
    harness = Harness(*NODES[:2], pod("first", cpu=2), *gang("g", 2, cpu=4))
    first = next(each.pod for each in harness.run() if isinstance(each, Bind))
    harness.run(61)
    assert harness.cluster.holds
    assert harness.apply(node("tiny", cpu=1)).scheduler.still_fits(first)


def test_a_hold_does_not_keep_a_preemptor_from_the_room_it_made():
    victim = filler("victim", "a", cpu=2, priority=-1)
    harness = Harness(NODES[0], victim, filler("p", "a", cpu=2), pod("preemptor", cpu=2))
    harness.apply(*gang("g", 1, cpu=2, min_member=2), member("g-1", "g", cpu=0)).run()
    harness.run(61)
    assert len(harness.cluster.holds.by_uid) == 3
    assert harness.delete(victim).binds() == {"preemptor": "a"}


def test_gangs_that_are_slow_to_fail_leave_time_for_other_pods():
    class Slow(Plugin):
        def pre_filter(self, pod):
            harness.now += 0.1 * bool(pod.labels)

    gangs = [each for name in "uvwxyz" for each in gang(name, 2, cpu=4)]
    harness = Harness(NODES[0], *gangs, plugins=[Slow])
    harness.scheduler.slicer.seconds = 60  # Long enough for each plan.
    began = harness.now
    for i in range(200):
        harness.apply(filler(f"p{i}", "a", cpu=1)).delete(pod(f"p{i}")).run(0.5)
    assert harness.now - began < 100 / 0.7
    assert len(harness.apply(NODES[1]).binds(30)) == 2


def test_a_new_leader_reports_on_every_member_again():
    harness = Harness(NODES[0], *gang("g", 3, cpu=4))
    harness.run()
    harness.scheduler.take_over()
    assert len(harness.run()) == 3
