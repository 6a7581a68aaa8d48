"""How full the pool is, and how gangs and quotas stand. Only the leader reports it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from prometheus_client import Metric

from berth.cache.arrays import Ints
from berth.engine.groups.departures import is_scaled_down
from berth.engine.scheduler import Scheduler
from berth.framework.groups import Group
from berth.model.pod import unmetered_column
from berth.model.wording import in_units
from berth.plugins.quotas.namespaces import NamespaceTeams
from berth.runtime.metrics.series import gauge

MOST_RESOURCES = 32
MOST_QUOTA_SERIES = 3000


@dataclass(eq=False)
class ClusterCollector:
    scheduler: Scheduler
    term: Callable[[], int]

    def collect(self) -> Iterator[Metric]:
        if not self.term():
            return
        yield from self._pool()
        yield self._gangs()
        yield gauge(
            "berth_quota",
            "The min, max and use of each resource that a namespace's ElasticQuota names.",
            ["quota_namespace", "resource", "type"],
            dict(islice(self._quota_figures(), MOST_QUOTA_SERIES)),
        )

    def _pool(self) -> Iterator[Metric]:
        nodes, known = self.scheduler.cluster.nodes, self.scheduler.cluster.table.resources
        offers = {name: int(np.count_nonzero(nodes.allocatable(name))) for name in known}
        # A device plugin may invent a name for each node, so only the commonest are reported.
        ranked = sorted(known, key=lambda name: (-offers[name], "/" in name, name))
        resources = [name for name in ranked[:MOST_RESOURCES] if offers[name]]
        yield gauge("berth_nodes", "Nodes in the pool.", [], {(): len(nodes)})

        def requested(resource: str) -> Ints:
            return nodes.requested(resource) + nodes.requested(unmetered_column(resource))

        for name, text, column in (
            ("berth_resource_allocatable", "What the pool's nodes offer.", nodes.allocatable),
            ("berth_resource_requested", "What all pods on those nodes request.", requested),
        ):
            totals = {each: float(column(each).sum(dtype=np.float64)) for each in resources}
            yield gauge(name, text, ["resource"], {(r,): in_units(r, totals[r]) for r in resources})

    def _gangs(self) -> Metric:
        states = [
            _state(group)
            for group in self.scheduler.groups.by_key.values()
            if any(
                pod.scheduler_name in self.scheduler.profiles and not pod.finished
                for pod in group.members.values()
            )
        ]
        return gauge(
            "berth_gangs",
            "Gangs that have an unfinished pod.",
            ["state"],
            {(state,): states.count(state) for state in ("waiting", "running", "below_minimum")},
        )

    def _quota_figures(self) -> Iterator[tuple[tuple[str, ...], float]]:
        if (teams := self.scheduler.cluster.shared.get(NamespaceTeams)) is None:
            return
        for namespace, quota in sorted(teams.quotas.items()):
            used = teams.used(namespace)
            for resource in islice({**quota.min, **quota.max}, MOST_RESOURCES):
                yield (namespace, resource, "used"), in_units(resource, used[resource])
                for kind, limits in (("min", quota.min), ("max", quota.max)):
                    if resource in limits:
                        yield (namespace, resource, kind), in_units(resource, limits[resource])


def _state(group: Group) -> str:
    if group.stranded and not is_scaled_down(group):
        return "below_minimum"
    return "running" if group.placed_count else "waiting"
