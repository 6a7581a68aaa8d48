"""Devices for the cluster, pods that take them all, and a witness to every allocation."""

import threading

from berth.sandbox.api import Watch
from tests.support import allocations
from tests.support.devices import (
    claim,
    claiming,
    device,
    device_class,
    request,
    resource_slice,
    template,
)
from tests.support.gangs import gang
from tests.support.manifests import pod

CONTROLLERS = ("resource-claim-controller", "garbagecollector")
FPGA = "example.com/fpga"
_CARDS = {"single": 2, "pair": 2, "link": 1, "fpga": 1}
"""By class, on each node."""
_SHARES = 2


def objects(size):
    nic = device("nic", {"sort": "nic"}, {"lanes": _SHARES}, allowMultipleAllocations=True)
    cards = [device(f"{sort}-{i}", {"sort": sort}) for sort, n in _CARDS.items() for i in range(n)]
    yield from (resource_slice(f"n{i}", [nic, *cards]) for i in range(size))
    for sort in (*_CARDS, "nic"):
        serves = {"extendedResourceName": FPGA} if sort == "fpga" else {}
        yield device_class(sort, f'device.attributes["gpu.example.com"].sort == "{sort}"', **serves)
    yield from (template(sort, request(of=sort)) for sort in ("single", "pair"))
    yield template("nic", request(of="nic", capacity={"lanes": 1}))


def burst(number, size):
    """For each node: lone pods, shares, a plain request, and two gangs, one with a single claim."""
    units = []
    for name in (f"{number}-{i}" for i in range(size)):
        for sort, count in (("single", _CARDS["single"]), ("nic", _SHARES)):
            units += ([claiming(f"{sort}-{name}-{i}", templates=[sort])] for i in range(count))
        units.append([pod(f"fpga-{name}", requests={FPGA: 1})])
        each, both = {"resourceClaimTemplateName": "pair"}, {"resourceClaimName": f"link-{name}"}
        units.append(_pair(f"pair-{name}", each))
        units.append([claim(f"link-{name}", request(of="link")), *_pair(f"link-{name}", both)])
    return units


def _pair(name, source):
    return gang(name, 2, cpu=None, resourceClaims=[{"name": "device", **source}])


class Witness:
    """Checks the claims after each change, since a device may be given twice only for a moment."""

    def __init__(self, api):
        self.faults, self.allocated = set(), set()
        self._api = api
        self._slices = api.list("ResourceSlice")

    def __enter__(self):
        self._watch = _Relisting(self._api, self._api.resource("ResourceClaim").path(), {})
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._watch.close()

    def _follow(self):
        holders = {}
        for event, each in self._watch:
            if event == "LISTING":
                holders.clear()
            elif event != "DELETED" and "allocation" in each.get("status", {}):
                holders[uid := each["metadata"]["uid"]] = each
                self.allocated.add(uid)
                self.faults.update(allocations.overuse(self._slices, holders.values()))
            else:
                holders.pop(each["metadata"]["uid"], None)


class _Relisting(Watch):
    """It says when it starts over, since a list tells of no deletions."""

    def _list(self):
        return [("LISTING", {}), *super()._list()]
