"""Queues, each kind of PodGroup and time limits, as they come from files."""

from collections import Counter

import pytest

from berth.model.meta import InputError
from tests.support.gangs import gang, pod_group
from tests.support.manifests import created, manifest, node, pod, priority_class, timestamp
from tests.support.paths import ROOT
from tests.support.simulation import outcome, simulated
from tests.support.volcano import group, members, queue, queued
from tests.support.workloads import workload

GPU = "nvidia.com/gpu"


def test_the_example_divides_what_research_may_borrow():
    teams = ("vision", "language")
    pods = [queued(f"{team}-{n}", team, requests={GPU: 1}) for team in teams for n in range(12)]
    answer = simulated(
        "-f", ROOT / "examples/batch/queues.yaml", stdin=[node("a", resources={GPU: 16}), *pods]
    )
    placed = Counter(name.rpartition("-")[0] for name in answer["placed"])
    assert placed == {"default/language": 8, "default/vision": 4}


@pytest.mark.parametrize("version", ["v1alpha2", "v1beta1", "v1"])
def test_three_kinds_of_pod_group_are_told_apart(version):
    policy = {"schedulingPolicy": {"gang": {"minCount": 3}}}
    native = manifest(f"scheduling.k8s.io/{version}", "PodGroup", "n", spec=policy)
    pods = [pod(f"n-{i}", cpu=1, schedulingGroup={"podGroupName": "n"}) for i in range(3)]
    groups = [native, group("v", minMember=3), pod_group("x", minMember=3), group("x"), group("n")]
    pending = outcome(node("a", cpu=2), *groups, *pods, *members("v", 3), *gang("x", 3)).pending
    assert len(pending) == 9
    assert all("short of room for 1 of the 3" in why for why in pending.values())


def test_a_groups_priority_class_lets_it_preempt():
    urgent = [priority_class("high", 9), group("g", minMember=2, priorityClassName="high")]
    result = outcome(node("a"), pod("low", cpu=4, nodeName="a"), *urgent, *members("g", 2))
    assert (result.preempted, len(result.placed)) == (["default/low"], 2)


@pytest.mark.parametrize(("seconds", "backfills"), [(600, True), (7200, False), (None, False)])
def test_a_job_backfills_by_its_deadline(seconds, backfills):
    old = pod("old", cpu=2, nodeName="a", activeDeadlineSeconds=3600)
    old["status"] = {"phase": "Running", "startTime": timestamp(900)}
    job = workload("Job", "j", {"activeDeadlineSeconds": seconds}, cpu=1)
    result = outcome(node("a"), old, *created(10, *gang("big", 2, cpu=2)), job)
    assert ("default/j-0" in result.placed) == backfills


def test_a_wrong_type_is_refused_and_an_unimplemented_field_holds_the_jobs():
    with pytest.raises(InputError, match=r"Queue q: spec\.weight: expected `int`"):
        outcome(queue("q", weight="2"))
    pending = outcome(node("a"), queue("q", type="x"), queued("p", "q")).pending
    assert "it sets type" in pending["default/p"]
