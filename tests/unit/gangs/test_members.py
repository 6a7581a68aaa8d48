"""Which pods count for a gang, and which it waits for."""

from tests.support.engine import Harness
from tests.support.gangs import gang, in_phase, member
from tests.support.manifests import node, pod


def test_a_member_bound_by_another_scheduler_starts_the_rest():
    launcher = member("launcher", "g", min_member=3, schedulerName="default-scheduler")
    harness = Harness(node("a"), launcher, *gang("g", 2, min_member=3))
    assert harness.binds() == {}
    assert harness.apply(in_phase(launcher, "Pending")).binds().keys() == {"g-0", "g-1"}


def test_deleted_members_that_exit_cleanly_do_not_let_their_successors_start_singly():
    stopped = [in_phase(each, "Succeeded") for each in gang("g", 2)]
    for each in stopped:
        each["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    successors = [member(f"new-{i}", "g", min_member=2, cpu=3) for i in range(2)]
    assert Harness(node("a"), *stopped, *successors).binds() == {}


def test_a_hold_waits_for_a_service_only_as_a_last_resort():
    service = pod("web", cpu=1, nodeName="a")
    service["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "controller": True}]
    harness = Harness(node("a"), node("b"), service, pod("job", cpu=3, nodeName="b"))
    harness.apply(*gang("g", 1, cpu=4)).run()
    harness.run(61)
    assert [each.pod.node_name for each in harness.cluster.holds.by_uid.values()] == ["b"]
    harness.delete(node("b")).run()
    assert [each.pod.node_name for each in harness.cluster.holds.by_uid.values()] == ["a"]
