"""NodeResourcesFit's scoring strategies, in kube-scheduler's integer arithmetic."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from berth import MAX_SCORE, Arguments, Ints
from berth.plugins.resources.scoring import CPU_AND_MEMORY, ResourceUsage, WeightedResource

_MAX_SHAPE_SCORE = 10


class ShapePoint(Arguments, frozen=True):
    utilization: int = 0
    score: int = 0


class RatioShape(Arguments, frozen=True, dict=True):
    shape: tuple[ShapePoint, ...]

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("shape needs at least one point")
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("utilization must rise from each point of the shape to the next")
        for point in self.shape:
            if not (0 <= point.utilization <= 100 and 0 <= point.score <= _MAX_SHAPE_SCORE):
                raise ValueError("a point needs a utilization of 0 to 100 and a score of 0 to 10")

    @cached_property
    def curve(self) -> Ints:
        """The score at each whole percentage of utilization."""
        scale = MAX_SCORE // _MAX_SHAPE_SCORE
        curve = np.full(101, self.shape[0].score * scale, dtype=np.int64)
        for left, right in pairwise(self.shape):
            width, rise = right.utilization - left.utilization, (right.score - left.score) * scale
            # Go divides toward zero, which `//` does not do on a falling segment.
            climbed = np.sign(rise) * (abs(rise) * np.arange(width) // width)
            curve[left.utilization : right.utilization] = left.score * scale + climbed
            curve[right.utilization :] = right.score * scale
        return curve


class ScoringStrategy(Arguments, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: RatioShape | None = None

    def __post_init__(self) -> None:
        for resource in self.resources:
            if not 0 <= resource.weight <= 100:
                raise ValueError(f"the weight of {resource.name} must be between 1 and 100")
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("this type needs requestedToCapacityRatio.shape")

    def score(self, usages: Iterable[ResourceUsage]) -> Ints | int:
        shape = (
            self.requested_to_capacity_ratio if self.type == "RequestedToCapacityRatio" else None
        )
        total: Ints | int = 0
        weights: Ints | int = 0
        for weight, used, allocatable, everywhere in usages:
            used = np.minimum(used, allocatable)
            share = allocatable - used if self.type == "LeastAllocated" else used
            scores = share * 100 // (allocatable if everywhere else np.maximum(allocatable, 1))
            if shape is not None:
                scores = shape.curve[scores] * (allocatable > 0)
                weights = weights + weight * (scores > 0)
            else:
                weights = weights + (weight if everywhere else weight * (allocatable > 0))
            total = total + (scores if weight == 1 else scores * weight)
        if isinstance(total, int):
            return 0
        divisor = np.maximum(weights, 1)
        return total // divisor if shape is None else (2 * total + divisor) // (2 * divisor)
