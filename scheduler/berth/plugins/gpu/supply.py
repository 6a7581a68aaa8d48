"""The GPUs that each shape could use, were the cluster empty."""

from typing import NamedTuple

from berth import Mask, Nodes
from berth.plugins.gpu.shapes import Constraints, Shape

MAX_SCORED = 64
_MAX_KEPT = 1024


class Reach(NamedTuple):
    requests: dict[str, int]
    allowed: Mask
    """For each of all the nodes."""
    scarcity: float
    """The GPUs on nodes that have enough of them, over those that the shape can use."""


class Supply:
    """Good until any node changes."""

    def __init__(self, nodes: Nodes, resource: str) -> None:
        self._nodes = nodes
        self._resource = resource
        self._allowed: dict[Constraints, Mask] = {}
        self._reaches: dict[Shape, Reach] = {}

    def weigh(self, commonest: dict[Shape, float]) -> list[tuple[float, Reach]]:
        """The shapes to score. Each counts for more, the fewer GPUs it has to choose from."""
        known = self._reaches
        weighed = [
            (weight * (reach := known.get(shape) or self._measure(shape)).scarcity, reach)
            for shape, weight in commonest.items()
        ]
        if len(weighed) <= MAX_SCORED:
            return weighed
        # Half go by number alone, or pods that are each pinned to a node would crowd out the rest.
        half = MAX_SCORED // 2
        return weighed[:half] + sorted(weighed[half:], key=lambda each: -each[0])[:half]

    def _measure(self, shape: Shape) -> Reach:
        if len(self._reaches) >= _MAX_KEPT:
            self._reaches.clear()
            self._allowed.clear()
        nodes, requests = self._nodes, dict(shape.requests)
        if (allowed := self._allowed.get(shape.constraints)) is None:
            allowed = self._allowed[shape.constraints] = shape.constraints.allowed(nodes)
        fits = allowed.copy()
        for resource, amount in shape.requests:
            fits &= nodes.allocatable(resource) >= amount
        gpus = nodes.allocatable(self._resource)
        usable = int(gpus @ fits)
        scarcity = int(gpus @ (gpus >= requests[self._resource])) / usable if usable else 1.0
        reach = self._reaches[shape] = Reach(requests, allowed, scarcity)
        return reach
