"""What a gang costs as a victim, and what the victims are told."""

import pytest

from tests.support.engine import Harness
from tests.support.gangs import gang
from tests.support.manifests import created, node, pod
from tests.support.preemption import WEB, budget, evicted_version, low
from tests.support.quotas import GPU, quota, team_pod
from tests.support.simulation import owned


def gpu_nodes(names):
    return [node(name, cpu=64, resources={GPU: 8}) for name in names]


def gpu_gang(name, on, gpus=8, **fields):
    return gang(name, len(on), on=on, requests={GPU: gpus}, **fields)


def gpu_pod(name, gpus, **fields):
    return pod(name, requests={GPU: gpus}, **fields)


SIXTEEN, EIGHT = [f"l{n}" for n in range(16)], [f"s{n}" for n in range(8)]

CHEAPEST = {
    "priority comes before gangs": (
        [
            *gpu_nodes("abc"),
            *gpu_gang("gang", "ab", priority=-10),
            *(gpu_pod(f"single-{n}", 2, priority=1000, nodeName="c") for n in range(4)),
        ],
        gpu_pod("new", 8, priority=2000),
        "gang",
    ),
    "budgets come before priority": (
        [
            *gpu_nodes("abc"),
            *gpu_gang("gang", "ab", priority=-10, labels=WEB),
            budget(0),
            gpu_pod("single-0", 8, priority=1000, nodeName="c"),
        ],
        gpu_pod("new", 8, priority=2000),
        "single",
    ),
    "the smaller gang": (
        [*gpu_nodes(SIXTEEN + EIGHT), *gpu_gang("large", SIXTEEN), *gpu_gang("small", EIGHT)],
        gpu_pod("new", 1, priority=1),
        "small",
    ),
    "work is GPUs, not pods": (
        [*gpu_nodes("abc"), *gpu_gang("large", "ab"), *gpu_gang("small", "cccc", gpus=2)],
        gpu_pod("new", 1, priority=1),
        "small",
    ),
    "a spare member": (
        [
            node("a", cpu=5),
            *created(10, *gang("roomy", 3, on="aaa", min_member=2)),
            *created(20, *gang("tight", 2, on="aa")),
        ],
        pod("new", cpu=1, priority=1),
        "roomy",
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cluster", "preemptor", "job"), CHEAPEST.values(), ids=CHEAPEST)
def test_the_cheapest_victim_goes(cluster, preemptor, job, seed):
    harness = Harness(*cluster, preemptor, seed=seed)
    harness.run()
    assert [name.partition("-")[0] for name in harness.evicted()] == [job]


def test_the_smaller_gang_pays_for_a_reclaim_and_is_then_released():
    gangs = [
        *gpu_gang("large", SIXTEEN, namespace="nlp"),
        *gpu_gang("small", EIGHT, namespace="nlp"),
    ]
    quotas = [quota("nlp", min={GPU: 80}), quota("recsys", min={GPU: 80})]
    newcomer = owned(gpu_pod("dlrm-0", 1, namespace="recsys"), "Job", "dlrm")
    harness = Harness(*gpu_nodes(SIXTEEN + EIGHT), *quotas, *gangs, newcomer)
    harness.run()
    [(victim, cause)] = harness.causes().items()
    assert cause == "Reclaimed for recsys/dlrm: nlp used 192 nvidia.com/gpu, min 80"
    assert list(harness.delete(pod(victim, namespace="nlp")).binds()) == ["dlrm-0"]
    harness.run(60)
    assert sorted(harness.evicted()) == [f"small-{n}" for n in range(8)]


def test_a_victim_of_priority_is_told_the_job_and_both_priorities():
    harness = Harness(node("a"), low("p", "a", 4, priority=3), *gang("g", 1, priority=10))
    harness.run()
    assert harness.causes() == {
        "p": "Preempted by pod Pod/default/g-0 on node a, for default/g: priority 10 against 3"
    }


GUARANTEED = {"pod": [team_pod("a-0", 4)], "gang": gang("a", 2, cpu=4, namespace="a")}


@pytest.mark.parametrize("pods", GUARANTEED.values(), ids=GUARANTEED)
def test_idle_room_that_is_only_held_is_taken_before_any_victim(pods):
    waiting = created(1, *gang("g", 3, cpu=4, namespace="b"))
    harness = Harness(*map(node, "xyz"), quota("a", min=8), quota("b"), team_pod("b0", 4, on="z"))
    assert harness.apply(*waiting).binds() == {}
    assert len(harness.cluster.holds.by_uid) == 3
    homes = harness.apply(*pods).binds()
    assert (len(homes), harness.evicted()) == (len(pods), [])


WAITERS = {
    "reclaim": [quota("a", min=4), team_pod("a-0", 4)],
    "priority": [team_pod("a-0", 4, priority=5)],
    "gang": gang("a", 1, cpu=4, namespace="a", priority=5),
}


@pytest.mark.parametrize("waiter", WAITERS.values(), ids=WAITERS)
def test_a_pod_that_never_leaves_is_given_up_on(waiter):
    lingering = evicted_version(team_pod("b0", 4, on="n1", priority=-1), due=990)
    harness = Harness(node("n1"), node("n2"), quota("b"), lingering, team_pod("b1", 4, on="n2"))
    harness.apply(*waiter).run()
    assert (harness.report("a-0").nominated_node, harness.evicted()) == ("n1", [])
    assert harness.scheduler.next_due() == 1020
    harness.run(20)
    assert (harness.report("a-0").nominated_node, harness.evicted()) == ("n2", ["b1"])
    assert harness.delete(team_pod("b1")).binds() == {"a-0": "n2"}
