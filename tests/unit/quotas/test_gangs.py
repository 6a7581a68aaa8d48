"""Gangs under quotas."""

import pytest

from tests.support.engine import Harness
from tests.support.gangs import gang, member
from tests.support.manifests import node
from tests.support.quotas import quota, team_pod

NODES = [node("n"), node("m")]
HALVES = [quota("a", min=4), quota("b", min=4)]


def test_a_gang_that_would_pass_max_binds_nothing_and_buys_no_node():
    harness = Harness(*NODES, quota("b", max=2), *gang("g", 3, namespace="b"))
    assert harness.binds() == {}
    assert {harness.report(f"g-{n}").reason for n in range(3)} == {"QuotaExceeded"}
    assert len(harness.apply(quota("b", max=3)).binds()) == 3


@pytest.mark.parametrize("size", [2, 40])
def test_a_gang_reclaims_for_all_its_members_and_keeps_the_room(size):
    borrowers = [team_pod(f"a{n}", 2, on=name, priority=9) for n, name in enumerate("nnmm")]
    members = gang("g", size, cpu=f"{4000 // size}m", namespace="b")
    harness = Harness(*NODES, *HALVES, *borrowers, *members)
    assert harness.binds() == {}
    victims = harness.evicted()
    assert len(victims) == 2
    bound = {}
    for name in victims:
        bound |= harness.delete(team_pod(name)).apply(team_pod(f"{name}x", 2, priority=9)).binds(30)
    assert (len(bound), {name[0] for name in bound}, harness.evicted()) == (size, {"g"}, victims)


def test_nothing_is_reclaimed_for_a_gang_that_min_does_not_cover():
    borrowers = [team_pod(f"a{n}", 2, on=name) for n, name in enumerate("nnmm")]
    members = gang("g", 3, cpu=2, namespace="b")
    harness = Harness(*NODES, quota("a"), quota("b", min=4), *borrowers, *members)
    assert (harness.binds(), harness.evicted()) == ({}, [])


@pytest.mark.parametrize("priority", [0, 9])
def test_a_borrowing_gang_does_not_hold_the_room_that_it_lost(priority):
    members = gang("g", 2, on="nm", cpu=4, namespace="a", priority=priority)
    harness = Harness(*NODES, *HALVES, *members, team_pod("b0", 4))
    harness.run()
    [victim] = [each for each in members if [each["metadata"]["name"]] == harness.evicted()]
    replacement = gang("g", 3, min_member=2, cpu=4, namespace="a", priority=priority)[2]
    assert list(harness.delete(victim).apply(replacement).binds()) == ["b0"]
    assert (harness.binds(600), sorted(harness.evicted())) == ({}, ["g-0", "g-1"])


@pytest.mark.parametrize("priority", [0, 9])
def test_room_held_for_a_starving_borrower_does_not_block_a_reclaim(priority):
    running = [team_pod("a0", 4, on="n", priority=9), team_pod("a1", 4, on="m", priority=9)]
    harness = Harness(
        *NODES, *HALVES, *running, *gang("g", 2, cpu=4, namespace="a", priority=priority)
    )
    assert harness.binds() | harness.binds(3600) == {}
    assert harness.cluster.holds
    harness.apply(team_pod("b0", 4)).run()
    [victim] = harness.evicted()
    assert list(harness.delete(team_pod(victim)).binds()) == ["b0"]


def test_nothing_is_reclaimed_for_one_member_if_the_next_would_borrow_idle_room():
    borrowers = [team_pod(f"a{name}", 3, on=name, priority=9) for name in "nm"]
    members = [member(f"g-{cpu}", "g", min_member=2, cpu=cpu, namespace="b") for cpu in (2, 1)]
    harness = Harness(*NODES, quota("a", min=0), quota("b", min=2), *borrowers, *members)
    assert (harness.binds(), harness.evicted()) == ({}, [])
    harness.apply(quota("b", min=3)).run()
    assert len(harness.evicted()) == 1


def test_spare_members_do_not_cost_a_gang_the_room_that_it_reclaimed():
    victim = team_pod("a0", 4, on="n", priority=9)
    members = gang("g", 4, min_member=2, namespace="b")
    harness = Harness(NODES[0], quota("a", min=0), quota("b", min=2), victim, *members)
    harness.run()
    harness.apply(team_pod("a1", 4, priority=9)).run(400)
    assert "a1" not in harness.delete(victim).binds()
    assert harness.evicted() == ["a0"]


@pytest.mark.parametrize("cpu", [8, 1])
def test_no_node_is_bought_for_a_gang_past_its_max(cpu):
    harness = Harness(node("n", cpu=cpu), quota("a", max=2), *gang("g", 3, namespace="a"))
    assert {each.reason for each in harness.run() + harness.run(61)} == {"QuotaExceeded"}
    assert not harness.cluster.holds
    assert len(harness.apply(node("n"), quota("a", max=3)).binds()) == 3


@pytest.mark.parametrize(("size", "evicted"), [(2, 2), (3, 0)])
def test_a_gang_reclaims_only_if_its_min_covers_it_all(size, evicted):
    borrowers = [team_pod(f"b{i}", on="n") for i in range(4)]
    harness = Harness(node("n"), quota("a", min=2), quota("b", min=1), *borrowers)
    harness.apply(*gang("g", size, namespace="a")).run()
    assert len(harness.evicted()) == evicted
    for name in harness.evicted():
        harness.delete(team_pod(name)).run()
    assert len(harness.evicted()) == evicted
    assert sum(each.namespace == "a" for each in harness.cluster.pods.values()) == evicted


def test_a_gang_that_lost_a_borrowed_member_does_not_cause_more_evictions():
    members = gang("g", 4, on="nnnn", namespace="a")
    harness = Harness(node("n", cpu=5), quota("a", min=1), quota("b", min=4), *members)
    harness.apply(team_pod("b0", on="n"), team_pod("b1")).run()
    [victim] = harness.evicted()
    harness.apply(member("again", "g", cpu=1, namespace="a")).run(1)
    assert harness.delete(member(victim, "g", namespace="a")).binds() == {"b1": "n"}
    assert harness.evicted() == [victim]


def test_a_gang_at_its_max_that_moves_still_counts_on_the_teammate_that_it_evicted():
    placed = [team_pod("a0", 2, on="n"), team_pod("b0", 4, on="m", priority=1)]
    harness = Harness(node("n"), node("m"), quota("a", max=4), *placed)
    harness.apply(*gang("g", 2, cpu=2, priority=9, namespace="a")).run()
    assert harness.evicted() == ["a0"]
    harness.apply(node("n", unschedulable=True)).run(10)
    harness.delete(team_pod("b0")).run(10)
    assert [harness.report(name).nominated_node for name in ("g-0", "g-1")] == ["m", "m"]
    assert harness.delete(team_pod("a0")).binds(10) == {"g-0": "m", "g-1": "m"}


def test_a_gang_beyond_min_evicts_no_guaranteed_teammate():
    harness = Harness(node("n"), node("m"), quota("a", min=4), team_pod("a0", 4, on="n"))
    harness.apply(*gang("g", 2, cpu=4, priority=9, namespace="a")).run(10)
    assert harness.evicted() == []
