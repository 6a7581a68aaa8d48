"""A pod's life between being chosen a node and being seen bound to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from berth.engine.instructions import Bind
from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.recheck import Recheck
from berth.engine.state import State
from berth.framework.plugin import Plugin
from berth.framework.reservation import Reservation
from berth.framework.verdicts import PluginError, Refusal, Wait
from berth.model.kinds import NAMESPACES
from berth.model.meta import Kind
from berth.model.pod import Pod


@dataclass(eq=False, slots=True)
class Placement:
    entry: QueuedPod
    node_name: str
    reservation: Reservation
    recheck: Recheck
    changes_seen: int
    nominated: bool
    """Whether room was held for the pod on this node."""
    order: Bind | None = None
    waits: dict[Plugin, float] = field(default_factory=dict)
    """The permit plugins that have yet to allow the pod, each with its deadline."""


class Placements:
    """An assumed pod takes its room at once, and keeps it until it is bound, deleted or undone."""

    def __init__(self, state: State) -> None:
        self.assumed: dict[str, Placement] = {}
        self.outside_changes = 0
        """Counts the changes by others that can make an assumption wrong."""
        self.rechecked_kinds: set[Kind[Any]] = {NAMESPACES}
        """The kinds, beyond pods and nodes, whose changes count among those."""
        self.listeners: list[Callable[[Placement, bool], None]] = []
        """Told of each placement as it is made, and again when it is confirmed or undone."""
        self.deadlines: Heap[Placement] = Heap()
        self._state = state

    def start(self, entry: QueuedPod, node_name: str) -> None:
        """Assume, reserve and permit, and then have the pod bound."""
        placement = self.assume(entry, node_name)
        if self.reserve(placement):
            self.permit(placement)

    def assume(self, entry: QueuedPod, node_name: str) -> Placement:
        state = self._state
        nominated = state.cluster.holds.node_of(entry.pod.uid) == node_name
        reservation = Reservation(entry.profile, entry.pod, node_name)
        recheck = Recheck(state, entry.profile, entry.pod, node_name)
        placement = Placement(
            entry, node_name, reservation, recheck, self.outside_changes, nominated
        )
        self.assumed[entry.pod.uid] = placement
        state.place(replace(entry.pod, node_name=node_name))
        state.queue.take(entry)
        for nominee in state.nominees_on(node_name):
            if nominee.pod.priority < entry.pod.priority:
                state.queue.wake(nominee, "NominatedNodeChange")
        state.wake_nominees_in(entry.pod.namespace, entry.pod.priority)
        for listener in self.listeners:
            listener(placement, True)
        return placement

    def reserve(self, placement: Placement) -> bool:
        """False if the placement has been undone."""
        try:
            refused = placement.reservation.reserve()
        except PluginError as error:
            self.fail(placement.entry.pod.uid, str(error))
            return False
        if refused:
            self._refuse(placement, *refused)
        return not refused

    def permit(self, placement: Placement) -> None:
        pod, profile = placement.entry.pod, placement.entry.profile
        for plugin in profile.at["permit"]:
            try:
                verdict = profile.call("permit", plugin, plugin.permit, pod, placement.node_name)
            except PluginError as error:
                self.fail(pod.uid, str(error))
                return
            if isinstance(verdict, Refusal):
                self._refuse(placement, plugin, verdict)
                return
            if isinstance(verdict, Wait):
                placement.waits[plugin] = self._state.clock() + verdict.seconds
        self._proceed(placement)

    def allow(self, plugin: Plugin, uid: str) -> None:
        placement = self.assumed.get(uid)
        if placement is not None and placement.waits.pop(plugin, None) is not None:
            self._proceed(placement)

    def reject(self, plugin: Plugin, uid: str, message: str) -> None:
        placement = self.assumed.get(uid)
        if placement is not None and placement.waits:
            self._refuse(placement, plugin, Refusal(message))

    def expire(self) -> None:
        while self.deadlines.due(self._state.clock()):
            placement = self.deadlines.first()
            plugin = min(placement.waits, key=placement.waits.__getitem__)
            message = f"rejected due to timeout after waiting at plugin {plugin.name}"
            self._refuse(placement, plugin, Refusal(message, retry_after=0))

    def still_fits(self, uid: str) -> bool:
        placement = self.assumed.get(uid)
        if placement is None:
            return False
        try:
            if self._passes_recheck(placement):
                return True
        except PluginError as error:
            self.fail(uid, str(error))
            return False
        self.withdraw(placement)
        return False

    def withdraw(self, placement: Placement) -> None:
        """Undo a placement through no fault of the pod, and try it again soon."""
        self.undo(placement)
        self._state.queue.retry(placement.entry, error=False)

    def fail(self, uid: str, message: str) -> None:
        if placement := self.assumed.get(uid):
            self.undo(placement)
            self._state.fail(placement.entry, message)

    def confirm(self, pod: Pod) -> None:
        """Learn that a pod is bound, perhaps by someone else and somewhere else."""
        placement = self.assumed.get(pod.uid)
        if placement is not None and placement.node_name != pod.node_name:
            self.undo(placement)
        elif placement is not None:
            self._end(placement)

    def undo(self, placement: Placement) -> None:
        """Give back the room and all that was reserved. The caller requeues or drops the pod."""
        uid = placement.entry.pod.uid
        self._end(placement)
        placement.reservation.unreserve()
        self._state.cluster.set_attempt_state(uid, None)
        self._state.unplace(uid)

    def _end(self, placement: Placement) -> None:
        del self.assumed[placement.entry.pod.uid]
        self.deadlines.discard(placement)
        for listener in self.listeners:
            listener(placement, False)

    def _proceed(self, placement: Placement) -> None:
        if placement.waits:
            self.deadlines.push(placement, min(placement.waits.values()))
            return
        self.deadlines.discard(placement)
        entry = placement.entry
        placement.order = Bind(
            entry.pod,
            placement.node_name,
            entry.profile,
            entry.attempts,
            entry.first_seen,
            entry.attempt_started,
        )
        self._state.outbox.append(placement.order)

    def _refuse(self, placement: Placement, plugin: Plugin, refusal: Refusal) -> None:
        # Undoing frees room, which would wake the pod itself if it were already waiting.
        self.undo(placement)
        state, entry = self._state, placement.entry
        entry.times_turned_back += 1
        entry.blame([plugin])
        state.report(entry, refusal.reason, refusal.message)
        state.queue.park(entry, (plugin,), alone=True, retry_after=refusal.retry_after)

    def _passes_recheck(self, placement: Placement) -> bool:
        changed = placement.changes_seen != self.outside_changes
        diagnosis = placement.recheck.objections(placement.entry.pod, changed=changed)
        if diagnosis is not None:
            placement.entry.room_taken = placement.nominated and bool(diagnosis.curable().any())
        return diagnosis is None
