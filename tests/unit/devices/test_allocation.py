from itertools import count

import pytest

from berth.plugins.devices import feasibility
from berth.plugins.devices.cel.selectors import CelSelector
from tests.support.device_clusters import DeviceHarness, gpu_node, gpu_pod, having, shareable
from tests.support.devices import (
    API,
    DRIVER,
    allocated,
    alternative,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    request,
    resource_slice,
)
from tests.support.manifests import manifest, node, pod, with_metadata

NONE = "cannot allocate all claims"
TAINT = {"key": "broken", "effect": "NoSchedule"}
MIXED = [
    device(name, {"model": model, "root": root})
    for name, model, root in [("a", "T4", 0), ("b", "H100", 1), ("c", "T4", 1), ("d", "T4", 0)]
]
SAME_ROOT = {"constraints": [{"matchAttribute": f"{DRIVER}/root"}]}
OTHER_ROOTS = {"constraints": [{"distinctAttribute": f"{DRIVER}/root"}]}
H100, T4 = having("model", "H100"), having("model", "T4")


def partition(name, slices):
    return device(
        name,
        {"slices": slices},
        consumesCounters=[{"counterSet": "g", "counters": {"slices": {"value": str(slices)}}}],
    )


def on_one_node(devices, *others, **spec):
    return DeviceHarness(node("n"), resource_slice("n", devices, **spec), *others)


ALLOCATIONS = {
    "first in order": (MIXED, [request(count=2)], {}, "gpu:a gpu:b"),
    "selector": (MIXED, [request("gpu", H100)], {}, "gpu:b"),
    "too few selected": (MIXED, [request("gpu", H100, count=2)], {}, None),
    "all": (MIXED, [request("gpu", T4, count="All")], {}, "gpu:a gpu:c gpu:d"),
    "all of none": (MIXED, [request("gpu", having("model", "V"), count="All")], {}, None),
    "backtracks": (MIXED, [request("x", count=2), request("y", H100)], {}, "x:a x:c y:b"),
    "overlapping requests": (MIXED, [request("x", count=3), request("y", count=2)], {}, None),
    "match": (MIXED, [request(count=2)], SAME_ROOT, "gpu:a gpu:d"),
    "match across requests": (MIXED, [request("x"), request("y", H100)], SAME_ROOT, "x:c y:b"),
    "no match": (MIXED, [request(count=3)], SAME_ROOT, None),
    "match needs the attribute": ([device("a")], [request()], SAME_ROOT, None),
    "true is not one": (
        [device("a", {"root": 1}), device("b", {"root": True})],
        [request(count=2)],
        SAME_ROOT,
        None,
    ),
    "distinct": (MIXED, [request("gpu", T4, count=2)], OTHER_ROOTS, "gpu:a gpu:c"),
    "fallback": (
        MIXED,
        [first_available("gpu", alternative("two", H100, count=2), alternative("one", H100))],
        {},
        "gpu/one:b",
    ),
    "taint": ([device("a", taints=[TAINT]), device("b")], [request()], {}, "gpu:b"),
    "a taint spoils all": (
        [device("a", taints=[TAINT]), device("b")],
        [request(count="All")],
        {},
        None,
    ),
    "toleration": (
        [device("a", taints=[TAINT])],
        [request(tolerations=[{"key": "broken", "operator": "Exists"}])],
        {},
        "gpu:a",
    ),
    "binding conditions": ([device("a", bindingConditions=["up"])], [request()], {}, None),
    "minimum size": (
        [device("a", capacity={"memory": "16Gi"}), device("b", capacity={"memory": "80Gi"})],
        [request(capacity={"memory": "17Gi"})],
        {},
        "gpu:b",
    ),
    "two shares of one device": (
        [shareable("a")],
        [request(name, capacity={"memory": "40Gi"}) for name in "xy"],
        {},
        "x:a y:a",
    ),
    "a count prefers different devices": (
        [shareable("a"), shareable("b")],
        [request(count=2, capacity={"memory": "40Gi"})],
        {},
        "gpu:a gpu:b",
    ),
    "a count may repeat a device": (
        [shareable("a"), shareable("b")],
        [request(count=3, capacity={"memory": "40Gi"})],
        {},
        "gpu:a gpu:a gpu:b",
    ),
    "shares round up": (
        [shareable("a", default="50Gi", validValues=["10Gi", "50Gi"])],
        [request(name, capacity={"memory": "11Gi"}) for name in "xy"],
        {},
        None,
    ),
}


@pytest.mark.parametrize(
    ("devices", "requests", "rules", "due"), ALLOCATIONS.values(), ids=ALLOCATIONS
)
def test_allocation(devices, requests, rules, due):
    harness = on_one_node(devices, *gpu_pod("p", *requests, devices=rules))
    assert harness.binds() == ({"p": "n"} if due else {})
    assert " ".join(harness.chosen("p")).replace("n/", "") == (due or "")
    assert due or NONE in harness.why_pending("p")


