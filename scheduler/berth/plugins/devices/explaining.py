"""Which request a node cannot serve, and what its nearest devices lack."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from berth import Context, Detail, Fix, Ints, Mask, Nodes, Obstacle, Pod, Spec
from berth.model.device_claims import ResourceClaim
from berth.model.devices import Version
from berth.model.taints import untolerated
from berth.model.wording import some
from berth.plugins.devices.allocator import AllocationError, SearchTooLongError, allocate
from berth.plugins.devices.catalog import DeviceId, Published
from berth.plugins.devices.claim_tracker import ClaimTracker
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.results import quantity
from berth.plugins.devices.selection import NO, YES, Candidates, Wanted, share_of
from berth.plugins.explaining import deleting, name_of

_Lack = tuple[float, str]
"""How far a device is from serving a request, and why."""


class Unmet:
    def __init__(
        self, context: Context, pod: Pod, nodes: Nodes, claims: Sequence[ResourceClaim]
    ) -> None:
        self._context, self._pod, self._nodes, self._claims = context, pod, nodes, claims
        self._inventory = inventory = context.shared(Inventory)
        self._wanted = [inventory.selections.wanted(claim.spec_key) for claim in claims]
        self._holders = cache(self._find_holders)

    def obstacles(self, rejected: Mask) -> Iterator[Obstacle]:
        """Each node goes under the first request that it could not serve even alone."""
        inventory = self._inventory
        for claim, wanted in zip(self._claims, self._wanted, strict=True):
            for alternatives in wanted.requests:
                short = rejected.copy()
                for each in alternatives:
                    each.refresh()
                    by_site = inventory.by_site(inventory.with_room(each))
                    short &= inventory.by_node(by_site, self._nodes) < each.fewest
                if short.any():
                    rejected = rejected & ~short
                    nearest = int(np.argmax(np.where(short, self._nearness(alternatives), -1)))
                    yield self._too_few(claim, alternatives, short, nearest)
        held = self._nodes.mask(False)
        for name in {hold.pod.node_name for hold in self._context.holds()}:
            if (at := self._nodes.position(name)) is not None and rejected[at]:
                held[at] = self._is_served(at, *self._wanted)
        if held.any():
            yield Obstacle("Devices are held", self._held_for, nodes=held)
        if (rejected := rejected & ~held).any():
            first = int(np.argmax(rejected))
            note = f"{self._nodes[first].name} {self._clash(first).text}"
            yield Obstacle("No devices go together", self._clash, note=note, nodes=rejected)

    def _nearness(self, alternatives: list[Candidates]) -> Ints:
        """Having enough candidates counts most, then free ones, and last the class's others."""
        inventory, each = self._inventory, alternatives[-1]
        slots = np.flatnonzero(inventory.catalog.site_of)
        tiers = (inventory.with_room(each), each.slots, slots[each.of_class.verdicts(slots) == YES])
        counts = (inventory.by_node(inventory.by_site(tier), self._nodes) for tier in tiers)
        free, selected, in_class = counts
        return (selected >= each.least) * 10**9 + free * 10**6 + selected * 10**3 + in_class

    def _too_few(
        self, claim: ResourceClaim, alternatives: list[Candidates], short: Mask, nearest: int
    ) -> Obstacle:
        def detail(at: int) -> Detail:
            details = [self._shortfall(each, at) for each in alternatives]
            best = min(details, key=lambda each: each.distance)
            if len(details) == 1:
                return best
            texts = (f"for {c.name}, {d.text}" for c, d in zip(alternatives, details, strict=True))
            return best._replace(text=f"serves no alternative: {'; '.join(texts)}")

        def fixes(at: int, _: Spec) -> Iterator[list[Fix]]:
            return deleting(self._context, self._pod, detail(at).blockers)

        asked = " or ".join(
            f"{'all' if each.takes_all else each.least} of class {each.request.device_class_name}"
            for each in alternatives
        )
        title = f"No devices for request {alternatives[0].name.partition('/')[0]}"
        note = f"claim {claim.metadata.name} needs {asked}"
        note += f"; the nearest, {self._nodes[nearest].name}, {detail(nearest).text}"
        return Obstacle(title, detail, fixes, note=note, nodes=short)

    def _shortfall(self, candidates: Candidates, at: int) -> Detail:
        devices = self._inventory.reachable(self._nodes.only(at))
        devices = [each for each in devices if candidates.of_class.judge(each)[0] != NO]
        if not devices:
            return Detail(f"has no device of class {candidates.request.device_class_name}", 4)
        lacks = sorted(((self._lack(candidates, d), d) for d in devices), key=lambda p: p[0][0])
        usable = sum(not distance for (distance, _), _ in lacks)
        needed = len(lacks) if candidates.takes_all else candidates.least
        nearest, names = lacks[usable:needed], defaultdict(list)
        for (_, text), device in nearest:
            names[text].append(device.id[2])
        reasons = [f"{some(listed)}: {text}" for text, listed in [*names.items()][:3]]
        if len(devices) < needed:
            reasons.insert(0, f"it has only {len(devices)} of the class")
        distance = max([d for (d, _), _ in nearest] + [3 * (len(devices) < needed)])
        holders = {p.uid: p for _, d in nearest for p in self._holders().get(d.id, ())}
        text = "; ".join([f"has {usable} of the {needed} needed", *reasons])
        return Detail(text, distance + 1 - usable / needed, [*holders.values()] * (distance < 1))

    def _lack(self, candidates: Candidates, device: Published) -> _Lack:
        request, usage = candidates.request, self._inventory.usage
        verdict, index, error = candidates.own.judge(device)
        if verdict != YES:
            return 2, error or _mismatch(candidates, index, device)
        share, small = share_of(request, device.model)
        if small:
            size = f"of {quantity(device.sizes[small])}" if small in device.sizes else "missing"
            asked = request.capacity.requests.get(small, "the default share")
            return 2, f"{small} {size}, which cannot give {asked}"
        if device.model.unsupported:
            return 2, f"Berth does not support {device.model.unsupported}"
        if taints := untolerated(device.model.taints, request.tolerations):
            return 1, f"untolerated taint {taints[0].key}"
        if usage.has_room(device, share, request.admin_access):
            return 0, ""
        if device.id not in usage.shares or (request.admin_access and share is None):
            return 0.9, f"other partitions use up {'/'.join(usage.short_counter(device) or ())}"
        pods = self._holders().get(device.id, ())
        users = some([name_of(self._context, self._pod, each) for each in pods])
        text = f"used by {users}" if pods else "allocated to a claim that has no running pod"
        for name, amount in () if usage.is_taken(device) else (share or {}).items():
            if (left := usage.left(device, name)) < amount:
                return 0.5, f"only {quantity(max(left, 0))} of {name} left, {text}"
        return 0.5, text

    def _is_served(self, at: int, *wanted: Wanted) -> bool:
        devices = self._inventory.reachable(self._nodes.only(at))
        with suppress(AllocationError, SearchTooLongError):
            return allocate(wanted, devices, self._inventory.usage) is not None
        return False

    def _held_for(self, at: int) -> Detail:
        purposes = {h.purpose for h in self._context.holds(self._nodes[at].name) if h.pod.extra}
        return Detail(f"has its free devices held for {some(sorted(purposes))}", 0.5)

    def _clash(self, at: int) -> Detail:
        """For a node that has enough devices for each request alone, by their count."""
        is_served = partial(self._is_served, at)
        for claim, wanted in zip(self._claims, self._wanted, strict=True):
            free_of_rules = {name: listed[:0] for name, listed in wanted.constraints.items()}
            for alternatives in wanted.requests:
                if not is_served(Wanted([alternatives], free_of_rules)):
                    detail, name = self._shortfall(alternatives[0], at), alternatives[0].name
                    return detail._replace(text=f"cannot serve request {name}: it {detail.text}")
            if not is_served(wanted) and is_served(Wanted(wanted.requests, free_of_rules)):
                rules = {
                    f"the same {c.match_attribute}"
                    if c.match_attribute
                    else f"a different {c.distinct_attribute}"
                    for listed in wanted.constraints.values()
                    for _, c in listed
                }
                needs = f"{some(sorted(rules))}, as claim {claim.metadata.name} needs"
                return Detail(f"has too few free devices with {needs}", 1)
        return Detail("has enough for each request, but not for all of them together", 1)

    def _find_holders(self) -> dict[DeviceId, list[Pod]]:
        holders: dict[DeviceId, list[Pod]] = defaultdict(list)
        for tracked in self._context.shared(ClaimTracker).claims.values():
            for key, _ in tracked.counted:
                holders[key] += tracked.users.values()
        return holders


def _mismatch(candidates: Candidates, index: int, device: Published) -> str:
    """The selector, and the device's values for the names that it mentions."""
    expression, traits = candidates.own.selectors[index].expression, device.traits
    values = {name: v.text if isinstance(v, Version) else v for name, v in traits.attributes}
    values |= {name: quantity(nanos) for name, nanos in traits.capacity}
    short = {name.rpartition("/")[2]: value for name, value in values.items()}
    read = [f"{name} is {value}" for name, value in short.items() if name in expression]
    expression = " ".join(expression.split())
    expression = expression if len(expression) <= 120 else f"{expression[:117]}..."
    return f"not selected by `{expression}`" + (f" ({', '.join(read[:3])})" if read else "")
