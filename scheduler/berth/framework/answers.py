"""What async plugins have said in one pod's attempt. Trials read this, and never ask them."""

import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from berth.cache.arrays import Ints
from berth.cache.nodes import Nodes
from berth.framework.checking import checked_answer
from berth.framework.cluster_api import ClusterApi
from berth.framework.context import profile_of
from berth.framework.diagnosis import Diagnosis, Finding
from berth.framework.plugin import ALL_HOOKS, Plugin
from berth.framework.verdicts import Candidate, PluginError, Rejection, Unreviewed
from berth.model.pod import Pod


class Answers:
    """Nodes go by name, since rows can change hands while a plugin is asked."""

    def __init__(self) -> None:
        self.filtered_by: list[Plugin] = []
        self.scores: dict[Plugin, dict[str, int]] = {}
        self.reviewed: dict[str, Sequence[Candidate]] = {}
        """By the postFilter plugin that found them, the candidates that are left."""
        self.reviews = 0
        self.vetoed: set[str] = set()
        """The nodes whose victims a review has refused or changed."""
        self._booked: dict[Plugin, Pod] = {}
        self._accepted: set[str] = set()
        """By the last of `filtered_by`, which was offered only what the others had accepted."""
        self._findings: list[Finding] = []
        self._rejected: dict[str, tuple[int, bool]] = {}
        """For each node, its place in `_findings`, and whether that is final there."""
        self._rejected_earlier: dict[str, tuple[int, bool]] = {}

    @property
    def has_objections(self) -> bool:
        return bool(self._rejected or self.reviewed)

    def allows(self, node_name: str) -> bool:
        return node_name in self._accepted if self.filtered_by else node_name not in self._rejected

    def start_over(self) -> bool:
        """A new call cancels what the last one booked. Returns whether there had been one.

        Only a no to every node stands: an extender that picks one leaves out others that would do.
        """
        if self._accepted:
            self._rejected = self._rejected_earlier
        self._rejected_earlier, self._accepted = dict(self._rejected), set()
        had_begun, self.filtered_by, self.scores = bool(self.filtered_by), [], {}
        return had_begun

    def rule_out_rest(self, plugin: Plugin, nodes: Nodes) -> None:
        self._accepted = set()
        self._note(plugin, _unoffered(plugin, nodes.mask(True)), [node.name for node in nodes])

    def cancellations(self) -> Iterator[tuple[Plugin, Callable[[ClusterApi], Awaitable[None]]]]:
        """The calls that undo the filters' bookings. Each is given only once."""
        while self._booked:
            plugin, pod = self._booked.popitem()
            if type(plugin).cancel_booking is not Plugin.cancel_booking:
                yield plugin, partial(_cancel_booking, plugin, pod)

    def apply(self, diagnosis: Diagnosis) -> None:
        nodes = diagnosis.nodes
        names = [node.name for node in nodes]
        positions = defaultdict(list)
        for at, name in enumerate(names if self._rejected else ()):
            if found := self._rejected.get(name):
                positions[found].append(at)
        for (number, final), each in positions.items():
            (plugin, rejection), mask = self._findings[number], nodes.mask(False)
            mask[each] = True
            diagnosis.reject(plugin, rejection.on(mask, final))
        if self.filtered_by:
            others = np.array([name not in self._accepted for name in names], dtype=np.bool_)
            plugin = self.filtered_by[-1]
            diagnosis.reject(plugin, _unoffered(plugin, others & diagnosis.fitting))

    def scores_of(self, plugin: Plugin, nodes: Nodes) -> Ints:
        return np.array([self.scores[plugin].get(node.name, 0) for node in nodes], dtype=np.int64)

    async def ask(
        self, point: str, plugin: Plugin, pod: Pod, nodes: Nodes, api: ClusterApi
    ) -> None:
        """Run an async filter or score."""
        answer, names = await _answer(point, plugin, pod, nodes, api), [n.name for n in nodes]
        if point == "score":
            scores = np.broadcast_to(answer, len(names)).tolist()
            self.scores[plugin] = dict(zip(names, scores, strict=True))
            return
        for rejection in answer:
            self._note(plugin, rejection, names)
        self._accepted = {name for name in names if name not in self._rejected}
        self.filtered_by.append(plugin)
        if self._accepted:
            self._booked[plugin] = pod

    async def review(
        self, plugins: Sequence[Plugin], pod: Pod, plan: Unreviewed, api: ClusterApi
    ) -> None:
        left: Sequence[Candidate] = plan.candidates
        for plugin in plugins:
            left = left and list(await _answer("review", plugin, pod, left, api))
        self.reviewed[plan.proposer] = left
        self.reviews += 1
        kept = {(name, frozenset(v.uid for v in victims)) for name, victims, _ in left}
        for name, victims, _ in plan.candidates:
            if (name, frozenset(v.uid for v in victims)) not in kept:
                self.vetoed.add(name)

    def _note(self, plugin: Plugin, rejection: Rejection, names: list[str]) -> None:
        final = np.broadcast_to(rejection.final, len(names)).tolist()
        for at in np.flatnonzero(rejection.nodes).tolist():
            self._rejected.setdefault(names[at], (len(self._findings), final[at]))
        self._findings.append(Finding(plugin, rejection))


def _unoffered(plugin: Plugin, mask: Any) -> Rejection:
    return Rejection(f"node(s) were not offered to {plugin.name}", mask)


async def _cancel_booking(plugin: Plugin, pod: Pod, api: ClusterApi) -> None:
    try:
        await plugin.cancel_booking(pod, api)
    except Exception as error:
        raise PluginError("filter", plugin.name, error) from error


async def _answer(point: str, plugin: Plugin, pod: Pod, subject: object, api: ClusterApi) -> Any:
    hook, clock = ALL_HOOKS[point], plugin.context.clock
    takes_api, began = len(inspect.signature(getattr(plugin, hook)).parameters) > 2, clock()
    try:
        answer = await checked_answer(plugin, hook, pod, subject, *([api] if takes_api else []))
        return plugin.normalize(answer) if point == "score" and np.ndim(answer) else answer
    except Exception as error:
        raise PluginError(point, plugin.name, error) from error
    finally:
        profile_of(plugin.context).seconds_spent[point, plugin.name] += clock() - began
