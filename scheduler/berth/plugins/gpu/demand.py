"""What GPU pods ask for: those that are running, and those that arrived lately."""

import heapq
from operator import itemgetter

from cachetools import LRUCache

from berth import Context, Index, Mask, Pod
from berth.model.requests import is_extended
from berth.model.selectors import NodeSelector, Value
from berth.model.taints import Toleration

MEMORY = 2000
"""An arrival's weight falls by a factor of e over this many later arrivals."""
MAX_REMEMBERED = 512
MAX_SCORED = 64


class Shape(Value, frozen=True):
    requests: tuple[tuple[str, int], ...]
    constraints: "Constraints"

    @staticmethod
    def of(pod: Pod) -> "Shape":
        constraints = Constraints(pod.required_nodes, pod.tolerations)
        return Shape(tuple(sorted(pod.requests.items())), constraints)


class Constraints(Value, frozen=True):
    nodes: NodeSelector | None
    tolerations: tuple[Toleration, ...]

    def allowed(self, context: Context) -> Mask:
        """For each of all the nodes."""

        def compute() -> Mask:
            tolerated: Mask = context.all_nodes.untolerated(self.tolerations) == 0
            return tolerated & context.all_nodes.matching(self.nodes)

        return context.memo(self, compute)


class Demand:
    """Running pods tell a new process what to expect. Arrivals add those that found no room."""

    running: Index[tuple[str, Shape]] = Index(
        lambda pod: [(name, Shape.of(pod)) for name in pod.requests if is_extended(name)],
        group=itemgetter(0),
    )

    def __init__(self, context: Context, resource: str) -> None:
        self.context = context
        self._resource = resource
        self._running = self.running  # Read now, so that it is kept from the start.
        self._arrived: dict[Shape, float] = {}
        self._unit = 1.0
        """What an arrival adds now. Raising it fades every earlier one at no cost."""
        self._seen: LRUCache[str, bool] = LRUCache(10 * MEMORY)

    def note_arrival(self, pod: Pod) -> None:
        """A pod counts once, however often it is retried."""
        if self._seen.get(pod.uid):
            return
        self._seen[pod.uid] = True
        self._unit *= 1 + 1 / MEMORY
        shape = Shape.of(pod)
        self._arrived[shape] = self._arrived.get(shape, 0.0) + self._unit
        if len(self._arrived) > MAX_REMEMBERED or self._unit > 2:
            kept = heapq.nlargest(
                MAX_REMEMBERED * 3 // 4, self._arrived, key=self._arrived.__getitem__
            )
            self._arrived = {each: self._arrived[each] / self._unit for each in kept}
            self._unit = 1.0

    def commonest(self) -> dict[Shape, float]:
        """The shapes to plan for, each with its weight."""
        weights = {shape: weight / self._unit for shape, weight in self._arrived.items()}
        # However many pods are running, together they weigh no more than the recent arrivals.
        running = {key[1]: self._running.total(key) for key in self._running.keys(self._resource)}
        scale = MEMORY / max(sum(running.values()), MEMORY)
        for shape, count in running.items():
            weights[shape] = weights.get(shape, 0.0) + count * scale
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        return {shape: weights[shape] for shape in ranked[:MAX_SCORED]}
