"""The questions that any index answers about one of its keys."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from berth.cache.arrays import Ints
from berth.cache.blockers import Blockers
from berth.cache.node_counts import NodeCounts
from berth.cache.nodes import Nodes
from berth.model.pod import Pod

if TYPE_CHECKING:
    from berth.cache.cluster import ClusterCache

K = TypeVar("K", bound=Hashable)


class BaseCounts(ABC, Generic[K]):
    def __init__(self, cluster: "ClusterCache") -> None:
        self.held: Self | None = None
        """The same index, over the pods that room is held for."""
        self._cluster = cluster

    @abstractmethod
    def by_row(self, key: K) -> NodeCounts: ...

    @abstractmethod
    def members(self, key: K) -> Iterator[Any]: ...

    @abstractmethod
    def has(self, key: K, pod: Pod) -> bool:
        """Whether a placed pod counts under the key."""

    def blockers(self, *keys: K, label: str = "") -> Blockers:
        """For a `Rejection` that lasts while any pod under these keys is on the node or domain."""
        return Blockers(self, keys, label)

    def count(self, key: K, nodes: Nodes) -> Ints:
        """The key's amount on each node."""
        return nodes.read(self._read(key).column(self._cluster.table.length))

    def by_domain(self, key: K, label: str, among: Nodes | None = None) -> Ints:
        """The key's amount in each domain, by the numbers of `Nodes.domains`."""
        counts = self._read(key)
        rows, amounts = counts.rows, counts.counts
        if among is not None:
            amounts *= among.as_column()[rows]
        return self._cluster.table.label(label).sums(rows, amounts)

    def total(self, key: K) -> int:
        """The key's amount in the whole cluster."""
        return self._read(key).total

    def items(self, key: K) -> Iterator[Any]:
        """The pods or objects that count under the key."""
        self._read(key)
        return self.members(key)

    def _read(self, key: K) -> NodeCounts:
        if self._cluster.contested is not None and self.held is not None:
            self._cluster.contested.update(self.held.by_row(key).rows.tolist())
        return self.by_row(key)
