"""How too little of a resource is explained."""

from collections.abc import Iterator

import numpy as np

from berth import Context, Detail, Fix, Nodes, Obstacle, Pod, Rejection, Spec, may_delete
from berth.model.wording import figure, lookalike, resource_name, some
from berth.plugins.explaining import deleting, name_of, neighbours
from berth.plugins.resources.lowering import lower_request


class Shortage:
    def __init__(self, context: Context, pod: Pod, nodes: Nodes, rejection: Rejection) -> None:
        self._context, self._pod, self._nodes = context, pod, nodes
        self._title, self._short = rejection.reason, rejection.nodes
        self._resource: str = rejection.evidence
        self._need = pod.amount(self._resource)
        self._free = nodes.available(self._resource, pod.priority)
        self._size = nodes.allocatable(self._resource)

    def obstacle(self) -> Obstacle:
        note = "" if self._resource == "pods" else self._note()
        return Obstacle(self._title, self._detail, self._fixes, note=note)

    def _note(self) -> str:
        need = figure(self._resource, self._need, lacking=True)
        needs = f"needs {need} {resource_name(self._resource)}"
        largest = int(self._size[self._short].max())
        if not self._size.any():
            offered = {
                r for node in self._context.all_nodes for r, n in node.allocatable.items() if n
            }
            return f"{needs}; no node has any{lookalike(self._resource, offered)}"
        if not largest:
            return f"{needs}; these nodes have none"
        there = "" if self._short.all() else " (among these)"
        at = int(np.argmax(np.where(self._short, self._free, np.iinfo(np.int64).min)))
        if self._free[at] > 0:
            free, name = self._figure(self._free[at]), self._nodes[at].name
            needs += f"; most free is {free}, on {name}{there}"
        else:
            needs += f"; none is free{there}"
        if self._size.max() < self._need:
            needs += f"; even empty, the largest node has only {self._figure(largest)}"
        return needs

    def _detail(self, at: int) -> Detail:
        """The blockers are the largest users, as many as would have to leave."""
        missing = 1 - max(int(self._free[at]), 0) / self._need
        users = [] if self._size[at] < self._need else self._users(at)
        distance = missing + (2 if not self._size[at] else 0.5)
        return Detail(self._text(at, users), distance, self._covering(at, users))

    def _text(self, at: int, users: list[Pod]) -> str:
        name, size, free = resource_name(self._resource), self._size[at], self._free[at]
        if self._resource == "pods":
            return f"is at its limit of {size} pods"
        if not size:
            return f"has no {name}"
        text = (
            f"has {self._figure(free)} of {self._figure(size)} {name} free, "
            f"{figure(self._resource, int(self._need - free), lacking=True)} short"
        )
        names = [name_of(self._context, self._pod, p, self._figure(self._share(p))) for p in users]
        return f"{text}; used by {some(names)}" if names else text

    def _fixes(self, at: int, spec: Spec) -> Iterator[list[Fix]]:
        context, free = self._context, int(self._free[at])
        if lower := lower_request(spec, self._resource, self._need, free):
            yield [lower]
        movable = [pod for pod in self._users(at) if may_delete(context, self._pod, [pod])]
        enough = [pod for pod in movable if self._share(pod) >= self._need - free]
        yield from deleting(context, self._pod, enough[-1:] or self._covering(at, movable))

    def _users(self, at: int) -> list[Pod]:
        users = filter(self._share, neighbours(self._context, self._pod, self._nodes[at]))
        is_held = self._context.hold_for
        return sorted(users, key=lambda pod: (bool(is_held(pod)), -self._share(pod), pod.key))

    def _covering(self, at: int, pods: list[Pod]) -> list[Pod]:
        missing = self._need - int(self._free[at])
        for count, pod in enumerate(pods, 1):
            missing -= self._share(pod)
            if missing <= 0:
                return pods[:count]
        return []

    def _share(self, pod: Pod) -> int:
        return pod.amount(self._resource)

    def _figure(self, amount: int | np.int64) -> str:
        return figure(self._resource, max(int(amount), 0))
