"""Each node's load: its last reading, and what the pods that came or went since would change."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Literal

import numpy as np

from berth import NODES, PODS, Context, Floats, Mask, Node, Nodes, Pod
from berth.model.pod import WorkloadKey, workload_key
from berth.plugins.load.settings import LoadSettings
from berth.plugins.load.sources import Reading, Readings

View = Literal["as read", "less departures", "now"]

_LEAST_ESTIMATE = {"cpu": 100, "memory": 200 << 20}
_REPLICAS_SAMPLED = 16


@dataclass(slots=True)
class _Correction:
    """For a pod that the node's reading may be wrong about."""

    key: str
    use: Floats
    since: float
    was_there: bool
    is_there: bool
    is_starting: bool = False
    """Whether the kubelet has it, but is still pulling its images or the like."""


@dataclass(slots=True)
class _LoadColumns:
    """A row for each resource, and an entry for each of `context.all_nodes`."""

    positions: dict[str, int]
    at: Floats
    allocatable: Floats
    """NaN where a node has none."""
    measured: Floats
    arrived: Floats
    departed: Floats

    def count(self, correction: _Correction, node_name: str, sign: int) -> None:
        if (at := self.positions.get(node_name)) is not None:
            (self.departed if correction.was_there else self.arrived)[:, at] += (
                sign * correction.use
            )


