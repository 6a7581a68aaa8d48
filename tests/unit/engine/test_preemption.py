from random import Random

import pytest

from berth.engine.cycle import decide
from berth.engine.instructions import ClearNomination
from berth.engine.preemption import find_remedy
from berth.framework.verdicts import Preemption
from tests.support.churn import NODE_NAMES, random_node, random_pod
from tests.support.engine import Harness, parsed, with_args
from tests.support.manifests import node, pod
from tests.support.preemption import STRICT, URGENT, WEB, budget, low
from tests.support.rules import ZONE, apart, near, term, terminating, with_status

FULL = low("wall", "b", 4, priority=99)
CASES = {
    "the youngest goes": ([low("old", "a"), low("young", "a", day=2), FULL], URGENT, "young"),
    "priority beats age": ([low("x", "a"), low("y", "a", priority=1, day=2), FULL], URGENT, "x"),
    "a small pod is reprieved after a big one is not": (
        [low("big", "a", 3, priority=1), low("small", "a", 1), FULL],
        URGENT,
        "big",
    ),
    "equal priority is safe": ([low("x", "a", 4, priority=10), FULL], URGENT, ""),
    "nothing goes if that is not enough": (
        [low("x", "a", 1), low("y", "a", 3, priority=10), FULL],
        URGENT,
        "",
    ),
    "preemptionPolicy Never": (
        [low("x", "a", 4), FULL],
        pod("urgent", cpu=2, priority=10, preemptionPolicy="Never"),
        "",
    ),
    "the node with the lowest top victim": (
        [low("x", "a", 4, priority=2), low("y", "b", 4, priority=1)],
        URGENT,
        "y",
    ),
    "then fewer victims": (
        [*(low(f"x{i}", "a", 1) for i in range(4)), low("y", "b", 4)],
        URGENT,
        "y",
    ),
    "then the latest start": ([low("x", "a", 4, day=2), low("y", "b", 4)], URGENT, "x"),
    "a budget comes before priority": (
        [low("x", "a", 4, labels=WEB), low("y", "b", 4, priority=5), budget(0)],
        URGENT,
        "y",
    ),
    "a budget gives its pod the first reprieve": (
        [low("old", "a"), low("young", "a", day=2, labels=WEB), budget(0), FULL],
        URGENT,
        "old",
    ),
    "a budget is broken as a last resort": (
        [low("x", "a", 4, labels=WEB), budget(0), FULL],
        URGENT,
        "x",
    ),
    "only the port's user goes": (
        [low("x", "a", 1, host_port=80), low("y", "a", 1, day=2), FULL],
        pod("urgent", cpu=1, priority=10, host_port=80),
        "x",
    ),
    "a rival on another node of the zone is out of reach": (
        [low("x", "a", 4), low("rival", "b", 4, priority=99, labels=WEB)],
        pod("urgent", cpu=2, priority=10, affinity=apart(term(WEB, ZONE))),
        "",
    ),
    "the pod that it must be near is not evicted": (
        [low("x", "a", 4, labels=WEB), FULL],
        pod("urgent", cpu=2, priority=10, affinity=near(term(WEB))),
        "",
    ),
}


@pytest.mark.parametrize(("cluster", "preemptor", "victims"), CASES.values(), ids=CASES)
def test_victims(cluster, preemptor, victims):
    harness = Harness(*(node(name, labels={ZONE: "z"}) for name in "ab"), *cluster, preemptor)
    assert harness.binds() == {}
    assert harness.evicted() == victims.split()
    assert bool(harness.report("urgent").nominated_node) == bool(victims)


@pytest.fixture
def preempting():
    harness = Harness(node("a"), low("x", "a", 4), pod("urgent", cpu=3, priority=10))
    harness.run()
    assert harness.evicted() == ["x"]
    return harness


def test_the_freed_room_is_held_against_equal_priority(preempting):
    preempting.apply(pod("peer", cpu=2, priority=10, preemptionPolicy="Never"), pod("tiny", cpu=1))
    preempting.run()
    assert preempting.delete(low("x", "a")).binds() == {"urgent": "a", "tiny": "a"}


def test_a_nominee_keeps_out_a_pod_that_it_would_clash_with():
    nominee = pod("o", priority=1, host_port=80, schedulerName="other")
    harness = Harness(node("a", cpu=64), node("b"), with_status(nominee, nominatedNodeName="a"))
    assert harness.apply(pod("p", cpu=1, host_port=80)).binds() == {"p": "b"}
    assert harness.apply(pod("q", priority=2, host_port=80)).binds() == {"q": "a"}


def test_nothing_more_is_evicted_while_the_watch_has_yet_to_show_the_deletion(preempting):
    preempting.apply(node("b"), low("y", "b", 4, day=9), low("x", "a", 4), node("a", labels=WEB))
    preempting.run(400)
    assert preempting.evicted() == ["x"]
    assert preempting.report("urgent").nominated_node == "a"


def test_a_nomination_survives_a_restart():
    nominee = with_status(URGENT, nominatedNodeName="a")
    victim = terminating(low("x", "a", 4))
    harness = Harness(node("a"), node("b"), victim, low("y", "b", 4, day=9), nominee)
    harness.apply(pod("greedy", cpu=4)).run()
    assert harness.evicted() == []
    assert harness.delete(victim).binds() == {"urgent": "a"}


