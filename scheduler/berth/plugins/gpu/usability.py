"""How many of a node's idle GPUs the expected pods could use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from berth import Ints, Mask, Nodes
from berth.model.quantity import Amounts
from berth.plugins.gpu.stock import WHOLE, Vacancy
from berth.plugins.gpu.supply import Reach

Floats32 = NDArray[np.float32]


class Usability(ABC):
    """Its matrices have a row for each shape and a column for each node."""

    def __init__(self, shapes: Sequence[tuple[float, Reach]], nodes: Nodes) -> None:
        weights, reaches = zip(*shapes, strict=True)
        self._weights = np.array(weights, dtype=np.float32)
        allowed = np.array([each.allowed for each in reaches])
        self._allowed = allowed.take(nodes.take(np.arange(allowed.shape[1])), axis=1)
        self._gpus = np.array([each.ask.gpus for each in reaches])
        self._shares = np.array([each.ask.share for each in reaches])
        self._needs = {
            name: np.array([each.needs.get(name, 0) for each in reaches])
            for name in sorted(set().union(*(each.needs for each in reaches)))
        }
        self._free = {name: nodes.free(name) for name in self._needs}

    @abstractmethod
    def gpus(self, vacancy: Vacancy, taken: Amounts) -> NDArray[np.floating]:
        """For each node, the weighted sum over the shapes, once a pod has `taken` its requests."""

    def _left(self, resource: str, taken: Amounts) -> Ints:
        return np.maximum(self._free[resource] - taken.get(resource, 0), 0)

    def _weighted(self, matrix: Mask | Floats32) -> Floats32:
        # Not `@`: BLAS would start threads, and may round equal columns differently.
        sums: Floats32 = np.einsum("s,sn->n", self._weights, matrix)
        return sums


class ForWholeGPUs(Usability):
    def gpus(self, vacancy: Vacancy, taken: Amounts) -> NDArray[np.floating]:
        """A shape that fits could use every GPU that is whole."""
        fits = self._allowed & (self._gpus[:, None] <= vacancy.whole)
        for resource, needed in self._needs.items():
            fits &= needed[:, None] <= self._left(resource, taken)
        return vacancy.whole * self._weighted(fits)


class ForShares(Usability):
    def gpus(self, vacancy: Vacancy, taken: Amounts) -> NDArray[np.floating]:
        """A shape that fits could use what is free of each device that has room for it.

        It takes several such pods to fill a GPU, each with its own CPU and memory. So half of
        the value goes only to the GPUs that the node could feed, were it filled with that shape.
        """
        assert vacancy.parts is not None
        sizes, size_of = np.unique(self._shares, return_inverse=True)
        parts = vacancy.parts.astype(np.int16)
        by_size = ((parts >= sizes.astype(np.int16)[:, None, None]) * parts).sum(1, np.float32)
        by_size += WHOLE * vacancy.whole
        usable = by_size[size_of] * self._allowed
        pods = np.full(usable.shape, np.inf, dtype=np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):  # `fmin` passes over 0 / 0.
            for resource, needed in self._needs.items():
                left = self._left(resource, taken).astype(np.float32)
                np.fmin(pods, left / needed.astype(np.float32)[:, None], out=pods)
        np.floor(pods, out=pods)
        usable *= pods > 0
        fed = np.minimum(usable, pods * self._shares.astype(np.float32)[:, None])
        return self._weighted(usable + fed) / (2 * WHOLE)


def loss(
    shapes: Sequence[tuple[float, Reach]],
    nodes: Nodes,
    before: Vacancy,
    after: Vacancy,
    taken: Amounts,
) -> NDArray[np.float64]:
    """For each node, the usable GPUs that a pod would cost the shapes, times their weights."""
    lost = np.zeros(len(nodes))
    whole = [each for each in shapes if each[1].ask.share == WHOLE]
    shares = [each for each in shapes if each[1].ask.share < WHOLE]
    for kind, some in ((ForWholeGPUs, whole), (ForShares, shares)):
        if some:
            usability = kind(some, nodes)
            lost += usability.gpus(before, {}) - usability.gpus(after, taken)
    return lost
