"""The devices that slices publish now, each with a slot in some arrays."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import force_setattr, replace
from numpy.typing import NDArray

from berth.model.devices import Capacity, Device, DeviceTaintRule, ResourceSlice, Traits
from berth.model.quantity import to_nanos
from berth.model.selectors import NodeSelector
from berth.model.taints import BLOCKING_EFFECTS, Taint

T = TypeVar("T")
Array = TypeVar("Array", bound=NDArray[Any])

DeviceId = tuple[str, str, str]
"""Driver, pool and name."""
Counters = tuple[tuple[tuple[str, str], int], ...]
"""Billionths, by counter set and counter."""


def grown(array: Array, length: int) -> Array:
    """The array, with zeros added if it is shorter than `length`."""
    if len(array) >= length:
        return array
    longer: Array = np.pad(array, (0, max(length - len(array), len(array))))  # type: ignore[assignment]
    return longer


class Model(NamedTuple):
    """What many devices have in common: all that decides their use, but for selectors."""

    capacity: tuple[tuple[str, Capacity], ...] = ()
    shareable: bool = False
    taints: tuple[Taint, ...] = ()
    unsupported: str = ""
    is_local: bool = True
    has_counters: bool = False
    in_invalid_pool: bool = False


@dataclass(eq=False, slots=True)
class Site:
    """The devices that the same nodes can reach."""

    where: str | NodeSelector | None
    """A node's name, a selector, or None for every node."""
    number: int
    devices: list["Published"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class ResourcePool:
    slices: dict[str, ResourceSlice] = field(default_factory=dict)
    current: dict[str, tuple[ResourceSlice, list["Published"]]] = field(default_factory=dict)
    """The slices of the highest generation."""
    is_complete: bool = True
    duplicate: str = ""
    """A name that two devices have."""
    counters: dict[tuple[str, str], int] = field(default_factory=dict)
    consumers: dict[str, list["Published"]] = field(default_factory=dict)
    """By counter set."""

    @property
    def is_settled(self) -> bool:
        return self.is_complete and not self.duplicate

    def devices(self) -> Iterator["Published"]:
        return (device for _, devices in self.current.values() for device in devices)


@dataclass(eq=False, slots=True)
class Published:
    id: DeviceId
    spec: Device
    traits: Traits
    model: Model
    sizes: dict[str, int]
    """Its capacity in billionths, by the names that the slice uses."""
    counters: Counters
    pool: ResourcePool
    site: Site
    slice_name: str
    slot: int


class DeviceCatalog:
    def __init__(self) -> None:
        self.devices: list[Published | None] = []
        """By slot."""
        self.by_id: dict[DeviceId, Published] = {}
        self.sites: dict[str | NodeSelector | None, Site] = {}
        self.network_sites: dict[int, Site] = {}
        """By number, those that are not one node's."""
        self.unsettled: set[ResourcePool] = set()
        self.site_count = 1
        """Number 0 is for the nodes that have no devices."""
        self.models = [Model()]
        self.version = 0
        """Counts each device that comes or goes."""
        self.filled_at = np.zeros(0, dtype=np.int64)
        """By slot, the version at which it was last filled or emptied."""
        self.site_of = np.zeros(0, dtype=np.int64)
        """By slot. It is 0 for an empty one."""
        self.model_of = np.zeros(0, dtype=np.int64)
        self._model_numbers = {Model(): 0}
        self._pools: dict[tuple[str, str], ResourcePool] = {}
        self._rules: dict[str, DeviceTaintRule] = {}
        self._free_slots: list[int] = []
        self._free_sites: list[int] = []

    def set_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> list[Site]:
        """Returns the sites that it affects, which may now be empty."""
        if old and new and old.spec == new.spec:
            force_setattr(new, "spec", old.spec)  # Or each device would be in memory twice.
            return []
        if old:
            del self._pools[_pool_of(old)].slices[old.metadata.name]
        if new:
            self._pools.setdefault(_pool_of(new), ResourcePool()).slices[new.metadata.name] = new
        return self._update(dict.fromkeys(_pool_of(each) for each in (old, new) if each))

    def set_rule(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> list[Site]:
        if old and new and old.spec == new.spec:
            return []
        if old:
            del self._rules[old.metadata.name]
        if new:
            self._rules[new.metadata.name] = new
        rules = [each for each in (old, new) if each]
        pools = {key[:2]: None for rule in rules for key in self.by_id if rule.selects(*key)}
        return self._update(pools, anew=True)

    def _update(self, keys: Iterable[tuple[str, str]], *, anew: bool = False) -> list[Site]:
        sites: dict[Site, None] = {}
        for key in keys:
            pool = self._pools[key]
            sites |= {device.site: None for device in pool.devices()}
            self._update_pool(pool, anew)
            (self.unsettled.discard if pool.is_settled else self.unsettled.add)(pool)
            sites |= {device.site: None for device in pool.devices()}
            if not pool.slices:
                del self._pools[key]
        for site in sites:
            site.devices = [each for each in site.devices if self.devices[each.slot] is each]
            site.devices.sort(key=lambda each: (each.id[:2], each.slice_name))
            if not site.devices:
                del self.sites[site.where]
                self.network_sites.pop(site.number, None)
                self._free_sites.append(site.number)
        return list(sites)

    def _update_pool(self, pool: ResourcePool, anew: bool) -> None:
        newest = max((each.spec.pool.generation for each in pool.slices.values()), default=0)
        slices = {name: s for name, s in pool.slices.items() if s.spec.pool.generation == newest}
        specs = [each.spec for each in slices.values()]
        names = Counter(device.name for spec in specs for device in spec.devices)
        duplicate = next((name for name, count in names.items() if count > 1), "")
        anew = anew or bool(duplicate or pool.duplicate)
        pool.duplicate = duplicate
        pool.is_complete = all(spec.pool.resource_slice_count == len(specs) for spec in specs)
        for name, (published, devices) in list(pool.current.items()):
            if anew or slices.get(name) is not published:
                del pool.current[name]
                for device in devices:
                    self._withdraw(device)
        for name, each in slices.items():
            if name not in pool.current:
                pool.current[name] = each, [self._publish(d, each, pool) for d in each.spec.devices]
        pool.counters = {
            (group.name, name): to_nanos(counter.value)
            for spec in specs
            for group in spec.shared_counters
            for name, counter in group.counters.items()
        }
        pool.consumers = {}
        for device in pool.devices() if pool.counters else ():
            for use in device.spec.consumes_counters:
                pool.consumers.setdefault(use.counter_set, []).append(device)

    def _publish(self, spec: Device, source: ResourceSlice, pool: ResourcePool) -> Published:
        place = spec if source.spec.per_device_node_selection else source.spec
        site = self._site(place.node_name or place.node_selector)
        key = (*_pool_of(source), spec.name)
        ruled = (rule.spec.taint for rule in self._rules.values() if rule.selects(*key))
        model = Model(
            tuple(spec.capacity.items()),
            spec.allow_multiple_allocations,
            tuple(each for each in (*spec.taints, *ruled) if each.effect in BLOCKING_EFFECTS),
            spec.unsupported,
            bool(place.node_name),
            bool(spec.consumes_counters),
            bool(pool.duplicate),
        )
        number = self._model_numbers.setdefault(model, len(self.models))
        if number == len(self.models):
            self.models.append(model)
        counters = tuple(
            ((use.counter_set, name), to_nanos(counter.value))
            for use in spec.consumes_counters
            for name, counter in use.counters.items()
        )
        device = Published(
            key,
            spec,
            _compact(spec.traits(key[0])),
            self.models[number],
            sizes_of(model),
            _shared(counters),
            pool,
            site,
            source.metadata.name,
            self._free_slots.pop() if self._free_slots else self._new_slot(),
        )
        self.by_id[key] = device
        site.devices.append(device)
        self._fill(device.slot, device, site.number, number)
        return device

    def _withdraw(self, device: Published) -> None:
        self.by_id.pop(device.id, None)
        self._fill(device.slot, None, 0, 0)
        self._free_slots.append(device.slot)

    def _fill(self, slot: int, device: Published | None, site: int, model: int) -> None:
        self.version += 1
        self.devices[slot] = device
        self.filled_at[slot], self.site_of[slot], self.model_of[slot] = self.version, site, model

    def _new_slot(self) -> int:
        self.devices.append(None)
        arrays = (self.filled_at, self.site_of, self.model_of)
        self.filled_at, self.site_of, self.model_of = (grown(a, len(self.devices)) for a in arrays)
        return len(self.devices) - 1

    def _site(self, where: str | NodeSelector | None) -> Site:
        if where not in self.sites:
            if not self._free_sites:
                self._free_sites.append(self.site_count)
                self.site_count += 1
            site = self.sites[where] = Site(where, self._free_sites.pop())
            if not isinstance(where, str):
                self.network_sites[site.number] = site
        return self.sites[where]


@lru_cache(1024)
def sizes_of(model: Model) -> dict[str, int]:
    return {name: to_nanos(capacity.value) for name, capacity in model.capacity}


def _pool_of(source: ResourceSlice) -> tuple[str, str]:
    return source.spec.driver, source.spec.pool.name


def _compact(traits: Traits) -> Traits:
    """Most devices differ in one attribute or two, and can share the rest."""
    attributes = tuple(_shared(entry, type(entry[1])) for entry in traits.attributes)
    return replace(traits, attributes=attributes, capacity=_shared(traits.capacity))


def _same(value: T, *_: object) -> T:
    return value


_shared: Any = lru_cache(4096)(_same)
