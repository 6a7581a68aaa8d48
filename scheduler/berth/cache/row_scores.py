"""Scores that depend on one node at a time, recomputed only where something changed."""

from collections.abc import Callable, Hashable

import numpy as np
from cachetools import LRUCache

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
        self._known: LRUCache[Hashable, _ScoreColumn] = LRUCache(_POD_SHAPES)

    def get(
        self, shape: Hashable, nodes: Nodes, score: Callable[[Nodes], Ints | int]
    ) -> Ints | int:
        """`score` may read a node's own columns, and of the pod only what `shape` stands for."""
        table = self._table
        known = self._known.get(shape)
        if known is None:
            # Most shapes never come again, so a column is worth keeping only the second time.
            self._known[shape] = _ScoreColumn()
            return score(nodes)
        if len(known.column) != table.length:
            known.column, stale = np.zeros(table.length, dtype=np.int64), pool_of(table)
        else:
            stale = Nodes(table, ((table.changed_at > known.changes) & table.in_pool).nonzero()[0])
        if stale:
            stale.write(known.column, score(stale))
        known.changes = table.changes
        return nodes.read(known.column).copy()
