"""The gpu preset, where GPUs are devices."""

import pytest

from berth.plugins.devices.inventory import Inventory
from tests.support.device_clusters import DeviceHarness, gpu_node, gpu_pod, having, shareable
from tests.support.devices import allocated, claim, device, device_class, request, resource_slice
from tests.support.engine import Harness, parsed, with_args
from tests.support.manifests import node, pod
from tests.support.quotas import GPU

PAIR = pod("pair", requests={GPU: 2})


def share(percent):
    return request(capacity={"memory": percent})


def machine(name, *free, cpu=32):
    """It has a GPU for each percentage that is free."""
    manifests = [*gpu_node(name, [shareable(f"gpu-{n}", "100") for n in range(len(free))], cpu=cpu)]
    for n, left in enumerate(free):
        if left < 100:
            consumed = {"shareID": name, "consumedCapacity": {"memory": str(100 - left)}}
            manifests.append(allocated(claim(f"{name}-{n}"), name, f"gpu-{n}", **consumed))
    return manifests


def seen(asked, **fields):
    return gpu_pod("seen", asked, nodeName="elsewhere", **fields)


def packing(*manifests, **options):
    return DeviceHarness(*manifests, preset="gpu", **options)


# In each, "b" has fewer idle GPUs, and so would win a tie.
CASES = {
    "a large node stays whole": (
        seen(request(count=4)),
        [*machine("best", *[100] * 5), *machine("b", *[100] * 4)],
        gpu_pod("p"),
    ),
    "a GPU stays whole": (
        seen(request()),
        [*machine("best", 100, 50), *machine("b", 100)],
        gpu_pod("p", share(30)),
    ),
    "what is left of a GPU is still of use": (
        seen(share(40)),
        [*machine("best", 70), *machine("b", 60)],
        gpu_pod("p", share(30)),
    ),
    "a sliver is used up": (
        seen(share(40)),
        [*machine("best", 100, 30), *machine("b", 100)],
        gpu_pod("p", share(30)),
    ),
    "the CPU for all of a GPU's sharers is left to them": (
        seen(share(25), cpu=4),
        [*machine("best", 100, 100, cpu=40), *machine("b", 100, cpu=16)],
        [pod("p", cpu=8)],
    ),
}


@pytest.mark.parametrize(("known", "nodes", "incoming"), CASES.values(), ids=CASES)
def test_the_pod_goes_where_it_strands_least(known, nodes, incoming):
    assert packing(*nodes, *known, *incoming).binds() == {"p": "best"}


def test_a_claim_that_is_still_pending_is_planned_for():
    harness = packing(*gpu_node("odd", 3), *gpu_node("pair", 2))
    harness.apply(*gpu_pod("waiting", request("gpu", "false", count=2)), *gpu_pod("p"))
    assert harness.binds() == {"p": "odd"}


@pytest.mark.parametrize(("preset", "chosen"), [("gpu", "gpu-2"), ("default", "gpu-0")])
def test_a_share_joins_the_fullest_gpu_that_has_room(preset, chosen):
    harness = DeviceHarness(*machine("n", 100, 20, 40, 60), *gpu_pod("p", share(30)), preset=preset)
    assert harness.binds() == {"p": "n"}
    assert harness.chosen("p") == [f"gpu:n/{chosen}"]


def test_the_pods_of_another_profile_get_devices_in_their_listed_order():
    harness = packing(*machine("n", 100, 40), *gpu_pod("p", share(10)))
    harness.binds()
    inventory = harness.cluster.shared[Inventory]
    listed = inventory.reachable(harness.profile.guard.context.all_nodes)
    assert inventory.prefer(parsed(pod("ours")), listed) == listed[::-1]
    assert inventory.prefer(parsed(pod("theirs", schedulerName="other")), listed) == listed


def test_a_device_is_kept_for_the_narrower_class_that_it_is_also_in():
    def gpus(model, count):
        return [device(f"gpu-{n}", {"model": model}) for n in range(count)]

    nodes = *gpu_node("t4", gpus("T4", 2)), *gpu_node("h100", gpus("H100", 1))
    narrow = device_class("h100", having("model", "H100"))
    harness = packing(narrow, *nodes, *seen(request(of="h100")), *gpu_pod("p"))
    assert harness.binds() == {"p": "t4"}


def test_a_plain_request_that_a_class_serves_sees_what_claims_hold():
    harness = packing(device_class(extendedResourceName=GPU))
    harness.apply(*machine("odd", 100, 100, 100), *machine("pair", 100, 100, 50, 0))
    harness.apply(PAIR).delete(PAIR).apply(pod("p", requests={GPU: 1}))
    assert harness.binds() == {"p": "odd"}


@pytest.mark.parametrize(("names", "scores"), [([], {0}), (["nic"], {0, 100})])
def test_other_devices_are_packed_only_if_their_class_is_named(names, scores):
    nics = device_class("nic", 'device.driver == "nic.example.com"')
    wired = node("wired"), resource_slice("wired", 4, driver="nic.example.com")
    profile = with_args("GPUFragmentation", deviceClassNames=names)
    harness = packing(nics, *wired, node("bare"), profile=profile)
    assert set(harness.scores(pod("p", cpu=1), "GPUFragmentation").values()) == scores


def test_devices_that_are_published_later_count():
    harness = packing(node("a"), node("b"))
    assert harness.scores(pod("p"), "GPUFragmentation") == {"a": 0, "b": 0}
    harness.apply(resource_slice("a", 2))
    assert harness.scores(pod("p"), "GPUFragmentation") == {"a": 0, "b": 100}


def test_a_profile_without_dynamic_resources_still_packs_whole_gpus():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    harness = Harness(node("a", resources={GPU: 1}), node("b"), preset="gpu", profile=profile)
    assert harness.scores(pod("p"), "GPUFragmentation") == {"a": 0, "b": 100}


@pytest.mark.parametrize(("devices", "reported", "best"), [(3, 2, "devices"), (2, 3, "reported")])
def test_nodes_with_a_device_plugin_and_with_a_driver_are_compared(devices, reported, best):
    harness = packing(device_class(extendedResourceName=GPU))
    harness.apply(*gpu_node("devices", devices), node("reported", resources={GPU: reported}))
    harness.apply(PAIR).delete(PAIR).apply(pod("p", requests={GPU: 1}))
    assert harness.binds() == {"p": best}
