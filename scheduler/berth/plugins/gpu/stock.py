"""The idle GPUs of nodes, whether a device plugin reports them or a driver publishes them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from berth import Context, Ints, Mask, Nodes, Pod
from berth.model.quantity import DEVICES_SUFFIX, Amounts
from berth.plugins.devices.inventory import Inventory

WHOLE = 1000


class GpuRequest(NamedTuple):
    gpus: int
    share: int
    """Of each, in thousandths."""

    @staticmethod
    def of(resource: str, amount: int) -> "GpuRequest":
        """A class's amount is a sum, so it is read as one share or as whole devices."""
        if not resource.endswith(DEVICES_SUFFIX):
            return GpuRequest(amount, WHOLE)
        return GpuRequest(-(-amount // WHOLE), min(amount, WHOLE))


class Vacancy(NamedTuple):
    """A column for each node."""

    whole: Ints
    """The GPUs that nobody uses."""
    parts: Ints | None = None
    """A row for each device: the free thousandths, if it is partly used."""

    @staticmethod
    def of(free: Ints) -> "Vacancy":
        is_whole = free == WHOLE
        return Vacancy(is_whole.sum(axis=0), free * ~is_whole)

    @property
    def idle(self) -> Ints:
        """In thousandths."""
        whole: Ints = WHOLE * self.whole
        return whole if self.parts is None else whole + self.parts.sum(axis=0)

    def where(self, kept: Mask) -> "Vacancy":
        return Vacancy(
            self.whole[kept], None if self.parts is None else self.parts.compress(kept, 1)
        )


class Stock:
    """Good until any node, class or device changes."""

    def __init__(
        self, context: Context, inventory: Inventory | None, resource: str, classes: Collection[str]
    ) -> None:
        self._inventory = inventory
        self.resource = resource
        self._slots: dict[str, Ints] = {}
        """By a class's resource, a row for each of a node's devices and a column for each node."""
        self._positions = np.arange(len(context.all_nodes))
        reported = context.all_nodes.allocatable(resource)
        if inventory:
            server = inventory.classes.serving.get(resource)
            for name in inventory.classes.by_name:
                if not (slots := inventory.class_slots(name, context.all_nodes).T).size:
                    continue
                if name == server:
                    # On its nodes, a pod that asks for the resource counts under the class.
                    reported = reported * (slots[0] < 0)
                if name == server or (name in classes if classes else _are_gpus(inventory, slots)):
                    self._slots[name + DEVICES_SUFFIX] = slots
        self.installed = {name: (slots >= 0).sum(axis=0) for name, slots in self._slots.items()}
        """For each resource that is packed, the GPUs of each of all the nodes."""
        if reported.any():
            self.installed[resource] = reported

    def vacancies(self, nodes: Nodes, pod: Pod | None = None) -> dict[str, Vacancy]:
        """By resource, what each node has free, or would have with the pod on it."""
        requests = pod.requests if pod else {}
        vacancies = self._of_classes(nodes, requests)
        if (reported := self.installed.get(self.resource)) is not None:
            left = nodes.free(self.resource) - requests.get(self.resource, 0)
            vacancies[self.resource] = Vacancy(
                np.minimum(np.maximum(left, 0), nodes.take(reported))
            )
        return vacancies

    def _of_classes(self, nodes: Nodes, requests: Amounts) -> dict[str, Vacancy]:
        if not (self._slots and self._inventory):
            return {}
        positions = nodes.take(self._positions)
        tables = {name: slots.take(positions, axis=1) for name, slots in self._slots.items()}
        free = np.append(self._inventory.free, 0)  # The last is for -1, which is no device.
        # Taken by slot, since a device can be in several classes.
        for name, slots in tables.items():
            if amount := requests.get(name):
                _take(free, slots, GpuRequest.of(name, amount))
        return {name: Vacancy.of(free[slots]) for name, slots in tables.items()}


def _are_gpus(inventory: Inventory, slots: Ints) -> bool:
    """The API does not say what a device is, but vendors name their drivers gpu.VENDOR.com."""
    device = inventory.catalog.devices[slots.max()]
    return device is not None and "gpu" in device.id[0]


def _take(free: Ints, slots: Ints, ask: GpuRequest) -> None:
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