def test_no_device_is_given_twice_and_one_that_is_freed_wakes_a_pod():
    pods = [gpu_pod(name) for name in "pqr"]
    harness = on_one_node(2, *(each for pair in pods for each in pair))
    assert harness.binds() == {"p": "n", "q": "n"}
    assert harness.chosen("p") + harness.chosen("q") == ["gpu:n/gpu-0", "gpu:n/gpu-1"]
    assert harness.delete(pods[0][1]).binds() == {"r": "n"}
    assert harness.chosen("r") == ["gpu:n/gpu-0"]


def test_a_claim_of_another_scheduler_counts_until_it_is_cleared():
    harness = on_one_node(1, allocated(claim("theirs"), "n", "gpu-0"), *gpu_pod("p"))
    assert harness.binds() == {}
    assert harness.apply(claim("theirs")).binds() == {"p": "n"}


def test_admin_access_ignores_holders_and_holds_nothing():
    admin = request(count="All", adminAccess=True)
    harness = on_one_node(2, *gpu_pod("p"), *gpu_pod("admin", admin), *gpu_pod("q"))
    assert harness.binds() == {"p": "n", "admin": "n", "q": "n"}


def test_shares_fill_a_device_exactly():
    third = request(capacity={"memory": "1"})
    pods = (each for name in "pqrs" for each in gpu_pod(name, third))
    assert list(on_one_node([shareable("a", "3")], *pods).binds()) == list("pqr")


def test_partitions_draw_on_their_counters():
    devices = [partition("whole", 7), partition("three", 3), partition("four", 4)]
    counters = [{"name": "g", "counters": {"slices": {"value": "7"}}}]
    sizes = {"p": 3, "q": 7, "r": 4}
    pods = (
        e for name, n in sizes.items() for e in gpu_pod(name, request("g", having("slices", n)))
    )
    assert list(on_one_node(devices, *pods, sharedCounters=counters).binds()) == ["p", "r"]


def test_pods_that_share_a_claim_follow_the_first():
    pods = (claiming(f"p{n}", "c") for n in range(4))
    harness = DeviceHarness(*gpu_node("a"), *gpu_node("b"), claim("c"), *pods)
    binds = harness.binds()
    assert (len(binds), len(set(binds.values()))) == (4, 1)


def test_an_allocated_claim_restricts_the_nodes():
    made = allocated(claim("c"), "b", "gpu-0")
    assert DeviceHarness(*gpu_node("a"), *gpu_node("b"), made).fitting(claiming("p", "c")) == ["b"]


def test_a_network_attached_device_serves_one_claim_among_the_nodes_that_reach_it():
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
    attached = resource_slice("rack", nodeSelector={"nodeSelectorTerms": [term]})
    nodes = (node(name, labels={"rack": rack}) for name, rack in zip("abc", "112", strict=True))
    harness = DeviceHarness(*nodes, attached, claim("c"), claim("d"))
    assert harness.fitting(claiming("p", "c")) == ["a", "b"]
    assert harness.apply(claiming("p", "c")).binds().keys() == {"p"}
    assert harness.fitting(claiming("q", "c")) == ["a", "b"]
    assert harness.fitting(claiming("q", "d")) == []


def test_only_the_highest_generation_of_a_pool_counts():
    newer = resource_slice("n", [device("new")], name="newer", generation=2)
    harness = on_one_node(2, newer, *gpu_pod("p", request(count=2)))
    assert harness.binds() == {}
    assert harness.delete(newer).binds() == {"p": "n"}


def test_a_taint_rule_comes_and_goes():
    spec = {"deviceSelector": {"pool": "n"}, "taint": TAINT}
    rule = manifest(API, "DeviceTaintRule", "rule", spec=spec)
    harness = on_one_node(1, rule, *gpu_pod("p"))
    assert harness.binds() == {}
    assert harness.delete(rule).binds() == {"p": "n"}


def test_a_node_with_the_first_alternative_is_preferred():
    wish = first_available("gpu", alternative("best", H100), alternative("any"))
    nodes = (each for name in "abcd" for each in gpu_node(name, MIXED[: 1 + (name == "c")]))
    assert DeviceHarness(*nodes, *gpu_pod("p", wish)).binds() == {"p": "c"}


ERRORS = {
    "selector": (
        [resource_slice("n")],
        request("gpu", having("nope", 1)),
        "claim default/p: selector #0: CEL runtime error: no such key: nope",
    ),
    "pool in flux": (
        [resource_slice("n", slices=2)],
        request(count="All"),
        "currently being updated",
    ),
    "duplicate": (
        [resource_slice("n", name=name, slices=2) for name in "xy"],
        request(),
        "pool n is invalid: duplicate device name gpu-0",
    ),
    "class selector": (
        [resource_slice("n"), device_class("bad", having("nope", 1))],
        request(of="bad"),
        "class bad: selector #0",
    ),
}


