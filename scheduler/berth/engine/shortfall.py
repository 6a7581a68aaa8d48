"""Arithmetic that spares a waiting job its attempt, while there is plainly no room for it."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from berth.cache.arrays import Ints
from berth.engine.backfill.reservations import Reservations
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Change
from berth.model.kinds import NODES

_Supply = Literal["allocatable", "free", "available"]


@dataclass(frozen=True, slots=True)
class _Need:
    """At least this much, whichever of a job's pods make up its minimum."""

    amounts: tuple[tuple[str, int], ...]
    priority: int
    may_preempt: bool


class Shortfalls:
    """It reads only amounts, so a job that passes can still fail, but never the reverse."""

    def __init__(self, state: State, reservations: Reservations) -> None:
        self._state = state
        self._reservations = reservations
        self._slots: dict[Hashable, float] = {}
        self._slots_as_of = 0
        self._node_changes = 0
        state.listeners.append(self._notice)

    def muting(
        self, key: str, entries: Sequence[QueuedPod], count: int
    ) -> Callable[[], Collection[Plugin]]:
        """For a job that lacks room for `count` of its pods.

        The result gives the plugins whose news of freed room cannot help the job just now.
        """
        profile, node_changes = entries[0].profile, self._node_changes
        plugins = {*profile.at["needs"], *profile.at["group"], *profile.at["backfill"]}
        plugins -= {*profile.at["postFilter"]}
        alike = {(each.pod.footprint, each.profile): each for each in entries}.values()
        needs = [each.profile.needs(each.pod) for each in alike]
        need = _Need(
            tuple((r, n) for r in needs[0] if (n := min(each.get(r, 0) for each in needs))),
            max(each.pod.priority for each in entries),
            any(each.pod.may_preempt for each in entries),
        )

        def muted() -> Collection[Plugin]:
            is_short = node_changes == self._node_changes and self._lacks(key, entries, need, count)
            return plugins if is_short else ()

        return muted

    def _lacks(self, key: str, entries: Sequence[QueuedPod], need: _Need, count: int) -> bool:
        reservations = self._reservations
        if (job := reservations.get(key)) is None:  # It may have to ask for a reservation again.
            return self._count_slots(need, "allocatable") < count
        if job.room.pods and not job.room.is_plain:
            return False
        if self._count_slots(need, "free") < count:
            return True
        holder = reservations.holder_at(job.membership.priority)
        if holder is None or holder is job or not (job.queue or holder.arrival < job.arrival):
            return False
        # Holds of other kinds have their own rules, and the job's message should name the holder.
        is_told = entries[0].holds or not self._state.explains
        return (
            bool(is_told)
            and len(self._state.cluster.holds.by_uid) == len(holder.room.pods)
            and self._count_slots(need, "available") < count
            and not reservations.may_backfill(holder, entries[0].profile, entries[0].pod)
        )

    def _count_slots(self, need: _Need, supply: _Supply) -> float:
        if self._slots_as_of != self._state.changes:
            self._slots, self._slots_as_of = {}, self._state.changes
        if (slots := self._slots.get((need, supply))) is None:
            copies = [self._room(need, r, supply) // n for r, n in need.amounts]
            total = np.maximum(reduce(np.minimum, copies), 0).sum(dtype=float) if copies else np.inf
            slots = self._slots[need, supply] = float(total)
        return slots

    def _room(self, need: _Need, resource: str, supply: _Supply) -> Ints:
        nodes, priority = self._state.cluster.nodes, need.priority
        if supply == "allocatable":
            return nodes.allocatable(resource)
        room = nodes.free(resource) if supply == "free" else nodes.available(resource, priority)
        return room + nodes.requested_below(resource, priority) if need.may_preempt else room

    def _notice(self, change: Change) -> None:
        """A changed node can change the job's message, and the best nodes for its reservation."""
        self._node_changes += change.kind is NODES
