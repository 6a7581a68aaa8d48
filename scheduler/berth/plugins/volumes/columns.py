"""One storage class's free volumes, or its room for new ones, as columns."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from berth import Ints, Mask
from berth.model.selectors import Selector, parse_selector
from berth.model.storage import Claim, PersistentVolume, StorageCapacity
from berth.plugins.volumes.topologies import Topologies

T = TypeVar("T", PersistentVolume, StorageCapacity)

NO_SLOT = -1
_NEEDS_REMEMBERED = 64


class _ClaimNeeds(NamedTuple):
    """What a claim asks of a volume, beside its class and size."""

    mode_and_attributes: tuple[str, str]
    access_modes: frozenset[str]
    selector: Selector

    def met_by(self, volume: PersistentVolume) -> bool:
        return (
            volume.mode_and_attributes == self.mode_and_attributes
            and self.access_modes.issubset(volume.spec.access_modes)
            and self.selector.matches(volume.metadata.labels)
        )


class StorageColumns(Generic[T]):
    """Things that have a size and a topology, each in a slot."""

    def __init__(self, topologies: Topologies) -> None:
        self.items: list[T | None] = []
        self.slot_of: dict[str, int] = {}
        """By UID."""
        self.offered: Mask = np.zeros(0, dtype=np.bool_)
        self._topologies = topologies
        self._sizes: Ints = np.zeros(0, dtype=np.int64)
        self._topology_ids: Ints = np.zeros(0, dtype=np.int64)
        self._unused: list[int] = []

    def add(self, item: T) -> int:
        if not self._unused:
            self._grow(len(self.items) * 2 + 8)
        slot = self.slot_of[item.metadata.uid] = self._unused.pop()
        self.items[slot] = item
        self.offered[slot] = True
        self._sizes[slot] = item.size
        self._topology_ids[slot] = self._topologies.acquire(item.topology)
        return slot

    def remove(self, item: T) -> None:
        slot = self.slot_of.pop(item.metadata.uid)
        self.items[slot] = None
        self.offered[slot] = False
        self._topologies.release(item.topology)
        self._unused.append(slot)

    def positions_offered(self, size: int) -> Ints:
        """The positions of the nodes that can reach something of at least this size."""
        enough = np.zeros(self._topologies.count, dtype=np.bool_)
        enough[self._topology_ids[self.offered & (self._sizes >= size)]] = True
        topologies, positions = self._topologies.pairs()
        offered: Ints = positions[enough[topologies]]
        return offered

    def _grow(self, length: int) -> None:
        added = (0, length - len(self.items))
        self._unused.extend(reversed(range(len(self.items), length)))
        self.items.extend([None] * (length - len(self.items)))
        self.offered = np.pad(self.offered, added)
        self._sizes = np.pad(self._sizes, added)
        self._topology_ids = np.pad(self._topology_ids, added)


class VolumeColumns(StorageColumns[PersistentVolume]):
    def __init__(self, topologies: Topologies) -> None:
        super().__init__(topologies)
        self._suits: LRUCache[_ClaimNeeds, Mask] = LRUCache(_NEEDS_REMEMBERED)

    def add(self, item: PersistentVolume) -> int:
        slot = super().add(item)
        for needs, suits in list(self._suits.items()):
            suits[slot] = needs.met_by(item)
        return slot

    def match(self, claims: Sequence[Claim], node_count: int) -> Iterator[Ints]:
        """For each claim in turn, by node, the slot of the smallest volume left that suits it."""
        by_size = self._sizes.argsort(kind="stable")
        topology_of = self._topology_ids[by_size]
        topologies, positions = self._topologies.pairs()
        # A volume goes by its rank in size from here on, so that the best is the minimum.
        none = len(by_size)
        taken: list[Ints] = []
        for claim in claims:
            ranks = np.flatnonzero(self._suiting(claim)[by_size])
            best = np.full(node_count, none)
            # Each earlier claim may have taken a topology's best, so look one deeper for each.
            for _ in range(len(taken) + 1):
                best_in_topology = np.full(self._topologies.count, none)
                np.minimum.at(best_in_topology, topology_of[ranks], ranks)
                offers = best_in_topology[topologies]
                for earlier in taken:
                    offers[offers == earlier[positions]] = none
                np.minimum.at(best, positions, offers)
                ranks = ranks[best_in_topology[topology_of[ranks]] != ranks]
            taken.append(best)
            yield np.append(by_size, NO_SLOT)[best]

    def _suiting(self, claim: Claim) -> Mask:
        selector = parse_selector(claim.spec.selector) if claim.spec.selector else Selector()
        needs = _ClaimNeeds(claim.mode_and_attributes, frozenset(claim.spec.access_modes), selector)
        if needs not in self._suits:
            self._suits[needs] = np.array(
                [bool(each and needs.met_by(each)) for each in self.items]
            )
        return self.offered & (self._sizes >= claim.size) & self._suits[needs]

    def _grow(self, length: int) -> None:
        super()._grow(length)
        self._suits.clear()
