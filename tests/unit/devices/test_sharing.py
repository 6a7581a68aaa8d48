"""Preemption, gangs and queues, with devices."""

import pytest

from berth.engine.backfill import waiting_for_room
from berth.engine.instructions import Evict
from berth.model import volcano
from berth.model.groups import GROUP_LABEL, MIN_MEMBER
from berth.plugins.devices import extended
from tests.support.device_clusters import GPUS, DeviceHarness, gpu_node, gpu_pod, having, shareable
from tests.support.devices import (
    allocated,
    alternative,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    request,
)
from tests.support.engine import identified, parsed
from tests.support.manifests import created, pod, timestamp, with_metadata
from tests.support.queues import queue
from tests.support.quotas import GPU, quota

HALF = request(capacity={"memory": "40Gi"})
T4 = request("gpu", having("model", "T4"))
MODELS = [device("t4", {"model": "T4"}), device("h100", {"model": "H100"})]


def running(name, on, *devices, asked=None, **fields):
    own, owner = gpu_pod(name, asked or request(count=len(devices)), nodeName=on, **fields)
    share = {"shareID": name, "consumedCapacity": {"memory": "40Gi"}} if asked is HALF else {}
    return allocated(own, on, *devices, pods=[owner], **share), owner


def members(size, *requests, **fields):
    marks = {"labels": {GROUP_LABEL: "g"}, "annotations": {MIN_MEMBER: str(size)}}
    return [each for n in range(size) for each in gpu_pod(f"g-{n}", *requests, **marks, **fields)]


def test_an_urgent_pod_evicts_the_holder_of_the_device_that_it_selects():
    victim = running("on-h100", "n", "h100", priority=5)
    urgent = gpu_pod("urgent", request("gpu", having("model", "H100")), priority=10)
    harness = DeviceHarness(*gpu_node("n", MODELS), *running("on-t4", "n", "t4"), *victim, *urgent)
    assert (harness.binds(), harness.evicted()) == ({}, ["on-h100"])
    harness.apply(*gpu_pod("sneak", priority=5, preemptionPolicy="Never"))
    assert harness.delete(victim[1]).binds() == {"urgent": "n"}
    assert harness.chosen("urgent") == ["gpu:n/h100"]


def test_only_as_many_shares_are_evicted_as_are_needed():
    holders = [*running("a", "n", "d", asked=HALF), *running("b", "n", "d", asked=HALF, priority=1)]
    harness = DeviceHarness(*gpu_node("n", [shareable("d")]), *holders)
    harness.apply(*gpu_pod("urgent", HALF, priority=10)).run()
    assert harness.evicted() == ["a"]


def test_a_share_that_a_victim_leaves_is_kept_for_the_preemptor():
    first, last = (running(name, "n", "d", asked=HALF) for name in "ab")
    urgent = gpu_pod("urgent", priority=10)
    harness = DeviceHarness(*gpu_node("n", [shareable("d")]), *first, *last, *urgent)
    harness.run()
    harness.apply(with_metadata(last[1], deletionTimestamp=timestamp(1030)))
    assert harness.delete(*first).apply(*gpu_pod("sneak", HALF)).binds() == {}
    assert "held for the nominated pod default/urgent" in harness.why_pending("sneak")
    assert harness.delete(*last).binds(5) == {"urgent": "n"}


@pytest.mark.parametrize(("held", "asked"), [(T4, request()), (request(), T4)])
def test_a_pod_and_a_waiting_preemptor_each_get_a_device_that_suits(held, asked):
    victim, urgent = pod("victim", cpu=4, nodeName="n"), gpu_pod("urgent", held, cpu=1, priority=10)
    harness = DeviceHarness(*gpu_node("n", MODELS), victim, *urgent)
    harness.run()
    harness.apply(with_metadata(victim, deletionTimestamp=timestamp(1030)))
    assert harness.apply(*gpu_pod("p", asked)).binds() == {"p": "n"}
    assert harness.delete(victim).binds(5) == {"urgent": "n"}


def test_a_second_preemptor_does_not_count_on_the_first_one_s_device():
    devices, kept = [shareable("d"), shareable("e")], running("c", "n", "e", priority=1)
    first, last = (running(name, "n", "d", asked=HALF) for name in "ab")
    harness = DeviceHarness(*gpu_node("n", devices), *first, *last, *kept)
    harness.apply(*gpu_pod("whole", priority=10)).run()
    harness.apply(with_metadata(last[1], deletionTimestamp=timestamp(1030))).delete(*first)
    assert harness.apply(*gpu_pod("half", HALF, priority=10)).binds() == {}
    assert "c" in harness.evicted()


