"""Arithmetic that spares a waiting job its attempt, while there is plainly no room for it."""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.cache.arrays import Ints
from berth.engine.backfill.first_pick import may_reclaim
from berth.engine.backfill.reservations import Reservations
from berth.engine.groups.decision import Member, total_requests
from berth.engine.groups.min_resources import placeholder
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Change
from berth.model.kinds import NODES

_Supply = Literal["allocatable", "free", "available"]


class _Need(NamedTuple):
    """Of each pod, whichever of a job's make up its minimum."""

    amounts: tuple[tuple[str, int], ...]
    priority: int
    may_preempt: bool


class Supplies:
    """How many pods of some size the pool has room for. Ask it outside any trial."""

    def __init__(self, state: State, reservations: Reservations) -> None:
        self.state = state
        self.reservations = reservations
        self.node_changes = 0
        self._slots: dict[tuple[_Need, _Supply], float] = {}
        self._slots_as_of = 0
        state.listeners.append(self._notice)

    def slots(self, need: _Need, supply: _Supply) -> float:
        if self._slots_as_of != self.state.changes:
            self._slots, self._slots_as_of = {}, self.state.changes
        if (slots := self._slots.get((need, supply))) is None:
            copies = [self._room(need, r, supply) // n for r, n in need.amounts]
            total = np.maximum(reduce(np.minimum, copies), 0).sum(dtype=float) if copies else np.inf
            slots = self._slots[need, supply] = float(total)
        return slots

    def _room(self, need: _Need, resource: str, supply: _Supply) -> Ints:
        nodes, priority = self.state.cluster.nodes, need.priority
        if supply == "allocatable":
            return nodes.allocatable(resource)
        room = nodes.free(resource) if supply == "free" else nodes.available(resource, priority)
        return room + nodes.requested_below(resource, priority) if need.may_preempt else room

    def _notice(self, change: Change) -> None:
        self.node_changes += change.kind is NODES


class Shortfall:
    """Whether a job lacks room for `count` of its pods. One that does not can still fail."""

    def __init__(
        self, supplies: Supplies, key: str, entries: Sequence[QueuedPod], count: int
    ) -> None:
        self._supplies = supplies
        self._key = key
        self._entries = entries
        self._count = count
        self._node_changes = supplies.node_changes
        self._profile = profile = entries[0].profile
        self._room_watchers = [*profile.at["needs"], *profile.at["backfill"]]
        self._room_watchers += profile.at["group"] if key != entries[0].pod.uid else ()
        alike = {(each.pod.footprint, each.profile): each for each in entries}.values()
        needs = [each.profile.needs(each.pod) for each in alike]
        self._need = _Need(
            tuple((r, n) for r in needs[0] if (n := min(each.get(r, 0) for each in needs))),
            max(each.pod.priority for each in entries),
            any(each.pod.may_preempt for each in entries),
        )

    @property
    def listeners(self) -> tuple[Plugin, ...]:
        """The plugins that know of a change which could end it."""
        return tuple(dict.fromkeys((*self._room_watchers, *self._profile.at["postFilter"])))

    def muted(self) -> Collection[Plugin]:
        """The plugins whose news of freed room cannot help the job just now."""
        # A changed node can change the job's message, and the best nodes for its reservation.
        if self._node_changes != self._supplies.node_changes:
            return ()
        if (job := self._supplies.reservations.get(self._key)) is None:
            # It may have to ask for a reservation again.
            persists = self._lacks("allocatable")
        else:
            persists = (job.room.is_plain or not job.room.pods) and self._persists()
        remedies = self._profile.at["postFilter"]
        return [each for each in self._room_watchers if each not in remedies] if persists else ()

    def is_likely(self) -> bool:
        """A quick test, before the job is put in line."""
        return self._lacks("available")

    def is_certain(self) -> bool:
        """Whether an attempt could only end in a wait for room. Put the job in line first."""
        if not self._persists():
            return False
        profile, pods = self._profile, [each.pod for each in self._entries]
        if any(may_reclaim(profile, pod) for pod in {pod.footprint: pod for pod in pods}.values()):
            return False
        total = total_requests(pods)
        whole = replace(placeholder(Member(pods[0], profile), total).pod, requests=total)
        with profile.cluster.trial():
            asked = whole if len(pods) > 1 else pods[0]
            return profile.pre_filter(asked, profile.cluster.nodes).refusal is None

    def needs_held_room(self) -> bool:
        """Whether it lacks room while the reservation at its priority keeps it out."""
        reservations = self._supplies.reservations
        job = reservations.get(self._key)
        holder = job and reservations.holder_at(job.membership.priority)
        if not (job and holder) or holder is job or not (job.queue or holder.arrival < job.arrival):
            return False
        # Holds of other kinds have their own rules.
        is_alone = len(self._supplies.state.cluster.holds.by_uid) == len(holder.room.pods)
        return is_alone and self._lacks("available")

    def lacks_free_room(self) -> bool:
        return self._lacks("free")

    def _persists(self) -> bool:
        if self._lacks("free"):
            return True
        reservations, first = self._supplies.reservations, self._entries[0]
        # Its message should say that room is held.
        if (self._supplies.state.explains and not first.holds) or not self.needs_held_room():
            return False
        return not any(
            reservations.may_backfill(job, first.profile, first.pod) for job in reservations.holders
        )

    def _lacks(self, supply: _Supply) -> bool:
        return self._supplies.slots(self._need, supply) < self._count
