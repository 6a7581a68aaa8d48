"""One reservation for each priority: whose it is, and who may use its room meanwhile."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from berth.cache.holds import NO_NODE
from berth.cache.nodes import Nodes
from berth.engine.backfill.line import Line, WaitingJob
from berth.engine.backfill.sooner import frees_sooner
from berth.engine.backfill.terms import AT_ONCE, has_opted_in, latest_end, yields_to
from berth.engine.backfill.waiting_for_room import Room
from berth.engine.placements import Placement
from berth.engine.queue.heap import Heap
from berth.engine.queue.unschedulable import passes
from berth.engine.state import State
from berth.framework.held_room import close_other_queues_holds
from berth.framework.profile import Profile
from berth.framework.queues import QueueMembership, QueuePolicy
from berth.framework.verdicts import Change, PluginError
from berth.model.kinds import PODS
from berth.model.pod import Pod

_HOLDER_PREFIX = "held/"
_MOST_BEHIND_HOLDS = 16
_START_SECONDS = 10
"""Allowed for a pod's binding, since its own limit runs only from then."""


def is_holder_uid(uid: str) -> bool:
    return uid.startswith(_HOLDER_PREFIX)


def holder_uid(pod: Pod) -> str:
    """For a hold that is no nomination. No real pod has it."""
    return _HOLDER_PREFIX + pod.uid


