"""The GPUs among the devices of ResourceSlices, and how much of each a claim holds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from berth.cache.cluster import ClusterCache
from berth.framework.verdicts import Change
from berth.model.device_claims import AllocatedDevice, ResourceClaim
from berth.model.devices import Device, ResourceSlice, qualified
from berth.model.gpus import is_gpu_driver, model_of_device
from berth.model.kinds import RESOURCE_SLICES
from berth.model.quantity import to_nanos

_PoolKey = tuple[str, str]
"""A driver and the name of one of its pools."""


class GpuDevice(NamedTuple):
    driver: str
    pool: str
    name: str
    model: str
    node_name: str
    """Empty if it is reached over the network."""


class _GpuPart(NamedTuple):
    """A device, which is a GPU or a partition of one."""

    gpu: GpuDevice
    size: float
    device: Device


class GpuDevices:
    """Hand it the engine's changes if it is to stay current."""

    def __init__(self, cluster: ClusterCache) -> None:
        self._slices: dict[_PoolKey, dict[str, ResourceSlice]] = {}
        self._parts: dict[_PoolKey, dict[str, _GpuPart]] = {}
        for each in cluster.objects(RESOURCE_SLICES).all():
            self.notice(Change(RESOURCE_SLICES, None, each))

    def notice(self, change: Change) -> None:
        if change.kind is not RESOURCE_SLICES:
            return
        for each in (change.old, change.new):
            if each is not None and is_gpu_driver(each.spec.driver):
                self._parts.pop(key := (each.spec.driver, each.spec.pool.name), None)
                slices = self._slices.setdefault(key, {})
                slices.pop(each.metadata.name, None)
                if each is change.new:
                    slices[each.metadata.name] = each
                elif not slices:
                    del self._slices[key]

    def all(self) -> Iterator[tuple[GpuDevice, Device]]:
        for key in self._slices:
            parts = self._pool(key).items()
            yield from ((part.gpu, part.device) for name, part in parts if name == part.gpu.name)

    def held_by(self, claim: ResourceClaim) -> Iterator[tuple[GpuDevice, float]]:
        """Each with the share of it, up to 1. A GPU that is no longer published has no model."""
        allocation = claim.status.allocation
        for result in allocation.devices.results if allocation else ():
            if is_gpu_driver(result.driver) and not result.admin_access:
                if part := self._pool((result.driver, result.pool)).get(result.device):
                    yield part.gpu, part.size * _share(result, part.device)
                else:
                    yield GpuDevice(result.driver, result.pool, result.device, "", ""), 1

    def _pool(self, key: _PoolKey) -> Mapping[str, _GpuPart]:
        if key not in self._parts and key in self._slices:
            self._parts[key] = _parts_of([*self._slices[key].values()])
        return self._parts.get(key, {})


def _parts_of(slices: Sequence[ResourceSlice]) -> dict[str, _GpuPart]:
    """A device that consumes all of a counter set is a GPU, and the set's others are its parts."""
    generation = max(each.spec.pool.generation for each in slices)
    specs = [each.spec for each in slices if each.spec.pool.generation == generation]
    totals = {each.name: each.counters for spec in specs for each in spec.shared_counters}
    wholes: dict[str, GpuDevice] = {}
    found = []
    for spec in specs:
        for device in spec.devices:
            model, node_name = model_of_device(device), spec.node_name or device.node_name
            gpu = GpuDevice(spec.driver, spec.pool.name, device.name, model, node_name)
            counter_set, shares = "", [1.0]
            if len(uses := device.consumes_counters) == 1 and uses[0].counter_set in totals:
                counter_set, used = uses[0].counter_set, uses[0].counters
                shares = [
                    to_nanos(used[name].value) / total if name in used else 0
                    for name, counter in totals[counter_set].items()
                    if (total := to_nanos(counter.value))
                ] or shares
                if min(shares) >= 1:
                    wholes.setdefault(counter_set, gpu)
            found.append((gpu, counter_set, _size(shares), device))
    return {
        own.name: _GpuPart(wholes.get(key, own), size if key in wholes else 1, device)
        for own, key, size, device in found
    }


def _size(shares: Sequence[float]) -> float:
    """Counters such as a memory slice are taken whole by any part that touches them."""
    return max((each for each in shares if each < 1), default=0) or min(
        sum(shares) / len(shares), 1
    )


def _share(result: AllocatedDevice, device: Device) -> float:
    """Of a device that several claims may hold, by the capacity of which it takes most."""
    if not device.allow_multiple_allocations:
        return 1
    driver = result.driver
    totals = {qualified(name, driver): to_nanos(c.value) for name, c in device.capacity.items()}
    shares = (
        min(to_nanos(amount) / total, 1)
        for name, amount in (result.consumed_capacity or {}).items()
        if (total := totals.get(qualified(name, driver)))
    )
    return max(shares, default=1)
