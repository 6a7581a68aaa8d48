"""The scenarios of `benchmarks.stalls`. Each checks that the scheduler did what it should."""

from functools import cache, partial

from berth.model.groups import GROUP_LABEL, MIN_MEMBER
from tests.support.device_clusters import gpu_pod, having
from tests.support.devices import DRIVER, allocated, device, device_class, request, resource_slice
from tests.support.engine import parsed
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.quotas import GPU, quota

HOST = "kubernetes.io/hostname"
PORT = 29500
WORKER = {"role": "worker"}
GANG_SIZE = 100


@cache
def ordinary_pod():
    """It asks for memory alone, which every node has to spare."""
    return parsed(pod("ordinary", memory="1Mi", namespace="ordinary"))


def rule(kind, labels, key=HOST):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


APART = rule("podAntiAffinity", WORKER)


def big_node(name, cpu, **labels):
    return node(name, cpu=cpu, memory="256Gi", resources={GPU: 8}, labels=labels)


def crowd(cluster, per_node, special=None, count=5000, spare_cpu=2, **fields):
    """Nodes of 1-CPU pods, of which one on each node is like `special`."""
    names = [f"n{number}" for number in range(count)]
    cluster.apply(*(big_node(name, per_node + spare_cpu) for name in names))
    cluster.fill(pod("filler", cpu=1, **fields), names, per_node - 1)
    cluster.fill(pod("special", cpu=1, **fields | (special or {})), names)
    return names


def until(condition):
    while not condition():
        yield


def for_seconds(cluster, seconds):
    end = cluster.now() + seconds
    yield from until(lambda: cluster.now() >= end)


def starts(cluster, members, evictions):
    yield
    cluster.apply(*members)
    yield from until(lambda: all(each["metadata"]["name"] in cluster.bound for each in members))
    assert len(cluster.evicted) == evictions


def fails(cluster, pods):
    yield
    cluster.apply(*pods)
    yield from for_seconds(cluster, 1)
    assert not cluster.evicted
    assert not any(each["metadata"]["name"] in cluster.bound for each in pods)


def gang_for_port(cluster, per_node, count):
    crowd(cluster, per_node, {"host_port": PORT}, count)
    yield from starts(cluster, gang("g", GANG_SIZE, priority=9, host_port=PORT), GANG_SIZE)


def gang_for_anti_affinity(cluster, per_node):
    crowd(cluster, per_node, {"labels": WORKER})
    members = gang("g", GANG_SIZE, priority=9, labels=WORKER, affinity=APART)
    yield from starts(cluster, members, GANG_SIZE)


def gang_reclaims(cluster, per_node):
    cluster.apply(quota("a", min={GPU: 8 * GANG_SIZE}), quota("b", min={GPU: 0}))
    crowd(cluster, per_node, {"requests": {GPU: 8}}, namespace="b")
    yield from starts(cluster, gang("g", GANG_SIZE, requests={GPU: 8}, namespace="a"), GANG_SIZE)


def reclaim_blocked_by_port(cluster, per_node):
    cluster.apply(quota("a", min=8), quota("b", min=0))
    crowd(cluster, per_node, {"host_port": PORT, "namespace": "system"}, spare_cpu=0, namespace="b")
    yield from fails(cluster, [pod("owed", cpu=1, host_port=PORT, namespace="a")])


def at_max(cluster, per_node):
    """Each node has too little of the team's to evict."""
    cluster.apply(quota("a", max=5000))
    crowd(cluster, per_node, {"namespace": "a"})
    yield from fails(cluster, [pod("urgent", cpu=2, priority=9, namespace="a")])


def barred_while_pods_end(cluster, per_node):
    names = crowd(cluster, per_node, {"labels": WORKER, "priority": 99}, spare_cpu=0)
    yield
    urgent = partial(pod, priority=9, affinity=APART)
    cluster.apply(*(urgent(f"urgent-{n}", cpu=1, memory=f"{1 + n // 2}Gi") for n in range(12)))
    for second in range(10):
        cluster.handlers.remove_pod(f"filler-{names[second]}-0")
        cluster.apply(pod(f"small-{second}", cpu=1))
        yield from for_seconds(cluster, 1)
        assert f"small-{second}" in cluster.bound
    assert not cluster.evicted


