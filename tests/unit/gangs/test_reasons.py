"""The condition, explain, simulate and the metrics give one reason for a wait."""

import pytest

from tests.support.engine import Harness
from tests.support.explaining import explained
from tests.support.gangs import gang
from tests.support.manifests import created, node, pod
from tests.support.metrics import followed, values
from tests.support.quotas import GPU, quota, team_pod
from tests.support.simulation import outcome

NODES = [node(name, resources={GPU: 8}) for name in "ab"]


def on_gpus(name, **fields):
    return pod(name, requests={GPU: 8}, **fields)


def agreed_message(waiter, *cluster):
    """Also returns the harness and explain's answer."""
    meta = waiter["metadata"]
    harness = Harness(*cluster, waiter)
    assert meta["name"] not in harness.binds()
    message, answer = harness.report(meta["name"]).message, explained(waiter, *cluster)
    assert (answer["fits"], answer["message"]) == (False, message)
    assert outcome(*cluster, waiter).pending[f"{meta['namespace']}/{meta['name']}"] == message
    return message, harness, answer


STARVING = [*NODES, on_gpus("busy", nodeName="b"), *created(1, *gang("g", 2, requests={GPU: 8}))]


@pytest.mark.parametrize(
    "waiter", [on_gpus("w-0"), *gang("w", 1, requests={GPU: 8})], ids=["pod", "gang"]
)
def test_a_gangs_hold_is_named(waiter):
    message, harness, answer = agreed_message(*created(990, waiter), *STARVING)
    assert "1 Insufficient nvidia.com/gpu, 1 node(s) had room held for gang default/g." in message
    assert "Held for gang default/g" in [cause["title"] for cause in answer["causes"]]
    behind = values(followed(harness), "berth_pods_behind_holds", "hold", "owner")
    assert behind == {"gang default/g": 1}


def test_pods_that_already_wait_learn_of_a_hold_and_of_its_end():
    members, waiters = STARVING[3:], created(2, on_gpus("w0"), on_gpus("w1"), on_gpus("w2"))
    harness = Harness(*STARVING, on_gpus("other", nodeName="a"), *waiters)
    harness.run()
    harness.delete(pod("other")).run()
    assert all("held for gang default/g" in harness.why_pending(f"w{n}") for n in range(3))
    assert harness.delete(*members).binds() == {"w0": "a"}
    assert not any("held" in harness.why_pending(name) for name in ("w1", "w2"))


def test_a_nominee_is_named():
    harness = Harness(node("a"), pod("low", cpu=2, nodeName="a"), pod("high", cpu=4, priority=1))
    harness.apply(pod("small", cpu=1)).run()
    assert "Room is held for the nominated pod default/high." in harness.why_pending("small")


@pytest.mark.parametrize("nodes", [4, 1], ids=["empty cluster", "too small a cluster"])
def test_a_quota_is_stated_for_the_whole_gang(nodes):
    members = gang("g", 4, requests={GPU: 8}, namespace="a")
    cluster = [
        quota("a", max={GPU: 24}),
        *(node(f"n{n}", resources={GPU: 8}) for n in range(nodes)),
    ]
    message, harness, answer = agreed_message(members[0], *members[1:], *cluster)
    figures = "nvidia.com/gpu: 32 requested, 0 used, max 24"
    assert figures in message
    assert "short of room" not in message
    assert harness.report("g-0").reason == "QuotaExceeded"
    assert any(figures in each["message"] for each in answer["refusals"])
    blocked = values(followed(harness), "berth_blocked_pods", "plugin")
    assert blocked["CapacityScheduling"] == 4


OVER_MIN = {"pod": [team_pod("a-0", 4)], "gang": gang("a", 2, cpu=2, namespace="a")}


@pytest.mark.parametrize("pods", OVER_MIN.values(), ids=OVER_MIN)
def test_a_job_that_cannot_reclaim_is_told_how_far_over_its_min_it_would_be(pods):
    cluster = [node("n"), quota("a", min=3), quota("b"), team_pod("b0", 4, on="n")]
    message, _, answer = agreed_message(*pods, *cluster)
    note = "It cannot reclaim: a would use 4 cpu, 1 over its min of 3."
    assert note in message
    assert note in answer["notes"]


def test_a_gang_that_its_quota_refuses_does_not_starve_behind_its_team():
    running = [team_pod(f"a{n}", 2, on="n") for n in range(2)]
    members = created(1, *gang("g", 2, cpu=2, namespace="a"))
    cluster = [node("n", cpu=64), quota("a", max=4), running[1], *members]
    message, harness, _ = agreed_message(*created(990, team_pod("a-small", 2)), *cluster)
    assert "2 requested, 2 used, 4 held, max 4" in message
    assert "Room is held for gang a/g." in message
    assert harness.apply(team_pod("b0", 60)).binds() == {"b0": "n"}
    assert harness.delete(running[1]).binds().keys() == {"g-0", "g-1"}


def test_no_quota_is_held_for_a_gang_that_could_never_have_it():
    members = created(1, *gang("g", 3, cpu=2, namespace="a"))
    harness = Harness(node("n", cpu=64), quota("a", max=4), *members, team_pod("a0", 2))
    assert harness.binds() == {"a0": "n"}


def test_no_quota_is_held_for_a_gang_that_the_nodes_could_never_take():
    members = created(1, *gang("g", 4, namespace="a", host_port=80))
    cluster = [node("n", cpu=64), quota("a", max=4), team_pod("a0", on="n")]
    assert Harness(*cluster, *members, team_pod("a1")).binds() == {"a1": "n"}


def test_quota_that_is_only_held_causes_no_eviction():
    members = created(1, *gang("g", 5, namespace="a", priority=5, preemptionPolicy="Never"))
    running = [team_pod("a-low", 2, on="n"), team_pod("a-high", 2, on="n", priority=5)]
    harness = Harness(node("n", cpu=64), quota("a", max=8), *running, *members)
    assert (harness.apply(team_pod("a1", priority=5)).binds(), harness.evicted()) == ({}, [])
