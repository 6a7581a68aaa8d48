"""Each queue's share of the cluster, and how much of it the queue has used."""

import math
from collections.abc import Mapping

import numpy as np

from berth import Context
from berth.model.quotas import MODEL_SIGN, without_model
from berth.model.volcano import DEFAULT_QUEUE
from berth.plugins.queues.gpu_models import nodes_of_model
from berth.plugins.queues.tree import Queue, QueueTree

_LEAST_SHARE = 1e-4
"""Of the cluster. With none at all, the faintest past use would keep a queue last for ever."""


class Shares:
    """A queue has what it deserves, and by weight a part of what its siblings do not deserve.

    It is valid until the tree or a node changes.
    """

    def __init__(self, context: Context, tree: QueueTree) -> None:
        self.tree = tree
        self._context = context
        self._shares: dict[tuple[Queue, str], float] = {}
        self._spare: dict[tuple[Queue, str], float] = {}
        self._weights: dict[Queue, int] = {}

    def of(self, queue: Queue, resource: str) -> float:
        if (share := self._shares.get((queue, resource))) is None:
            share = self._shares[queue, resource] = self._share(queue, resource)
        return share

    def ratio(self, queue: Queue, use: Mapping[str, float]) -> float:
        """Use against share, in the resource in which that is highest."""
        deserved, root = queue.settings.deserved, self.tree.root
        # A share of GPUs brings as large a part of the CPUs and memory that go with them.
        implied = max(
            (self.of(queue, r) / (self.of(root, r) or math.inf) for r in deserved), default=0.0
        )
        ratio = 0.0
        for resource, amount in use.items():
            is_named = resource in deserved
            if (is_named or _is_contended(resource)) and (total := self.of(root, resource)):
                least = _LEAST_SHARE if is_named else max(implied, _LEAST_SHARE)
                ratio = max(ratio, amount / max(self.of(queue, resource), total * least))
        return ratio

    def dominant(self, use: Mapping[str, float]) -> float:
        """The largest fraction of any of the cluster's resources."""
        root = self.tree.root
        fractions = (use[r] / (self.of(root, r) or math.inf) for r in use if _is_contended(r))
        return max(fractions, default=0.0)

    def _share(self, queue: Queue, resource: str) -> float:
        if queue is self.tree.root:
            nodes = self._context.all_nodes
            amounts = nodes.allocatable(without_model(resource))
            return float(amounts.sum(where=nodes_of_model(nodes, resource), dtype=np.float64))
        parent = queue.chain[1]
        if (parent, resource) not in self._spare:
            promised = sum(each.settings.deserved.get(resource, 0) for each in parent.children)
            self._spare[parent, resource] = max(self.of(parent, resource) - promised, 0.0)
        if parent not in self._weights:
            # `default` is always there, and would lower every share though nobody used it.
            weights = (c.settings.weight for c in parent.children if c.name != DEFAULT_QUEUE)
            self._weights[parent] = sum(weights) or queue.settings.weight
        spare = self._spare[parent, resource] * queue.settings.weight / self._weights[parent]
        return queue.settings.deserved.get(resource, 0) + spare


def _is_contended(resource: str) -> bool:
    return resource != "pods" and MODEL_SIGN not in resource
