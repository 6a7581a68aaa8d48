"""What evictions would cost once gangs are counted: the priority, and the work, that is lost."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from berth.cache.cluster import ClusterCache
from berth.framework.groups import Group, Groups
from berth.model.pod import Pod

_NO_PRIORITY = -(2**31) - 1


class Loss(NamedTuple):
    priority: int = _NO_PRIORITY
    """Of the most important pod whose work is lost."""
    work: int = 0
    """Each such pod's largest share of any of the cluster's resources, summed, in billionths."""

    def plus(self, other: "Loss") -> "Loss":
        return Loss(max(self.priority, other.priority), self.work + other.work)


class Losses:
    """It is valid while the cluster stays as it is."""

    def __init__(self, cluster: ClusterCache, groups: Groups) -> None:
        self._cluster = cluster
        self._groups = groups
        self._of_gangs: dict[Group, Loss] = {}

    def of(self, victims: Sequence[Pod]) -> Loss:
        """A gang that they push below its minimum loses all of its pods."""
        broken = self._groups.broken_by(victims)
        others = (pod for pod in victims if self._groups.by_member.get(pod.uid) not in broken)
        return reduce(
            Loss.plus, chain(map(self._of_gang, broken), map(self._of_pod, others)), Loss()
        )

    def dearest_first(self, pods: list[Pod], written_off: Collection[Group] = ()) -> list[Pod]:
        """Reorder one node's pods, given by importance. A gang's least important are its spares."""
        seen, losses = defaultdict[Group, list[str]](list), {}
        for pod in reversed(pods):
            group = None if pod.terminating else self._groups.by_member.get(pod.uid)
            losses[pod.uid] = self._of_pod(pod)
            if group in written_off:
                losses[pod.uid] = Loss()
            elif group and group.at_work and group is not self._groups.expendable:
                if group.can_spare([*seen[group], pod.uid]):
                    seen[group].append(pod.uid)
                else:
                    losses[pod.uid] = self._of_gang(group)
        return sorted(pods, key=lambda pod: losses[pod.uid], reverse=True)

    def _of_gang(self, group: Group) -> Loss:
        if group not in self._of_gangs:
            self._of_gangs[group] = reduce(Loss.plus, map(self._of_pod, group.placed()), Loss())
        return self._of_gangs[group]

    def _of_pod(self, pod: Pod) -> Loss:
        group = self._groups.by_member.get(pod.uid)
        if pod.terminating or (group and group is self._groups.expendable):
            return Loss()
        if group and not group.at_work:
            return Loss(pod.priority)
        shares = (n * 10**9 // self._supply(resource) for resource, n in pod.demand.items())
        return Loss(pod.priority, max(shares))

    def _supply(self, resource: str) -> int:
        def total() -> int:
            return max(int(self._cluster.nodes.allocatable(resource).sum(dtype=np.float64)), 1)

        return self._cluster.table.memo(("supply", resource), total)
