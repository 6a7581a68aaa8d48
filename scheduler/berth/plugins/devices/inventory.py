"""The cluster's devices and what is left of each, as arrays."""

from collections.abc import Callable, Iterable
from random import Random

import numpy as np

from berth import Context, Ints, Mask, Node, Nodes, Pod
from berth.model.devices import DeviceClass
from berth.model.kinds import DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_SLICES
from berth.plugins.devices.catalog import DeviceCatalog, Published, Site, grown
from berth.plugins.devices.classes import Classes
from berth.plugins.devices.selection import YES, Candidates, Selections, millis
from berth.plugins.devices.usage import Holding, Usage, thousandths


class Inventory:
    def __init__(self, context: Context) -> None:
        self.catalog = catalog = DeviceCatalog()
        self.classes = Classes(context, catalog)
        self.selections = Selections(catalog, self.classes.get)
        self.usage = Usage()
        """Change it through `count`."""
        self.free = np.zeros(0, dtype=np.int64)
        """By slot, the thousandths of the device that nobody holds."""
        self.stamps = np.zeros(1, dtype=np.int64)
        """By site, a random number that is drawn again at each change, so that sums differ too."""
        self.prefer: Callable[[Pod, list[Published]], list[Published]] | None = None
        """Puts the devices of a pod's node in the order in which to try them."""
        self._context = context
        self._taken = np.zeros(0, dtype=np.bool_)
        self._left: dict[str, Ints] = {}
        """By capacity and slot, in thousandths. It is kept for shareable devices."""
        self._random = Random(0)
        context.subscribe(DEVICE_CLASSES, self._class_changed)
        context.subscribe(DEVICE_TAINT_RULES, lambda *both: self._update(catalog.set_rule(*both)))
        context.subscribe(RESOURCE_SLICES, lambda *both: self._update(catalog.set_slice(*both)))

    def count(self, holdings: Iterable[Holding], sign: int) -> None:
        for key, share in holdings:
            (self.usage.add if sign > 0 else self.usage.remove)(key, share)
            if device := self.catalog.by_id.get(key):
                self._measure(device)
                rivals = (device.pool.consumers.get(key[0], ()) for key, _ in device.counters)
                for number in {device.site.number, *(d.site.number for ds in rivals for d in ds)}:
                    self.stamps[number] = self._random.getrandbits(48)

    def with_room(self, candidates: Candidates) -> Ints:
        """The slots of the candidates that are free enough, counters aside."""
        slots = candidates.slots
        if candidates.request.admin_access:
            return slots
        has_room = ~self._taken[slots]
        for name, need in candidates.needs.items():
            has_room &= self._left[name][slots] >= need
        return slots[has_room]

    def by_site(self, slots: Ints) -> Ints:
        return np.bincount(self.catalog.site_of[slots], minlength=self.catalog.site_count)

    def by_node(self, by_site: Ints, nodes: Nodes) -> Ints:
        """Each node's sum over the sites that it can reach."""
        sums = by_site[self._local_sites(nodes)]
        for number, site in self.catalog.network_sites.items():
            if by_site[number]:
                sums += by_site[number] * _reaching(site, nodes)
        return sums

    def reachable(self, node: Nodes, relevant: Mask | None = None) -> list[Published]:
        """The devices of one node, its own first. `relevant` narrows the sites, by number."""
        catalog, name = self.catalog, node[0].name
        sites = [catalog.sites[name]] if name in catalog.sites else []
        sites += catalog.network_sites.values()
        return [
            device
            for site in sites
            if (relevant is None or relevant[site.number])
            and (site.where == name or _reaching(site, node)[0])
            for device in site.devices
        ]

    def class_slots(self, class_name: str, nodes: Nodes) -> Ints:
        """A row for each node, of the slots of its own devices of a class, padded with -1."""
        return self._slots_by_site(class_name)[self._local_sites(nodes)]

    def _slots_by_site(self, class_name: str) -> Ints:
        catalog, slots = self.catalog, np.flatnonzero(self.catalog.site_of)
        counted = self.classes.by_name.get(class_name)
        slots = slots[counted.selectors.verdicts(slots) == YES] if counted else slots[:0]
        slots = slots[np.argsort(catalog.site_of[slots], kind="stable")]
        slots = slots[~np.isin(catalog.site_of[slots], list(catalog.network_sites))]
        sites = catalog.site_of[slots]
        columns = np.arange(len(slots)) - sites.searchsorted(sites)
        table = np.full((catalog.site_count, columns.max(initial=-1) + 1), -1)
        table[sites, columns] = slots
        return table

    def _local_sites(self, nodes: Nodes) -> Ints:
        context, sites = self._context, self.catalog.sites

        def number(node: Node) -> int:
            return sites[node.name].number if node.name in sites else 0

        def numbers() -> Ints:
            return np.fromiter(map(number, context.all_nodes), dtype=np.int64)

        if len(nodes) == 1:
            return np.array([number(nodes[0])])
        return nodes.take(context.memo((Site, self.catalog.version), numbers))

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if not (old and new and old.spec == new.spec):
            self.selections.wanted.cache_clear()
            self.classes.set_class(old, new)

    def _update(self, sites: list[Site]) -> None:
        length = len(self.catalog.site_of)
        self.stamps = grown(self.stamps, self.catalog.site_count)
        self.free, self._taken = grown(self.free, length), grown(self._taken, length)
        self._left = {name: grown(left, length) for name, left in self._left.items()}
        for site in sites:
            self.stamps[site.number] = self._random.getrandbits(48)
            for device in site.devices:
                self._measure(device)
        self.classes.update(sites)

    def _measure(self, device: Published) -> None:
        usage, slot = self.usage, device.slot
        self._taken[slot] = taken = usage.is_taken(device)
        used = {}
        for name, size in device.sizes.items() if device.model.shareable else ():
            if name not in self._left:
                self._left[name] = np.zeros(len(self.free), dtype=np.int64)
            left = usage.left(device, name)
            self._left[name][slot], used[name] = millis(left), size - left
        self.free[slot] = 0 if taken else 1000 - thousandths(used, device.sizes)


def _reaching(site: Site, nodes: Nodes) -> Mask:
    assert not isinstance(site.where, str)
    return nodes.matching(site.where)
