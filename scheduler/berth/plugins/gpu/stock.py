"""The idle GPUs of nodes, whether a device plugin reports them or a driver publishes them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from berth import Context, Ints, Mask, Nodes, Pod
from berth.model.quantity import DEVICES_SUFFIX
from berth.plugins.devices.inventory import Inventory

WHOLE = 1000


class Ask(NamedTuple):
    gpus: int
    share: int
    """Of each, in thousandths."""

    @staticmethod
    def of(resource: str, amount: int) -> "Ask":
        """A class's amount is a sum, so it is read as one share or as whole devices."""
        if not resource.endswith(DEVICES_SUFFIX):
            return Ask(amount, WHOLE)
        return Ask(-(-amount // WHOLE), min(amount, WHOLE))


class Room(NamedTuple):
    """A column for each node."""

    whole: Ints
    """The GPUs that nobody uses."""
    parts: Ints | None = None
    """A row for each device: the free thousandths, if it is partly used."""

    @property
    def idle(self) -> Ints:
        """In thousandths."""
        whole: Ints = WHOLE * self.whole
        return whole if self.parts is None else whole + self.parts.sum(axis=0)

    def where(self, kept: Mask) -> "Room":
        return Room(self.whole[kept], None if self.parts is None else self.parts.compress(kept, 1))


class Stock:
    """Good until any node, class or device changes."""

    def __init__(
        self, context: Context, inventory: Inventory | None, resource: str, classes: Collection[str]
    ) -> None:
        self._inventory = inventory
        self._slots: dict[str, Ints] = {}
        """By resource, a row for each of a node's devices and a column for each of all nodes."""
        self._reported = resource
        if inventory:
            served_by = inventory.classes.serving.get(resource)
            for name in inventory.classes.by_name:
                if classes and name not in classes and name != served_by:
                    continue
                slots = inventory.class_slots(name, context.all_nodes).T
                if slots.size and name == served_by:
                    self._slots[resource] = slots
                if slots.size and (classes or name == served_by or _are_gpus(inventory, slots)):
                    self._slots[name + DEVICES_SUFFIX] = slots
        self.installed = {resource: context.all_nodes.allocatable(resource)}
        """For each resource that is packed, the GPUs of each of all the nodes."""
        for name, slots in self._slots.items():
            self.installed[name] = np.maximum(self.installed.get(name, 0), (slots >= 0).sum(axis=0))
        self.has_gpus = any(each.any() for each in self.installed.values())
        self._positions = np.arange(len(context.all_nodes))

    def rooms(self, nodes: Nodes, pod: Pod | None = None) -> dict[str, Room]:
        """By resource, what each node has free, or would have with the pod on it."""
        taken = pod.requests.get(self._reported, 0) if pod else 0
        reported = np.maximum(nodes.free(self._reported) - taken, 0)
        rooms = {self._reported: Room(reported)}
        if not (self._slots and self._inventory):
            return rooms
        positions = nodes.take(self._positions)
        tables = {name: slots.take(positions, axis=1) for name, slots in self._slots.items()}
        free = np.append(self._inventory.free, 0)  # The last is for -1, which is no device.
        # Taken by slot, since a device can be in several classes.
        for name, slots in tables.items():
            if pod and (amount := pod.requests.get(name)):
                _take(free, slots, Ask.of(name, amount))
        for name, slots in tables.items():
            shares = free[slots]
            is_whole = shares == WHOLE
            whole = is_whole.sum(axis=0)
            if name == self._reported:
                whole = np.where(slots[0] >= 0, whole, reported)
            rooms[name] = Room(whole, shares * ~is_whole)
        return rooms


def _are_gpus(inventory: Inventory, slots: Ints) -> bool:
    """The API does not say what a device is, but vendors name their drivers gpu.VENDOR.com."""
    device = inventory.catalog.devices[slots.max()]
    return device is not None and "gpu" in device.id[0]


def _take(free: Ints, slots: Ints, ask: Ask) -> None:
    """On each node, take from the fullest devices that have room."""
    shares = free[slots]
    if ask.share == WHOLE:
        is_whole = shares == WHOLE
        free[slots[is_whole & (is_whole.cumsum(axis=0) <= ask.gpus)]] = 0
    else:
        # Where devices differ in size the share is an estimate, and none may seem to have room.
        rank = np.where(shares >= ask.share, shares, 3 * WHOLE - shares)
        chosen = slots[rank.argmin(axis=0), np.arange(slots.shape[1])]
        free[chosen] = np.maximum(free[chosen] - ask.share, 0)
