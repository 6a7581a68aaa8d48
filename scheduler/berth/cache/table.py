"""The nodes as rows, and what is known of them as columns."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from berth.cache.arrays import Ints, Mask, grown
from berth.cache.categories import Categories
from berth.cache.priorities import AmountsByPriority
from berth.cache.resource_columns import ResourceColumns
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.selectors import Selector
from berth.model.taints import Taint

T = TypeVar("T")

_LABEL_COLUMNS = 256
_MEMOS = 512


class NodeTable:
    """Every column has `length` rows.

    Pods and nodes arrive independently, so a row may hold pods while its node is unknown. Such a
    row, like an unused one, has no labels and is not `present`.
    """

    def __init__(self, pool: Selector) -> None:
        self.length = 0
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.nodes: list[Node | None] = []
        self.pods: list[dict[str, Pod]] = []
        self.present: Mask = np.zeros(0, dtype=np.bool_)
        self.in_pool: Mask = np.zeros(0, dtype=np.bool_)
        self.unschedulable: Mask = np.zeros(0, dtype=np.bool_)
        self.taints: Categories[tuple[Taint, ...]] = Categories(0)
        self.removals = 0
        """How many nodes have been removed."""
        self.changes = 0
        self.changed_at: Ints = np.zeros(0, dtype=np.int64)
        """For each row, the value of `changes` when its node or its pods last changed."""
        self.pool = pool
        self.allocatable = ResourceColumns()
        self.offers: dict[str, Amounts] = {}
        """By node name, what plugins add to the resources that the node itself reports."""
        self.requested = ResourceColumns()
        self.placed = AmountsByPriority()
        self.held = AmountsByPriority()
        self._labels: dict[str, Categories[str]] = {}
        self._memos: dict[Hashable, Any] = {}
        self._unused: list[int] = []

    def node(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    @property
    def resources(self) -> list[str]:
        """The resources that some node offers."""
        return [name for name, column in self.allocatable.columns.items() if column.any()]

    def label(self, key: str) -> Categories[str]:
        """Built when first asked for, and kept current from then on."""
        try:
            return self._labels[key]
        except KeyError:
            column: Categories[str] = Categories(self.length)
            for row, node in enumerate(self.nodes):
                if node is not None and key in node.labels:
                    column.set(row, node.labels[key])
            if len(self._labels) == _LABEL_COLUMNS:
                del self._labels[next(iter(self._labels))]
                self._memos.clear()  # They may hold ids from that column.
            self._labels[key] = column
            return column

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember, until any node changes, something that does not depend on placed pods."""
        try:
            value: T = self._memos[key]
        except KeyError:
            value = self._memos[key] = compute()
            if len(self._memos) > _MEMOS:
                del self._memos[next(iter(self._memos))]
        return value

    def claim_row(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._unused:
                self._grow()
            row = self.row_of[name] = self._unused.pop()
            self.names[row] = name
        return row

    def release_row(self, row: int) -> None:
        del self.row_of[self.names[row]]
        self._unused.append(row)

    def set_node(self, row: int, node: Node | None) -> None:
        old, self.nodes[row] = self.nodes[row], node
        self.allocatable.add(self.supply(old).items(), row, -1)
        self.allocatable.add(self.supply(node).items(), row, 1)
        self.removals += node is None
        self.present[row] = node is not None
        self.in_pool[row] = node is not None and not node.removed and self.pool.matches(node.labels)
        self.unschedulable[row] = node is not None and node.unschedulable
        self.taints.set(row, node.taints if node and node.taints else None)
        for key, column in self._labels.items():
            column.set(row, node.labels.get(key) if node else None)
        self._touch(row)
        self._memos.clear()

    def supply(self, node: Node | None) -> Amounts:
        if node is None or node.removed or node.name not in self.offers:
            return node.allocatable if node else {}
        offer = self.offers[node.name].items()
        return {**node.allocatable, **{r: n for r, n in offer if not node.allocatable.get(r)}}

    def set_offer(self, name: str, amounts: Amounts) -> None:
        node = self.node(name)
        before = self.supply(node)
        self.offers.pop(name, None)
        if amounts:
            self.offers[name] = amounts
        if node is not None:
            row = self.row_of[name]
            self.allocatable.add(before.items(), row, -1)
            self.allocatable.add(self.supply(node).items(), row, 1)
            self._touch(row)
            self._memos.clear()

    def count_pod(self, pod: Pod, row: int, sign: int) -> None:
        self.requested.add(pod.footprint, row, sign)
        self.placed.count(pod, row, sign)
        self._touch(row)

    def _touch(self, row: int) -> None:
        self.changed_at[row] = self.changes = self.changes + 1

    def _grow(self) -> None:
        added = max(16, self.length // 8)
        self._unused.extend(reversed(range(self.length, self.length + added)))
        self.length += added
        self.names.extend([""] * added)
        self.nodes.extend([None] * added)
        self.pods.extend({} for _ in range(added))
        self.present = grown(self.present, self.length)
        self.changed_at = grown(self.changed_at, self.length)
        self.in_pool = grown(self.in_pool, self.length)
        self.unschedulable = grown(self.unschedulable, self.length)
        self.allocatable.grow(self.length)
        self.requested.grow(self.length)
        self.taints.grow(self.length)
        for label in self._labels.values():
            label.grow(self.length)
        self._memos.clear()
