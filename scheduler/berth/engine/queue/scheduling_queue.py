"""The order in which pending pods are tried, and when a failed one is tried again."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod, QueueState
from berth.engine.queue.subqueues import Subqueues
from berth.engine.queue.unschedulable import UnschedulablePods
from berth.framework.context import Clock
from berth.framework.plugin import Plugin
from berth.framework.queues import QueuePolicy
from berth.framework.settings import Settings
from berth.framework.verdicts import PluginError
from berth.preemption.backoff import doubled

_OVERDUE_SECONDS = 300.0
"""A safety net for a plugin that fails to wake its pods."""


class SchedulingQueue:
    """
    active --pop--> in flight --rejected--> unschedulable --woken--> backoff --> active
                      |       --error-----------------------------> backoff
                  searching

    A pod is searching between the slices of a long attempt, and while an async plugin is asked.
    Waking it then only leaves a mark, so that it is tried again if the attempt fails.
    """

    def __init__(
        self,
        settings: Settings,
        policy: QueuePolicy,
        clock: Clock,
        on_error: Callable[[QueuedPod, str], None],
        retries_overdue: bool,
    ) -> None:
        self.entries: dict[str, QueuedPod] = {}
        self.arrivals: Counter[tuple[QueueState, str]] = Counter()
        """How many pods have entered each state, by cause."""
        self.turnover = 0
        """How many pods have been added or removed."""
        self.subqueues = Subqueues(policy, clock, lambda entry: self._admit(entry, "ClusterEvent"))
        self.on_remove: Callable[[str], object] = lambda uid: None
        self._settings = settings
        self._clock = clock
        self._on_error = on_error
        self._alarms: Heap[QueuedPod] = Heap()
        self._overdue: Heap[QueuedPod] = Heap()
        self._overdue_went_last = False
        self._retries_overdue = retries_overdue

    @property
    def has_ready_pods(self) -> bool:
        return bool(self.subqueues.ready)

    def add(self, entry: QueuedPod) -> None:
        self.entries[entry.pod.uid] = entry
        self.turnover += 1
        self._admit(entry, "UnschedulablePodAdd")

    def remove(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self.turnover += 1
            self.take(entry)
            self.subqueues.move(entry, ())
            self.on_remove(uid)

    def take(self, entry: QueuedPod) -> None:
        """Put a pod in flight, wherever it is, and let any that waited behind it follow."""
        self._leave(entry)
        self._dismiss(entry)

    def is_ready(self, entry: QueuedPod) -> bool:
        subqueue = self.subqueues.of(entry)
        return entry in subqueue.active or entry in subqueue.backoff

    def pop(self, instead: Callable[[QueuedPod], QueuedPod] | None = None) -> QueuedPod | None:
        """The next pod to try. An idle scheduler does not sit out a rejected pod's backoff.

        `instead` can name another ready pod to go before the one whose turn it is.
        """
        now = self._clock()
        while self._alarms.due(now):
            self.wake(self._alarms.first(), "BackoffComplete")
        subqueue = self.subqueues.next_ready()
        if subqueue is not None and not subqueue.active:
            self.arrivals["active", "PopFromBackoffQ"] += 1
        if self._wake_overdue(now):
            subqueue = self.subqueues.next_ready()
        if subqueue is None:
            return None
        backoff = subqueue.backoff
        entry = (subqueue.active or backoff).first()
        # Among waiting pods of one priority, having failed more often does not cost one its turn.
        if entry.rejections and backoff and backoff.first_key() < entry.sort_key:
            earlier = backoff.first()
            entry = earlier if earlier.pod.priority == entry.pod.priority else entry
        if self.refile(entry := instead(entry) if instead else entry):
            return None
        self._leave(entry)
        return entry

    def refile(self, entry: QueuedPod) -> bool:
        """Move a ready pod whose queue has changed, and return whether it had."""
        with suppress(PluginError):
            if self.subqueues.key_for(entry) == entry.subqueue_key:
                return False
        self._admit(entry, "QueueChange")
        return True

    def unschedulable_of(self, entry: QueuedPod) -> UnschedulablePods:
        return self.subqueues.of(entry).unschedulable

    def next_due(self) -> float | None:
        """When `pop` will next have work, if nothing changes."""
        if self.subqueues.has_work:
            return self._clock()
        return min((h.first_key() for h in (self._alarms, self._overdue) if h), default=None)

    def wake(self, entry: QueuedPod, cause: str) -> None:
        """Try one pod again for a reason of its own. It still serves any backoff."""
        if entry.state == "searching":
            entry.woken = True
        elif entry.state != "in flight":
            if entry.state in ("unschedulable", "gated"):
                self._dismiss(entry)
            self._admit(entry, cause)

    def park(
        self,
        entry: QueuedPod,
        rejectors: tuple[Plugin, ...],
        *,
        alone: bool = False,
        retry_after: float | None = None,
    ) -> None:
        """Keep a rejected pod until one of `rejectors` sees a change that could help it.

        `alone` is for a pod with state of its own, which no look-alike can be tried for.
        """
        entry.rejections, entry.errors = entry.rejections + 1, 0
        self._start_backoff(entry, entry.rejections)
        if retry_after == 0:
            retry_after = entry.backoff_until - self._clock()
        self._wait(entry, "unschedulable", rejectors, alone, retry_after)

    def retry(self, entry: QueuedPod, *, error: bool) -> None:
        """Try a pod again after its backoff, with no change needed."""
        self.take(entry)
        entry.errors = entry.errors + 1 if error else 0
        entry.rejections += not error
        self._start_backoff(entry, entry.errors or entry.rejections)
        self._admit(entry, "ScheduleAttemptFailure")

    def _wake_overdue(self, now: float) -> bool:
        """In a busy queue they get every other turn at most, so thousands cannot crowd it."""
        has_turn, self._overdue_went_last = not self._overdue_went_last, False
        while (has_turn or not self.has_ready_pods) and self._overdue.due(now):
            self.wake(self._overdue.first(), "UnschedulableTimeout")
            has_turn, self._overdue_went_last = False, True
        return self._overdue_went_last

    def _dismiss(self, entry: QueuedPod) -> None:
        subqueue = self.subqueues.of(entry)
        if subqueue.unschedulable.dismiss(entry):
            self.subqueues.update(subqueue)

    def _start_backoff(self, entry: QueuedPod, failures: int) -> None:
        settings, now = self._settings, self._clock()
        initial, most = settings.initial_backoff_seconds, settings.max_backoff_seconds
        entry.backoff_until = now + doubled(initial, failures - 1, most)

    def _wait(
        self,
        entry: QueuedPod,
        state: QueueState,
        rejectors: tuple[Plugin, ...],
        alone: bool,
        retry_after: float | None,
    ) -> None:
        self._leave(entry)
        self._enter(entry, state, "ScheduleAttemptFailure" if state != "gated" else "PreEnqueue")
        entry.rejectors, entry.muted = rejectors, tuple
        if state == "gated":
            entry.objectors = (rejectors[0].name,)
        if self._retries_overdue:
            self._overdue.push(entry, self._clock() + _OVERDUE_SECONDS)
        if retry_after is not None:
            self._alarms.push(entry, self._clock() + retry_after)
        subqueue = self.subqueues.of(entry)
        subqueue.unschedulable.add(entry, alone=alone)
        self.subqueues.update(subqueue)

    def _admit(self, entry: QueuedPod, cause: str) -> None:
        self._leave(entry)
        backing_off = entry.backoff_until > self._clock()
        # Refusal at reserve or permit frees the pod's room, which wakes other such pods. Without a
        # backoff, two of them would wake each other for ever.
        if backing_off and (entry.errors or entry.times_turned_back > 1):
            self._enter(entry, "backoff", cause)
            self._alarms.push(entry, entry.backoff_until)
            return
        pod, profile = entry.pod, entry.profile
        try:
            self.subqueues.move(entry, self.subqueues.key_for(entry))
            for plugin in profile.at["preEnqueue"]:
                if refusal := profile.call("preEnqueue", plugin, plugin.pre_enqueue, pod):
                    self._wait(entry, "gated", (plugin,), True, refusal.retry_after)
                    return
            [order] = profile.at["queueSort"]
            key = profile.call("queueSort", order, order.sort_key, pod, entry.queued_at)
            entry.sort_key = (key, entry.version, entry.serial)
        except PluginError as error:
            self._on_error(entry, str(error))
            return
        subqueue = self.subqueues.of(entry)
        if backing_off:
            self._enter(entry, "backoff", cause)
            subqueue.backoff.push(entry, entry.sort_key)
            self._alarms.push(entry, entry.backoff_until)
        else:
            self._enter(entry, "active", cause)
            subqueue.active.push(entry, entry.sort_key)
        self.subqueues.update(subqueue)

    def _enter(self, entry: QueuedPod, state: QueueState, cause: str) -> None:
        entry.state = state
        self.arrivals[state, cause] += 1

    def _leave(self, entry: QueuedPod) -> None:
        if entry.state != "in flight":
            entry.state, subqueue = "in flight", self.subqueues.of(entry)
            for heap in (subqueue.active, subqueue.backoff, self._alarms, self._overdue):
                heap.discard(entry)
            self.subqueues.update(subqueue)
