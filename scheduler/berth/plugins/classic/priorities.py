"""The priorities of the first Kubernetes releases, each a whole number from 0 to 10."""

from collections.abc import Collection
from typing import Any

import numpy as np

from berth import MAX_SCORE, Arguments, Context, Floats, Ints, Nodes, Plugin, Pod
from berth.model.kinds import SERVICES
from berth.model.meta import Kind
from berth.plugins.nodes.image_locality import MIB, Images
from berth.plugins.resources.scoring import CPU_AND_MEMORY, ResourceUsage, usages
from berth.plugins.spread.defaults import SERVICE_SELECTORS

MAX_PRIORITY = 10
_SMALLEST_IMAGES = 23 * MIB
_LARGEST_IMAGES = 1000 * MIB


class Priority(Plugin):
    """Counts tenfold, to stand beside scores from 0 to 100."""

    def priority(self, pod: Pod, nodes: Nodes) -> Ints | int:
        raise NotImplementedError

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        return self.priority(pod, nodes) * (MAX_SCORE // MAX_PRIORITY)


class EqualPriority(Priority):
    def priority(self, pod: Pod, nodes: Nodes) -> int:
        return 1


class LeastRequestedPriority(Priority):
    """Prefer the nodes that would have the largest share of their CPU and memory left."""

    def priority(self, pod: Pod, nodes: Nodes) -> Ints:
        cpu, memory = (
            np.maximum(capacity - requested, 0) * MAX_PRIORITY // np.maximum(capacity, 1)
            for _, requested, capacity, _ in usages(pod, nodes, CPU_AND_MEMORY, with_defaults=False)
        )
        mean: Ints = (cpu + memory) // 2
        return mean


class BalancedResourceAllocation(Priority):
    """Prefer the nodes that would use equal shares of CPU and memory, unless either runs out."""

    def priority(self, pod: Pod, nodes: Nodes) -> Ints:
        cpu, memory = map(_share, usages(pod, nodes, CPU_AND_MEMORY, with_defaults=False))
        # Without the rounding, shares of 0.8 and 0.6 would give 7.999... and so 7.
        balance = np.round(MAX_PRIORITY * (1 - np.abs(cpu - memory)), 12).astype(np.int64)
        return np.where((cpu < 1) & (memory < 1), balance, 0)


def _share(usage: ResourceUsage) -> Floats:
    return np.where(usage.allocatable > 0, usage.used / np.maximum(usage.allocatable, 1), 1)


class ServiceSpreadingPriority(Priority):
    """Prefer the nodes with the fewest pods of the pod's Services."""

    watches = (SERVICES,)
    services = SERVICE_SELECTORS

    def priority(self, pod: Pod, nodes: Nodes) -> Ints | int:
        peers = np.zeros(len(nodes), dtype=np.int64)
        for selector in self.services.selecting(pod):
            peers += self.context.selected.count(selector, nodes)
        most = int(peers.max())
        return MAX_PRIORITY * (most - peers) // most if most else MAX_PRIORITY

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        return super().explain_without(pod, kinds) or self.name


class ImageLocalityPriority(Priority):
    """Prefer the nodes that already hold the most bytes of the pod's images."""

    def __init__(self, args: Arguments, context: Context) -> None:
        super().__init__(args, context)
        self._images = context.shared(Images)

    def priority(self, pod: Pod, nodes: Nodes) -> Ints:
        images, surplus = self._images, np.full(len(nodes), -_SMALLEST_IMAGES)
        for name in images.present(pod):
            surplus += min(images.sizes[name], _LARGEST_IMAGES) * images.holders.count(name, nodes)
        steps: Ints = MAX_PRIORITY * surplus // (_LARGEST_IMAGES - _SMALLEST_IMAGES) + 1
        return steps.clip(0, MAX_PRIORITY)
