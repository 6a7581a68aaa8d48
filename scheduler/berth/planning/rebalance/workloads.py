"""Which placed pods are replicas of one another."""

from collections.abc import Iterator

from berth.cache.cluster import ClusterCache
from berth.cache.index import Index
from berth.cache.node_counts import NodeCounts
from berth.model.pod import Pod, WorkloadKey, workload_key


def _keys(pod: Pod) -> list[tuple[WorkloadKey | None, bool]]:
    """A pod counts under its workload, and under None with all the other pods of its node."""
    keys = () if pod.belongs_to_node else dict.fromkeys((None, workload_key(pod)))
    return [(key, pod.terminating) for key in keys]


_WORKLOADS: Index[tuple[WorkloadKey | None, bool]] = Index(
    _keys, group=lambda key: key[0] and "all"
)


class Workloads:
    def __init__(self, cluster: ClusterCache) -> None:
        self._counts = cluster.counts(_WORKLOADS)

    @property
    def tenants(self) -> NodeCounts:
        """The pods that keep each node in use."""
        return self._counts.by_row((None, False))

    def all(self) -> set[WorkloadKey]:
        return {key for key, _ in self._counts.keys("all") if key}

    def replicas(self, key: WorkloadKey | None) -> NodeCounts:
        """Without the pods that are terminating."""
        return self._counts.by_row((key, False)) if key else NodeCounts()

    def pods(self, key: WorkloadKey | None) -> Iterator[Pod]:
        for terminating in (False, True) if key else ():
            yield from self._counts.members((key, terminating))
