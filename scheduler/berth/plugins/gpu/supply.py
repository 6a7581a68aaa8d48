"""The GPUs that each shape could use, were the cluster empty."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from berth import Mask, Nodes
from berth.model.devices import IMPLICIT_RESOURCE_PREFIX
from berth.model.quantity import DEVICES_SUFFIX
from berth.plugins.gpu.shapes import Constraints, Shape
from berth.plugins.gpu.stock import GpuRequest, Stock

MAX_SCORED = 64
"""For an extended resource. A class gets twice as many, since shares multiply the shapes."""
_MAX_KEPT = 1024


class Reach(NamedTuple):
    ask: GpuRequest
    needs: dict[str, int]
    """Its requests for all but GPUs."""
    allowed: Mask
    """For each of all the nodes."""
    scarcity: float
    """The GPUs on nodes that have enough of them, over those that the shape can use."""


class Supply:
    """For the shapes that ask for one resource. Good as long as the stock is."""

    def __init__(self, nodes: Nodes, stock: Stock, resource: str) -> None:
        self._nodes = nodes
        self._extended = stock.resource
        self._gpus = stock.installed[resource]
        any_gpus = np.max(list(stock.installed.values()), axis=0)
        self._gpus_on_nodes_with = lru_cache(64)(lambda least: int(any_gpus @ (any_gpus >= least)))
        self._having = lru_cache(256)(lambda name, amount: nodes.allocatable(name) >= amount)
        self._resource = resource
        self._limit = MAX_SCORED * (2 if resource.endswith(DEVICES_SUFFIX) else 1)
        self._allowed: dict[Constraints, Mask] = {}
        self._reaches: dict[Shape, Reach] = {}

    def weigh(self, commonest: dict[Shape, float]) -> list[tuple[float, Reach]]:
        """The shapes to score. Each counts for more, the fewer GPUs it has to choose from."""
        known = self._reaches
        weighed = [
            (weight * (reach := known.get(shape) or self._measure(shape)).scarcity, reach)
            for shape, weight in commonest.items()
        ]
        if len(weighed) <= self._limit:
            return weighed
        # Half go by number alone, or pods that are each pinned to a node would crowd out the rest.
        half = self._limit // 2
        return weighed[:half] + sorted(weighed[half:], key=lambda each: -each[0])[:half]

    def _measure(self, shape: Shape) -> Reach:
        if len(self._reaches) >= _MAX_KEPT:
            self._reaches.clear()
            self._allowed.clear()
        nodes, gpus = self._nodes, self._gpus
        if (allowed := self._allowed.get(shape.constraints)) is None:
            allowed = self._allowed[shape.constraints] = shape.constraints.allowed(nodes)
        ask = GpuRequest.of(self._resource, dict(shape.requests)[self._resource])
        needs = {name: amount for name, amount in shape.requests if self._is_need(name)}
        fits = allowed & (gpus >= ask.gpus)
        for resource, amount in needs.items():
            fits &= self._having(resource, amount)
        usable = int(gpus @ fits)
        scarcity = self._gpus_on_nodes_with(ask.gpus) / usable if usable else 1.0
        reach = self._reaches[shape] = Reach(ask, needs, allowed, scarcity)
        return reach

    def _is_need(self, resource: str) -> bool:
        """A node's free amount says nothing of devices that it shares or reaches by network."""
        return not (
            resource == self._extended
            or resource.endswith(DEVICES_SUFFIX)
            or resource.startswith(IMPLICIT_RESOURCE_PREFIX)
        )