def test_a_former_leader_follows_the_nominations_of_its_successor(preempting):
    preempting.scheduler.stand_by()
    preempting.apply(node("b"), with_status(URGENT, nominatedNodeName="b"))
    assert preempting.cluster.holds.node_of(parsed(URGENT).uid) == "b"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda harness: harness.delete(node("a")),
        lambda harness: harness.apply(node("a", unschedulable=True)),
        lambda harness: harness.apply(low("intruder", "a", 2, priority=99)),
    ],
    ids=["node deleted", "node cordoned", "room taken for good"],
)
def test_a_useless_nomination_is_cleared_at_once(preempting, spoil):
    spoil(preempting).run()
    assert preempting.report("urgent").nominated_node == ""
    assert not preempting.cluster.holds


def test_a_higher_preemptor_takes_over_the_node(preempting):
    instructions = preempting.apply(pod("boss", cpu=4, priority=20)).run()
    assert [i.pod.name for i in instructions if isinstance(i, ClearNomination)] == ["urgent"]
    assert preempting.evicted() == ["x"]
    assert preempting.delete(low("x", "a")).binds() == {"boss": "a"}


def test_a_failed_eviction_is_reported_and_tried_again(preempting):
    preempting.scheduler.eviction_failed(parsed(URGENT), [parsed(low("x", "a"))], "forbidden")
    preempting.run()
    report = preempting.report("urgent")
    assert (report.message, report.nominated_node) == ("preemption: forbidden", "")
    preempting.run(1)
    assert preempting.evicted() == ["x", "x"]


def test_the_preemptor_backs_off_when_another_scheduler_refills_the_room(preempting):
    for pause in (2, 4, 8):
        before = preempting.evicted()
        refill = low(f"refill{pause}", "a", 4, schedulerName="other")
        preempting.delete(low(before[-1], "a")).apply(refill).run()
        assert f"backing off for {pause}s" in preempting.report("urgent").message
        assert preempting.report("urgent").nominated_node == ""
        preempting.run(pause - 0.5)
        assert preempting.evicted() == before
        preempting.run(0.5)
        assert preempting.evicted() == [*before, f"refill{pause}"]


def test_only_evict_own_pods():
    harness = Harness(
        node("a"),
        low("ours", "a", priority=5),
        low("theirs", "a", schedulerName="other"),
        URGENT,
        pod("second", cpu=2, priority=10),
        profile=with_args("DefaultPreemption", onlyEvictOwnPods=True),
    )
    harness.run()
    assert harness.evicted() == ["ours"]


@pytest.mark.parametrize("selector", [None, {}], ids=["by label", "every pod"])
def test_a_budget_that_is_never_broken_delays_preemption_until_it_allows_one(selector):
    victim = low("x", "a", 4, labels=WEB)
    harness = Harness(node("a"), victim, budget(0, selector), URGENT, profile=STRICT)
    harness.run()
    assert harness.evicted() == []
    assert "PodDisruptionBudget" in harness.report("urgent").message
    harness.apply(budget(1, selector)).run()
    assert harness.evicted() == ["x"]


def test_two_preemptors_cannot_spend_the_same_disruption():
    victims = [low(name, name, 4, labels=WEB) for name in "ab"]
    preemptors = [pod(f"p{i}", cpu=4, priority=10) for i in range(2)]
    harness = Harness(node("a"), node("b"), *victims, budget(1), *preemptors, profile=STRICT)
    harness.run()
    assert len(harness.evicted()) == 1


def victims_by_trial_alone(harness, preemptor, node_name):
    """The reprieve rule as upstream states it, with every filter run at every step."""
    cluster = harness.cluster
    node = cluster.nodes.only(cluster.nodes.position(node_name))
    suspects = [each for each in cluster.pods_on(node_name) if each.priority < preemptor.priority]
    victims = set()
    with cluster.trial():
        for each in suspects:
            cluster.remove(each.uid)
        for each in sorted(suspects, key=lambda each: -each.priority):
            cluster.place(each)
            if harness.profile.check(preemptor, node).findings:
                victims.add(cluster.remove(each.uid).uid)
        assert not harness.profile.check(preemptor, node).findings
    return victims


def test_the_arithmetic_shortcut_picks_the_same_victims_as_a_full_trial():
    plans = 0
    for seed in range(40):
        random = Random(seed)
        harness = Harness(*(random_node(random) for _ in range(8)))
        for i in range(24):
            harness.apply(random_pod(random, f"o{i}", priority=i, nodeName=NODE_NAMES[i % 6]))
        for _ in range(5):
            preemptor = parsed(random_pod(random, "p", priority=random.randrange(30)))
            decision = decide(harness.profile, preemptor, random)
            plan = decision.node_name or find_remedy(harness.profile, preemptor, decision.diagnosis)
            if isinstance(plan, Preemption):
                plans += 1
                expected = victims_by_trial_alone(harness, preemptor, plan.node_name)
                assert {victim.uid for victim in plan.victims} == expected
    assert plans > 40


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"host_port": 80}, "didn't have free ports"),
        ({"affinity": apart(term(WEB))}, "didn't match pod anti-affinity rules"),
    ],
)
def test_a_clash_with_a_nominee_is_found_on_every_node(rules, reason):
    nominee = pod("nominee", cpu=1, labels=WEB, schedulerName="other", **rules)
    harness = Harness(node("a"), node("b"), node("c"), with_status(nominee, nominatedNodeName="a"))
    harness.apply(low("x", "a", 2))  # It makes a the worst node, which is never about to be chosen.
    assert harness.fitting(pod("p", cpu=1, **rules)) == ["b", "c"]
    [(found, count)] = harness.diagnose(pod("p", cpu=1, **rules)).reasons().items()
    assert (reason in found, count) == (True, 1)
