"""Arithmetic that says in which order, and in which domains, a gang is worth trying."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from operator import itemgetter

import numpy as np

from berth.cache.arrays import Floats, Ints, Mask
from berth.cache.categories import MISSING
from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.backfill.free_times import FreeTimes
from berth.engine.backfill.terms import AT_ONCE
from berth.engine.groups.decision import Member
from berth.model.pod import Pod, claim_sources
from berth.model.quantity import Amounts

Room = Callable[[str, int], Ints]
"""Each node's supply of a resource to a pod of some priority."""


@dataclass(slots=True)
class _AlikeMembers:
    """Members that differ in nothing that the arithmetic reads."""

    members: list[Member]
    needs: Amounts
    open: Mask
    """The nodes that are not ruled out for good."""
    fitting: Mask
    size: float


def needs_of(member: Member) -> Amounts:
    return {"pods": 1} | member.profile.needs(member.pod)


def leans_on_others(pod: Pod) -> bool:
    """Whether placing another pod can open a node to this one."""
    return bool(pod.affinity.required) or any(rule.required for rule in pod.spread)


class DomainCapacity:
    """A gang with no topology key has one domain, the whole pool.

    Making one never pauses, since a search can claim no room until it has one.
    """

    def __init__(self, cluster: ClusterCache, members: Sequence[Member], topology_key: str) -> None:
        self._nodes = nodes = cluster.nodes
        self._topology_key = topology_key
        self._ids = np.ones(len(nodes), dtype=np.int64)
        if topology_key:
            self._ids = nodes.domains(topology_key)
        self._domain_count = int(self._ids.max(initial=0)) + 1
        alike: dict[Hashable, list[Member]] = defaultdict(list)
        for member in members:
            alike[_shape_of(member)].append(member)
        self._shapes = [self._measure(each) for each in alike.values()]

    @property
    def uniform(self) -> bool:
        return len(self._shapes) == 1

    def hardest_first(self) -> list[Member]:
        """By how few nodes could ever take a member, and then by size."""
        return _members(sorted(self._shapes, key=lambda s: (np.count_nonzero(s.open), -s.size)))

    def largest_first(self) -> list[Member]:
        return _members(sorted(self._shapes, key=lambda shape: -shape.size))

    def tightest(self, needed: int) -> list[int]:
        """The domains that may have room now. Those with room for every member come first."""
        fitting, slots = self._room_for(self._nodes.available)
        return [d for d in _ranked(-fitting, slots) if fitting[d] >= needed]

    def nearest(self, needed: int, *, evicting: bool = False) -> list[int]:
        """The domains that are large enough when empty, those with most room first."""
        ever, _ = self._room_for(lambda resource, _: self._nodes.allocatable(resource))
        now, _ = self._room_for(self._nodes.available)
        soon = self._room_for(self._free_or_evictable)[0] if evicting else ever
        return [d for d in _ranked(soon < needed, -now) if ever[d] >= needed]

    def soonest(self, needed: int) -> dict[int, float]:
        """`nearest`, by when limits could first have freed room for the largest members."""
        domains = self.nearest(needed)
        if len(domains) < 2:
            return dict.fromkeys(domains, AT_ONCE)
        shape, nodes = max(self._shapes, key=lambda each: each.size), self._nodes
        profile, spare = shape.members[0].profile, len(_members(self._shapes)) - needed
        times = FreeTimes.of(profile.cluster).by_limits(profile, shape.needs, nodes)
        copies = np.min([nodes.allocatable(r) // n for r, n in shape.needs.items()], axis=0)
        order = np.lexsort((times, self._ids))
        slots, starts = (
            np.cumsum((copies * shape.open)[order]),
            self._ids[order].searchsorted(domains),
        )
        wanted = np.append(0, slots)[starts] + len(shape.members) - spare
        last = np.clip(slots.searchsorted(wanted), starts, len(order) - 1)
        return dict(
            sorted(zip(domains, times[order][last].tolist(), strict=True), key=itemgetter(1))
        )

    def likeliest(self, needed: int) -> list[tuple[Pod, str]]:
        """By arithmetic alone, a node for each member: those that have room, or lack least."""
        domains = self.tightest(needed) or self.nearest(needed, evicting=True)
        places: list[tuple[Pod, str]] = []
        for shape in self._shapes if domains else ():
            priority, needs = shape.members[0].pod.priority, shape.needs.items()
            lacking = np.sum(
                [np.maximum(n - self._nodes.available(r, priority), 0) / n for r, n in needs],
                axis=0,
            )
            possible = np.all([self._free_or_evictable(r, priority) >= n for r, n in needs], axis=0)
            usable = np.flatnonzero(possible & shape.open & (self._ids == domains[0]))
            best = usable[np.lexsort((~shape.fitting[usable], lacking[usable]))]
            with_room = best[lacking[best] == 0]
            # Members may share a node, so where few have room, those are kept whole.
            for positions in (best, with_room) if len(with_room) < len(shape.members) else (best,):
                nodes = (self._nodes[at] for at in cycle(positions[: len(shape.members)].tolist()))
                places += ((m.pod, n.name) for m, n in zip(shape.members, nodes, strict=False) if n)
        return places

    def nodes_in(self, domain: int) -> Nodes:
        return self._nodes.where(self._ids == domain)

    def domain_of(self, node_names: Iterable[str]) -> int:
        """That of the first of these nodes that is in one, or -1."""
        found = (at for at in map(self._nodes.position, node_names) if at is not None)
        return int(next((self._ids[at] for at in found if self._ids[at] != MISSING), -1))

    def around(self, node_names: Iterable[str]) -> Nodes:
        return self.nodes_in(self.domain_of(node_names)) if self._topology_key else self._nodes

    def _measure(self, members: list[Member]) -> _AlikeMembers:
        (pod, profile), nodes = members[0], self._nodes
        needs = needs_of(members[0])
        diagnosis = profile.pre_filter(pod, nodes)
        open_nodes = nodes.mask(True)
        if diagnosis.refusal is None and not leans_on_others(pod):
            for _, rejection in profile.filter(pod, diagnosis).findings:
                open_nodes &= ~(rejection.nodes & rejection.final)
        shares = (n / max(int(nodes.allocatable(r).max(initial=0)), 1) for r, n in needs.items())
        return _AlikeMembers(members, needs, open_nodes, diagnosis.fitting, sum(shares))

    def _free_or_evictable(self, resource: str, priority: int) -> Ints:
        nodes = self._nodes
        return nodes.available(resource, priority) + nodes.requested_below(resource, priority)

    def _room_for(self, room: Room) -> tuple[Floats, Floats]:
        """By domain, at most how many members fit, and how many copies of the largest."""
        room = cache(room)
        slots_of = []
        for shape in self._shapes:
            priority = shape.members[0].pod.priority
            copies = np.min([room(r, priority) // n for r, n in shape.needs.items()], axis=0)
            slots_of.append(self._by_domain(np.maximum(copies, 0) * shape.open))
        counts = np.array([[len(shape.members)] for shape in self._shapes])
        fitting = np.minimum(slots_of, counts).sum(axis=0)
        if not self.uniform:
            fitting = np.minimum(fitting, self._room_in_total(room))
        largest = max(range(len(self._shapes)), key=lambda at: self._shapes[at].size)
        return fitting, slots_of[largest]

    def _room_in_total(self, room: Room) -> Floats:
        """How many members would fit if each domain were one big node."""
        priority = max(shape.members[0].pod.priority for shape in self._shapes)
        usable = np.any([shape.open for shape in self._shapes], axis=0)
        limits = []
        for resource in {r for shape in self._shapes for r in shape.needs}:
            amounts = [s.needs.get(resource, 0) for s in self._shapes for _ in s.members]
            running_total = np.cumsum(sorted(amounts), dtype=np.float64)
            supply = self._by_domain(np.maximum(room(resource, priority), 0) * usable)
            limits.append(running_total.searchsorted(supply, side="right"))
        fitting: Floats = np.min(limits, axis=0)
        return fitting

    def _by_domain(self, amounts: Ints) -> Floats:
        totals = np.bincount(self._ids, amounts, self._domain_count).astype(np.float64)
        totals[MISSING] = 0
        return totals


def _ranked(first: Floats | Mask, second: Floats) -> list[int]:
    order: list[int] = np.lexsort((second, first)).tolist()
    return order


def _members(shapes: list[_AlikeMembers]) -> list[Member]:
    return [member for shape in shapes for member in shape.members]


def _shape_of(member: Member) -> Hashable:
    pod = member.pod
    return (
        member.profile,
        pod.priority,
        pod.footprint,
        pod.tolerations,
        pod.required_nodes,
        pod.node_affinity,
        pod.affinity.required,
        pod.anti_affinity.required,
        pod.spread,
        pod.host_ports,
        pod.storage,
        claim_sources(pod),
    )
