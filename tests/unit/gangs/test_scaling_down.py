"""A gang that is scaled below a minimum that nobody updates, as KubeRay's are."""

import pytest

from tests.support.engine import Harness
from tests.support.gangs import in_phase, member, pod_group
from tests.support.manifests import node, pod
from tests.support.quotas import GPU

HOUR = 3600
GROUP = pod_group("ray", minMember=5, minResources={"cpu": 5, GPU: 3})


def worker(name, **fields):
    return member(name, "ray", cpu=1, **fields)


KEPT = [in_phase(worker(name), "Running", node=name) for name in ("head", "small")]
REMOVED = [in_phase(worker(f"gpu-{i}", requests={GPU: 1}), "Running", node="g") for i in range(3)]
NODES = [node("head", cpu=1), node("small", cpu=1)]


def scaled_down():
    """An hour after the GPU workers went, and their node with them."""
    gpus = node("g", resources={GPU: 3})
    harness = Harness(*NODES, gpus, GROUP, *KEPT, *REMOVED)
    harness.run()
    harness.delete(*REMOVED, gpus).run()
    harness.run(HOUR)
    return harness


def restarted():
    harness = Harness(*NODES, GROUP, *KEPT)
    harness.run()
    return harness


either_way = pytest.mark.parametrize("settled", [scaled_down, restarted])


@either_way
@pytest.mark.parametrize("count", [1, 2, 3])
def test_new_workers_wait_neither_for_the_old_ones_nor_for_their_resources(settled, count):
    harness = settled().apply(node("spare"), *(worker(f"new-{i}") for i in range(count)))
    assert len(harness.binds() | harness.binds(5)) == count


def test_late_replacements_that_come_in_a_burst_still_start_together():
    harness = scaled_down().apply(node("spare", cpu=2))
    for i in range(3):
        assert harness.apply(worker(f"new-{i}")).binds() | harness.binds(3) == {}
    assert harness.binds(HOUR) == {}
    assert len(harness.apply(node("spare", cpu=3)).binds()) == 3


@either_way
def test_a_preempted_worker_is_replaced_and_the_head_stays(settled):
    urgent = pod("urgent", cpu=1, priority=9, nodeSelector={"kubernetes.io/hostname": "small"})
    harness = settled()
    harness.apply(urgent).run()
    harness.delete(KEPT[1]).apply(node("spare"), worker("new"))
    assert harness.binds() == {"urgent": "small", "new": "spare"}
    harness.run(HOUR)
    assert harness.evicted() == ["small"]