@pytest.mark.parametrize(("priority", "evicted"), [(0, ["a", "b"]), (10, [])])
def test_a_shared_claim_is_freed_only_with_all_its_pods(priority, evicted):
    users = [
        identified(claiming(name, "c", nodeName="n", priority=each))
        for name, each in (("a", 0), ("b", priority))
    ]
    shared = allocated(claim("c"), "n", "gpu-0", pods=users)
    harness = DeviceHarness(*gpu_node("n"), shared, *users, *gpu_pod("urgent", priority=10))
    harness.run()
    assert sorted(harness.evicted()) == evicted


def test_nobody_is_evicted_for_a_claim_that_would_keep_its_devices():
    own, owner = running("victim", "n", "gpu-0")
    own["metadata"]["finalizers"] = []
    harness = DeviceHarness(*gpu_node("n"), own, owner, *gpu_pod("urgent", priority=10))
    assert (harness.binds(), harness.evicted()) == ({}, [])


def test_a_guaranteed_pod_reclaims_a_lent_device():
    quotas = [quota("a", {GPUS: 1}), quota("b", {GPUS: 0})]
    harness = DeviceHarness(*gpu_node("n"), *quotas, *running("b1", "n", "gpu-0", namespace="b"))
    harness.apply(*gpu_pod("a1", namespace="a")).run()
    assert harness.evicted() == ["b1"]


@pytest.mark.parametrize(("devices", "asked"), [(2, request()), ([shareable("d")], HALF)])
def test_a_gang_is_all_or_nothing(devices, asked):
    harness = DeviceHarness(*gpu_node("a", devices), *members(3, asked))
    assert harness.binds() == {}
    assert [harness.chosen(f"g-{n}") for n in range(3)] == [[]] * 3
    assert len(harness.apply(*gpu_node("b", devices)).binds()) == 3


def test_a_gang_that_shares_a_claim_goes_where_all_of_it_fits():
    marks = {"labels": {GROUP_LABEL: "g"}, "annotations": {MIN_MEMBER: "3"}, "cpu": 2}
    nodes = [*gpu_node("small", cpu=5), *gpu_node("large", cpu=16)]
    gang = (claiming(f"g-{n}", "c", **marks) for n in range(3))
    harness = DeviceHarness(*nodes, pod("busy", cpu=10, nodeName="large"), claim("c"), *gang)
    assert list(harness.binds().values()) == ["large"] * 3


def test_a_queue_counts_a_share_as_a_share():
    marks = {"annotations": {volcano.QUEUE_NAME: "q"}}
    pods = (each for n in range(4) for each in gpu_pod(f"p{n}", HALF, **marks))
    devices, limit = [shareable(name) for name in "abcd"], queue("q", capability={GPUS: "1.5"})
    harness = DeviceHarness(*gpu_node("n", devices), limit, *pods)
    assert list(harness.binds()) == ["p0", "p1", "p2"]


def counted(harness):
    return {p.name: p.requests.get(GPUS, 0) for p in harness.cluster.pods.values()}


def test_a_shared_claim_counts_once_under_its_oldest_pod():
    users = [identified(claiming(name, "c", nodeName="n")) for name in ("young", "old")]
    users = [*created(20, users[0]), *created(10, users[1])]
    harness = DeviceHarness(*gpu_node("n"), allocated(claim("c"), "n", "gpu-0", pods=users), *users)
    harness.run()
    assert counted(harness) == {"young": 0, "old": 1000}
    harness.delete(users[1]).run()
    assert counted(harness) == {"young": 1000}


def test_a_claim_counts_as_the_most_it_could_get_until_it_is_allocated():
    wish = first_available("gpu", alternative("three", count=3), alternative("one"))
    own, owner = gpu_pod("p", wish)
    harness = DeviceHarness(*gpu_node("n", 2), own, owner)
    assert (harness.binds(), counted(harness)) == ({"p": "n"}, {"p": 3000})
    harness.apply(allocated(own, "n", "gpu-0", pods=[owner], request="gpu/one")).run()
    assert counted(harness) == {"p": 1000}


