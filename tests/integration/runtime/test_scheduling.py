"""What a user of `berth run` sees on a good day."""

import json

from tests.support.manifests import manifest, namespace, node, pod
from tests.support.outcomes import (
    condition_of,
    events_of,
    node_of,
    wait_for_event,
    wait_until_bound,
    wait_until_refused,
)
from tests.support.waiting import wait_for


def test_a_pod_is_bound_or_told_why_not_and_woken_by_what_helps(api, start_berth):
    api.create_all([node("n1", cpu=2), pod("early", cpu=2)])
    api.create(pod("foreign", schedulerName="default-scheduler"))
    api.create(pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
    berth = start_berth()

    assert wait_until_bound(api, "early") == "n1"
    event = wait_for_event(api, "early", "Scheduled")
    assert event["note"] == "Successfully assigned default/early to n1"
    assert (event["type"], event["action"]) == ("Normal", "Binding")
    assert event["reportingController"] == "berth"

    api.create(pod("second", cpu=2))
    condition = wait_until_refused(api, "second")
    assert condition["reason"] == "Unschedulable"
    assert condition["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert wait_for_event(api, "second", "FailedScheduling")["note"] == condition["message"]
    api.delete("Pod", "early")
    assert wait_until_bound(api, "second") == "n1"

    api.create(pod("third", cpu=2))
    wait_until_refused(api, "third")
    api.create(node("n2"))
    assert wait_until_bound(api, "third") == "n2"

    api.create(pod("fourth", cpu=2, nodeSelector={"kubernetes.io/hostname": "n1"}))
    wait_until_refused(api, "fourth")
    api.patch("Pod", "second", {"status": {"phase": "Succeeded"}}, subresource="status")
    assert wait_until_bound(api, "fourth") == "n1"

    assert condition_of(api, "gated")["reason"] == "SchedulingGated"
    assert not events_of(api, "gated", "FailedScheduling")
    api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    wait_until_bound(api, "gated")

    assert not node_of(api, "foreign")
    assert not condition_of(api, "foreign")
    assert "INFO    Bound default/early to n1\n" in berth.output
    assert berth.get("/livez") == berth.get("/healthz") == (200, "ok")
    assert 'attempts_total{profile="berth",result="scheduled"}' in berth.get("/metrics")[1]
    assert berth.get("/pods")[0] == 404
    assert berth.terminate() == 0
    assert "WARNING" not in berth.output
    assert "Traceback" not in berth.output


def test_a_burst_fills_the_cluster_exactly(api, start_berth):
    api.create_all(node(f"n{i}", cpu=30) for i in range(10))
    api.create_all(pod(f"p{i}", cpu=1) for i in range(310))
    start_berth()

    def decided():
        pods = api.list("Pod")
        return all(p["status"].get("conditions") for p in pods) and pods

    placed = [p["spec"].get("nodeName") for p in wait_for(decided, "a verdict on every pod")]
    assert [placed.count(f"n{i}") for i in range(10)] == [30] * 10
    wait_for(
        lambda: len(api.list("v1/Event", fieldSelector="reason=Scheduled")) == 300, "every event"
    )


def test_profiles_a_pool_and_json_logs(api, start_berth):
    zone = "topology.kubernetes.io/zone"
    api.create_all(
        [
            node("outside", cpu=64, labels={zone: "a"}),
            node("pool-a", cpu=32, labels={"pool": "batch", zone: "a"}),
            node("pool-b", labels={"pool": "batch", zone: "b"}),
            namespace("team"),
            pod("rival", nodeName="outside", labels={"app": "rival"}),
        ]
    )
    profiles = [{"schedulerName": "berth"}, {"schedulerName": "other"}]
    flags = ("--node-selector=pool=batch", "--log-format=json")
    berth = start_berth(*flags, config={"profiles": profiles})

    term = {"topologyKey": zone, "labelSelector": {"matchLabels": {"app": "rival"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    api.create(pod("shy", cpu=1, affinity=apart, schedulerName="other"))
    assert wait_until_bound(api, "shy") == "pool-b"
    assert wait_for_event(api, "shy", "Scheduled")["reportingController"] == "other"

    api.create(pod("large", cpu=40, namespace="team"))
    wait_until_refused(api, "large", "0/2 nodes are available", namespace="team")
    api.patch("Node", "outside", {"metadata": {"labels": {"pool": "batch"}}})
    assert wait_until_bound(api, "large", "team") == "outside"

    assert berth.terminate() == 0
    entries = [json.loads(line) for line in berth.output.splitlines()]
    assert {"pod": "default/shy", "node": "pool-b", "level": "info"}.items() <= next(
        entry for entry in entries if entry["message"].startswith("Bound")
    ).items()


def test_odd_objects_harm_only_themselves(api, start_berth):
    nameless, vendor = node("nameless-image", cpu=1), node("vendor-condition", cpu=1)
    nameless["status"]["images"] = [{"names": None, "sizeBytes": 1}]
    vendor["status"]["conditions"].append({"type": "example.com/Warm", "status": "Unknown"})
    api.create_all([nameless, vendor, pod("absurd", cpu="1e30")])
    api.create(manifest("v1", "Service", "no-selector", spec={"ports": [{"port": 80}]}))
    start_berth()

    assert wait_until_refused(api, "absurd", "cannot read the pod")["reason"] == "SchedulerError"
    api.create_all([pod("a", cpu=1), pod("b", cpu=1)])
    assert {wait_until_bound(api, name) for name in "ab"} == {"nameless-image", "vendor-condition"}

    api.create_all([pod("absurd-and-bound", cpu="1e30", nodeName="closed"), node("closed")])
    api.create(pod("c", cpu=1))
    wait_until_refused(api, "c")
    api.delete("Pod", "absurd-and-bound")
    assert wait_until_bound(api, "c") == "closed"
