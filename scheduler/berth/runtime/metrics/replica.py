"""What is true of this process, whether it leads or not."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric

from berth.engine.scheduler import Scheduler
from berth.kube.informer import Informer
from berth.runtime.metrics.extension_points import point_label
from berth.runtime.metrics.series import counter, gauge


@dataclass(eq=False)
class ReplicaCollector:
    scheduler: Scheduler
    informers: Collection[Informer[Any]]
    term: Callable[[], int]

    def collect(self) -> Iterator[Metric]:
        yield gauge("berth_leader", "1 if this replica schedules.", [], {(): bool(self.term())})
        yield from self._watches()
        profiles = self.scheduler.profiles.values()
        yield counter(
            "scheduler_preemption_attempts",
            "Searches for victims, fruitless ones included.",
            [],
            {(): sum(profile.remedies_sought for profile in profiles)},
        )
        yield counter(
            "berth_plugin_seconds",
            "Time spent in each plugin.",
            ["profile", "extension_point", "plugin"],
            {
                (profile.name, point_label(point), plugin): seconds
                for profile in profiles
                for (point, plugin), seconds in profile.seconds_spent.items()
            },
        )

    def _watches(self) -> Iterator[Metric]:
        watches = {(each.kind.api_version, each.kind.plural): each for each in self.informers}
        yield gauge(
            "berth_watch_fresh",
            "0 while the view of a resource is known to be behind.",
            ["api_version", "resource"],
            {key: each.fresh.is_set() for key, each in watches.items()},
        )
        yield gauge(
            "berth_watch_silence_seconds",
            "Time since the API server last answered about a resource.",
            ["api_version", "resource"],
            {key: each.seconds_since_contact for key, each in watches.items()},
        )
        yield gauge(
            "berth_watch_behind_seconds",
            "How long the view of a resource has been known to be behind.",
            ["api_version", "resource"],
            {key: each.seconds_behind for key, each in watches.items()},
        )
