"""Fragmentation gradient descent (Weng et al., USENIX ATC 2023), for whole GPUs."""

import numpy as np
from numpy.typing import NDArray

from berth import MAX_SCORE, Arguments, Context, Ints, Nodes, Plugin, Pod
from berth.model.requests import is_extended
from berth.plugins.gpu.demand import Demand
from berth.plugins.gpu.shapes import Shape
from berth.plugins.gpu.supply import Supply

_COST_OF_OPENING = 1e-4
"""For each idle GPU of a node. It breaks ties, and so keeps the emptier nodes whole."""


class GPUFragmentation(Plugin):
    """Prefer the node on which the pod strands the fewest GPUs.

    A node's fragmentation is its idle GPUs, times the share of GPU pods that could not run there.
    A pod that few nodes can take counts for more, so that others leave those nodes to it.
    """

    class Args(Arguments, frozen=True):
        resource_name: str = "nvidia.com/gpu"

        def __post_init__(self) -> None:
            if not is_extended(self.resource_name):
                raise ValueError("resourceName must be an extended resource, such as amd.com/gpu")

    args: Args

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self._demand = Demand(context, args.resource_name)

    def pre_enqueue(self, pod: Pod) -> None:
        if self.args.resource_name in pod.requests:
            self._demand.note_arrival(pod)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        idle = nodes.free(self.args.resource_name)
        at_stake = idle > 0
        if not at_stake.any():
            return 0
        cost = np.zeros(len(nodes))
        cost[at_stake] = _COST_OF_OPENING * idle[at_stake]
        if shapes := self._demand.commonest():
            cost[at_stake] += self._growth(pod, nodes.where(at_stake), shapes)
        saving = cost.max() - cost
        # Rounded down, so that the best nodes alone get the top score.
        return (MAX_SCORE * (saving / saving.max())).astype(np.int64) if saving.any() else 0

    def _growth(self, pod: Pod, nodes: Nodes, shapes: dict[Shape, float]) -> NDArray[np.float32]:
        """How much the pod would add to each node's fragmentation."""
        gpu = self.args.resource_name
        supply = self.context.memo(Supply, lambda: Supply(self.context.all_nodes, gpu))
        weights, reaches = zip(*supply.weigh(shapes), strict=True)
        # A row for each shape and a column for each node.
        allowed = np.array([each.allowed for each in reaches])
        fits_before = allowed.take(nodes.take(np.arange(allowed.shape[1])), axis=1)
        fits_after = fits_before.copy()
        for resource in set().union(*(each.requests for each in reaches)):
            needed = np.array([each.requests.get(resource, 0) for each in reaches])[:, None]
            free = nodes.free(resource)
            fits_before &= needed <= np.maximum(free, 0)
            fits_after &= needed <= np.maximum(free - pod.requests.get(resource, 0), 0)
        shares = np.array(weights, dtype=np.float32) / sum(weights)
        # Not `@`: BLAS would start threads, and may round equal columns differently.
        before, after = (np.einsum("s,sn->n", shares, ~fits) for fits in (fits_before, fits_after))
        idle = nodes.free(gpu)
        growth: NDArray[np.float32] = (idle - pod.requests.get(gpu, 0)) * after - idle * before
        return growth
