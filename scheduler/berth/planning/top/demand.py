"""Which nodes' idle GPUs are of use, judged by what the cluster's own GPU pods ask for."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import Protocol

from berth.cache.arrays import Ints, Mask
from berth.cache.nodes import Nodes
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.taints import Taint, Toleration, untolerated
from berth.model.wording import taint_text

_ALWAYS_NEEDED = {"cpu": 1, "memory": 1, "pods": 1}
_CONDITION_TAINTS = "node.kubernetes.io/"


class GpuKind(Protocol):
    """A way of asking for GPUs."""

    @property
    def resources(self) -> Collection[str]: ...

    def of(self, pod: Pod) -> float:
        """How many the pod asks for."""

    def nodes_for(self, pod: Pod) -> Mask:
        """Where it could have them."""


class NamedGpus:
    """Those of a device plugin."""

    def __init__(self, resource: str, room: Ints) -> None:
        self.resources = (resource,)
        self._room = room

    def of(self, pod: Pod) -> float:
        return pod.amount(*self.resources)

    def nodes_for(self, pod: Pod) -> Mask:
        return self._room >= self.of(pod)


class GpuDemand:
    """The pods that ask for one kind. `room` is what is neither requested nor held."""

    def __init__(
        self,
        kind: GpuKind,
        running: Iterable[Pod],
        waiting: Iterable[Pod],
        room: Callable[[str], Ints],
    ) -> None:
        self._kind = kind
        self._room = room
        self._waiting = self._unalike(waiting)
        self._all = [*self._waiting, *self._unalike(running)]
        # Admission often adds these to GPU pods.
        own = tuple(Toleration(key=resource, operator="Exists") for resource in kind.resources)
        self._tolerations = dict.fromkeys([own, *(p.tolerations + own for p in self._all)])
        self._barring = cache(self._find_barring)

    def closure(self, node: Node) -> str:
        """Why the node takes no GPU pod at all, or an empty string."""
        if node.unschedulable:
            return "cordoned"
        return "".join(f"taint {taint_text(taint)}" for taint in self._barring(node.taints)[:1])

    def starved(self, nodes: Nodes) -> Mask:
        """Where less of something is left than any of the pods asks for with each of its GPUs."""
        portions = {
            tuple((r, int(n // max(self._kind.of(pod), 1))) for r, n in self._others(pod))
            for pod in self._all
        }
        fed = nodes.mask(not portions)
        for portion in portions:
            fed |= self._has_room(nodes, portion)
        return ~(fed & self._has_room(nodes, _ALWAYS_NEEDED.items()))

    def unwanted(self, nodes: Nodes) -> Mask:
        """Where none of the waiting pods fits, if any waits."""
        wanted = nodes.mask(not self._waiting)
        for pod in self._waiting:
            allowed = nodes.matching(pod.required_nodes) & (nodes.untolerated(pod.tolerations) == 0)
            wanted |= allowed & self._has_room(nodes, self._others(pod)) & self._kind.nodes_for(pod)
        return ~wanted

    def _others(self, pod: Pod) -> Iterator[tuple[str, int]]:
        """What it needs of a node beside these GPUs."""
        demand = pod.metered_demand.items()
        return ((r, n) for r, n in demand if r not in self._kind.resources)

    def _find_barring(self, taints: tuple[Taint, ...]) -> list[Taint]:
        """A node that is not ready is of no use even to a pod that tolerates everything."""
        faults = untolerated(
            (each for each in taints if each.key.startswith(_CONDITION_TAINTS)), ()
        )
        left = (untolerated(taints, each) for each in self._tolerations)
        return faults or min(left, key=len)

    def _has_room(self, nodes: Nodes, amounts: Iterable[tuple[str, int]]) -> Mask:
        fits = nodes.mask(True)
        for resource, amount in amounts:
            fits &= self._room(resource) >= amount
        return fits

    def _unalike(self, pods: Iterable[Pod]) -> list[Pod]:
        asking = (pod for pod in pods if self._kind.of(pod))
        shapes = {
            (*p.requests.items(), p.required_nodes, p.tolerations, p.extra and p.extra.basis): p
            for p in asking
        }
        return list(shapes.values())
