import numpy as np

from berth import MAX_SCORE, Arguments, Floats, Ints, Nodes, Plugin, Pod
from berth.plugins.resources.scoring import CPU_AND_MEMORY, ResourceUsage, WeightedResource, usages


class NodeResourcesBalancedAllocation(Plugin):
    """Prefer the nodes whose resources would be used in the most equal shares."""

    class Args(Arguments, frozen=True):
        resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY

        def __post_init__(self) -> None:
            if any(resource.weight not in (0, 1) for resource in self.resources):
                raise ValueError("every resource must have the weight 1")
            if len({resource.name for resource in self.resources}) < len(self.resources):
                raise ValueError("a resource is listed twice")

    args: Args
    idle_points = ("preScore",)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        resources = self.args.resources or CPU_AND_MEMORY
        if not any(resource.name in pod.requests for resource in resources):
            return 0
        return self.context.memo_scores(
            tuple(pod.requests.items()),
            nodes,
            lambda some: _balance(list(usages(pod, some, resources, with_defaults=False))),
        )


def _balance(counted: list[ResourceUsage]) -> Ints:
    # kube-scheduler truncates a float, so the order of these operations decides some scores.
    return ((1 - _deviation(counted)) * MAX_SCORE).astype(np.int64)


def _deviation(counted: list[ResourceUsage]) -> Floats:
    """The standard deviation of the shares in use, over the resources that each node has."""
    if len(counted) == 2 and all(usage.everywhere for usage in counted):
        first, second = (np.minimum(usage.used / usage.allocatable, 1) for usage in counted)
        gap: Floats = np.abs(first - second)
        return gap * 0.5
    allocatable = np.array([usage.allocatable for usage in counted])
    offered = allocatable > 0
    used = np.array([usage.used for usage in counted])
    shares = np.minimum(used / np.maximum(allocatable, 1), 1) * offered
    count = np.maximum(offered.sum(axis=0), 1)
    squares = (shares - shares.sum(axis=0) / count) ** 2 * offered
    half_gap = (shares.max(axis=0) - np.where(offered, shares, 1).min(axis=0)) * 0.5
    deviation: Floats = np.where(count == 2, half_gap, np.sqrt(squares.sum(axis=0) / count))
    return deviation
