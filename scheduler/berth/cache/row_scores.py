"""Scores that depend on one node at a time, recomputed only where something changed."""

from collections.abc import Callable, Hashable

import numpy as np

from berth.cache.arrays import Ints
from berth.cache.nodes import Nodes, pool_of
from berth.cache.table import NodeTable

_POD_SHAPES = 32


class _ScoreColumn:
    column: Ints = np.zeros(0, dtype=np.int64)
    changes = 0


class RowScores:
    """From one replica to the next, usually a single node has changed."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._known: dict[Hashable, _ScoreColumn] = {}
        """The least recently used first."""

    def get(
        self, shape: Hashable, nodes: Nodes, score: Callable[[Nodes], Ints | int]
    ) -> Ints | int:
        """`score` may read a node's own columns, and of the pod only what `shape` stands for."""
        table = self._table
        known = self._known.pop(shape, None)
        self._known[shape] = known or _ScoreColumn()
        if known is None:
            if len(self._known) > _POD_SHAPES:
                del self._known[next(iter(self._known))]
            # Most shapes never come again, so a column is worth keeping only the second time.
            return score(nodes)
        if len(known.column) != table.length:
            known.column, stale = np.zeros(table.length, dtype=np.int64), pool_of(table)
        else:
            stale = Nodes(table, ((table.changed_at > known.changes) & table.in_pool).nonzero()[0])
        if stale:
            stale.write(known.column, score(stale))
        known.changes = table.changes
        return nodes.read(known.column).copy()