class NodeLoads:
    """It follows trials, so a planned move cools one node and warms another."""

    def __init__(
        self,
        context: Context,
        settings: LoadSettings,
        replicas: Callable[[WorkloadKey], Iterable[Pod]],
    ) -> None:
        self.resources = settings.resources
        self.nodes: Readings = {}
        self.pods: Readings = {}
        self.polled_at: float | None = None
        self._context = context
        self._replicas = replicas
        self._max_age = settings.seconds("max_age")
        self._warm_up = settings.seconds("warm_up")
        self._corrections: dict[tuple[str, str], _Correction] = {}
        """By a pod's UID and node."""
        self._typical: dict[WorkloadKey, list[float]] = {}
        self._built: _LoadColumns | None = None
        context.subscribe(NODES, self._follow_node)
        context.subscribe(PODS, self._follow_pod)

    def update(self, nodes: Readings, pods: Readings) -> None:
        """A node that is left out keeps its last reading, until that is stale."""
        now, known = self._context.clock(), self._context.node
        self.nodes = {name: each for name, each in (self.nodes | nodes).items() if known(name)}
        self.pods = pods or self.pods
        self._corrections = {
            (uid, node_name): each
            for (uid, node_name), each in self._corrections.items()
            if each.is_there != each.was_there and not self._is_in_reading(each, node_name, now)
        }
        self.polled_at, self._typical, self._built = now, {}, None

    def shares(
        self,
        nodes: Nodes,
        resource: str,
        view: View = "now",
        *,
        adding: float = 0,
        fresh_at: float | None = None,
    ) -> Floats:
        """Of each node's allocatable, the part in use. NaN where there is no fresh reading."""
        columns, row = self._columns(), self.resources.index(resource)
        use = nodes.take(columns.measured[row])
        if view != "as read":
            use = np.maximum(use - nodes.take(columns.departed[row]), 0)
        if view == "now":
            use += nodes.take(columns.arrived[row]) + adding
        is_fresh = nodes.take(columns.at) >= (fresh_at or self._context.clock()) - self._max_age
        return np.where(is_fresh, use / nodes.take(columns.allocatable[row]), np.nan)

    def states(self, nodes: Nodes, resource: str) -> dict[str, Mask]:
        """Of the nodes that have the resource."""
        has_any, row = nodes.allocatable(resource) > 0, self.resources.index(resource)
        fresh = ~np.isnan(self.shares(nodes, resource, "as read"))
        missing = has_any & np.isnan(nodes.take(self._columns().measured[row]))
        return {"fresh": fresh, "stale": has_any & ~fresh & ~missing, "missing": missing}

    def measured(self, pod: Pod) -> Sequence[float]:
        reading = self.pods.get(pod.key)
        if reading is None or reading.at < self._context.clock() - self._max_age:
            return (math.nan,) * len(self.resources)
        return reading.use

    def estimate(self, pod: Pod) -> list[float]:
        """Its own use, or else its replicas', or else its request."""
        known = zip(self.resources, self.measured(pod), self._of_replicas(pod), strict=True)
        return [
            max(pod.amount(r) if math.isnan(typical) else typical, _LEAST_ESTIMATE.get(r, 0))
            if math.isnan(own)
            else own
            for r, own, typical in known
        ]

    def _of_replicas(self, pod: Pod) -> list[float]:
        if not self.pods or (key := workload_key(pod)) is None:
            return [math.nan] * len(self.resources)
        if key not in self._typical:
            sample = [*map(self.measured, islice(self._replicas(key), _REPLICAS_SAMPLED))]
            rows = range(len(self.resources))
            self._typical[key] = [mean_of(each[row] for each in sample) for row in rows]
        return self._typical[key]

    def _use_freed(self, pod: Pod) -> Floats:
        """Where it is not measured, the pod's part of the node's use, going by requests."""
        use, nodes = np.array(self.measured(pod), np.float64), self._context.all_nodes
        if np.isnan(use).any() and (at := nodes.position(pod.node_name)) is not None:
            columns = self._columns()
            left = columns.measured[:, at] - columns.departed[:, at]
            asked = np.array([pod.amount(r) for r in self.resources])
            others = np.array([nodes.requested(r)[at] for r in self.resources])
            use = np.where(np.isnan(use), left * asked / np.maximum(asked + others, 1), use)
        return np.nan_to_num(use)

    def _is_in_reading(self, correction: _Correction, node_name: str, now: float) -> bool:
        """A new pod's use shows only once it has started, and a reading has been averaged."""
        at, since = self.nodes.get(node_name, Reading(0, ())).at, correction.since
        own = self.pods.get(correction.key)
        if correction.was_there or (own is not None and own.at > since):
            return max(at, now - self._max_age) > since
        return not correction.is_starting and max(at, now - self._max_age) > since + self._warm_up

    def _follow_pod(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and old.node_name == new.node_name):
            correct = self._correct if self.polled_at is not None else self._note_listed
            if old:
                correct(old, is_there=False)
            if new:
                correct(new, is_there=True)
        elif correction := self._corrections.get((new.uid, new.node_name)):
            if correction.is_starting and new.phase != "Pending":
                correction.since = self._context.clock()
            correction.is_starting = new.phase == "Pending" and new.started is not None

    def _note_listed(self, pod: Pod, *, is_there: bool) -> None:
        """Of the pods that are there from the start, only the newest can be news to a reading."""
        key, began = (pod.uid, pod.node_name), pod.started or pod.created
        if not is_there:
            self._corrections.pop(key, None)
        elif began > self._context.clock() - self._max_age:
            use = np.array(self.estimate(pod), np.float64)
            self._corrections[key] = _Correction(pod.key, use, began - self._warm_up, False, True)

    def _correct(self, pod: Pod, *, is_there: bool) -> None:
        key, now = (pod.uid, pod.node_name), self._context.clock()
        if (correction := self._corrections.get(key)) is None:
            use = np.array(self.estimate(pod), np.float64) if is_there else self._use_freed(pod)
            correction = self._corrections[key] = _Correction(
                pod.key, use, now, not is_there, is_there
            )
        correction.is_there = is_there
        if self._built:
            self._built.count(
                correction, pod.node_name, -1 if is_there == correction.was_there else 1
            )
        if correction.was_there and is_there:
            del self._corrections[key]

    def _follow_node(self, old: Node | None, new: Node | None) -> None:
        self._built = None
        if old and not new:  # Another machine may take its name.
            self.nodes.pop(old.name, None)

    def _columns(self) -> _LoadColumns:
        if self._built is None:
            nodes, width = self._context.all_nodes, len(self.resources)
            positions = {node.name: at for at, node in enumerate(nodes)}
            unread = Reading(-math.inf, (math.nan,) * width)
            readings = [self.nodes.get(name, unread) for name in positions]
            allocatable = np.array([nodes.allocatable(r) for r in self.resources], np.float64)
            self._built = _LoadColumns(
                positions,
                np.array([each.at for each in readings], np.float64),
                np.where(allocatable > 0, allocatable, np.nan),
                np.array([each.use for each in readings], np.float64).reshape(-1, width).T.copy(),
                np.zeros(allocatable.shape),
                np.zeros(allocatable.shape),
            )
            for (_, node_name), each in self._corrections.items():
                self._built.count(each, node_name, each.is_there != each.was_there)
        return self._built


def mean_of(amounts: Iterable[float]) -> float:
    """Of those that are known, or NaN."""
    known = [amount for amount in amounts if not math.isnan(amount)]
    return fmean(known) if known else math.nan
