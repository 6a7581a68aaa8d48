"""The set of nodes that a plugin is asked about."""

from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from berth.cache.arrays import Floats, Ints, Mask, Scalar
from berth.cache.node_matching import matching_selector, meeting_all
from berth.cache.table import NodeTable
from berth.model.meta import Labels
from berth.model.node import Node
from berth.model.selectors import NodeSelector, Selector
from berth.model.taints import BLOCKING_EFFECTS, Toleration, untolerated


class Nodes:
    """Some nodes, in a fixed order. Each array has one entry for each of them."""

    __slots__ = ("_column", "_index", "_table", "rows")

    def __init__(self, table: NodeTable, rows: Ints) -> None:
        """`rows` must ascend."""
        self.rows = rows
        self._table = table
        self._column: Mask | None = None
        contiguous = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1
        # A slice reads a column without copying it.
        self._index = slice(int(rows[0]), int(rows[-1]) + 1) if contiguous else rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> Node:
        return cast(Node, self._table.nodes[self.rows[position]])

    def __iter__(self) -> Iterator[Node]:
        return cast(Iterator[Node], map(self._table.nodes.__getitem__, self.rows.tolist()))

    def position(self, name: str) -> int | None:
        row = self._table.row_of.get(name, -1)
        position = int(self.rows.searchsorted(row))
        return position if position < len(self.rows) and self.rows[position] == row else None

    def where(self, kept: Mask) -> "Nodes":
        return self if kept.all() else Nodes(self._table, self.rows.compress(kept))

    def only(self, position: int) -> "Nodes":
        return Nodes(self._table, self.rows[position : position + 1])

    def read(self, column: NDArray[Scalar]) -> NDArray[Scalar]:
        """These nodes' entries in a column of the whole table."""
        return column[self._index]

    def take(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """These nodes' entries in an array that has one for each of `context.all_nodes`."""
        positions = self._table.memo("positions", self._positions)
        return values[self._index if positions is None else positions[self._index]]

    def write(self, column: NDArray[Any], values: NDArray[Any] | int) -> None:
        column[self._index] = values

    def as_column(self) -> Mask:
        """By row of the table, whether the node is one of these."""
        if self._column is None or len(self._column) != self._table.length:
            self._column = np.zeros(self._table.length, dtype=np.bool_)
            self._column[self._index] = True
        return self._column

    def among(self, others: "Nodes") -> Mask:
        return self.read(others.as_column()).copy()

    def named(self, names: Iterable[str]) -> Mask:
        """Each name must have a row."""
        column = np.zeros(self._table.length, dtype=np.bool_)
        column[list(map(self._table.row_of.__getitem__, names))] = True
        return self.read(column)

    def mask(self, value: bool = False) -> Mask:
        return np.full(len(self.rows), value)

    def allocatable(self, resource: str) -> Ints:
        return self._read_only(self._table.allocatable(resource))

    def requested(self, resource: str) -> Ints:
        return self._read_only(self._table.requested(resource))

    def free(self, resource: str) -> Ints:
        """Negative where a node is overcommitted."""
        table = self._table
        return self.read(table.allocatable(resource)) - self.read(table.requested(resource))

    def available(self, resource: str, priority: int) -> Ints:
        """What is free, less what is held against a pod of this priority."""
        free, table = self.free(resource), self._table
        if table.held:
            free -= self.read(table.held.column(resource, lambda p: p >= priority, table.length))
        return free

    def requested_below(self, resource: str, priority: int) -> Ints:
        """What the pods of a lower priority request."""
        table = self._table
        return self.read(table.placed.column(resource, lambda p: p < priority, table.length))

    def cordoned(self) -> Mask:
        return self._read_only(self._table.unschedulable)

    def untolerated(
        self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...] = BLOCKING_EFFECTS
    ) -> Ints:
        """How many taints with one of these effects each node has that are not tolerated."""

        def compute() -> Ints:
            return self._table.taints.map(lambda t: len(untolerated(t or (), tolerations, effects)))

        return self._read_only(self._table.memo(("untolerated", tolerations, effects), compute))

    def domains(self, label: str) -> Ints:
        """A small number for each node: one for each value of the label, and 0 for none."""
        return self._read_only(self._table.label(label).ids)

    def map_label(self, key: str, measure: Callable[[str | None], float]) -> Floats:
        """A number for each node, from one call for each distinct value of a label."""
        label = self._table.label(key)
        ids = self.read(label.ids)
        numbers = np.zeros(len(label.values))
        for each in np.flatnonzero(np.bincount(ids)).tolist():
            numbers[each] = measure(label.values[each])
        return numbers[ids]

    def matching(self, labels: Labels | Selector | NodeSelector | None) -> Mask:
        """True for the nodes that have all of these labels, or meet this selector."""
        if labels is None:
            return self.mask(True)
        if isinstance(labels, NodeSelector):
            return self._read_only(matching_selector(self._table, labels))
        selector = labels if isinstance(labels, Selector) else Selector.of(labels)
        return self.read(meeting_all(self._table, selector.requirements))

    def _positions(self) -> Ints | None:
        """By row, the position among all nodes. None in the usual case, that they are the same."""
        rows = all_of(self._table).rows
        has_gaps = len(rows) and rows[-1] >= len(rows)
        return np.cumsum(self._table.present, dtype=np.int64) - 1 if has_gaps else None

    def _read_only(self, column: NDArray[Scalar]) -> NDArray[Scalar]:
        entries = column[self._index]
        entries.setflags(write=False)
        return entries


class LastingNodes(Nodes):
    """For work that awaits. Its nodes stay as they were, even if they are deleted meanwhile."""

    __slots__ = ("_nodes",)

    def __init__(self, nodes: Nodes, kept: list[Node] | None = None) -> None:
        super().__init__(nodes._table, nodes.rows)
        self._nodes = list(nodes) if kept is None else kept

    def __getitem__(self, position: int) -> Node:
        return self._nodes[position]

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def position(self, name: str) -> int | None:
        at = super().position(name)
        return at if at is not None and self._nodes[at].name == name else None

    def where(self, kept: Mask) -> Nodes:
        return LastingNodes(super().where(kept), list(compress(self._nodes, kept.tolist())))

    def only(self, position: int) -> Nodes:
        return LastingNodes(super().only(position), [self._nodes[position]])


def pool_of(table: NodeTable) -> Nodes:
    return table.memo("pool", lambda: Nodes(table, np.flatnonzero(table.in_pool)))


def all_of(table: NodeTable) -> Nodes:
    return table.memo("all", lambda: Nodes(table, np.flatnonzero(table.present)))