class Reservations:
    """The jobs place and release their own holds."""

    def __init__(self, state: State, policy: QueuePolicy, profiles: dict[str, Profile]) -> None:
        self._state = state
        self._policy = policy
        self._profiles = profiles
        self._jobs: dict[str, WaitingJob] = {}
        self._lines: dict[int, Line] = {}
        self._not_starving: Heap[WaitingJob] = Heap()
        self._ready: dict[WaitingJob, None] = {}
        """Holders that have just found their room to be free, and so need another attempt."""
        self._behind_holds: dict[str, tuple[WaitingJob, set[str]]] = {}
        """Jobs that could reserve nothing because of these holds, and try again once one ends."""
        state.listeners.append(self._notice)

    @property
    def holders(self) -> list[WaitingJob]:
        return [line.holder for line in self._lines.values() if line.holder]

    def get(self, key: str) -> WaitingJob | None:
        """The job, if it is in line or will be once it starves."""
        return self._jobs.get(key)

    def firsts(self) -> Iterator[WaitingJob]:
        """The jobs whose turn it is, and that have no reservation yet."""
        self._admit_starving()
        for line in list(self._lines.values()):
            if (job := line.first(self._state.clock())) and job is not line.holder:
                yield job

    def enter(self, job: WaitingJob) -> None:
        """Put in line a job that waits for room, unless it is there already."""
        known = self._jobs.get(job.key)
        if known and not known.room.pods and known.seniority.starves_at != job.seniority.starves_at:
            self.drop(job.key)
        known = self._jobs.setdefault(job.key, job)
        known.seniority = job.seniority
        if known is job:
            self._not_starving.push(job, job.seniority.starves_at)
            self._admit_starving()  # Or a new leader would admit all its jobs in one step.

    def drop_if_moved(self, key: str, queue: QueueMembership, arrival: object) -> None:
        """Call it outside any trial, before the job's attempt."""
        if (job := self._jobs.get(key)) and (job.membership, job.arrival) != (queue, arrival):
            self.drop(key)

    def take_turn(self, key: str) -> bool:
        """Whether it is the job's turn. If so, its attempt must end in `reserve` or `drop`."""
        self._admit_starving()
        line = self._line_of(key)
        if line is None or line.first(self._state.clock()) is not self._jobs[key]:
            return False
        line.woken = self._jobs[key]
        return True

    def reserve(self, key: str, room: Room) -> bool:
        """Returns whether to hold the room. The turn may have passed during the search for it."""
        if not room.pods:
            self.give_up(key, room)
        if not self.take_turn(key) or (line := self._line_of(key)) is None:
            return False
        job, previous = self._jobs[key], line.holder
        if previous is not job:
            line.hand_to(job)
            if previous is not None:
                self._revoke(previous)
        old, job.room, job.has_first_pick = job.room, room, False
        is_uniform = len({pod.footprint for pod in room.pods}) == 1
        room.is_plain &= is_uniform and len(_nodes(room)) == len(room.pods) and not room.to_evict
        self._policy.backfill_to_evict.pop(key, None)
        if room.free_at == AT_ONCE:
            self._policy.backfill_to_evict[key] = room.to_evict
            if not old.pods or old.free_at != AT_ONCE or _uids(old) != _uids(room):
                self._ready[job] = None
        was_outdated, job.is_outdated, moved = job.is_outdated, False, _nodes(old) != _nodes(room)
        if was_outdated or moved or old.free_at != room.free_at:
            self._wake_backfill(job)
        for other in self.holders if moved else ():
            if other.membership.priority < job.membership.priority:
                other.wake()
        return True

    def give_up(self, key: str, room: Room, *, keep_holds: bool = False) -> None:
        """Take out of the line a job that is not going to hold a reservation."""
        job = self._jobs.get(key)
        self.drop(key, keep_holds=keep_holds)
        if job and room.blocking_holds and len(self._behind_holds) < _MOST_BEHIND_HOLDS:
            self._behind_holds[key] = (job, room.blocking_holds)

    def drop(self, key: str, *, keep_holds: bool = False) -> None:
        if (job := self._jobs.get(key)) is None:
            return
        self._not_starving.discard(job)
        if (line := self._line_of(key)) is not None:
            line.remove(job)
            if not line:
                del self._lines[job.membership.priority]
        del self._jobs[key]
        self._ready.pop(job, None)
        self._revoke(job, keep_holds)

    def tick(self) -> None:
        """Tell the jobs whose turn has come."""
        holds = self._state.cluster.holds.by_uid.keys()
        for key, (job, uids) in list(self._behind_holds.items()) if self._behind_holds else ():
            if not holds >= uids:
                del self._behind_holds[key]
                job.wake()
        if not self._jobs:
            return
        while self._ready:
            self._ready.popitem()[0].wake()
        for job in self.firsts():
            if (line := self._lines[job.membership.priority]).woken is not job:
                line.woken = job
                job.wake()

    def next_due(self) -> float | None:
        times = [line.review_due for line in self._lines.values()]
        times.append(self._not_starving.first_key() if self._not_starving else None)
        return min((time for time in times if time is not None), default=None)

    def is_holder(self, key: str) -> bool:
        return key in self._jobs and bool(self._jobs[key].room.pods)

    def holder_at(self, priority: int) -> WaitingJob | None:
        return self._lines[priority].holder if priority in self._lines else None

    def release_at(self, priority: int) -> None:
        """In a trial, release the room that is reserved at a priority."""
        for pod in job.room.pods if (job := self.holder_at(priority)) else ():
            self._state.cluster.release(holder_uid(pod))

    def apply_to(
        self, profile: Profile, pod: Pod, weakest: Pod | None = None, priority: int | None = None
    ) -> None:
        """In a trial, leave in force just the holds that keep the pod out.

        A gang gives its first and last members by priority, and its priority against other queues.
        Were two jobs each bound by the other's holds, they could go on moving them for ever.
        """
        for job in self.holders:
            if any(each.priority >= (weakest or pod).priority for each in job.room.pods):
                priority = self._policy.of(pod).priority if priority is None else priority
                if job.membership.priority < priority:
                    self.release_at(job.membership.priority)
        close_other_queues_holds(profile, pod)

    def may_backfill(self, job: WaitingJob, profile: Profile, pod: Pod) -> bool:
        """Whether the pod would be out of the job's way in time."""
        free_at = math.inf if job.is_outdated else job.room.free_at
        in_time = free_at < math.inf and latest_end(profile, pod) + _START_SECONDS <= free_at
        return in_time or yields_to(profile, pod, job.seniority)

    def admitting(self, profile: Profile, pods: Sequence[Pod]) -> list[WaitingJob]:
        """The reservations that all of these pods may backfill, and that have room for one."""
        return [job for job in self.holders if self._admits(job, profile, pods)]

    def open(self, jobs: Sequence[WaitingJob]) -> None:
        """In a trial, release their nodes. The share of a quota that they hold stays held."""
        cluster = self._state.cluster
        for pod in (pod for job in jobs for pod in job.room.pods):
            cluster.amend_hold(holder_uid(pod), node_name=NO_NODE)

    def _admits(self, job: WaitingJob, profile: Profile, pods: Sequence[Pod]) -> bool:
        table = self._state.cluster.table
        if not all(self.may_backfill(job, profile, pod) for pod in pods):
            return False
        rows = sorted({table.row_of[name] for name in _nodes(job.room) if name in table.row_of})
        nodes = Nodes(table, np.array(rows, dtype=np.int64))
        return any(
            np.all([nodes.free(r) >= n for r, n in profile.needs(pod).items()], axis=0).any()
            for pod in {pod.footprint: pod for pod in pods}.values()
        )

    def note_placement(self, placement: Placement, begins: bool) -> None:
        pod, profile = placement.entry.pod, placement.entry.profile
        if not begins:
            return
        holders = [] if placement.nominated else [j for j in self.holders if j.key != pod.uid]
        with suppress(PluginError):  # The pod is assumed by now, and its attempt must go on.
            if has_opted_in(profile, pod):
                here = (job for job in holders if placement.node_name in _nodes(job.room))
                passed = {job.key for job in here if yields_to(profile, pod, job.seniority)}
                self._policy.backfilled[pod.uid] = passed

    def _notice(self, change: Change) -> None:
        if change.vacated_node:
            self._policy.backfilled.pop(change.old.uid, None)
        for job in self.holders if self._lines else ():
            if self._alters_limits(job, change):
                job.is_outdated = True
                job.wake()
        if not self._lines or change.kind is not PODS:
            return
        pod = change.old or change.new
        frees = change.vacated_node or change.alters_pod("terminating")
        for job in () if is_holder_uid(pod.uid) else self.holders:
            room, is_held = job.room, pod.node_name in _nodes(job.room)
            try:
                profile = self._profiles[job.seniority.pod.scheduler_name]
                is_sooner = frees and room.is_plain and frees_sooner(profile, job, pod)
                if is_held and room.is_plain and (change.old is None or change.alters_pod("stuck")):
                    room.is_plain = not change.old and latest_end(profile, pod) < room.free_at
            except PluginError:
                is_sooner = room.is_plain = False
            # Backfill can have its turn before the holder has worked out its new start.
            if frees and is_held and room.free_at < math.inf and (is_sooner or not room.is_plain):
                job.is_outdated = True
            # With no limit to wait for, the room that it holds may never be free.
            if (
                frees
                and job.queue
                and room.free_at == math.inf
                and (is_sooner or not room.is_plain)
            ):
                job.has_first_pick = True
            if is_sooner or job.is_outdated or job.has_first_pick:
                job.wake()

    def _alters_limits(self, job: WaitingJob, change: Change) -> bool:
        """Whether the change bears on when a pod on one of the job's nodes has freed its room."""
        if change.kind is PODS:
            is_altered = any(map(change.alters_pod, ("time_limits", "labels", "requests")))
            return is_altered and change.new.node_name in _nodes(job.room)
        profile, cluster = self._profiles[job.seniority.pod.scheduler_name], self._state.cluster
        for plugin in (each for each in profile.at["backfill"] if change.kind in each.watches):
            with suppress(PluginError):
                wakes = profile.call("wakes", plugin, plugin.wakes, change)
                if not (callable(wakes) or wakes):
                    continue
                pods = (pod for name in _nodes(job.room) for pod in cluster.pods_on(name))
                if not callable(wakes) or any(passes(wakes, pod) for pod in pods):
                    return True
        return False

    def _wake_backfill(self, job: WaitingJob) -> None:
        for profile in self._profiles.values():
            for plugin in profile.at["backfill"]:
                self._state.queue.subqueues.announce(plugin, partial(self._may_use, job, profile))

    def _may_use(self, job: WaitingJob, profile: Profile, pod: Pod) -> bool:
        group = profile.groups.by_member.get(pod.uid)
        is_own = job.key in (pod.uid, group and group.name)
        return not is_own and self._admits(job, profile, [pod])

    def _admit_starving(self) -> None:
        while self._not_starving.due(self._state.clock()):
            self._not_starving.discard(job := self._not_starving.first())
            priority = job.membership.priority
            if priority not in self._lines:
                self._lines[priority] = Line(self._policy)
            self._lines[priority].add(job)

    def _line_of(self, key: str) -> Line | None:
        job = self._jobs.get(key)
        return None if job is None else self._lines.get(job.membership.priority)

    def _revoke(self, job: WaitingJob, keep_holds: bool = False) -> None:
        if job.room.pods:
            job.room, job.has_first_pick = Room(), False
            self._policy.backfill_to_evict.pop(job.key, None)
            if not keep_holds:
                job.revoke()


def _uids(room: Room) -> set[str]:
    return {pod.uid for pod in room.to_evict}


def _nodes(room: Room) -> set[str]:
    return {pod.node_name for pod in room.pods}
