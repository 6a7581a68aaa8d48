"""What Berth writes to claims, and takes back, beside the real controller manager."""

import json

import pytest

from tests.support.claims import consumers, held, stored_claim, wait_until_cleared
from tests.support.device_clusters import gpu_node, shareable
from tests.support.devices import (
    allocated,
    claim,
    claiming,
    devices_of,
    request,
    resource_slice,
    template,
)
from tests.support.gangs import member
from tests.support.manifests import node, pod, priority_class, with_metadata
from tests.support.outcomes import node_of, wait_until_bound, wait_until_refused
from tests.support.quotas import GPU
from tests.support.waiting import wait_for

BIND, STATUS = ("create", "pods/binding"), ("patch", "resourceclaims/status")
NO_DEVICES = "cannot allocate all claims"


def members(claims, size):
    entries = ([{"name": "gpu", "resourceClaimName": each}] for each in claims)
    return [
        member(f"job-{i}", "job", min_member=size, resourceClaims=each)
        for i, each in enumerate(entries)
    ]


def refuse(proxy, *target, **which):
    """Refuse such requests for good. The first is kept back until the result is lifted."""
    first = proxy.inject(*target, hold=True, status=403, times=1, **which)
    proxy.inject(*target, status=403, **which)
    return first


def allocates(request):
    return bool(json.loads(request.body)["status"].get("allocation"))


def test_a_template_s_device_goes_to_the_next_pod_once_the_first_has_gone(api, cluster):
    api.create_all([*gpu_node("a"), template("one")])
    api.create(claiming("first", templates=["one"]))
    wait_until_bound(api, "first")
    api.create(claiming("second", templates=["one"]))
    wait_until_refused(api, "second", "0/1 nodes")
    api.delete("Pod", "first")
    wait_until_bound(api, "second")


def test_pods_that_share_a_claim_follow_it(api, cluster):
    api.create_all([*gpu_node("a", 2), *gpu_node("b", 2), claim("shared")])
    api.create(claiming("first", "shared"))
    home, devices = wait_until_bound(api, "first"), held(api, "shared")
    api.create_all(claiming(name, "shared") for name in ("second", "third"))
    assert {wait_until_bound(api, name) for name in ("second", "third")} == {home}
    assert consumers(api, "shared") == ["first", "second", "third"]
    assert held(api, "shared") == devices


def test_a_gang_shares_a_claim(api, cluster):
    api.create_all([*gpu_node("a"), *gpu_node("b"), claim("shared")])
    api.create_all(members(["shared"] * 8, 8))
    assert len({wait_until_bound(api, f"job-{i}") for i in range(8)}) == 1
    assert len(consumers(api, "shared")) == 8
    assert len(cluster.seen(*STATUS)) == 1


def test_a_gang_allocates_nothing_while_it_waits(api, cluster):
    api.create_all([*gpu_node("a", 2), *map(claim, "xyz")])
    api.create_all(members("xyz", 3))
    for i in range(3):
        wait_until_refused(api, f"job-{i}", NO_DEVICES)
    assert not [r for r in cluster.requests if r.verb == "patch" and "claims" in r.resource]
    api.create_all(gpu_node("b"))
    assert sorted(wait_until_bound(api, f"job-{i}") for i in range(3)) == ["a", "a", "b"]


def test_a_gang_gives_back_its_devices_if_one_claim_cannot_be_written(api, cluster):
    api.create_all([*gpu_node("a", 2), *map(claim, "xy")])
    slow = refuse(cluster, *STATUS, name="y")
    api.create_all(members("xy", 2))
    wait_for(lambda: held(api, "x"), "the first allocation")
    api.patch("Node", "a", {"spec": {"unschedulable": True}})
    slow.lift()
    wait_until_cleared(api, "x")
    assert not node_of(api, "job-0")


