"""A team's min: taking it back, and keeping it."""

import pytest

from tests.support.engine import Harness, with_args
from tests.support.manifests import manifest, node
from tests.support.quotas import GPU, quota, team_pod
from tests.support.rules import terminating

NODE = node("n", cpu=8, resources={GPU: 4})
HALVES = [quota("a", min=4), quota("b", min=4)]


def running(*sizes, team="a", **fields):
    return [team_pod(f"{team}{n}", cpu, on="n", **fields) for n, cpu in enumerate(sizes)]


# The last object is the pod that needs room.
VICTIMS = {
    "a borrower, whatever its priority": (
        [*HALVES, *running(4, 4, priority=99), team_pod("b", 4)],
        ["a1"],
    ),
    "the borrower's least important pod": (
        [
            *HALVES,
            team_pod("a0", 4, on="n"),
            team_pod("a1", 4, on="n", priority=1),
            team_pod("b", 4),
        ],
        ["a0"],
    ),
    "no more than is needed": ([*HALVES, *running(2, 2, 2, 2), team_pod("b", 2)], ["a3"]),
    "a large pod, when the small one would not do": (
        [*HALVES, *running(7, 1), team_pod("b", 4)],
        ["a0"],
    ),
    "a team with no min borrows everything": (
        [quota("a", max=8), quota("b", min=8), *running(4, 4), team_pod("b", 8)],
        ["a0", "a1"],
    ),
    "not for a pod that would borrow": ([*HALVES, *running(4, 4), team_pod("b", 5)], []),
    "not if a victim would return within its min": (
        [quota("a", min=4), quota("b", min=6), *running(4, 4), team_pod("b", 6)],
        [],
    ),
    "not from a namespace without a quota": (
        [*HALVES, *running(8, team="z"), team_pod("b", 4)],
        [],
    ),
    "not a system pod": ([*HALVES, *running(8, priority=2_000_000_000), team_pod("b", 4)], []),
    "not for a pod that never preempts": (
        [*HALVES, *running(8), team_pod("b", 4, preemptionPolicy="Never")],
        [],
    ),
    "not from a team with an invalid quota": (
        [quota("a", min="-1"), quota("b", min=4), *running(8), team_pod("b", 4, priority=9)],
        [],
    ),
    "GPUs, by a min that names only them": (
        [
            *(quota(team, min={GPU: 2}) for team in "ab"),
            *running(1, 1, gpus=2),
            team_pod("b", gpus=2),
        ],
        ["a1"],
    ),
    "no GPUs from a team that borrows only CPU": (
        [
            *(quota(team, min={"cpu": 1, GPU: 4}) for team in "ab"),
            *running(2, 2, gpus=2),
            team_pod("b", gpus=2),
        ],
        [],
    ),
    "borrowers before the team's own lesser pods": (
        [*HALVES, *running(6), *running(2, team="b"), team_pod("b", 2, priority=9)],
        ["a0"],
    ),
    "priority does not break a guarantee": (
        [*HALVES, *running(4), *running(4, team="b", priority=9), team_pod("b", 4, priority=9)],
        [],
    ),
    "nor from a namespace without a quota": (
        [*HALVES, *running(4), *running(4, team="b"), team_pod("z", 1, priority=9)],
        [],
    ),
    "priority takes what is borrowed": (
        [*HALVES, *running(4, 4), team_pod("z", 4, priority=9)],
        ["a1"],
    ),
    "and no more": ([*HALVES, *running(4, 4), team_pod("z", 8, priority=9)], []),
    "but a system pod takes what it needs": (
        [*HALVES, *running(4, 4), team_pod("z", 8, priority=2_000_001_000)],
        ["a0", "a1"],
    ),
    "a team does not swap a guaranteed pod for a borrower": (
        [*HALVES, *running(2), *running(4, team="b"), team_pod("b", 6, priority=9)],
        [],
    ),
    "priority rules within a team": (
        [*HALVES, *running(4), *running(4, team="b"), team_pod("b", 4, priority=9)],
        ["b0"],
    ),
}


@pytest.mark.parametrize(("objects", "victims"), VICTIMS.values(), ids=VICTIMS)
def test_victims(objects, victims):
    harness = Harness(NODE, *objects)
    assert harness.binds() == {}
    assert sorted(harness.evicted()) == victims


@pytest.mark.parametrize("priority", [0, 100])
@pytest.mark.parametrize("sizes", [[4], [1, 1, 1, 1]], ids=str)
@pytest.mark.parametrize("recreated_early", [True, False])
def test_a_victim_that_is_recreated_does_not_get_the_room_back(priority, sizes, recreated_early):
    victim, again = (
        team_pod("a0", 4, on="n", priority=priority),
        team_pod("a1", 4, priority=priority),
    )
    wanted = [team_pod(f"b{n}", cpu) for n, cpu in enumerate(sizes, start=1)]
    harness = Harness(NODE, quota("a", min=3), quota("b", min=5), victim, team_pod("b0", on="n"))
    bound = harness.apply(*wanted).binds()
    if recreated_early:
        bound |= harness.apply(again).binds(60)
    bound |= harness.delete(victim).apply(again).binds()
    assert bound | harness.binds(600) == {each["metadata"]["name"]: "n" for each in wanted}
    assert harness.evicted() == ["a0"]


