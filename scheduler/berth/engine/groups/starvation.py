"""When a gang has waited too long, and what is then held for it."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

from berth.engine.backfill.line import WaitingJob
from berth.engine.backfill.reservations import Reservations
from berth.engine.backfill.terms import Seniority
from berth.engine.backfill.waiting_for_room import Room
from berth.engine.groups.decision import GangDecision
from berth.engine.groups.gang import Gang
from berth.engine.groups.holds import GangHolds
from berth.engine.groups.planner import GangPlanner
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.model.groups import GroupSpec


class Starvation:
    """`entries` are the gang's members that wait for a node."""

    def __init__(
        self,
        state: State,
        reservations: Reservations,
        holds: GangHolds,
        review: Callable[[Gang], None],
    ) -> None:
        self._state = state
        self._reservations = reservations
        self._holds = holds
        self._review = review

    def complete_since(self, gang: Gang, entries: list[QueuedPod]) -> float:
        """When the gang came to have enough pods. It is read from them, to outlast a restart."""
        created = sorted(entry.pod.created for entry in entries)[: gang.group.missing][-1]
        return created or gang.blocked_since or self._state.clock()

    def is_starving(self, gang: Gang, entries: list[QueuedPod], at: float) -> bool:
        return gang.group.stranded or at >= self._starves_at(gang, entries)

    def _starves_at(self, gang: Gang, entries: list[QueuedPod]) -> float:
        return self.complete_since(gang, entries) + gang.spec.starvation_wait_seconds

    def _seniority(self, gang: Gang, entries: list[QueuedPod]) -> Seniority:
        weakest = min((entry.pod for entry in entries), key=attrgetter("priority"))
        return Seniority(gang.group.name, weakest, gang.arrival[0], self._starves_at(gang, entries))

    def join_line(self, gang: Gang, entries: list[QueuedPod]) -> None:
        """For the reservation, from when it starves."""
        name, seniority = gang.group.name, self._seniority(gang, entries)
        callbacks = partial(self._review, gang), partial(self._revoke, gang)
        self._reservations.enter(WaitingJob(name, gang.queue, gang.arrival, seniority, *callbacks))

    def take_turn(self, gang: Gang, entries: list[QueuedPod]) -> bool:
        """Put a starving gang in line for the reservation, and return whether it is first."""
        self.join_line(gang, entries)
        return self._reservations.take_turn(gang.group.name)

    def room_to_hold(
        self, gang: Gang, entries: list[QueuedPod], planner: GangPlanner, decision: GangDecision
    ) -> Room | None:
        """None while another job has the turn for a reservation."""
        if decision.nodes or not isinstance(gang.group.spec, GroupSpec) or gang.group.missing <= 0:
            return Room()
        if decision.is_refused:
            is_first = gang.group.stranded or self._holds.is_first_for_quota(gang)
            with self._state.cluster.trial():
                # Whose turn it is for the nodes depends on this hold, and so must not decide it.
                self._reservations.release_at(gang.queue.priority)
                return Room(planner.quota_to_hold() if is_first else [])
        if gang.group.stranded:
            return planner.room_to_hold()
        if not self.take_turn(gang, entries):
            return None
        with self._state.cluster.trial():
            self._reservations.release_at(gang.queue.priority)
            return planner.room_to_hold(self._seniority(gang, entries), gang.wanted)

    def hold(self, gang: Gang, room: Room | None, decision: GangDecision) -> None:
        """A gang that is part-placed, or that its quota refuses, needs no turn."""
        name = gang.group.name
        if room is None:  # A holder keeps its room until the next in line has taken over.
            gang.wanted = gang.wanted if self._reservations.is_holder(name) else []
        elif gang.group.stranded or decision.is_refused or not room.pods:
            gang.wanted = room.pods
            self._reservations.give_up(name, room, keep_holds=True)
        else:
            gang.wanted = room.pods if self._reservations.reserve(name, room) else []

    def _revoke(self, gang: Gang) -> None:
        gang.wanted = []
        self._holds.update(gang)
