"""Which nodes can reach each of many volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from berth import NODES, Context, Ints, Mask, Node, Nodes
from berth.model.storage import Topology


def within(nodes: Nodes, topology: Topology) -> Mask:
    return reduce(np.logical_or, map(nodes.matching, topology), nodes.mask(False))


class Topologies:
    """Numbers the topologies in use, and keeps every pair of a topology and a node in it.

    Local volumes make many topologies of one node, and zonal ones a few of many. Either way there
    are about as many pairs as nodes.
    """

    def __init__(self, context: Context) -> None:
        self.count = 0
        """Every id is below this."""
        self._context = context
        self._ids: dict[Topology, int] = {}
        self._users: Counter[int] = Counter()
        self._unused: list[int] = []
        self._pairs: Ints | None = None
        self._outdated: dict[int, Topology] = {}
        context.subscribe(NODES, self._node_changed)

    def pairs(self) -> Ints:
        """Two rows, with a column for each pair: the topology's id, and the node's position."""
        if self._pairs is None:
            self._pairs = np.zeros((2, 0), dtype=np.int64)
            self._outdated |= {number: topology for topology, number in self._ids.items()}
        if self._outdated:
            found = [(n, at) for n, each in self._outdated.items() for at in self._positions(each)]
            kept = self._pairs[:, ~np.isin(self._pairs[0], list(self._outdated))]
            self._pairs = np.hstack([kept, np.array(found, dtype=np.int64).reshape(-1, 2).T])
            self._outdated = {}
        return self._pairs

    def acquire(self, topology: Topology) -> int:
        if topology not in self._ids:
            if not self._unused:
                self._unused.append(self.count)
                self.count += 1
            self._ids[topology] = self._unused.pop()
            self._outdated[self._ids[topology]] = topology
        self._users[self._ids[topology]] += 1
        return self._ids[topology]

    def release(self, topology: Topology) -> None:
        self._users[number := self._ids[topology]] -= 1
        if not self._users[number]:
            self._unused.append(self._ids.pop(topology))
            self._outdated[number] = ()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None or old.labels != new.labels:
            self._pairs = None

    def _positions(self, topology: Topology) -> Iterator[int]:
        """By a listed label value where there is one, since a mask for each volume is too slow."""
        nodes = self._context.all_nodes
        for selector in topology:
            if listing := [each for each in selector.requirements if each.operator == "In"]:
                by_value = self._context.memo(
                    listing[-1].key, partial(_by_value, nodes, listing[-1].key)
                )
                listed = (at for value in listing[-1].values for at in by_value.get(value, ()))
                yield from (at for at in listed if selector.matches(nodes[at].labels))
            else:
                yield from np.flatnonzero(nodes.matching(selector)).tolist()


def _by_value(nodes: Nodes, key: str) -> dict[str | None, list[int]]:
    positions = defaultdict(list)
    for at, node in enumerate(nodes):
        positions[node.labels.get(key)].append(at)
    return positions