@pytest.mark.parametrize(("objects", "asked", "text"), ERRORS.values(), ids=ERRORS)
def test_an_error_fails_that_pod_alone(objects, asked, text):
    harness = DeviceHarness(node("n"), *objects, *gpu_pod("p", asked), pod("plain"))
    assert harness.binds() == {"plain": "n"}
    assert harness.report("p").reason == "SchedulerError"
    assert text in harness.why_pending("p")


REFUSALS = {
    "no class": (request(of="tpu"), "request gpu: device class tpu does not exist"),
    "unknown field": (request(derivedAttributes=[{}]), "derivedAttributes"),
    "past the limit": (request(count=33), "asks for 33 devices, and the limit is 32"),
}


@pytest.mark.parametrize(("asked", "text"), REFUSALS.values(), ids=REFUSALS)
def test_a_claim_that_cannot_be_served_is_refused_by_name(asked, text):
    harness = on_one_node(40, *gpu_pod("p", asked))
    assert harness.binds() == {}
    assert text in harness.why_pending("p")


def test_a_pod_waits_quietly_for_a_claim_of_its_own():
    own, owner = gpu_pod("p")
    harness = on_one_node(1, owner)
    assert harness.run() == []
    assert harness.apply(claim("p")).run() == []
    assert harness.apply(with_metadata(own, deletionTimestamp="2026-01-01T00:00:00Z")).run() == []
    assert harness.apply(own).binds() == {"p": "n"}


def test_objects_may_arrive_in_any_order():
    harness = DeviceHarness(*gpu_pod("p", request(of="late")))
    for each in (resource_slice("n"), node("n")):
        assert harness.apply(each).binds() == {}
    assert harness.apply(device_class("late")).binds() == {"p": "n"}


def test_a_search_that_would_take_too_long_says_so():
    devices = [device(f"d{n}", {"root": n % 12}) for n in range(96)]
    harness = on_one_node(devices, *gpu_pod("p", request(count=13), devices=OTHER_ROOTS))
    assert harness.binds() == {}
    assert "timed out trying to allocate devices" in harness.why_pending("p")


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_selector_runs_once_for_each_distinct_device_and_counts_spare_the_search(monkeypatch):
    def devices(name):
        return [device(f"g{n}", {"uuid": f"{name}{n}", "kind": n % 2}) for n in range(8)]

    harness = DeviceHarness(*(e for name in "abcdef" for e in gpu_node(name, devices(name))))
    evaluations = counted(monkeypatch, CelSelector, "_evaluate")
    searches = counted(monkeypatch, feasibility, "allocate")
    pods = (e for n in range(5) for e in gpu_pod(f"p{n}", request("gpu", having("kind", 1))))
    assert len(harness.apply(*pods).binds()) == 5
    assert (len(evaluations), len(searches)) == (2, 0)


def test_only_a_node_that_has_changed_is_searched_again(monkeypatch):
    harness = DeviceHarness(*(e for name in "abcdef" for e in gpu_node(name, MIXED)))
    searches = counted(monkeypatch, feasibility, "allocate")
    pods = (e for n in range(4) for e in gpu_pod(f"p{n}", request(count=2), devices=SAME_ROOT))
    assert len(harness.apply(*pods).binds()) == 4
    assert len(searches) == 6 + 3


SERVING = device_class(extendedResourceName="nvidia.com/gpu")


def plain(name, count=1, resource="nvidia.com/gpu"):
    return pod(name, requests={resource: count})


def test_a_class_serves_plain_requests_from_the_devices_that_claims_leave():
    harness = on_one_node(3, SERVING, *gpu_pod("p"), plain("q", 2), plain("r"))
    assert harness.binds() == {"p": "n", "q": "n"}


def test_a_node_that_reports_the_resource_keeps_to_its_own_count():
    nodes = (*gpu_node("both", 2, resources={"nvidia.com/gpu": 1}), *gpu_node("dra", 2))
    harness = DeviceHarness(SERVING, *nodes, node("old", resources={"nvidia.com/gpu": 2}))
    assert harness.fitting(plain("p", 2)) == ["dra", "old"]


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "deviceclass.resource.kubernetes.io/gpu"])
def test_a_plain_request_that_came_first_gets_a_network_attached_device(resource):
    harness = DeviceHarness(node("n"), plain("p", 1, resource), plain("q", 1, resource))
    assert harness.binds() == {}
    assert len(harness.apply(resource_slice("net", allNodes=True), SERVING).binds()) == 1


def test_other_pods_go_on_while_a_new_selector_meets_many_devices():
    def devices(name):
        return [device(f"g{n}", {"uuid": f"{name}-{n}"}) for n in range(100)]

    harness = DeviceHarness(*(e for n in range(11) for e in gpu_node(f"n{n}", devices(f"n{n}"))))
    ticks = count(harness.now, 0.003)
    harness.profile.plugins["DynamicResources"].context.clock = lambda: next(ticks)
    harness.apply(*gpu_pod("p", request("gpu", having("uuid", "n9-99"))), pod("plain"))
    binds = harness.binds()
    assert (list(binds), binds["p"]) == (["plain", "p"], "n9")