def test_shares_fill_a_device(api, cluster):
    api.create_all([node("a"), resource_slice("a", [shareable("gpu-0")])])
    api.create_all(claim(name, request(capacity={"memory": "30Gi"})) for name in "xyz")
    api.create_all(claiming(name, name) for name in "xy")
    for name in "xy":
        wait_until_bound(api, name)
        [result] = stored_claim(api, name)["status"]["allocation"]["devices"]["results"]
        assert result["consumedCapacity"] == {"memory": "30Gi"}
    api.create(claiming("z", "z"))
    wait_until_refused(api, "z", NO_DEVICES)
    api.delete("Pod", "x")
    wait_until_bound(api, "z")


def test_a_class_serves_a_plain_request_through_one_claim_though_the_reply_is_lost(api, cluster):
    api.create_all(gpu_node("a", 3))
    lost = cluster.inject("create", "resourceclaims", drop_reply=True, times=1)
    owner = api.create(pod("plain", requests={GPU: 2}))
    wait_until_bound(api, "plain")
    [made] = api.list("ResourceClaim")
    assert lost.hits
    assert devices_of(made) == ["a/gpu-0", "a/gpu-1"]
    assert made["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
    mapping = {"containerName": "app", "resourceName": GPU, "requestName": "container-0-request-0"}
    assert api.get("Pod", "plain")["status"]["extendedResourceClaimStatus"] == {
        "resourceClaimName": made["metadata"]["name"],
        "requestMappings": [mapping],
    }


def test_a_plain_request_that_moves_to_a_device_plugin_keeps_no_trace_of_its_claim(api, cluster):
    api.create_all(gpu_node("a"))
    refusal = refuse(
        cluster, *BIND, when=lambda each: json.loads(each.body)["target"]["name"] == "a"
    )
    api.create(pod("plain", requests={GPU: 1}))
    wait_for(lambda: refusal.hits, "the binding")
    api.patch("Node", "a", {"spec": {"unschedulable": True}})
    api.create(node("b", resources={GPU: 1}))
    refusal.lift()
    assert wait_until_bound(api, "plain") == "b"
    assert not api.list("ResourceClaim")
    assert "extendedResourceClaimStatus" not in api.get("Pod", "plain")["status"]


def test_a_failed_binding_frees_the_device_but_not_a_shared_one(api, cluster):
    api.create_all([*gpu_node("a", 2), claim("own"), claim("shared")])
    api.create(claiming("running", "shared"))
    wait_until_bound(api, "running")
    refusal = refuse(cluster, *BIND)
    api.create(claiming("failing", "own", "shared"))
    wait_for(lambda: refusal.hits, "the binding")
    assert (held(api, "own"), consumers(api, "shared")) == (["a/gpu-1"], ["failing", "running"])
    api.patch("Node", "a", {"spec": {"unschedulable": True}})
    refusal.lift()
    wait_until_cleared(api, "own")
    wait_for(lambda: consumers(api, "shared") == ["running"], "the reservation to go")
    assert held(api, "shared") == ["a/gpu-0"]


def test_a_pod_that_was_bound_unseen_keeps_its_device(api, cluster):
    """As when the last leader's binding lands late."""
    api.create_all([*gpu_node("a"), claim("own")])
    slow = cluster.inject(*BIND, hold=True, times=1)
    api.create(claiming("late", "own"))
    wait_for(lambda: slow.hits, "the binding")
    cluster.silence_watches("pods")
    api.request(
        "POST", "/api/v1/namespaces/default/pods/late/binding", json.loads(slow.hits[0].body)
    )
    slow.lift()
    wait_for(lambda: len(cluster.seen(*BIND)) > 1, "a second attempt")
    assert [*map(allocates, cluster.seen(*STATUS))] == [True]


def test_a_stranded_claim_moves(api, cluster):
    api.create_all([*gpu_node("a", cpu=1), *gpu_node("b", cpu=4)])
    api.create(allocated(claim("stranded"), "a", "gpu-0"))
    api.create(claiming("large", "stranded", cpu=2))
    assert wait_until_bound(api, "large") == "b"
    assert held(api, "stranded") == ["b/gpu-0"]


def test_a_claim_allocated_by_hand_stays_until_another_node_has_room(api, cluster):
    api.create_all([*gpu_node("a", cpu=1), node("b", cpu=1), claim("next")])
    api.create(with_metadata(allocated(claim("pinned"), "a", "gpu-0"), finalizers=[]))
    api.create(claiming("large", "pinned", cpu=2))
    wait_until_refused(api, "large")
    api.create(claiming("next", "next"))
    wait_until_refused(api, "next", NO_DEVICES)
    assert held(api, "pinned") == ["a/gpu-0"]
    api.delete("Pod", "next")
    api.create_all(gpu_node("c", cpu=2))
    assert wait_until_bound(api, "large") == "c"


FAULTS = {
    "lost reply": {"drop_reply": True},
    "lost request": {"cut": True},
    "server error": {"status": 500},
    "throttled": {"status": 429},
    "false conflict": {"status": 409},
}


def test_each_write_survives_each_fault(api, cluster):
    api.create_all(gpu_node("a", count := 2 * len(FAULTS)))
    faults = [
        cluster.inject("patch", resource, name=f"c{2 * i + j}", times=1, **fault)
        for i, fault in enumerate(FAULTS.values())
        for j, resource in enumerate(("resourceclaims", "resourceclaims/status"))
    ]
    api.create_all(claim(f"c{i}") for i in range(count))
    api.create_all(claiming(f"p{i}", f"c{i}") for i in range(count))
    for i in range(count):
        wait_until_bound(api, f"p{i}")
    assert all(each.hits for each in faults)
    assert not [r for r in cluster.seen("patch", "pods/status") if b"SchedulerError" in r.body]


def test_a_device_stays_taken_while_its_write_is_under_way(api, cluster):
    api.create_all([*gpu_node("a"), claim("x"), claim("y")])
    slow = cluster.inject(*STATUS, name="x", hold=True, times=1)
    api.create(claiming("x", "x"))
    wait_for(lambda: slow.hits, "the allocation")
    api.delete("Pod", "x")
    api.create(claiming("y", "y"))
    wait_until_refused(api, "y", NO_DEVICES)
    slow.lift()
    wait_until_bound(api, "y")
    assert not held(api, "x")


def test_a_pod_that_is_taken_off_its_node_writes_no_more(api, cluster):
    api.create_all([*gpu_node("a", cpu=1), claim("own"), claim("next")])
    slow = cluster.inject("patch", "resourceclaims", hold=True, times=1)
    api.create(claiming("gone", "own", cpu=1))
    wait_for(lambda: slow.hits, "the finalizer")
    api.delete("Pod", "gone")
    api.create(pod("witness", cpu=1))
    wait_until_bound(api, "witness")
    cluster.silence_watches("resourceclaims")  # So that only the reply tells of the finalizer.
    slow.lift()
    wait_for(lambda: stored_claim(api, "own")["metadata"].get("finalizers"), "the finalizer")
    cluster.heal()
    api.create(claiming("next", "next"))
    wait_until_bound(api, "next")
    assert [each.name for each in cluster.seen(*STATUS)] == ["next"]


@pytest.mark.parametrize("asks", ["by claim", "plainly"])
def test_an_urgent_pod_preempts_for_a_device(api, kubelet, cluster, asks):
    def asking(name, **fields):
        if asks == "plainly":
            return pod(name, requests={GPU: 1}, **fields)
        return claiming(name, templates=["one"], **fields)

    api.create_all([*gpu_node("a"), template("one"), priority_class("high", 100)])
    api.create_all([asking("victim"), pod("bystander")])
    for name in ("victim", "bystander"):
        wait_until_bound(api, name)
    api.create(asking("urgent", priorityClassName="high"))
    wait_until_bound(api, "urgent")
    assert [each["metadata"]["name"] for each in api.list("Pod")] == ["bystander", "urgent"]
