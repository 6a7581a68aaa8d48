"""How many devices of each class there are, which nodes then offer as resources."""

from collections import Counter
from dataclasses import dataclass, field

from berth import Context
from berth.model.devices import IMPLICIT_RESOURCE_PREFIX, DeviceClass
from berth.model.kinds import DEVICE_CLASSES
from berth.model.quantity import DEVICES_SUFFIX
from berth.plugins.devices.catalog import DeviceCatalog, Model, Site
from berth.plugins.devices.selection import FAULTY, NO, Selectors


@dataclass(eq=False)
class ClassCounts:
    """Of one class."""

    device_class: DeviceClass
    selectors: Selectors
    models: Counter[Model | None] = field(default_factory=Counter)
    """None stands for the devices on which a selector fails."""
    site_sizes: Counter[int] = field(default_factory=Counter)
    by_site: dict[Site, tuple[Model | None, ...]] = field(default_factory=dict)
    is_plain: bool = True
    """Whether its devices are whole and local, so that a node's count of them is a limit."""

    def count(self, site: Site) -> bool:
        """Returns whether the class has gained or lost a model, or a size of site."""
        before = set(self.models), set(self.site_sizes)
        verdicts = ((self.selectors.judge(each)[0], each.model) for each in site.devices)
        old = self.by_site.pop(site, ())
        if new := tuple(None if v == FAULTY else model for v, model in verdicts if v != NO):
            self.by_site[site] = new
        if new == old:
            return False
        self.models.update(new)
        self.models -= Counter(old)
        self.site_sizes[len(new)] += bool(new)
        self.site_sizes -= Counter({len(old): int(bool(old))})
        self.is_plain = all(m and m.is_local and not m.shareable for m in self.models)
        return before != (set(self.models), set(self.site_sizes))


class Classes:
    def __init__(self, context: Context, catalog: DeviceCatalog) -> None:
        self.by_name: dict[str, ClassCounts] = {}
        self.serving: dict[str, str] = {}
        """For each extended resource, the class that serves it."""
        self.version = 0
        self._context = context
        self._catalog = catalog
        self._unmetered: set[str] = set()

    def get(self, name: str) -> DeviceClass | None:
        return self.by_name[name].device_class if name in self.by_name else None

    def is_metered(self, resource: str) -> bool:
        """Whether nodes offer an extended resource for their devices."""
        return resource not in self._unmetered

    def set_class(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        name = next(each.metadata.name for each in (new, old) if each)
        self.version += 1
        self.by_name.pop(name, None)
        if new:
            self.by_name[name] = counted = ClassCounts(
                new, Selectors(self._catalog, new.spec.selectors)
            )
            for site in self._catalog.sites.values():
                counted.count(site)
        self._assign_resources()
        for site in self._catalog.sites.values():
            self._offer(site)
        self._context.recount((DEVICE_CLASSES, name))

    def update(self, sites: list[Site]) -> None:
        before = self._unmetered
        for name, counted in self.by_name.items():
            if sum(map(counted.count, sites)):
                self._context.recount((DEVICE_CLASSES, name))
                self._assign_resources()
        for site in sites if before == self._unmetered else [*sites, *self._catalog.sites.values()]:
            self._offer(site)

    def _assign_resources(self) -> None:
        """Of the classes that name one resource, the newest serves it, as upstream."""
        before = self.serving, self._unmetered
        self.serving = {IMPLICIT_RESOURCE_PREFIX + name: name for name in self.by_name}
        for name in sorted(sorted(self.by_name, reverse=True), key=self._created):
            if resource := self.by_name[name].device_class.spec.extended_resource_name:
                self.serving[resource] = name
        self._unmetered = {
            resource
            for resource, name in self.serving.items()
            if resource.startswith(IMPLICIT_RESOURCE_PREFIX) or not self.by_name[name].is_plain
        }
        if before != (self.serving, self._unmetered):
            self._context.recount()

    def _created(self, name: str) -> float:
        created = self.by_name[name].device_class.metadata.creation_timestamp
        return created.timestamp() if created else 0

    def _offer(self, site: Site) -> None:
        if not isinstance(site.where, str):
            return
        counts = {
            name: len(counted.by_site.get(site, ())) for name, counted in self.by_name.items()
        }
        offer = {name + DEVICES_SUFFIX: 1000 * count for name, count in counts.items() if count}
        for resource, name in self.serving.items():
            if counts[name] and self.is_metered(resource):
                offer[resource] = counts[name]
        self._context.offer(site.where, offer)
