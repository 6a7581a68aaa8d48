"""Makes room in a trial by supposing that pods have ended, the soonest first."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from berth.cache.arrays import Floats, Mask
from berth.cache.nodes import Nodes
from berth.engine.backfill.free_times import FreeTimes
from berth.engine.backfill.terms import AT_ONCE, Seniority, end_for, yields_to
from berth.engine.groups.capacity import leans_on_others, needs_of
from berth.engine.groups.decision import Member
from berth.engine.groups.min_resources import cannot_finish
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group
from berth.framework.profile import Profile
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.preemption.victims import fits_without

_TIED_TO_NODE = ("DaemonSet", "Node")
LASTING_OWNERS = (
    (*_TIED_TO_NODE, "ReplicaSet", "StatefulSet", "ReplicationController"),
    _TIED_TO_NODE,
)
"""The kinds whose pods are not waited for. Waiting for a service to end is the last resort."""


@dataclass(slots=True)
class Room:
    pods: list[Pod] = field(default_factory=list)
    """The job's, each on the node that it waits for."""
    free_at: float = AT_ONCE
    """The latest time by which they can all start. Infinite if no limit says."""
    to_evict: list[Pod] = field(default_factory=list)
    """The backfill that must then make way."""
    blocking_holds: set[str] = field(default_factory=set)
    """The UIDs of others' holds on the nodes that could not be waited for."""
    is_plain: bool = False
    """Whether amounts alone say when it is free: like pods, one to a node, and no other holds."""


