"""What is pending, since when, and why. A standby keeps a queue too, but reports it as empty."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from prometheus_client import Metric

from berth.engine.queue.queued_pod import QueuedPod, QueueState
from berth.engine.scheduler import Scheduler
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.runtime.metrics.series import counter, gauge

_QUEUES: tuple[QueueState, ...] = ("active", "backoff", "unschedulable", "gated")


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
            by_state[entry.state].append(entry)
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
    alike = Counter((e.profile, e.rejectors, bool(e.pod.unreadable)) for e in entries)
    pods: Counter[tuple[str, ...]] = Counter()
    for (profile, rejectors, unreadable), count in alike.items():
        for plugin in [profile.guard.name] if unreadable else _objectors(profile, rejectors):
            pods[profile.name, plugin] += count
    text = "Unschedulable or gated pods that a plugin objected to. A pod can count for several."
    return gauge("berth_blocked_pods", text, ["profile", "plugin"], pods)


def _objectors(profile: Profile, rejectors: tuple[Plugin, ...]) -> list[str]:
    if not rejectors:
        # A gang's rejectors are stored on one member, so count the others under the gang plugin.
        return [plugin.name for plugin in profile.at["group"][:1]]
    # Skip the trailing postFilter plugins: they are listed to wake the pod, and did not reject it.
    first, *others = rejectors
    return [first.name, *(each.name for each in others if each not in profile.at["postFilter"])]
