"""A team's max, and what wakes the pods that it holds."""

import pytest

from berth.plugins.quotas.namespaces import NamespaceTeams
from tests.support.engine import Harness
from tests.support.manifests import node
from tests.support.quotas import GPU, quota, team_pod
from tests.support.rules import terminating

BIG = node("n", cpu=64, resources={GPU: 8})


ADMISSION = {
    "exactly max": ([quota("a", max=2), team_pod("a0", on="n")], team_pod("a1"), True),
    "a millicore past": (
        [quota("a", max=2), team_pod("a0", on="n")],
        team_pod("a1", "1001m"),
        False,
    ),
    "past min, into room that no quota owns": ([quota("a", min=1)], team_pod("a1", 60), True),
    "a resource that max omits": ([quota("a", max={GPU: 1})], team_pod("a1", 9, gpus=1), True),
    "a max of zero": ([quota("a", max={GPU: 0})], team_pod("a1", gpus=1), False),
    "past max in what the pod does not ask for": (
        [quota("a", max={GPU: 1}), team_pod("a0", gpus=2, on="n")],
        team_pod("a1"),
        True,
    ),
    "a count of pods": (
        [quota("a", max={"pods": 1}), team_pod("a0", on="n")],
        team_pod("a1"),
        False,
    ),
    "another team's quota": ([quota("b", max=0)], team_pod("a1"), True),
    "another scheduler's pod counts": (
        [quota("a", max=1), team_pod("a0", on="n", schedulerName="other")],
        team_pod("a1"),
        False,
    ),
    "a terminating pod counts": (
        [quota("a", max=1), terminating(team_pod("a0", on="n"))],
        team_pod("a1"),
        False,
    ),
    "a finished pod does not": (
        [quota("a", max=1), team_pod("a0", on="n") | {"status": {"phase": "Succeeded"}}],
        team_pod("a1"),
        True,
    ),
    "a nominated pod counts": (
        [
            quota("a", max=1),
            team_pod("a0", schedulerName="other") | {"status": {"nominatedNodeName": "n"}},
        ],
        team_pod("a1"),
        False,
    ),
    "the lower of two quotas": (
        [quota("a", max=1), quota("a", max=9, name="second")],
        team_pod("a1", 2),
        False,
    ),
}


@pytest.mark.parametrize(("objects", "incoming", "admitted"), ADMISSION.values(), ids=ADMISSION)
def test_admission(objects, incoming, admitted):
    harness = Harness(BIG, *objects, incoming)
    assert ("a1" in harness.binds()) == admitted
    assert admitted or harness.report("a1").reason == "QuotaExceeded"


def test_assumed_pods_count_and_one_deletion_admits_one_more():
    pods = [team_pod(f"a{number}", gpus=1) for number in range(4)]
    harness = Harness(BIG, quota("a", max={GPU: 2}), *pods)
    assert list(harness.binds()) == ["a0", "a1"]
    assert harness.report("a3").message.startswith(
        "0/1 nodes are available: ElasticQuota a/quota would be exceeded "
        "(nvidia.com/gpu: 1 requested, 2 used, max 2)."
    )
    assert list(harness.delete(pods[0]).binds()) == ["a2"]


INVALID = {
    "negative": ({"cpu": "-1"}, "the quantity -1 is negative"),
    "malformed": ({"memory": "4GB"}, "'4GB' is not a quantity"),
    "named as in a ResourceQuota": ({f"requests.{GPU}": 1}, "is not a resource that pods request"),
    "misspelt": ({"gpu": 1}, "'gpu' is not a resource"),
}


@pytest.mark.parametrize(("limits", "cause"), INVALID.values(), ids=INVALID)
def test_an_invalid_quota_holds_its_team_until_it_is_fixed(limits, cause):
    harness = Harness(BIG, quota("a", max=limits), team_pod("a1"), team_pod("b1"))
    assert list(harness.binds()) == ["b1"]
    assert harness.report("a1").reason == "QuotaInvalid"
    assert cause in harness.report("a1").message
    assert list(harness.apply(quota("a", max=1)).binds()) == ["a1"]


CHANGES = {
    "max is raised": (lambda h: h.apply(quota("a", max=2)), True),
    "the quota is deleted": (lambda h: h.delete(quota("a")), True),
    "a teammate shrinks": (lambda h: h.apply(team_pod("a0", 0, on="n")), True),
    "the status is written": (lambda h: h.apply(quota("a", max=1) | {"status": {}}), False),
    "a node is added": (lambda h: h.apply(node("m")), False),
    "another team's pod leaves": (lambda h: h.delete(team_pod("b0")), False),
    "another team borrows": (lambda h: h.apply(team_pod("b1", on="n")), False),
}


@pytest.mark.parametrize(("change", "helps"), CHANGES.values(), ids=CHANGES)
def test_a_held_pod_is_retried_only_when_that_can_help(change, helps):
    running = [team_pod("a0", on="n"), team_pod("b0", on="n")]
    harness = Harness(BIG, quota("a", max=1), quota("b", min=1), *running, team_pod("a1"))
    assert harness.binds() == {}
    assert [type(each).__name__ for each in change(harness).run()] == ["Bind"] * helps


def test_a_team_at_max_makes_way_for_its_own_urgent_pod():
    low = team_pod("a0", on="n")
    others = [node("m"), team_pod("b0", on="m"), team_pod("b1", on="n")]
    harness = Harness(BIG, quota("a", max=1), low, *others, team_pod("a1", priority=9))
    assert harness.binds() == {}
    assert (harness.evicted(), harness.report("a1").reason) == (["a0"], "QuotaExceeded")
    assert harness.delete(low).apply(team_pod("a2")).binds() == {"a1": "n"}


def test_it_does_not_evict_for_quota_that_is_already_being_freed():
    running = [team_pod("a0", on="n"), terminating(team_pod("a1", on="m"))]
    harness = Harness(BIG, node("m"), quota("a", max=2), *running, team_pod("a2", priority=9))
    assert (harness.binds(), harness.evicted()) == ({}, [])
    assert list(harness.delete(running[1]).binds()) == ["a2"]


def test_usage_is_not_tracked_until_a_quota_exists():
    harness = Harness(node("n", cpu=1), team_pod("a0"), team_pod("a1"))
    assert list(harness.binds()) == ["a0"]
    assert NamespaceTeams.usage not in harness.cluster.indexes
    assert harness.apply(quota("a", max=1), node("m")).binds() == {}
    assert harness.report("a1").reason == "QuotaExceeded"


def test_a_nominee_keeps_its_room_while_a_teammates_victim_still_uses_the_quota():
    placed = [team_pod("a0", 1, on="n"), team_pod("a1", 2, on="m", priority=1)]
    harness = Harness(node("n"), node("m"), quota("a", max=3), *placed)
    harness.apply(team_pod("a-first", priority=9), team_pod("a-second", priority=9)).run()
    assert harness.evicted() == ["a0", "a1"]
    harness.delete(team_pod("a0")).run()
    assert harness.report("a-first").nominated_node == "n"
    assert harness.delete(team_pod("a1")).binds(60) == {"a-first": "n", "a-second": "m"}
