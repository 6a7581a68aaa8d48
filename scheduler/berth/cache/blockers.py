"""The placed pods that are in a pod's way, as an index knows them."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from berth.cache.arrays import Ints, Mask
from berth.cache.nodes import Nodes
from berth.model.pod import Pod

if TYPE_CHECKING:
    from berth.cache.counts import BaseCounts

_LISTED_PER_NODE = 4
"""With more blockers than this for each node, it is cheaper to look at the nodes' own pods."""


class Blockers(NamedTuple):
    """The pods under any of `keys`. With a `label`, each blocks its node's whole domain."""

    counts: "BaseCounts[Any]"
    keys: tuple[Any, ...]
    label: str

    def include(self, pod: Pod) -> bool:
        return any(self.counts.has(key, pod) for key in self.keys)

    def on(self, nodes: Nodes) -> Ints:
        here: Ints = np.sum([self.counts.count(key, nodes) for key in self.keys], axis=0)
        return here

    def lasting(self, nodes: Nodes, may_go: Callable[[Pod], bool]) -> Mask:
        """Nodes that stay blocked whatever is evicted from them. It may miss some."""
        lasting = nodes.mask(False)
        if self.label:
            in_domain = np.sum([self.counts.by_domain(k, self.label) for k in self.keys], axis=0)
            lasting = in_domain[nodes.domains(self.label)] > self.on(nodes)
        if sum(map(self.counts.total, self.keys)) <= _LISTED_PER_NODE * len(nodes):
            lasting |= nodes.named(pod.node_name for pod in self._pods() if not may_go(pod))
        return lasting

    def _pods(self) -> Iterator[Pod]:
        return chain.from_iterable(map(self.counts.members, self.keys))
