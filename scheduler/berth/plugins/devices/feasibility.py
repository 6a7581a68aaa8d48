"""On which nodes some claims could be allocated together: by counts, and then by search."""

from collections.abc import Iterator, Sequence

import numpy as np

from berth import Context, Ints, Mask, Nodes
from berth.plugins.devices.allocator import (
    MAX_STEPS,
    AllocationError,
    SearchTooLongError,
    Solution,
    allocate,
)
from berth.plugins.devices.catalog import grown
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.selection import Candidates, Wanted

NO_ROOM, TOO_FEW, TOO_LONG, ERROR = -1, -2, -3, -4
"""Verdicts. TOO_FEW holds even with every device free. From 0 up, one is a count of fallbacks."""

_LONG_SEARCHES = 2
_SHORT_STEPS = 500
"""For each node, once some have used up the full limit, as the rest most likely would."""
_MANY_DEVICES = 1000


class Feasibility:
    def __init__(self, context: Context, inventory: Inventory, claims: Sequence[Wanted]) -> None:
        self.claims = claims
        self._context = context
        self._inventory = inventory
        self._requests = [each for claim in claims for each in claim.requests]
        self._all = [each for alternatives in self._requests for each in alternatives]
        self.has_alternatives = len(self._all) > len(self._requests)
        self._version = -1
        self._counts_suffice = False
        self._relevant = np.zeros(0, dtype=np.bool_)
        """By site, whether it has a candidate."""
        self._supplies: dict[Candidates, Ints] = {}
        """By site, the candidates, free or not."""
        self._searched = self._verdicts = np.zeros(0, dtype=np.int64)
        """By node, the sum of its sites' stamps at the last search, and what that found."""
        self._long_searches = 0
        self._preparation: Iterator[bool] | None = None
        self._prepared_at = 0

    def verdicts(self, nodes: Nodes) -> Ints:
        self._refresh()
        inventory, verdicts = self._inventory, np.zeros(len(nodes), dtype=np.int64)
        verdicts[self._short(nodes, when_free=False)] = NO_ROOM
        if verdicts.any():
            verdicts[self._short(nodes, when_free=True)] = TOO_FEW
        for slots in self._faulty():
            verdicts[inventory.by_node(inventory.by_site(slots), nodes) > 0] = 0
        if not self._counts_suffice and (open_nodes := verdicts == 0).any():
            verdicts[open_nodes] = self._search(nodes.where(open_nodes))
        return verdicts

    def solve(self, node: Nodes, steps: int = MAX_STEPS) -> Solution | None:
        self._refresh()
        devices = self._inventory.reachable(node, self._relevant)
        return allocate(self.claims, devices, self._inventory.usage, steps)

    def is_prepared(self) -> bool:
        """Whether `verdicts` would be quick."""
        version = self._inventory.catalog.version
        if self._preparation is None and version - self._prepared_at > _MANY_DEVICES:
            self._prepared_at, self._preparation = version, self._preparations()
        return self._preparation is None

    def prepare(self) -> None:
        if self._preparation and not next(self._preparation, False):
            self._preparation = None

    def _preparations(self) -> Iterator[bool]:
        catalog = self._inventory.catalog
        for each in self._all:
            for start in range(0, len(catalog.devices), 128):
                each.selected(start + np.flatnonzero(catalog.site_of[start : start + 128]))
                yield True
        self._refresh()
        for start in range(0, 0 if self._counts_suffice else len(self._context.all_nodes), 16):
            nodes = self._context.all_nodes
            self.verdicts(nodes.where(np.arange(len(nodes)) // 16 == start // 16))
            yield True

    def _refresh(self) -> None:
        inventory = self._inventory
        if self._version == inventory.catalog.version:
            return
        for each in self._all:
            each.refresh()
        self._supplies = {each: inventory.by_site(each.slots) for each in self._all}
        slots = [s for each in self._all for s in (each.slots, each.faulty)]
        every = np.concatenate(slots) if slots else np.zeros(0, dtype=np.int64)
        self._relevant = inventory.by_site(every) > 0
        if any(each.takes_all for each in self._all):
            self._relevant[1:] = True  # A tainted device, or a pool in flux, spoils it too.
        self._counts_suffice = (
            not self.has_alternatives
            and all(each.is_countable for each in self._all)
            and not any(each for claim in self.claims for each in claim.constraints.values())
            and np.bincount(every).max(initial=0) <= 1
        )
        self._version = inventory.catalog.version

    def _faulty(self) -> Iterator[Ints]:
        """Slots that make a search an error, however few devices the node has."""
        yield from (each.faulty for each in self._all if len(each.faulty))
        if (pools := self._inventory.catalog.unsettled) and any(c.takes_all for c in self._all):
            yield np.array([each.slot for pool in pools for each in pool.devices()], dtype=np.int64)

    def _short(self, nodes: Nodes, *, when_free: bool) -> Mask:
        """The nodes on which some request, taken alone, has too few devices."""
        inventory, short = self._inventory, nodes.mask(False)
        for alternatives in self._requests:
            unmet = nodes.mask(True)
            for each in alternatives:
                supply = self._supplies[each]
                if not when_free:
                    supply = inventory.by_site(inventory.with_room(each))
                unmet &= inventory.by_node(supply, nodes) < each.fewest
            short |= unmet
        return short

    def _search(self, nodes: Nodes) -> Ints:
        """Only the nodes whose devices have changed since the last time."""
        inventory, length = self._inventory, len(self._context.all_nodes)
        rows = nodes.take(np.arange(length))
        stamps = inventory.by_node(inventory.stamps[: len(self._relevant)] * self._relevant, nodes)
        stamps += 1
        self._searched, self._verdicts = (
            grown(self._searched, length),
            grown(self._verdicts, length),
        )
        found: dict[int, int] = {}
        for at in np.flatnonzero(self._searched[rows] != stamps).tolist():
            if (stamp := int(stamps[at])) not in found:
                found[stamp] = self.verdict(nodes.only(at))
            self._searched[rows[at]], self._verdicts[rows[at]] = stamp, found[stamp]
        return self._verdicts[rows]

    def verdict(self, node: Nodes) -> int:
        """For one node, by search alone. It is never TOO_FEW."""
        steps = MAX_STEPS if self._long_searches < _LONG_SEARCHES else _SHORT_STEPS
        try:
            solution = self.solve(node, steps)
        except AllocationError:
            return ERROR
        except SearchTooLongError:
            self._long_searches += 1
            return TOO_LONG
        return NO_ROOM if solution is None else solution.fallbacks
