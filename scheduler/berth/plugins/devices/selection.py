"""Which devices each request of a claim could have, were they all free."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth import Ints
from berth.model.device_claims import Constraint, ExactRequest, is_listed, parse_spec
from berth.model.devices import DeviceClass, DeviceSelector
from berth.model.quantity import MAX_AMOUNT, to_nanos
from berth.model.taints import untolerated
from berth.plugins.devices.catalog import DeviceCatalog, Model, Published, grown, sizes_of
from berth.plugins.devices.cel import SelectorError, selector
from berth.plugins.devices.usage import Share

UNKNOWN, NO, YES, FAULTY, BARRED = range(5)
"""FAULTY: trying the device is an error. BARRED: it is selected, but tainted or unsupported."""

NANOS_PER_MILLI = 10**6


def millis(nanos: int) -> int:
    """Rounded down, and cut off where an int64 would overflow."""
    return max(min(nanos // NANOS_PER_MILLI, MAX_AMOUNT), -1)


def share_of(request: ExactRequest, model: Model) -> tuple[Share, str]:
    """What the request would consume of such a device, and any capacity that cannot serve it."""
    sizes = sizes_of(model)
    asked = {name: to_nanos(amount) for name, amount in request.capacity.requests.items()}
    for name, amount in asked.items():
        if amount > sizes.get(name, -1):
            return None, name
    if not model.shareable:
        return None, ""
    share = {}
    for name, capacity in model.capacity:
        consumed = capacity.consumed_by(asked.get(name))
        if consumed is None or consumed > sizes[name]:
            return None, name
        share[name] = consumed
    return share, ""


class Selectors:
    """A list of selectors, and what it has said of each slot."""

    def __init__(self, catalog: DeviceCatalog, selectors: tuple[DeviceSelector, ...]) -> None:
        self.selectors = [selector(each.cel.expression) for each in selectors]
        self._catalog = catalog
        self._verdicts = np.zeros(0, dtype=np.int8)
        self._version = 0

    def judge(self, device: Published) -> tuple[int, int, str]:
        """The verdict, the index of the selector that gave it, and its error."""
        for index, each in enumerate(self.selectors):
            try:
                if not each.matches(device.traits):
                    return NO, index, ""
            except SelectorError as error:
                return FAULTY, index, f"selector #{index}: {error}"
        return YES, 0, ""

    def verdicts(self, slots: Ints) -> NDArray[np.int8]:
        catalog = self._catalog
        if not self.selectors:
            return np.full(len(slots), YES, dtype=np.int8)
        if self._version != catalog.version:
            self._verdicts = grown(self._verdicts, len(catalog.filled_at))
            self._verdicts[np.flatnonzero(catalog.filled_at > self._version)] = UNKNOWN
            self._version = catalog.version
        for slot in slots[self._verdicts[slots] == UNKNOWN].tolist():
            device = catalog.devices[slot]
            self._verdicts[slot] = self.judge(device)[0] if device else NO
        return self._verdicts[slots]


class Candidates:
    """For a request's `exactly`, or one of its alternatives. Call `refresh` before reading it."""

    def __init__(
        self,
        name: str,
        request: ExactRequest,
        of_class: Selectors,
        own: Selectors,
        catalog: DeviceCatalog,
    ) -> None:
        self.name = name
        self.request = request
        self.of_class, self.own = of_class, own
        self.takes_all = request.allocation_mode == "All"
        self.least = 1 if self.takes_all else request.count
        self.fewest = self.least
        """How many different devices it needs, since a shareable one can be given again."""
        self.verdicts = np.zeros(0, dtype=np.int8)
        """By slot."""
        self.slots = self.faulty = np.zeros(0, dtype=np.int64)
        self.shares: dict[int, Share] = {}
        """By the number of a model."""
        self.needs: dict[str, Ints] = {}
        """For each of `slots`, the thousandths of a capacity that must be left."""
        self.is_countable = True
        """Whether `needs` says all about a device's room."""
        self._catalog = catalog
        self._version = -1

    def selected(self, slots: Ints) -> NDArray[np.int8]:
        verdicts = self.of_class.verdicts(slots)
        in_class = np.flatnonzero(verdicts == YES)
        verdicts[in_class] = self.own.verdicts(slots[in_class])
        return verdicts

    def refresh(self) -> None:
        catalog = self._catalog
        if self._version == catalog.version:
            return
        slots = np.flatnonzero(catalog.site_of)
        self.verdicts = verdicts = np.full(len(catalog.site_of), NO, dtype=np.int8)
        verdicts[slots] = self.selected(slots)
        slots = np.flatnonzero(verdicts == YES)
        by_model, self.shares = np.zeros(len(catalog.models), dtype=np.int8), {}
        for number in np.flatnonzero(np.bincount(catalog.model_of[slots])).tolist():
            by_model[number] = self._judge_model(number)
        verdicts[slots] = by_model[catalog.model_of[slots]]
        self.slots, self.faulty = (np.flatnonzero(verdicts == each) for each in (YES, FAULTY))
        self._work_out_needs()
        self._version = catalog.version

    def share(self, device: Published) -> Share:
        return self.shares[self._catalog.model_of[device.slot]] if device.model.shareable else None

    def fault(self, device: Published) -> str:
        if error := self.of_class.judge(device)[2]:
            return f"class {self.request.device_class_name}: {error}"
        invalid = f"pool {device.id[1]} is invalid: duplicate device name {device.pool.duplicate}"
        return self.own.judge(device)[2] or invalid

    def _judge_model(self, number: int) -> int:
        model = self._catalog.models[number]
        share, lacking = share_of(self.request, model)
        if lacking:
            return NO
        if model.in_invalid_pool:
            return FAULTY
        self.shares[number] = share
        barred = model.unsupported or untolerated(model.taints, self.request.tolerations)
        return BARRED if barred else YES

    def _work_out_needs(self) -> None:
        catalog, tables = self._catalog, dict[str, Ints]()
        may_share = any(share is not None for share in self.shares.values())
        self.fewest = 1 if may_share else self.least
        is_intricate = may_share and (self.least > 1 or self.request.admin_access)
        self.is_countable = not (self.takes_all or len(self.faulty) or is_intricate)
        for number, share in self.shares.items():
            self.is_countable &= not catalog.models[number].has_counters
            for name, amount in (share or {}).items():
                table = tables.setdefault(name, np.full(len(catalog.models), -1))
                table[number] = millis(amount)
                self.is_countable &= millis(amount) * NANOS_PER_MILLI == amount
        self.needs = {name: table[catalog.model_of[self.slots]] for name, table in tables.items()}


