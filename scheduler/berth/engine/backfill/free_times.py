"""When each node will have room for a pod, by the time limits of the pods that it has."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from berth.cache.arrays import Floats, Ints
from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.backfill.terms import AT_ONCE, has_opted_in, latest_end
from berth.framework.profile import Profile
from berth.model.pod import Pod
from berth.model.quantity import Amounts

_COLUMNS = 32


@dataclass(slots=True)
class _Column:
    values: Floats
    changes_seen: Ints
    expires: float


class FreeTimes:
    """It only guides the choice of nodes, and so is worked out again just where one has changed."""

    def __init__(self, cluster: ClusterCache) -> None:
        self.kept_seconds = 300.0
        """A limit can change with no change to its pod's node."""
        self._table = cluster.table
        self._columns: LRUCache[Hashable, _Column] = LRUCache(_COLUMNS)

    @classmethod
    def of(cls, cluster: ClusterCache) -> "FreeTimes":
        shared: FreeTimes = cluster.shared.get(cls) or cluster.shared.setdefault(cls, cls(cluster))
        return shared

    def first_ends(self, profile: Profile, nodes: Nodes) -> Floats:
        def first_end(row: int) -> float:
            pods = self._table.pods[row].values()
            return min((latest_end(profile, pod) for pod in pods), default=math.inf)

        return self._column("first end", profile, nodes.rows, first_end)

    def by_limits(self, profile: Profile, needs: Amounts, nodes: Nodes) -> Floats:
        def free_at(row: int) -> float:
            return self.on_row(row, needs, lambda pod: latest_end(profile, pod))

        limited = self.first_ends(profile, nodes) < math.inf
        has_room = np.all([nodes.free(resource) >= n for resource, n in needs.items()], axis=0)
        times, known = np.where(has_room, AT_ONCE, math.inf), limited & ~has_room
        if known.any():
            times[known] = self._column(tuple(needs.items()), profile, nodes.rows[known], free_at)
        return times

    def last_opt_in(self, profile: Profile, nodes: Nodes) -> Floats:
        """On each node, the latest start of a pod that has agreed to be evicted."""

        def latest(row: int) -> float:
            pods = (pod for pod in self._table.pods[row].values() if has_opted_in(profile, pod))
            return max((pod.started or math.inf for pod in pods), default=-math.inf)

        return self._column("opted in", profile, nodes.rows, latest)

    def on_row(self, row: int, needs: Amounts, end_of: Callable[[Pod], float]) -> float:
        table = self._table
        lacking = {
            r: n - int(table.allocatable(r)[row] - table.requested(r)[row])
            for r, n in needs.items()
        }
        end = AT_ONCE
        for later, _, pod in sorted((end_of(p), uid, p) for uid, p in table.pods[row].items()):
            if max(lacking.values()) <= 0:
                break
            end, lacking = later, {r: n - pod.amount(r) for r, n in lacking.items()}
        return end if max(lacking.values()) <= 0 else math.inf

    def _column(
        self, key: Hashable, profile: Profile, rows: Ints, measure: Callable[[int], float]
    ) -> Floats:
        table, now = self._table, profile.clock()
        column = self._columns.get((profile, key))
        if not column or len(column.values) < table.length or now > column.expires:
            expires = now + self.kept_seconds
            column = _Column(np.zeros(table.length), np.full(table.length, -1), expires)
            self._columns[profile, key] = column
        for row in rows[column.changes_seen[rows] != table.changed_at[rows]].tolist():
            profile.slicer.checkpoint()
            column.values[row], column.changes_seen[row] = measure(row), table.changed_at[row]
        return column.values[rows]
