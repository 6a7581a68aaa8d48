"""What is pending, since when, and why. A standby keeps a queue too, but reports it as empty."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from prometheus_client import Metric

from berth.engine.queue.queued_pod import QueuedPod, QueueState
from berth.engine.scheduler import Scheduler
from berth.runtime.metrics.series import counter, gauge

_QUEUES: tuple[QueueState, ...] = ("active", "backoff", "unschedulable", "gated")
_MOST_OWNERS = 50


class QueueCollector:
    def __init__(self, scheduler: Scheduler, term: Callable[[], int]) -> None:
        self._scheduler = scheduler
        self._term = term
        self._arrivals_seen: Counter[tuple[QueueState, str]] = Counter()
        self._arrivals_led: Counter[tuple[QueueState, str]] = Counter()
        self._arrivals_led["active", "UnschedulablePodAdd"] = 0

    def collect(self) -> Iterator[Metric]:
        leading = bool(self._term())
        by_state: dict[QueueState, list[QueuedPod]] = {
            state: [] for state in (*_QUEUES, "in flight")
        }
        for entry in self._scheduler.pending if leading else ():
            by_state["active" if entry.state == "searching" else entry.state].append(entry)
        yield self._arrivals(leading)
        yield gauge(
            "scheduler_pending_pods",
            "Pods that wait for a node.",
            ["queue"],
            {(state,): len(by_state[state]) for state in _QUEUES},
        )
        yield gauge(
            "berth_binding_pods",
            "Pods that have been given a node and are not yet bound.",
            [],
            {(): len(by_state["in flight"])},
        )
        yield self._ages(by_state)
        yield _blocked([*by_state["unschedulable"], *by_state["gated"]])
        yield _behind_holds(by_state["unschedulable"])

    def _arrivals(self, leading: bool) -> Metric:
        arrivals = self._scheduler.arrivals
        if leading:
            self._arrivals_led.update(arrivals - self._arrivals_seen)
        self._arrivals_seen = arrivals.copy()
        return counter(
            "scheduler_queue_incoming_pods",
            "Pods that entered a queue, by cause.",
            ["queue", "event"],
            {(state, cause): count for (state, cause), count in self._arrivals_led.items()},
        )

    def _ages(self, by_state: dict[QueueState, list[QueuedPod]]) -> Metric:
        now, ages = self._scheduler.clock(), {}
        for state, entries in by_state.items():
            oldest = min((entry.pod.created for entry in entries), default=now)
            ages[state if state in _QUEUES else "binding"] = max(now - oldest, 0)
        return gauge(
            "berth_oldest_pending_pod_age_seconds",
            "Time since the creation of the oldest pod in a queue.",
            ["queue"],
            {(queue,): age for queue, age in ages.items()},
        )


def _blocked(entries: Collection[QueuedPod]) -> Metric:
    pods = Counter[tuple[str, ...]]((e.profile.name, name) for e in entries for name in e.objectors)
    text = "Unschedulable or gated pods that a plugin objected to. A pod can count for several."
    return gauge("berth_blocked_pods", text, ["profile", "plugin"], pods)


def _behind_holds(entries: Collection[QueuedPod]) -> Metric:
    pods = Counter[tuple[str, ...]](hold for entry in entries for hold in entry.holds)
    text = "Unschedulable pods that could use room which is held, by the hold's kind and owner."
    return gauge(
        "berth_pods_behind_holds", text, ["hold", "owner"], dict(pods.most_common(_MOST_OWNERS))
    )