class Wanted(NamedTuple):
    """One claim's spec."""

    requests: list[list[Candidates]]
    """Each request's alternatives."""
    constraints: dict[str, list[tuple[int, Constraint]]]
    """By the name of an alternative, those that bind it, with their indexes."""

    def suiting(self, devices: list[Published]) -> list[Published]:
        """Those that it could occupy, by the verdicts of the last search."""
        asking = [c for each in self.requests for c in each if not c.request.admin_access]
        return [d for d in devices if any(each.verdicts[d.slot] == YES for each in asking)]


class Selections:
    """Claims that ask for the same share one `Wanted`, and all of them share selectors' results."""

    def __init__(
        self, catalog: DeviceCatalog, class_named: Callable[[str], DeviceClass | None]
    ) -> None:
        self._catalog = catalog
        self._class_named = class_named
        self.selectors = lru_cache(256)(lambda listed: Selectors(catalog, listed))
        self.wanted = lru_cache(64)(self._wanted)
        """By `ResourceClaim.spec_key`. It raises ValueError for a spec that cannot be served."""

    def _wanted(self, spec_key: bytes) -> Wanted:
        try:
            spec = parse_spec(spec_key)
        except ValueError as error:
            raise ValueError(f"Berth does not support its spec: {error}") from error
        requests = [
            [self._candidates(*each) for each in request.alternatives.items()]
            for request in spec.requests
        ]
        numbered = list(enumerate(spec.constraints))
        constraints = {
            each.name: [(i, c) for i, c in numbered if is_listed(each.name, c.requests)]
            for alternatives in requests
            for each in alternatives
        }
        return Wanted(requests, constraints)

    def _candidates(self, name: str, request: ExactRequest) -> Candidates:
        device_class = self._class_named(request.device_class_name)
        if device_class is None:
            raise ValueError(
                f"request {name}: device class {request.device_class_name} does not exist"
            )
        of_class, own = map(self.selectors, (device_class.spec.selectors, request.selectors))
        return Candidates(name, request, of_class, own, self._catalog)
