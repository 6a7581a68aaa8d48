"""Requests summed by node and priority."""

from collections.abc import Callable

import numpy as np

from berth.cache.arrays import Ints
from berth.cache.node_counts import NodeCounts
from berth.model.pod import Pod


class AmountsByPriority:
    def __init__(self) -> None:
        self._levels: dict[str, dict[int, NodeCounts]] = {}

    def count(self, pod: Pod, row: int, sign: int) -> None:
        for resource, amount in (("pods", 1), *pod.requests.items()):
            levels = self._levels.get(resource) or self._levels.setdefault(resource, {})
            if (counts := levels.get(pod.priority)) is None:
                counts = levels[pod.priority] = NodeCounts()
            counts.add(row, sign * amount)
            if sign < 0 and not counts.total:
                del levels[pod.priority]
                if not levels:
                    del self._levels[resource]

    def __bool__(self) -> bool:
        return bool(self._levels)

    def column(self, resource: str, counted: Callable[[int], bool], length: int) -> Ints:
        """By row, the sum over the priorities that are `counted`."""
        column = np.zeros(length, dtype=np.int64)
        for priority, counts in self._levels.get(resource, {}).items():
            if counted(priority):
                column[counts.rows] += counts.counts
        return column
