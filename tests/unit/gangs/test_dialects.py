"""Volcano's PodGroups, and Kubernetes' own. The latter's objects follow the API's types."""

import pytest

from tests.support.engine import Harness
from tests.support.gangs import in_phase, member
from tests.support.manifests import manifest, node, pod, priority_class
from tests.support.preemption import low
from tests.support.queues import volcano_group, volcano_member


def native_group(name, minimum, version="v1alpha2", **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    spec = {"schedulingPolicy": policy, **spec}
    return manifest(f"scheduling.k8s.io/{version}", "PodGroup", name, spec=spec)


def native_member(name, group, **fields):
    return pod(name, cpu=1, schedulingGroup={"podGroupName": group}, **fields)


def members(make, count, **fields):
    return [make(f"g-{i}", "g", **fields) for i in range(count)]


TEMPLATE = {"workload": {"workloadName": "w", "podGroupTemplateName": "t"}}
DIALECTS = {
    "Volcano": (volcano_member, volcano_group("g", minMember=6, queue="default")),
    "1.36": (
        native_member,
        native_group("g", 6, podGroupTemplateRef=TEMPLATE, disruptionMode="Pod", priority=0),
    ),
    "1.37": (native_member, native_group("g", 6, "v1beta1", disruptionMode={"single": {}})),
}


@pytest.mark.parametrize(("make", "group"), DIALECTS.values(), ids=DIALECTS)
def test_a_gang_waits_for_its_podgroup_and_then_starts_whole(make, group):
    harness = Harness(node("a", cpu=3), *members(make, 6))
    assert harness.binds() == {}
    assert (
        f"no PodGroup of {group['apiVersion'].partition('/')[0]}" in harness.report("g-0").message
    )
    assert harness.apply(group).binds() == {}
    assert len(harness.apply(node("b", cpu=3)).binds()) == 6


@pytest.mark.parametrize(
    ("make", "group"), [(volcano_member, volcano_group("g")), (native_member, native_group("g", 0))]
)
def test_a_group_with_no_minimum_is_placed_one_by_one(make, group):
    assert len(Harness(node("a", cpu=3), group, *members(make, 6)).binds()) == 3


HELD = {
    "networkTopology": volcano_group("g", networkTopology={"mode": "hard"}),
    "subGroupPolicy": volcano_group("g", subGroupPolicy=[{"name": "x"}]),
    "spec.minMember": volcano_group("g", minMember="two"),
    "'absent', which does not exist": volcano_group("g", priorityClassName="absent"),
    "Set that on the pods": volcano_group("g", priorityClassName="system-node-critical"),
    "resourceClaims": native_group("g", 1, resourceClaims=[{"name": "x"}]),
    "disruptionMode": native_group("g", 1, disruptionMode={"all": {}}),
    "several keys": native_group("g", 1, schedulingConstraints={"topology": [{"key": "a"}] * 2}),
}


@pytest.mark.parametrize(("named", "group"), HELD.items(), ids=HELD)
def test_a_field_that_is_not_implemented_holds_the_job_by_name(named, group):
    make = volcano_member if "volcano" in group["apiVersion"] else native_member
    critical = priority_class("system-node-critical", 2_000_001_000)
    harness = Harness(node("a"), critical, group, *members(make, 1))
    assert harness.binds() == {}
    assert harness.report("g-0").reason == "WaitingForGang"
    assert named in harness.report("g-0").message


def test_members_of_two_dialects_are_told_so():
    harness = Harness(node("a"), volcano_group("g"), volcano_member("x", "g"), member("y", "g"))
    assert harness.binds() == {}
    assert "both scheduling.volcano.sh and scheduling.x-k8s.io" in harness.report("y").message


def test_a_native_topology_keeps_the_gang_in_one_domain():
    racks = [node(name, cpu=size, labels={"rack": name}) for name, size in (("a", 2), ("b", 3))]
    group = native_group("g", 3, schedulingConstraints={"topology": [{"key": "rack"}]})
    assert [*Harness(*racks, group, *members(native_member, 3)).binds().values()] == ["b"] * 3


def test_min_resources_may_repeat_itself_as_a_resource_quota_would():
    amounts = {"cpu": "5", "requests.cpu": "5", "limits.cpu": "9", "count/pods": "1", "pods": "1"}
    harness = Harness(node("a"), volcano_group("g", minResources=amounts), volcano_member("x", "g"))
    assert harness.binds() == {}
    assert list(harness.apply(node("b", cpu=1)).binds()) == ["x"]


@pytest.mark.parametrize("last", range(3))
def test_the_groups_priority_class_overrules_its_pods(last):
    parts = [
        [priority_class("high", 9)],
        [volcano_group("g", priorityClassName="high")],
        members(volcano_member, 1),
    ]
    late = parts.pop(last)
    harness = Harness(node("a"), low("victim", "a", 4, priority=5), *parts[0], *parts[1])
    harness.run()
    harness.apply(*late).run()
    assert harness.evicted() == ["victim"]


def test_the_groups_priority_shields_its_running_pods_for_as_long_as_it_has_it():
    cluster = [node("a"), priority_class("high", 9), volcano_member("x", "g", cpu=4, nodeName="a")]
    harness = Harness(*cluster, volcano_group("g", priorityClassName="high"))
    harness.apply(pod("middle", cpu=1, priority=5)).run()
    assert harness.evicted() == []
    harness.apply(volcano_group("g")).run()
    assert harness.evicted() == ["x"]


def test_a_class_that_never_preempts_keeps_the_gang_from_it():
    polite = priority_class("high", 9, preemptionPolicy="Never")
    harness = Harness(
        node("a"), low("victim", "a", 4), polite, volcano_group("g", priorityClassName="high")
    )
    harness.apply(*members(volcano_member, 1)).run()
    assert harness.evicted() == []


ROLES = volcano_group("g", minMember=3, minTaskMember={"head": 1, "worker": 2})
WORKERS = members(volcano_member, 4, role="worker")


def test_a_gang_waits_for_a_role_that_has_no_pod():
    harness = Harness(node("a", cpu=9), ROLES, *WORKERS)
    assert harness.binds() == {}
    assert "until 1 of its pods have the role head" in harness.report("g-3").message
    assert len(harness.apply(volcano_member("head", "g", "head")).binds()) == 5


def test_spare_workers_do_not_stand_in_for_a_head_that_does_not_fit():
    harness = Harness(node("a"), ROLES, *WORKERS, volcano_member("head", "g", "head", cpu=3))
    assert harness.binds() == {}
    assert sorted(harness.apply(node("a", cpu=5)).binds()) == ["g-0", "g-1", "head"]


def test_a_head_that_has_succeeded_still_counts():
    head = in_phase(volcano_member("head", "g", "head"), "Succeeded")
    assert len(Harness(node("a", cpu=2), ROLES, head, *WORKERS).binds()) == 2


def test_roles_that_exceed_the_minimum_are_ignored():
    group = volcano_group("g", minMember=2, minTaskMember={"head": 1, "worker": 2})
    assert len(Harness(node("a"), group, *WORKERS).binds()) == 4


def test_the_only_head_is_no_spare_member():
    placed = [
        *members(volcano_member, 3, role="worker", nodeName="a"),
        volcano_member("z", "g", "head", nodeName="a"),
    ]
    for order in (placed, placed[::-1]):
        harness = Harness(node("a"), ROLES, *order, pod("urgent", cpu=1, priority=9))
        harness.run()
        assert [name[0] for name in harness.evicted()] == ["g"]
