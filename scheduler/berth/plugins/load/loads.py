"""Each node's load: its last reading, and what the pods that came or went since would change."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from berth import NODES, PODS, Context, Floats, Mask, Nodes, Pod
from berth.model.pod import WorkloadKey, workload_key
from berth.plugins.load.settings import LoadSettings
from berth.plugins.load.sources import Reading, Readings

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

    @property
    def sign(self) -> int:
        return self.is_there - self.was_there


@dataclass(slots=True)
class _LoadColumns:
    """A row for each resource, and an entry for each of `context.all_nodes`."""

    positions: dict[str, int]
    at: Floats
    allocatable: Floats
    """NaN where a node has none."""
    measured: Floats
    corrections: Floats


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
        self.is_polled = False
        self._context = context
        self._replicas = replicas
        self._max_age = settings.seconds("max_age")
        self._warm_up = settings.seconds("warm_up")
        self._corrections: dict[tuple[str, str], _Correction] = {}
        """By a pod's UID and node."""
        self._typical: dict[WorkloadKey, list[float]] = {}
        self._built: _LoadColumns | None = None
        context.subscribe(NODES, self._forget_columns)
        context.subscribe(PODS, self._follow)

    def update(self, nodes: Readings, pods: Readings) -> None:
        """A node that is left out keeps its last reading, until that is stale."""
        now, known = self._context.clock(), self._context.node
        self.nodes = {name: each for name, each in (self.nodes | nodes).items() if known(name)}
        self.pods = pods or self.pods
        self._corrections = {
            (uid, node_name): each
            for (uid, node_name), each in self._corrections.items()
            if each.sign and not self._is_in_reading(each, node_name, now)
        }
        self.is_polled, self._typical, self._built = True, {}, None

    def shares(
        self, nodes: Nodes, resource: str, adding: float = 0, *, as_read: bool = False
    ) -> Floats:
        """Of each node's allocatable, the part in use. NaN where there is no fresh reading."""
        columns, row = self._columns(), self.resources.index(resource)
        use = nodes.take(columns.measured[row])
        if not as_read:
            use = np.maximum(use + nodes.take(columns.corrections[row]), 0) + adding
        is_fresh = nodes.take(columns.at) >= self._context.clock() - self._max_age
        return np.where(is_fresh, use / nodes.take(columns.allocatable[row]), np.nan)

    def states(self, nodes: Nodes, resource: str) -> dict[str, Mask]:
        """Of the nodes that have the resource."""
        has_any, row = nodes.allocatable(resource) > 0, self.resources.index(resource)
        fresh = ~np.isnan(self.shares(nodes, resource))
        missing = has_any & np.isnan(nodes.take(self._columns().measured[row]))
        return {"fresh": fresh, "stale": has_any & ~fresh & ~missing, "missing": missing}

    def measured(self, pod: Pod) -> tuple[float, ...]:
        reading = self.pods.get(pod.key)
        if reading is None or reading.at < self._context.clock() - self._max_age:
            return (math.nan,) * len(self.resources)
        return reading.use

    def estimate(self, pod: Pod) -> list[float]:
        """Its own use, or else its replicas', or else its request."""
        asked = (max(pod.amount(r), _LEAST_ESTIMATE.get(r, 0)) for r in self.resources)
        options = zip(self.measured(pod), self._of_replicas(pod), asked, strict=True)
        return [next(amount for amount in each if not math.isnan(amount)) for each in options]

    def _of_replicas(self, pod: Pod) -> list[float]:
        if not self.pods or (key := workload_key(pod)) is None:
            return [math.nan] * len(self.resources)
        if key not in self._typical:
            sample = [*map(self.measured, islice(self._replicas(key), _REPLICAS_SAMPLED))]
            self._typical[key] = [
                mean_of(s[row] for s in sample) for row in range(len(self.resources))
            ]
        return self._typical[key]

    def _is_in_reading(self, correction: _Correction, node_name: str, now: float) -> bool:
        """A new pod's use shows only once it has started, and a reading has been averaged."""
        at, since = self.nodes.get(node_name, Reading(0, ())).at, correction.since
        own = self.pods.get(correction.key)
        is_seen = correction.was_there or (own is not None and own.at > since)
        return max(at, now - self._max_age) > since + (0 if is_seen else self._warm_up)

    def _follow(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and old.node_name == new.node_name):
            if old:
                self._correct(old, is_there=False)
            if new:
                self._correct(new, is_there=True)

    def _correct(self, pod: Pod, *, is_there: bool) -> None:
        key, now = (pod.uid, pod.node_name), self._context.clock()
        if not self.is_polled:
            # These are the pods of the first list. Only the newest can be news to a reading.
            began = pod.started or pod.created
            if is_there and began > now - self._max_age:
                use = np.array(self.estimate(pod), dtype=np.float64)
                self._corrections[key] = _Correction(
                    pod.key, use, began - self._warm_up, False, True
                )
            elif not is_there:
                self._corrections.pop(key, None)
            return
        if (correction := self._corrections.get(key)) is None:
            use = np.nan_to_num(
                np.array(self.estimate(pod) if is_there else self.measured(pod), np.float64)
            )
            correction = self._corrections[key] = _Correction(
                pod.key, use, now, not is_there, is_there
            )
        correction.is_there = is_there
        if self._built and (at := self._built.positions.get(pod.node_name)) is not None:
            self._built.corrections[:, at] += correction.use if is_there else -correction.use
        if correction.was_there and is_there:
            del self._corrections[key]

    def _forget_columns(self, *_: object) -> None:
        self._built = None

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
            )
            for (_, node_name), each in self._corrections.items():
                if (at := positions.get(node_name)) is not None:
                    self._built.corrections[:, at] += each.sign * each.use
        return self._built


def mean_of(amounts: Iterable[float]) -> float:
    """Of those that are known, or NaN."""
    known = [amount for amount in amounts if not math.isnan(amount)]
    return fmean(known) if known else math.nan
