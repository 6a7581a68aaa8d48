"""What GPU pods ask for: those that are running, and those that arrived lately."""

import heapq
from operator import itemgetter

from cachetools import LRUCache

from berth import Context, Index, Pod
from berth.model.requests import is_extended
from berth.plugins.gpu.shapes import Shape

MEMORY = 2000
"""An arrival's weight falls by a factor of e over this many later arrivals."""
MAX_REMEMBERED = 512
MAX_WEIGHED = 256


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
        """The shapes to plan for, each with its weight, the heaviest first."""
        weights = {shape: weight / self._unit for shape, weight in self._arrived.items()}
        # However many pods are running, together they weigh no more than the recent arrivals.
        running = {key[1]: self._running.total(key) for key in self._running.keys(self._resource)}
        scale = MEMORY / max(sum(running.values()), MEMORY)
        for shape, count in running.items():
            weights[shape] = weights.get(shape, 0.0) + count * scale
        return dict(sorted(weights.items(), key=itemgetter(1), reverse=True)[:MAX_WEIGHED])
