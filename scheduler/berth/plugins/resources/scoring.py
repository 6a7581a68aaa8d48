"""What the plugins that score by resources have in common."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth import Arguments, Ints, Nodes, Pod
from berth.model.requests import SCORING_COLUMNS, is_scalar


class WeightedResource(Arguments, frozen=True):
    name: str
    weight: int = 1


CPU_AND_MEMORY = (WeightedResource("cpu"), WeightedResource("memory"))


class ResourceUsage(NamedTuple):
    """One resource on each node, as it would be with the pod there."""

    weight: int
    used: Ints
    allocatable: Ints
    everywhere: bool
    """Whether every node has some, as is usual."""


def usages(
    pod: Pod, nodes: Nodes, resources: tuple[WeightedResource, ...], *, with_defaults: bool
) -> Iterator[ResourceUsage]:
    """`with_defaults` counts a container that names no cpu or memory as a small one."""
    for resource in resources or CPU_AND_MEMORY:
        name = resource.name
        asked = (pod.scoring_requests if with_defaults else pod.requests).get(name, 0)
        if name in ("cpu", "memory", "ephemeral-storage") or (asked and is_scalar(name)):
            column = SCORING_COLUMNS.get(name, name) if with_defaults else name
            used, allocatable = nodes.requested(column) + asked, nodes.allocatable(name)
            everywhere = bool(np.count_nonzero(allocatable) == len(allocatable))
            yield ResourceUsage(resource.weight or 1, used, allocatable, everywhere)
