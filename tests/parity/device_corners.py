"""Cases that the API's documentation leaves open, each on a node of its own."""

from tests.parity.dice import GPU, HOSTNAME
from tests.parity.random_devices import ADMIN_NAMESPACE, NAMESPACE, with_decoys
from tests.parity.scenario import Scenario
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    request,
    resource_slice,
)
from tests.support.manifests import node

_OPAQUE = {"opaque": {"driver": DRIVER, "parameters": {"n": 1}}}
_CARD = {"sharedCounters": [{"name": "card", "counters": {"slices": {"value": "2"}}}]}
_TAINT = {"key": "health", "effect": "NoSchedule"}


def _whole(name, memory=80, **fields):
    return device(name, capacity={"memory": memory}, **fields)


def _shared(name):
    return _whole(name, allowMultipleAllocations=True)


def _part(name, slices):
    uses = [{"counterSet": "card", "counters": {"slices": {"value": str(slices)}}}]
    return _whole(name, consumesCounters=uses)


def _asks(count=1, memory=None, **fields):
    return {"count": count, "capacity": memory and {"memory": memory}, **fields}


def _admin(count=1, memory=None):
    return _asks(count, memory, adminAccess=True)


_ONE, _ALL = _asks(), _asks("All")
_SHARED, _HALVES = [_shared("held"), _shared("b")], [_part("held", 1), _part("b", 1)]

# Devices, fields of their slice, and the requests of each claim. Another claim has the device
# named held, or 60 of its memory if it is shareable.
CORNERS = {
    "two-shares-of-one-device": ([_shared("a")], {}, [[_asks(2, 40)]]),
    "two-shares-that-overflow": ([_shared("a")], {}, [[_asks(2, 41)]]),
    "admin-of-a-held-device": ([_whole("held")], {}, [[_admin()]]),
    "admin-beside-a-request": ([_whole("a")], {}, [[_ONE, _admin()]]),
    "admin-after-a-claim": ([_whole("a")], {}, [[_ONE], [_admin()]]),
    "admin-before-a-claim": ([_whole("a")], {}, [[_admin()], [_ONE]]),
    "admin-beside-a-share": ([_shared("a")], {}, [[_asks(1, 40), _admin(1, 40)]]),
    "admin-beyond-capacity": ([_shared("held")], {}, [[_admin(1, 40)]]),
    "admin-within-counters": (_HALVES, _CARD, [[_admin()]]),
    "admin-beyond-counters": (_HALVES, _CARD, [[_admin("All")]]),
    "all-skips-a-full-share": (_SHARED, {}, [[_asks("All", 40)]]),
    "all-skips-a-small-device": ([_whole("a", 10), _whole("b")], {}, [[_asks("All", 40)]]),
    "all-with-a-taint": ([_whole("a"), _whole("b", taints=[_TAINT])], {}, [[_ALL]]),
    "all-of-an-incomplete-pool": ([_whole("a", 10)], {"slices": 2}, [[_asks("All", 40)]]),
    "one-of-an-incomplete-pool": ([_whole("a")], {"slices": 2}, [[_ONE]]),
    "all-of-an-invalid-pool": ([_whole("twin")], {"slices": 2}, [[_ALL]]),
    "one-of-an-invalid-pool": ([_whole("twin")], {"slices": 2}, [[_ONE]]),
    "config-of-two-requests": ([_whole("a"), _whole("b")], {}, [[_ONE, _ONE]]),
    "plain-request": ([_whole("a"), _whole("b")], {}, []),
}


def corner_scenario(_, name, __):
    objects = [ADMIN_NAMESPACE, device_class(config=[_OPAQUE], extendedResourceName=GPU)]
    probes = []
    for title, (devices, fields, asked) in CORNERS.items():
        objects += [node(title), resource_slice(title, devices, **fields)]
        if devices[0]["name"] == "twin":
            objects.append(resource_slice(title, devices, name=f"{title}-again", **fields))
        if devices[0]["name"] == "held":
            objects.append(_holder(title, devices[0]))
        claims = [
            claim(
                f"{title}-{i}",
                *(request(f"r{j}", **each) for j, each in enumerate(requests)),
                namespace=NAMESPACE,
                config=[_OPAQUE],
            )
            for i, requests in enumerate(asked)
        ]
        names = [each["metadata"]["name"] for each in claims]
        fields = {"nodeSelector": {HOSTNAME: title}, "requests": {} if asked else {GPU: 2}}
        probes.append([*claims, claiming(title, *names, namespace=NAMESPACE, **fields)])
    return Scenario(name, [*map(with_decoys, objects)], probes, profiles=[])


def _holder(title, held):
    is_shared = held.get("allowMultipleAllocations")
    share = {
        "shareID": "00000000-0000-4000-8000-000000000000",
        "consumedCapacity": {"memory": "60"},
    }
    asking = claim(title, request(**_asks(1, 60)), namespace=NAMESPACE)
    made = allocated(asking, title, "held", **share if is_shared else {})
    made["status"]["allocation"]["devices"]["config"] = [_OPAQUE | {"source": "FromClass"}]
    return made