def test_two_classes_of_the_same_devices_do_not_double_them():
    pods = [*gpu_pod("p"), *gpu_pod("q", request(of="other"))]
    assert DeviceHarness(device_class("other"), *gpu_node("n"), *pods).binds() == {"p": "n"}


def test_a_device_that_is_withdrawn_under_its_pod_leaves_the_others_usable():
    harness = DeviceHarness(*gpu_node("n", 1), *running("orphan", "n", "gone"), *gpu_pod("p"))
    assert harness.binds() == {"p": "n"}


def test_the_search_goes_on_past_nodes_on_which_only_the_count_would_be_right():
    def full_node(name, h100_priority):
        yield from gpu_node(name, MODELS)
        yield from running(f"{name}-t4", name, "t4")
        yield from running(f"{name}-h100", name, "h100", priority=h100_priority)

    nodes = (each for n in range(250) for each in full_node(f"n{n}", 5 if n == 7 else 20))
    urgent = gpu_pod("urgent", request("gpu", having("model", "H100")), priority=10)
    harness = DeviceHarness(*nodes, *urgent)
    harness.run()
    assert harness.evicted() == ["n7-h100"]


def test_a_plain_request_does_not_pass_a_limit_on_the_class():
    serving, limit = device_class(extendedResourceName=GPU), queue("default", capability={GPUS: 1})
    harness = DeviceHarness(*gpu_node("n", 4), limit, serving)
    harness.apply(pod("two", requests={GPU: 2}), pod("one", requests={GPU: 1}))
    assert (harness.binds(), counted(harness)) == ({"one": "n"}, {"one": 1000})


def test_a_class_serves_a_node_whose_device_plugin_has_left_a_zero():
    first, second = (pod(name, requests={GPU: 1}) for name in ("first", "second"))
    harness = DeviceHarness(*gpu_node("n", resources={GPU: 0}), first, second)
    assert harness.apply(device_class(extendedResourceName=GPU)).binds() == {"first": "n"}
    assert harness.chosen(extended.claim_name(parsed(first))) == ["container-0-request-0:n/gpu-0"]
    assert harness.delete(first).binds(5) == {"second": "n"}


def test_a_victim_is_not_spared_because_each_member_alone_could_have_the_one_free_device():
    small = running("small", "n", "gpu-0", "gpu-1")
    large = running("large", "n", "gpu-2", "gpu-3", "gpu-4", priority=1)
    harness = DeviceHarness(*gpu_node("n", 5), *small, *large, *members(4, priority=10))
    while not (orders := [each for each in harness.scheduler.drain() if isinstance(each, Evict)]):
        assert harness.scheduler.step()
    assert sorted(victim.name for each in orders for victim in each.victims) == ["large", "small"]


def test_a_victim_is_spared_if_a_later_one_frees_enough_devices():
    small, large = (
        running("small", "n", "gpu-0"),
        running("large", "n", "gpu-1", "gpu-2", priority=1),
    )
    harness = DeviceHarness(*gpu_node("n", 3), *small, *large, *members(2, priority=10))
    harness.run()
    assert harness.evicted() == ["large"]


def test_a_reservation_for_a_share_tries_only_the_node_that_limits_free_first(monkeypatch):
    def full_node(n):
        yield from gpu_node(f"n{n}", [shareable("d")])
        own, owner = running(f"r{n}", f"n{n}", "d", activeDeadlineSeconds=9000 - 100 * n)
        owner["status"]["startTime"] = timestamp(1000)
        yield from (own, owner)

    harness = DeviceHarness(queue("default"), *(each for n in range(20) for each in full_node(n)))
    tried, fits_without = set(), waiting_for_room.fits_without

    def noting(profile, pod, node, leaving):
        tried.add(node[0].name)
        return fits_without(profile, pod, node, leaving)

    monkeypatch.setattr(waiting_for_room, "fits_without", noting)
    harness.apply(*gpu_pod("p", HALF)).run()
    harness.run(61)
    assert [hold.pod.node_name for hold in harness.cluster.holds.by_uid.values()] == ["n19"]
    assert tried == {"n19"}


def test_a_victim_whose_devices_are_not_yet_written_is_not_spared_for_nothing():
    harness = DeviceHarness(*gpu_node("n", [shareable("a"), shareable("b")]), *gpu_pod("victim"))
    assert harness.binds() == {"victim": "n"}
    harness.apply(*members(2, priority=10)).run()
    assert harness.evicted() == ["victim"]
