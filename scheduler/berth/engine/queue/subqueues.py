"""The pending pods by queue, so that the queue whose turn it is gets the first try at any room."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.queue.turns import Key, Rank, Turns
from berth.engine.queue.unschedulable import Tests, UnschedulablePods, add_test
from berth.framework.context import Clock
from berth.framework.plugin import Plugin, Wakes
from berth.framework.queues import QueuePolicy
from berth.framework.verdicts import Change
from berth.model.kinds import NODES, PODS

_SWEEPS_PER_TURN = 16
_SCREENED_PER_TURN = 256
_PATIENCE_SECONDS = 0.1
"""How long a ready pod waits for the wake-up tests of the queues ahead of its own."""
_RANKS_LAST_SECONDS = 10.0
_MANY_RANKS_LAST_SECONDS = 1.0
"""Whatever else changes, if they take several steps to work out."""


@dataclass(eq=False, slots=True)
class Subqueue:
    """One queue's pods that have one priority against other queues."""

    key: Key
    unschedulable: UnschedulablePods
    active: Heap[QueuedPod] = field(default_factory=Heap)
    backoff: Heap[QueuedPod] = field(default_factory=Heap)
    members: Heap[QueuedPod] = field(default_factory=Heap)
    """All of them, the oldest first."""


class Subqueues:
    """The pods that are in no queue have the empty key, and go first."""

    def __init__(
        self, policy: QueuePolicy, clock: Clock, wake: Callable[[QueuedPod], None]
    ) -> None:
        self.ready: dict[Subqueue, None] = {}
        """Those that have a pod to try."""
        self._policy = policy
        self._clock = clock
        self._wake = wake
        self._listeners: Counter[Plugin] = Counter()
        """For each plugin, how many groups of pods it may wake."""
        self._unqueued = Subqueue((), UnschedulablePods(wake, self._listeners))
        self._by_key = {self._unqueued.key: self._unqueued}
        self._busy: set[Subqueue] = set()
        """Those that are ready, or have wake-up tests to run."""
        self._tests: Tests = {}
        self._turns = Turns(policy.rank)
        self._unscreened: deque[Subqueue] = deque()
        self._ranks_expire = self._ranks_stand_until = 0.0
        self._kept_waiting_since: float | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._busy or self._tests)

    @property
    def has_new_tests(self) -> bool:
        """Whether some have yet to be handed to the subqueues."""
        return bool(self._tests)

    def of(self, entry: QueuedPod) -> Subqueue:
        return self._by_key[entry.subqueue_key]

    def key_for(self, entry: QueuedPod) -> Key:
        """Raises PluginError."""
        found = self._policy.membership(entry.pod)
        return (found.priority, *found.path) if found else ()

    def ranks_of(self, entry: QueuedPod) -> tuple[Rank, ...]:
        return self._turns.ranks_of(entry.subqueue_key) if entry.subqueue_key else ()

    def move(self, entry: QueuedPod, key: Key) -> None:
        """For a pod that is in flight."""
        if key == entry.subqueue_key:
            return
        old = self.of(entry)
        old.unschedulable.dismiss(entry)
        old.members.discard(entry)
        self.update(old)
        if old.key and not old.members:
            del self._by_key[old.key]
        if key not in self._by_key:
            self._by_key[key] = Subqueue(key, UnschedulablePods(self._wake, self._listeners))
        entry.subqueue_key = key
        if key:
            self._by_key[key].members.push(entry, entry.queued_at)

    def update(self, subqueue: Subqueue) -> None:
        """Call it after any change to what the subqueue holds."""
        if is_ready := bool(subqueue.active or subqueue.backoff):
            self.ready[subqueue] = None
        else:
            self.ready.pop(subqueue, None)
        is_busy = is_ready or subqueue.unschedulable.has_work
        if not subqueue.key:
            (self._busy.add if is_busy else self._busy.discard)(subqueue)
        elif is_busy and subqueue.members:
            self._busy.add(subqueue)
            self._turns.add(subqueue.key, subqueue.members.first_key())
        elif subqueue in self._busy:
            self._busy.remove(subqueue)
            self._turns.discard(subqueue.key)

    def next_ready(self) -> Subqueue | None:
        """Run some wake-up tests, and give the first subqueue in turn if it has a pod to try."""
        if not (self.has_work and self._update_ranks()):
            self._kept_waiting_since = None
            return None
        self._hand_out_tests()
        for _ in range(_SWEEPS_PER_TURN):
            if not self._busy:
                break
            first = self._first()
            self._sweep(first)
            if first in self.ready:
                self._kept_waiting_since = None
                return first
            if first in self._busy:
                break
        self._screen()
        if not self.ready:
            self._kept_waiting_since = None
            return None
        now = self._clock()
        self._kept_waiting_since = self._kept_waiting_since or now
        return (
            next(iter(self.ready)) if now - self._kept_waiting_since > _PATIENCE_SECONDS else None
        )

    def sweep(self) -> None:
        """For a scheduler that tries no pods."""
        self._hand_out_tests()
        for subqueue in [each for each in self._busy if each.unschedulable.has_work]:
            self._sweep(subqueue)

    def outdate_ranks(self) -> None:
        self._ranks_expire = 0.0

    def notify(self, change: Change) -> None:
        if change.kind is not PODS:
            if change.kind is NODES or self._policy.reads(change.kind):
                self._ranks_expire = min(self._ranks_expire, self._ranks_stand_until)
        elif path := self._policy.of(change.new or change.old).path:
            self._policy.use_changed(path)
            self._turns.outdate(path)
        for plugin in self._listeners:
            try:
                self.announce(plugin, plugin.wakes(change))
            except Exception:
                self.announce(plugin, True)

    def announce(self, plugin: Plugin, wakes: Wakes) -> None:
        if wakes and plugin in self._listeners:
            add_test(self._tests, plugin, wakes)

    def _first(self) -> Subqueue:
        if self._unqueued in self._busy:
            return self._unqueued
        return self._by_key[self._turns.first()]

    def _update_ranks(self) -> bool:
        """Returns whether they are up to date."""
        if len(self._by_key) == 1:
            return True
        turns, now = self._turns, self._clock()
        if turns.is_reranking:
            self._ranks_stand_until = now + _MANY_RANKS_LAST_SECONDS
            self._ranks_expire = max(self._ranks_expire, self._ranks_stand_until)
        elif now >= self._ranks_expire:
            self._ranks_expire = now + _RANKS_LAST_SECONDS
            turns.outdate_all(self._by_key)
        turns.rerank()
        return not turns.is_reranking

    def _screen(self) -> None:
        """Once the room is taken the remaining tests wake nobody, and so can run in any order."""
        for _ in range(min(len(self._unscreened), _SCREENED_PER_TURN)):
            subqueue = self._unscreened.popleft()
            if not subqueue.unschedulable.drop_vain_tests():
                self._unscreened.append(subqueue)
                break
            self.update(subqueue)

    def _sweep(self, subqueue: Subqueue) -> None:
        if subqueue.unschedulable.has_work:
            subqueue.unschedulable.sweep()
            self.update(subqueue)

    def _hand_out_tests(self) -> None:
        if self._tests:
            tests, self._tests = self._tests, {}
            subqueues = self._by_key.values()
            self._unscreened = deque(s for s in subqueues if s.unschedulable.take_tests(tests))
            for subqueue in self._unscreened:
                if subqueue not in self._busy:
                    self.update(subqueue)
