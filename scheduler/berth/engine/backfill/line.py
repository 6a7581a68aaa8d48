"""The starving jobs of one priority, and which of them is first in line for a reservation."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from berth.engine.backfill.terms import Seniority
from berth.engine.backfill.waiting_for_room import Room
from berth.engine.queue.heap import Heap
from berth.framework.queues import QueueMembership, QueuePolicy

REVIEW_SECONDS = 10.0
_QUEUES_PER_NEWCOMER = 16
"""The policy is asked about all queues at once, so among many a new one waits for others."""


@dataclass(eq=False, slots=True)
class WaitingJob:
    key: str
    """A gang's name or a pod's UID."""
    membership: QueueMembership
    arrival: tuple[float, int, int]
    seniority: Seniority
    wake: Callable[[], object]
    revoke: Callable[[], object]
    """Releases its holds."""
    room: Room = field(default_factory=Room)
    is_outdated: bool = False
    """Whether its room may now be free sooner than it says."""
    has_first_pick: bool = False
    """Whether room has been freed that it should look at before other queues do."""

    @property
    def queue(self) -> str:
        return self.membership.path[-1] if self.membership.path else ""


class Line:
    def __init__(self, policy: QueuePolicy) -> None:
        self.holder: WaitingJob | None = None
        self.woken: WaitingJob | None = None
        """The job that has been told of its turn, and has yet to take it."""
        self._policy = policy
        self._by_queue: dict[str, Heap[WaitingJob]] = {}
        self._eligible: Collection[str] = ()
        self._refused: set[str] = set()
        self._passed_over: set[str] = set()
        """Reserved room drains a queue that floods, which must not win it back by that."""
        self._newcomers = 0
        self._outdated = False
        """Whether a queue has come or gone since the policy was last asked."""
        self._reviewed_at = 0.0
        self._first: WaitingJob | None = None

    def __bool__(self) -> bool:
        return bool(self._by_queue)

    @property
    def review_due(self) -> float | None:
        return self._reviewed_at + REVIEW_SECONDS if self._newcomers else None

    def add(self, job: WaitingJob) -> None:
        if job.queue not in self._by_queue:
            self._by_queue[job.queue] = Heap()
            self._newcomers += 1
            self._outdated = True
        self._by_queue[job.queue].push(job, job.arrival)
        if self._first and job.arrival < self._first.arrival:
            self._first = None

    def remove(self, job: WaitingJob) -> None:
        if (jobs := self._by_queue.get(job.queue)) is not None:
            jobs.discard(job)
            if not jobs:
                del self._by_queue[job.queue]
                self._outdated = True
        self.woken = None if job is self.woken else self.woken
        self._first = None if job is self._first else self._first
        if job is self.holder:
            self.hand_to(None)

    def hand_to(self, job: WaitingJob | None) -> None:
        self.holder, self.woken = job, None
        self._passed_over = set(self._refused) if job else set()
        self._first = job

    def first(self, now: float) -> WaitingJob | None:
        is_old = now >= self._reviewed_at + REVIEW_SECONDS
        if is_old or self._newcomers * _QUEUES_PER_NEWCOMER >= len(self._by_queue):
            self._review(now)
        self._first = self._first or self._oldest()
        if self._first is None and self._outdated:
            self._review(now)
            self._first = self._oldest()
        return self._first

    def _oldest(self) -> WaitingJob | None:
        queues = [name for name in self._eligible if name in self._by_queue]
        preferred = [name for name in queues if name not in self._passed_over] or queues
        heads = (self._by_queue[name].first() for name in preferred)
        return min(heads, key=lambda job: job.arrival, default=None)

    def _review(self, now: float) -> None:
        self._eligible = self._policy.reserving(self._by_queue)
        self._refused = self._by_queue.keys() - self._eligible
        if self.holder is not None:
            self._passed_over |= self._refused
        self._newcomers, self._outdated, self._reviewed_at, self._first = 0, False, now, None