class RoomByWaiting:
    """Picks the node that limits will free soonest, or else the one on which least has to end.

    Either way, each new plan is no further off than the last.
    """

    def __init__(
        self,
        profile: Profile,
        group: Group | None,
        lasting: tuple[str, ...],
        seniority: Seniority | None = None,
    ) -> None:
        """Without `seniority`, no backfill makes way for the job."""
        self.room = Room(is_plain=not profile.cluster.holds)
        self._profile = profile
        self._cluster = cluster = profile.cluster
        self._free_times = FreeTimes.of(cluster)
        self._group = group
        self._lasting = lasting
        self._seniority = seniority
        self._blocked = set(filter(cannot_finish, profile.groups.by_key.values()))
        self._hopeless: dict[Hashable, set[int]] = {}
        """By footprint, the positions of the nodes on which waiting cannot give enough room."""
        self._yielding: dict[int, list[Pod]] = {}
        """By position. Backfill must not make a node look further off than it was."""
        self._times: dict[Hashable, Floats] = {}
        """By footprint, when each node will have room."""

    def __call__(self, member: Member, diagnosis: Diagnosis) -> str | None:
        if diagnosis.refusal is not None:
            return None
        pod, nodes, needs = member.pod, diagnosis.nodes, needs_of(member)
        times = self._times_for(pod, needs, nodes, diagnosis.fitting)
        lacking = {r: np.maximum(n - nodes.available(r, pod.priority), 0) for r, n in needs.items()}
        distance = np.sum([lacking[r] / pod.amount(r) for r in lacking], axis=0)
        for at, pods in self._yielding.items():
            left = {
                r: max(int(n[at]) - sum(p.amount(r) for p in pods), 0) for r, n in lacking.items()
            }
            distance[at] = sum(amount / pod.amount(r) for r, amount in left.items())
        elsewhere = cache(partial(self._to_end_elsewhere, pod))
        hopeless = self._hopeless.setdefault(pod.footprint, set())
        distance[~diagnosis.curable()] = distance[list(hopeless)] = np.inf
        while (is_open := distance < np.inf).any():
            self._profile.slicer.checkpoint()
            position = int(np.where(times == times[is_open].min(), distance, np.inf).argmin())
            node, row = nodes.only(position), int(nodes.rows[position])
            # Earlier members may have taken its room since.
            if (time := self._free_times.on_row(row, needs, self._end_of)) > times[position]:
                times[position] = time
                continue
            near, distance[position] = distance[position], np.inf
            ending = [each for each in self._cluster.pods_on(node[0].name) if self.may_end(each)]
            ending.sort(key=lambda each: (self._end_of(each), not each.terminating, each.uid))
            fewest, enough = covering(ending, {r: int(n[position]) for r, n in lacking.items()})
            if not enough:
                hopeless.add(position)
                self.room.blocking_holds.update(h.pod.uid for h in self._cluster.holds.on_row(row))
                continue
            fits = partial(fits_without, member.profile, pod, node)
            if (fewest and self._lacks_only_amounts(member, diagnosis, position)) or fits(fewest):
                leaving = fewest
            elif fits(ending):  # Others are in its way too, as with a port.
                leaving = _shortest_prefix(ending, fits)
                if (time := max(map(self._end_of, leaving), default=AT_ONCE)) > times[position]:
                    times[position], distance[position] = time, near
                    continue
            elif not fits(leaving := [*{each.uid: each for each in fewest + elsewhere()}.values()]):
                continue
            self.room.is_plain &= leaving is fewest
            self._wait_for(leaving)
            self._yielding.pop(position, None)
            return node[0].name
        return None

    def _lacks_only_amounts(self, member: Member, diagnosis: Diagnosis, position: int) -> bool:
        """If so, freeing them needs no trial. A pod's end can break required affinity."""
        pod, profile = member
        rejectors = (plugin for plugin, found in diagnosis.findings if found.nodes[position])
        is_held = self._cluster.holds.on_row(int(diagnosis.nodes.rows[position]))
        return not (is_held or leans_on_others(pod)) and all(
            plugin in profile.at["needs"] for plugin in rejectors
        )

    def _to_end_elsewhere(self, pod: Pod) -> list[Pod]:
        """For a limit on the whole cluster or team: the pod's size in teammates, and in others."""
        queues, found = self._profile.queues, []

        def candidates(*, teammates: bool) -> Iterator[Pod]:
            # In an order that trials do not change, or each plan would move the holds again.
            for on_node in list(self._cluster.table.pods):
                self._profile.slicer.checkpoint()
                for _, each in sorted(on_node.items()):
                    if queues.same_team(pod, each) == teammates and self.may_end(each):
                        yield each

        for teammates in (True, False) if queues.of(pod).path else ():
            found += covering(candidates(teammates=teammates), pod.demand)[0]
        return found

    def may_end(self, pod: Pod) -> bool:
        """Whether the pod may end of its own accord. Not if its gang itself waits for room."""
        group = self._profile.groups.of(pod)
        if pod.leaving or pod.stuck or (group is not None and group is self._group):
            return pod.leaving
        lasts = pod.owner is not None and pod.owner.kind in self._lasting
        return not (lasts or group in self._blocked) or self._end_of(pod) < math.inf

    def _end_of(self, pod: Pod) -> float:
        is_own = self._group is not None and self._profile.groups.of(pod) is self._group
        if pod.stuck or (is_own and not pod.leaving):
            return math.inf
        return end_for(self._profile, self._seniority, pod)

    def _yields(self, pod: Pod) -> bool:
        return self._seniority is not None and yields_to(self._profile, pod, self._seniority)

    def _wait_for(self, pods: list[Pod]) -> None:
        self.room.free_at = max([self.room.free_at, *map(self._end_of, pods)])
        self.room.to_evict += filter(self._yields, pods)
        for pod in pods:
            self._cluster.remove(pod.uid)

    def _times_for(self, pod: Pod, needs: Amounts, nodes: Nodes, fitting: Mask) -> Floats:
        if (times := self._times.get(pod.footprint)) is None:
            known, profile = self._free_times, self._profile
            times = self._times[pod.footprint] = known.by_limits(profile, needs, nodes)
            if pod.extra and pod.extra.unmetered:
                # No amount shows what it lacks, but a node that has no room must lose some pod.
                np.maximum(times, known.first_ends(profile, nodes), out=times, where=~fitting)
            since = int(self._seniority.starves_at) if self._seniority else math.nan
            for at in np.flatnonzero(known.last_opt_in(profile, nodes) >= since).tolist():
                profile.slicer.checkpoint()
                on_node = self._cluster.table.pods[nodes.rows[at]].values()
                self._yielding[at] = list(filter(self._yields, on_node))
                times[at] = known.on_row(int(nodes.rows[at]), needs, self._end_of)
        return times


def _shortest_prefix(pods: list[Pod], suffices: Callable[[list[Pod]], bool]) -> list[Pod]:
    return pods[: bisect_left(range(len(pods)), True, key=lambda count: suffices(pods[:count]))]


def covering(pods: Iterable[Pod], lacking: Amounts) -> tuple[list[Pod], bool]:
    """The first of `pods` that help to free what is lacking, and whether they free it all."""
    chosen, lacking = [], {resource: n for resource, n in lacking.items() if n > 0}
    for pod in pods if lacking else ():
        if any(map(pod.amount, lacking)):
            chosen.append(pod)
            lacking = {r: n - pod.amount(r) for r, n in lacking.items() if n > pod.amount(r)}
            if not lacking:
                break
    return chosen, not lacking
