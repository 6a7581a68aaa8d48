"""The search for devices on one node: requests, alternatives and devices in their order."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.model.device_claims import MAX_DEVICES
from berth.plugins.devices.catalog import Published
from berth.plugins.devices.selection import BARRED, FAULTY, NO, Candidates, Wanted
from berth.plugins.devices.usage import Holding, Share, Usage

MAX_STEPS = 10_000
"""About 20 ms. Counting steps, and not time, gives the same verdict on every machine."""


class AllocationError(Exception):
    """A selector or a pool is faulty, which fails the pod's whole attempt."""

    def __init__(self, claim: int, message: str) -> None:
        super().__init__(message)
        self.claim = claim


class SearchTooLongError(Exception):
    pass


class Pick(NamedTuple):
    claim: int
    """An index into the claims of the search."""
    candidates: Candidates
    device: Published
    share: Share


def holdings_of(picks: Sequence[Pick]) -> list[Holding]:
    return [(p.device.id, p.share) for p in picks if not p.candidates.request.admin_access]


class Solution(NamedTuple):
    picks: list[Pick]
    fallbacks: int
    """How many alternatives were passed over."""


def allocate(
    claims: Sequence[Wanted], devices: Sequence[Published], usage: Usage, steps: int = MAX_STEPS
) -> Solution | None:
    """The first solution. `usage` is left as it was."""
    search = _DeviceSearch(claims, devices, usage, steps)
    try:
        return Solution(list(search.picks), search.fallbacks) if search.run() else None
    finally:
        while search.picks:
            search.give_back()


class _DeviceSearch:
    def __init__(
        self, claims: Sequence[Wanted], devices: Sequence[Published], usage: Usage, steps: int
    ) -> None:
        self.picks: list[Pick] = []
        self.fallbacks = 0
        self._claims = claims
        self._usage = usage
        self._steps = steps
        self._requests = [(at, each) for at, claim in enumerate(claims) for each in claim.requests]
        self._values: dict[tuple[int, int], list[object]] = {}
        """By claim and constraint, the attribute of each device picked."""
        self._watched: list[Published] = []
        """Whole devices picked for admin access. As upstream, they draw on counters meanwhile."""
        self._options = {
            each: self._worth_trying(at, each, devices)
            for at, alternatives in self._requests
            for each in alternatives
        }

    def run(self) -> bool:
        return not self._plainly_too_few() and self._serve(0)

    def give_back(self) -> None:
        claim, candidates, device, share = self.picks.pop()
        if share is not None or not candidates.request.admin_access:
            self._usage.remove(device.id, share)
        else:
            self._watched.pop()
        for index, _ in self._claims[claim].constraints[candidates.name]:
            self._values[claim, index].pop()

    def _worth_trying(
        self, claim: int, candidates: Candidates, devices: Sequence[Published]
    ) -> list[Published]:
        candidates.refresh()
        verdicts, usage, admin = candidates.verdicts, self._usage, candidates.request.admin_access
        selected = [each for each in devices if verdicts[each.slot] != NO]
        if not candidates.takes_all:
            free = selected if admin else (each for each in selected if not usage.is_taken(each))
            return [each for each in free if verdicts[each.slot] != BARRED]
        for device in devices:
            if not device.pool.is_settled:
                pool = "/".join(device.id[:2])
                state = "invalid" if device.pool.is_complete else "being updated"
                problem = f"asks for all devices, but resource pool {pool} is currently {state}"
                raise AllocationError(claim, f"request {candidates.name}: {problem}")
            if verdicts[device.slot] == FAULTY:
                raise AllocationError(claim, candidates.fault(device))
        # As upstream: all means every whole device, but only the shared ones that have room.
        return [
            each
            for each in selected
            if not each.model.shareable or usage.has_share(each, candidates.share(each))
        ]

    def _plainly_too_few(self) -> bool:
        """Backtracking would take exponential time to find that requests overlap too much."""
        needed, devices = 0, set[Published]()
        for _, (first, *others) in self._requests if len(self._requests) > 1 else ():
            if len(first.faulty):
                return False
            if not (others or first.request.admin_access or any(first.shares.values())):
                needed += first.least
                devices.update(self._options[first])
        return needed > len(devices) and not any(each.model.shareable for each in devices)

    def _serve(self, at: int) -> bool:
        if at == len(self._requests):
            return True
        claim, alternatives = self._requests[at]
        room = MAX_DEVICES - sum(pick.claim == claim for pick in self.picks)
        for rank, candidates in enumerate(alternatives):
            count = len(self._options[candidates]) if candidates.takes_all else candidates.least
            # One device may give a request several shares, but only if different ones cannot.
            strides = (1, 0) if candidates.fewest < candidates.least else (1,)
            if 0 < count <= room and any(self._pick(at, candidates, 0, count, s) for s in strides):
                self.fallbacks += rank
                return True
        return False

    def _pick(self, at: int, candidates: Candidates, start: int, count: int, stride: int) -> bool:
        if not count:
            return self._serve(at + 1)
        claim, options = self._requests[at][0], self._options[candidates]
        # A faulty device is an error even where too few are left after it.
        end = len(options) if len(candidates.faulty) else len(options) - (count - 1) * stride
        for index in range(start, start + 1 if candidates.takes_all else end):
            self._steps -= 1
            if self._steps < 0:
                raise SearchTooLongError
            if self._take(claim, candidates, options[index]):
                if self._pick(at, candidates, index + stride, count - 1, stride):
                    return True
                self.give_back()
        return False

    def _take(self, claim: int, candidates: Candidates, device: Published) -> bool:
        verdict, admin = candidates.verdicts[device.slot], candidates.request.admin_access
        if verdict == FAULTY:
            raise AllocationError(claim, candidates.fault(device))
        if verdict == BARRED:
            return False
        share = candidates.share(device)
        if not self._usage.has_room(device, share, admin, self._watched):
            return False
        if share is None and any(
            pick.device is device and (not admin or pick.claim == claim) for pick in self.picks
        ):
            return False
        found = []
        for index, constraint in self._claims[claim].constraints[candidates.name]:
            value = attribute(device, constraint.match_attribute or constraint.distinct_attribute)
            values = self._values.setdefault((claim, index), [])
            if value is None or (values and (value in values) != bool(constraint.match_attribute)):
                return False
            found.append((values, value))
        for values, value in found:
            values.append(value)
        if share is not None or not admin:
            self._usage.add(device.id, share)
        else:
            self._watched.append(device)
        self.picks.append(Pick(claim, candidates, device, share))
        return True


def attribute(device: Published, name: str) -> object:
    """With its type, since Python holds `True` equal to 1."""
    return next(((type(v), v) for key, v in device.traits.attributes if key == name), None)
