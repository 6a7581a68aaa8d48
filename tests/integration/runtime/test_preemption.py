from tests.support.manifests import node, pod, priority_class
from tests.support.outcomes import (
    condition_of,
    node_of,
    wait_for_event,
    wait_until_bound,
    wait_until_refused,
)
from tests.support.waiting import wait_for


def nomination(api, name):
    return api.get("Pod", name)["status"].get("nominatedNodeName")


def test_room_is_made_and_held_through_a_restart(api, proxy, start_berth):
    api.create_all([priority_class("high", 100), node("n1", cpu=4)])
    api.create_all([pod("victim", cpu=2, nodeName="n1")])
    first = start_berth(kubeconfig=proxy.kubeconfig)
    refusal = proxy.inject("delete", "pods", status=403)
    urgent = api.create(pod("urgent", cpu=4, priorityClassName="high"))
    assert wait_until_refused(api, "urgent", "Cannot delete pods")["reason"] == "SchedulerError"
    refusal.lift()

    event = wait_for_event(api, "victim", "Preempted")
    cause = f"Preempted by pod {urgent['metadata']['uid']} on node n1, for default/urgent: "
    assert event["note"] == f"{cause}priority 100 against 0"
    target = condition_of(api, "victim", "DisruptionTarget")
    assert target["reason"] == "PreemptionByScheduler"
    assert target["message"] == f"berth: {event['note']}"
    assert api.get("Pod", "victim")["metadata"]["deletionGracePeriodSeconds"] == 30
    wait_for(lambda: nomination(api, "urgent") == "n1", "the nomination")

    first.stop()
    deletions = len(proxy.seen("delete", "pods"))
    api.create(pod("filler", cpu=1))
    start_berth(kubeconfig=proxy.kubeconfig)
    wait_until_refused(api, "filler", "Insufficient cpu")
    api.delete("Pod", "victim")
    assert wait_until_bound(api, "urgent") == "n1"
    assert not node_of(api, "filler")
    assert len(proxy.seen("delete", "pods")) == deletions


def test_a_useless_nomination_is_cleared_and_a_foreign_one_honoured(api, start_berth):
    api.create_all([priority_class("high", 100), node("n1", cpu=4)])
    foreign = pod("foreign", cpu=4, schedulerName="default-scheduler", priorityClassName="high")
    api.create(foreign | {"status": {"nominatedNodeName": "n1"}})
    api.create(pod("stale", cpu=1) | {"status": {"nominatedNodeName": "gone"}})
    start_berth()
    wait_until_refused(api, "stale", "Insufficient cpu")
    assert not nomination(api, "stale")
    api.delete("Pod", "foreign")
    assert wait_until_bound(api, "stale") == "n1"


def test_a_conflict_in_marking_a_victim_does_not_pass_for_its_eviction(
    api, proxy, kubelet, start_berth
):
    api.create_all([priority_class("high", 100), node("n1", cpu=4)])
    api.create(pod("victim", cpu=4, nodeName="n1"))
    start_berth(kubeconfig=proxy.kubeconfig)
    proxy.inject("patch", "pods/status", name="victim", status=409, times=1)
    api.create(pod("urgent", cpu=4, priorityClassName="high"))
    assert wait_until_bound(api, "urgent") == "n1"
