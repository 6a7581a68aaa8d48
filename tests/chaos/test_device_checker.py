"""The checker of allocations accepts good ones, and names what is wrong with each bad one."""

import pytest

from tests.support.allocations import faults, leaks
from tests.support.devices import (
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
from tests.support.manifests import node, pod, with_metadata

GPU = "nvidia.com/gpu"
ATTRIBUTE = f'device.attributes["{DRIVER}"]'
OPAQUE = {"opaque": {"driver": DRIVER, "parameters": {}}}
STEPS = {"value": "10", "requestPolicy": {"default": "2", "validRange": {"min": "2", "step": "2"}}}
HALF_AND_MORE = [{"counterSet": "card", "counters": {"slices": {"value": "4"}}}]
CLUSTER = [
    node("a"),
    node("b"),
    device_class(extendedResourceName=GPU),
    device_class("tuned", config=[OPAQUE]),
    resource_slice(
        "a",
        [
            device("x", {"numa": 0, "cuda": {"version": "9.0.0"}}, {"memory": "40Gi"}),
            device("y", {"numa": 1, "cuda": {"version": "10.0.0"}}, {"memory": "80Gi"}),
            device("z", {"numa": 1}),
            device("sick", taints=[{"key": "ecc", "effect": "NoSchedule"}]),
            device("shared", capacity={"cores": STEPS}, allowMultipleAllocations=True),
            *(device(name, consumesCounters=HALF_AND_MORE) for name in ("left", "right")),
        ],
        generation=2,
        sharedCounters=[{"name": "card", "counters": {"slices": {"value": "7"}}}],
    ),
    resource_slice("a", [device("old")], name="stale"),
]


def holding(*devices, name="c", on="a", asking=None, pods=(), result=None, **fields):
    asking = asking or request(count=len(devices))
    made = claim(name, asking, **fields)
    return allocated(made, on, *devices, pool="a", pods=pods, **(result or {}))


def share(name, asked, consumed, share_id=None):
    result = {"shareID": share_id or name, "consumedCapacity": {"cores": str(consumed)}}
    return holding("shared", name=name, asking=request(capacity={"cores": asked}), result=result)


def user(on, *claims, **fields):
    return with_metadata(claiming("p", *claims, nodeName=on, **fields), uid="u")


def plain_user(count):
    mapping = {"containerName": "app", "resourceName": GPU, "requestName": "gpu"}
    status = {"resourceClaimName": "c", "requestMappings": [mapping]}
    return user("a", requests={GPU: count}) | {"status": {"extendedResourceClaimStatus": status}}


def on_numa(kind):
    return {"constraints": [{kind: f"{DRIVER}/numa"}]}


NUMA_1 = request("gpu", f"{ATTRIBUTE}.numa == 1", count="All")
EITHER = first_available("gpu", alternative("two", count=2), alternative("one"))
LARGE = request("gpu", f'device.capacity["{DRIVER}"].memory.compareTo(quantity("50G")) >= 0')
RECENT = request("gpu", f'{ATTRIBUTE}.cuda.isGreaterThan(semver("9.1.0"))')
ADMIN = {"asking": request(adminAccess=True), "result": {"adminAccess": True}}
TOLERANT = request(tolerations=[{"key": "ecc", "operator": "Exists"}])
USER = user("a", "c")

GOOD = {
    "a pod and its claim": [USER, holding("x", pods=[USER])],
    "an extended resource": [plain_user(2), holding("x", "y", pods=[USER])],
    "all": [holding("y", "z", asking=NUMA_1, **on_numa("matchAttribute"))],
    "distinct": [holding("x", "y", **on_numa("distinctAttribute"))],
    "an alternative": [holding("x", asking=EITHER, result={"request": "gpu/one"})],
    "a quantity": [holding("y", asking=LARGE)],
    "a version": [holding("y", asking=RECENT)],
    "admin access": [holding("x"), holding("x", name="d", **ADMIN)],
    "a tolerated taint": [holding("sick", asking=TOLERANT)],
    "shares that fill a device": [share("c", 3, 4), share("d", 6, 6)],
    "one partition": [holding("left")],
}
BAD = {
    "a/x is given 2 times": [holding("x"), holding("x", name="d")],
    "a/y is given 2 times": [holding("y", "y")],
    "a/shared is given 2 times": [share("c", 2, 2), share("d", 2, 2, share_id="c")],
    "a/shared is over its cores": [share("c", 6, 6), share("d", 6, 6)],
    "a/card is over its slices": [holding("left"), holding("right", name="d")],
    "c has the wrong share of shared": [share("c", 3, 3)],
    "c has old, which is not published": [holding("old")],
    "c has 1 devices for gpu, not 2": [holding("x", asking=request(count=2))],
    "c lacks some of all the devices for gpu": [holding("y", asking=NUMA_1)],
    "c serves gpu in 0 ways": [holding("x", asking=EITHER)],
    "c has x, which it does not select": [holding("x", asking=LARGE)],
    "d has x, which it does not select": [holding("x", name="d", asking=RECENT)],
    "c has y, which it does not select": [holding("y", asking=request(capacity={"memory": "1Ti"}))],
    "c does not tolerate sick": [holding("sick")],
    "c has the wrong adminAccess to x": [holding("x", result={"adminAccess": True})],
    f"c breaks its constraint on {DRIVER}/numa": [holding("x", "y", **on_numa("matchAttribute"))],
    f"d breaks its constraint on {DRIVER}/numa": [
        holding("y", "z", name="d", **on_numa("distinctAttribute"))
    ],
    "c has the wrong nodeSelector": [holding("x", on=None)],
    "c has the wrong config for gpu": [holding("x", asking=request(of="tuned"))],
    "d has the wrong config for gpu": [holding("x", name="d", config=[OPAQUE])],
    "c has no finalizer": [with_metadata(holding("x"), finalizers=[])],
    "p is bound without c": [USER, holding("x")],
    "p cannot reach c": [user("b", "c"), holding("x", pods=[USER])],
    "p has the wrong devices for its extended resources": [
        plain_user(2),
        holding("x", pods=[USER]),
    ],
    "q has the wrong devices for its extended resources": [
        pod("q", requests={GPU: 1}, nodeName="a")
    ],
}


@pytest.mark.parametrize("objects", GOOD.values(), ids=GOOD)
def test_a_good_allocation_is_accepted(objects):
    assert list(faults(CLUSTER + objects)) == []


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_allocation_is_refused(fault):
    assert list(faults(CLUSTER + BAD[fault])) == [fault]


def test_devices_held_for_no_bound_pod_are_leaked():
    objects = [USER, holding("x"), claiming("q", "d"), holding("y", name="d"), claim("idle")]
    assert list(leaks(objects)) == ["d holds devices for no pod"]
