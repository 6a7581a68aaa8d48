"""Asks the plugins what is behind their rejections, and groups the nodes by the answers."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from berth.framework.diagnosis import Diagnosis, Finding
from berth.framework.explaining import Detail, Fix, Obstacle, Spec
from berth.framework.held_room import HELD
from berth.framework.plugin import Plugin, hook_of
from berth.framework.profile import Profile
from berth.framework.verdicts import Rejection
from berth.model.pod import Pod

Plan = tuple[Fix, ...]
"""Fixes to be made together."""


@dataclass(eq=False)
class KnownObstacle:
    """The obstacles of one title. A cordon, say, shows both as a field and as a taint."""

    plugin: Plugin
    reason: str
    title: str
    note: str
    on: dict[int, Obstacle] = field(default_factory=dict)
    """By the node's position."""


class NodeGroup(NamedTuple):
    """Nodes with the same obstacles."""

    obstacles: tuple[KnownObstacle, ...]
    positions: list[int]
    """The nearest to fitting first."""


class NodeObstacles:
    def __init__(self, profile: Profile, pod: Pod, spec: Spec, diagnosis: Diagnosis) -> None:
        self.nodes = diagnosis.nodes
        self.reasons: dict[int, dict[str, None]] = defaultdict(dict)
        """By position, in the scheduler's words."""
        self.details: dict[int, dict[KnownObstacle, Detail]] = defaultdict(dict)
        self._call = partial(profile.call, "explain")
        self._spec = spec
        by_title: dict[str, KnownObstacle] = {}
        # A rejection has no nodes left if holds have been blamed for them all.
        for plugin, rejection in (each for each in _merged(diagnosis) if each[1].nodes.any()):
            for obstacle, positions in self._explained(plugin, pod, rejection):
                new = KnownObstacle(plugin, rejection.reason, obstacle.title, obstacle.note)
                known = by_title.setdefault(obstacle.title, new)
                for at in positions:
                    self.reasons[at][rejection.reason] = None
                    known.on.setdefault(at, obstacle)
        self.obstacles = list(by_title.values())
        for known in self.obstacles:
            for at, obstacle in known.on.items():
                self.details[at][known] = self._call(known.plugin, _detail, obstacle, at)
        self.groups = self._grouped()
        """The nearest to fitting first."""

    def plans(self, at: int) -> Iterator[Plan]:
        """Ways to pick one fix for every obstacle on a node."""

        def ways(known: KnownObstacle) -> list[Sequence[Fix]]:
            found = list(known.on[at].fixes(at, self._spec))
            if not all(
                isinstance(way, Sequence) and all(isinstance(f, Fix) for f in way) for way in found
            ):
                raise TypeError("an obstacle's fixes must yield lists of Fix")
            return found

        for picked in product(*(self._call(each.plugin, ways, each) for each in self.details[at])):
            yield tuple({fix.text: fix for fix in chain(*picked)}.values())

    def _explained(
        self, plugin: Plugin, pod: Pod, rejection: Rejection
    ) -> Iterator[tuple[Obstacle, list[int]]]:
        """Whatever the plugin does not account for keeps the words of its rejection."""
        if rejection.code == HELD:
            held = Detail(f"has room that is held for {rejection.evidence}", 1)
            yield (
                Obstacle(f"Held for {rejection.evidence}", lambda _: held),
                np.flatnonzero(rejection.nodes).tolist(),
            )
            return
        rest, plain = rejection.nodes.copy(), Detail(rejection.reason.removeprefix("node(s) "))
        for obstacle in self._call(
            plugin, lambda: [*hook_of(plugin, "explain_rejection")(pod, self.nodes, rejection)]
        ):
            if (where := rejection.nodes & obstacle.nodes).any():
                rest &= ~where
                yield obstacle, np.flatnonzero(where).tolist()
        if rest.any():
            yield Obstacle(rejection.reason, lambda _: plain), np.flatnonzero(rest).tolist()

    def _grouped(self) -> list[NodeGroup]:
        def nearness(at: int) -> tuple[float, str]:
            return sum(each.distance for each in self.details[at].values()), self.nodes[at].name

        groups: dict[tuple[KnownObstacle, ...], list[int]] = defaultdict(list)
        for at in sorted(self.details, key=nearness):
            groups[tuple(self.details[at])].append(at)
        return [NodeGroup(*group) for group in groups.items()]


def _detail(obstacle: Obstacle, at: int) -> Detail:
    if not isinstance(detail := obstacle.detail(at), Detail):
        raise TypeError(f"an obstacle's detail must give a Detail, not {detail!r}")
    return detail


def _merged(diagnosis: Diagnosis) -> list[Finding]:
    """A held node is filtered by itself, so one rejection can come in many parts."""
    merged: dict[Hashable, Finding] = {}
    for plugin, rejection in diagnosis.findings:
        key = (plugin, rejection.reason, rejection.code, rejection.evidence)
        earlier = merged[key].rejection.nodes if key in merged else False
        merged[key] = Finding(plugin, rejection.on(rejection.nodes | earlier))
    return list(merged.values())
