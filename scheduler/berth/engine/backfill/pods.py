"""Reservations for pods that are scheduled by themselves. Only pods in a queue get one."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

from msgspec.structs import replace

from berth.engine.backfill.line import WaitingJob
from berth.engine.backfill.reservations import Reservations, holder_uid, is_holder_uid
from berth.engine.backfill.terms import Seniority
from berth.engine.backfill.waiting_for_room import LASTING_OWNERS, Room, RoomByWaiting
from berth.engine.cycle import decide
from berth.engine.groups.decision import Member
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.verdicts import Change, PluginError
from berth.model.kinds import NODES, PODS

_MOST_TRIED_AT_START = 32


class PodReservations:
    def __init__(self, state: State, reservations: Reservations) -> None:
        self._state = state
        self._reservations = reservations
        self._holders: dict[str, QueuedPod] = {}
        state.listeners.append(self._notice)
        state.queue.on_remove = reservations.drop

    def room_for(self, entry: QueuedPod) -> Room | None:
        """Put in line a pod that fits nowhere. None unless it is its turn. It can pause."""
        if (job := self.enter(entry)) is None:
            return Room()
        return self._plan(entry, job) if self._reservations.take_turn(job.key) else None

    def reserve(self, entry: QueuedPod, room: Room) -> None:
        """An empty room takes the pod out of the line."""
        if self._reservations.reserve(entry.pod.uid, room):
            [pod] = room.pods
            self._holders[pod.uid] = entry
            self._state.hold(replace(pod, uid=holder_uid(pod)), pod.node_name, "pod", pod.key)

    def restore(self, is_single: Callable[[QueuedPod], bool]) -> None:
        """Work out from the cluster's objects what an earlier leader would be holding."""
        entries, holds = self._state.queue.entries, self._state.cluster.holds
        for entry in list(entries.values()):
            entry.profile.slicer.checkpoint()
            waits = entry.state not in ("gated", "in flight") and not holds.node_of(entry.pod.uid)
            if waits and entry.subqueue_key and is_single(entry):
                self.enter(entry)
        for _ in range(_MOST_TRIED_AT_START):
            firsts = (job for job in self._reservations.firsts() if job.key in entries)
            if (job := next(firsts, None)) is None:
                return
            entry, room = entries[job.key], Room()
            with suppress(PluginError):  # The pod's own attempt reports it.
                room = self._plan(entry, job)
            self.reserve(entry, room)

    def enter(self, entry: QueuedPod) -> WaitingJob | None:
        pod = entry.pod
        if not (membership := entry.profile.queues.of(pod)).path or pod.unreadable:
            return None
        starves_at = entry.arrival[0] + membership.starvation_wait_seconds
        seniority = Seniority(pod.uid, pod, entry.arrival[0], starves_at)
        callbacks = partial(self._wake, entry), partial(self._revoke, entry)
        job = WaitingJob(pod.uid, membership, entry.arrival, seniority, *callbacks)
        self._reservations.enter(job)
        return job

    def _plan(self, entry: QueuedPod, job: WaitingJob) -> Room:
        """Unlike a gang, a pod never waits for a service to end: too many would wait for ever."""
        pod, profile = replace(entry.pod, nominated_node=""), entry.profile
        with profile.cluster.trial():
            profile.cluster.release(pod.uid)
            self._reservations.release_at(job.membership.priority)
            self._reservations.apply_to(profile, pod)
            waiting = RoomByWaiting(profile, None, LASTING_OWNERS[0], job.seniority)
            decision = decide(profile, pod, Random(0))
            if name := decision.node_name or waiting(Member(pod, profile), decision.diagnosis):
                waiting.room.pods.append(replace(pod, node_name=name))
        return waiting.room

    def _wake(self, entry: QueuedPod) -> None:
        self._state.queue.wake(entry, "ReservationChange")
        if entry.state == "gated":
            self._reservations.drop(entry.pod.uid)

    def _revoke(self, entry: QueuedPod) -> None:
        self._holders.pop(entry.pod.uid, None)
        self._state.release(holder_uid(entry.pod))

    def _notice(self, change: Change) -> None:
        """Any room that is freed can make another node the soonest, or bring the start forward."""
        if not self._holders or change.kind not in (NODES, PODS):
            return
        # Holders that woke at each other's moves could go on swapping nodes.
        if change.kind is PODS and change.old and is_holder_uid(change.old.uid):
            return
        frees = change.new is None or any(map(change.alters_pod, ("terminating", "stuck")))
        for entry in list(self._holders.values()):
            job = self._reservations.get(entry.pod.uid)
            may_move = frees and not (job and job.room.is_plain)
            if may_move or change.kind is NODES or self._displaces(change, entry):
                self._wake(entry)

    def _displaces(self, change: Change, entry: QueuedPod) -> bool:
        """Whether a pod has arrived that may take the holder's node or its quota."""
        pod, holder = change.new, entry.pod
        if change.old is not None or (
            pod.priority <= holder.priority and entry.profile.guard.context.is_ours(pod)
        ):
            return False
        on_node = pod.node_name == self._state.cluster.holds.node_of(holder_uid(holder))
        return on_node or entry.profile.queues.same_team(pod, holder)