def test_reclaimed_room_is_kept_across_a_restart():
    nominee = team_pod("b0", 4) | {"status": {"nominatedNodeName": "n"}}
    harness = Harness(
        NODE, team_pod("a1", 4, priority=9), nominee, *running(4, priority=9), *HALVES
    )
    assert (harness.binds(), harness.evicted()) == ({"b0": "n"}, [])


def test_a_reclaimed_port_is_kept_too_and_let_go_with_the_nominee():
    nominee = team_pod("b0", 4, host_port=80, schedulerName="other")
    nominee["status"] = {"nominatedNodeName": "n"}
    rivals = [team_pod("a0", host_port=80, priority=9), team_pod("a1", priority=9)]
    harness = Harness(NODE, *HALVES, nominee, *rivals)
    assert harness.binds() == {"a1": "n"}
    assert "1 node(s) had room kept for a team's guaranteed quota" in harness.report("a0").message
    assert harness.delete(nominee).binds() == {"a0": "n"}


def test_one_victim_serves_several_pods():
    full = [team_pod("a0", 8, on="n"), team_pod("a1", 8, on="m")]
    wanted = [team_pod(f"b{n}") for n in range(6)]
    harness = Harness(NODE, node("m", cpu=8), quota("a"), quota("b", min=4), *full, *wanted)
    harness.run()
    assert len(harness.evicted()) == 1
    assert sum(bool(harness.report(f"b{n}").nominated_node) for n in range(6)) == 4


RECLAIM_BECOMES_POSSIBLE = {
    "min is raised": ([quota("b", min=1), *running(4, 4)], lambda h: h.apply(quota("b", min=4))),
    "the holder starts to borrow": (
        [*running(4), *running(4, team="z")],
        lambda h: h.apply(team_pod("a9", 4, on="elsewhere")),
    ),
    "an untouchable pod leaves": (
        [quota("a"), *running(2), *running(5, 1, team="z")],
        lambda h: h.delete(team_pod("z0")).apply(team_pod("z9", 2, on="n")),
    ),
    "a teammate elsewhere leaves": (
        [*running(4, 4), team_pod("b9", on="elsewhere")],
        lambda h: h.delete(team_pod("b9")),
    ),
    "the node is uncordoned": (
        [*running(4, 4), node("n", cpu=8, unschedulable=True)],
        lambda h: h.apply(NODE),
    ),
}


@pytest.mark.parametrize(
    ("objects", "change"), RECLAIM_BECOMES_POSSIBLE.values(), ids=RECLAIM_BECOMES_POSSIBLE
)
def test_a_waiting_pod_reclaims_as_soon_as_it_can(objects, change):
    harness = Harness(NODE, *HALVES, *objects, team_pod("b", 4))
    assert (harness.binds(), harness.evicted()) == ({}, [])
    change(harness).run()
    assert (len(harness.evicted()), harness.report("b").nominated_node) == (1, "n")


def test_a_team_with_a_terminating_pod_is_judged_without_it():
    leaving = terminating(team_pod("a9", 4, on="elsewhere"))
    harness = Harness(NODE, *HALVES, leaving, *running(4), *running(4, team="z"), team_pod("b", 4))
    assert (harness.binds(), harness.evicted()) == ({}, [])


@pytest.mark.parametrize("strict", [True, False])
def test_only_evict_own_pods(strict):
    profile = with_args("DefaultPreemption", onlyEvictOwnPods=strict)
    borrowers = running(8, schedulerName="other")
    harness = Harness(NODE, *HALVES, *borrowers, team_pod("b", 4), profile=profile)
    harness.run()
    assert harness.evicted() == ([] if strict else ["a0"])


def test_never_break_disruption_budgets():
    def budget(allowed):
        fields = {"spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed}}
        return manifest("policy/v1", "PodDisruptionBudget", "all", namespace="a", **fields)

    profile = with_args("DefaultPreemption", neverBreakDisruptionBudgets=True)
    harness = Harness(NODE, *HALVES, *running(8), budget(0), team_pod("b", 4), profile=profile)
    assert (harness.binds(), harness.evicted()) == ({}, [])
    assert "PodDisruptionBudget protects" in harness.report("b").message
    harness.apply(budget(1)).run()
    assert harness.evicted() == ["a0"]


def test_a_borrower_keeps_the_room_that_it_made_when_a_guaranteed_teammate_fits_beside_it():
    placed = [team_pod("a0", 4, on="n"), team_pod("a1", 4, on="m")]
    harness = Harness(node("n"), node("m"), quota("a", min=5), *placed)
    harness.apply(team_pod("a-big", 3, priority=10), team_pod("a-small", 1, priority=5)).run()
    [victim] = harness.evicted()
    assert harness.delete(team_pod(victim)).binds(60).keys() == {"a-big", "a-small"}
    assert harness.evicted() == [victim]