def unlike_backlog(cluster, per_node):
    crowd(cluster, per_node, count=1000, spare_cpu=0)
    cluster.apply(*(pod(f"waiting-{n}", cpu=1, memory=f"{n + 1}Ki") for n in range(20_000)))
    yield
    cluster.handlers.remove_pod("filler-n0-0")
    yield from for_seconds(cluster, 1)
    assert [name for name in cluster.bound if name.startswith("waiting")] == ["waiting-0"]


def unrelated_label(cluster, per_node):
    crowd(cluster, per_node)
    lonely = (rule("podAffinity", {"app": str(n)}) for n in range(1000))
    cluster.apply(*(pod(f"lonely-{n}", affinity=each) for n, each in enumerate(lonely)))
    cluster.apply(*(each for n in range(50) for each in gang(f"g{n}", 10, cpu=4)))
    yield
    cluster.apply(big_node("n0", per_node + 2, colour="green"))
    yield from for_seconds(cluster, 1)


def gang_beside_long_plan(cluster, per_node):
    """The large gang's victims are found by trials, since a spread rule has no blockers."""
    names = crowd(cluster, per_node, {"labels": WORKER})
    cluster.apply(*gang("other", 4, cpu=3), big_node("empty", 0))
    spread = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": WORKER}
    members = gang("g", 20, priority=9, labels=WORKER, topologySpreadConstraints=[spread])
    yield from starts(cluster, members, len(members))
    for name in names[-4:]:
        cluster.handlers.remove_pod(f"filler-{name}-0")
    yield from for_seconds(cluster, 0.25)
    assert "other-0" in cluster.bound


def large_gang(cluster, per_node):
    crowd(cluster, per_node, {"requests": {GPU: 8}})
    yield from starts(cluster, gang("g", 1000, priority=9, requests={GPU: 8}), 1000)


def with_devices(cluster, per_node):
    """Eight GPUs on each node, in pairs that share a PCIe root."""
    names = crowd(cluster, per_node)
    cluster.apply(device_class())
    for name in names:
        traits = ({"uuid": f"{name}-{n}", "root": n // 2, "model": "H100"} for n in range(8))
        cluster.apply(resource_slice(name, [device(f"gpu-{n}", t) for n, t in enumerate(traits)]))
    return names


def new_device_requests(cluster, per_node):
    with_devices(cluster, per_node)
    paired = {"constraints": [{"matchAttribute": f"{DRIVER}/root"}]}
    pairs = [gpu_pod("one", request("gpu", having("uuid", "n4000-3")))]
    pairs += (
        gpu_pod(f"two-{n}", request("gpu", having("model", "H100"), count=2), devices=paired)
        for n in range(100)
    )
    yield
    for claim, _ in pairs:
        cluster.apply(claim)
    cluster.apply(*(each for _, each in pairs))
    yield from until(lambda: all(each["metadata"]["name"] in cluster.bound for _, each in pairs))


def gang_for_devices(cluster, per_node):
    for name in with_devices(cluster, per_node):
        claim, holder = gpu_pod(f"holder-{name}", request(count=8), nodeName=name)
        devices = (f"gpu-{n}" for n in range(8))
        cluster.apply(allocated(claim, name, *devices, pods=[holder]), holder)
    marks = {"labels": {GROUP_LABEL: "g"}, "annotations": {MIN_MEMBER: str(GANG_SIZE)}}
    pairs = [gpu_pod(f"g-{n}", request(count=8), priority=9, **marks) for n in range(GANG_SIZE)]
    cluster.apply(*(claim for claim, _ in pairs))
    yield from starts(cluster, [each for _, each in pairs], GANG_SIZE)


CASES = {
    "A gang of 100 preempts for a host port, on 200 nodes": partial(gang_for_port, count=200),
    "A gang of 100 preempts for a host port": partial(gang_for_port, count=5000),
    "A gang of 100 preempts for anti-affinity": gang_for_anti_affinity,
    "A gang of 100 reclaims": gang_reclaims,
    "A reclaim is blocked by a port": reclaim_blocked_by_port,
    "No eviction helps a pod at its quota's max": at_max,
    "Twelve urgent pods are barred everywhere, and a pod ends each second": barred_while_pods_end,
    "20,000 unlike pods wait on 1,000 nodes, and one slot is freed": unlike_backlog,
    "An unrelated label changes, while 1,000 pods and 50 gangs wait": unrelated_label,
    "A gang of 20 preempts for a spread rule; then another gets room": gang_beside_long_plan,
    "A gang of 1,000 preempts for GPUs": large_gang,
    "A selector on uuid, and a constraint, meet 40,000 devices": new_device_requests,
    "A gang of 100 preempts for devices": gang_for_devices,
}
