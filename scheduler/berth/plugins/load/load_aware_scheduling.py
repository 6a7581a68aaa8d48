import math
from collections.abc import Hashable, Iterator

import numpy as np

from berth import (
    MAX_SCORE,
    Change,
    Context,
    Detail,
    Floats,
    Index,
    Ints,
    Mask,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Reader,
    Rejection,
    Violation,
    Wakes,
)
from berth.model.pod import WorkloadKey, workload_key
from berth.model.wording import duration_text, resource_name
from berth.plugins.load.loads import NodeLoads, mean_of
from berth.plugins.load.settings import EVERY_POD_USES, LoadSettings
from berth.plugins.load.sources import MetricsApi, PrometheusQueries, Readings

_COOL = 0.9
"""A move leaves its destination under this part of the threshold, so that noise cannot undo it."""
_WORTH_MOVING = 0.5
"""Of the mean use of the node's pods. Moving smaller ones would hardly cool it."""
_ROUNDING = 1e-9


class LoadAwareScheduling(Plugin):
    """Rule out the nodes whose measured load is over a threshold, and prefer the cool ones."""

    class Args(LoadSettings, frozen=True):
        pass

    args: Args
    idle_points = ("preFilter", "preScore", "reserve")
    rechecks = "never"
    rebalance_reason = "load"
    replicas: Index[WorkloadKey] = Index(lambda pod: filter(None, [workload_key(pod)]))

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self.poll_seconds = args.seconds("poll_interval")
        self.loads = NodeLoads(context, args, lambda key: self.replicas.items(key))
        self._thresholds = {resource: args.threshold(resource) for resource in args.resources}
        self._source = (
            PrometheusQueries(context, args.prometheus) if args.prometheus else MetricsApi(context)
        )
        self._hot_since: dict[tuple[str, str], float] = {}
        """By resource and node, the time of the first in a row of readings over the threshold."""
        self._closed: set[tuple[str, str]] = set()
        """What was over its threshold after the last poll."""

    def is_over(self, resource: str, shares: Floats) -> Mask:
        """A node can use more than its allocatable, but a threshold of 100 rules out none."""
        return np.minimum(shares, 1) > self._thresholds[resource] + _ROUNDING

    async def poll(self, api: Reader) -> None:
        nodes: Readings = {}
        pods: Readings = {}
        try:
            nodes = await self._source.nodes(api)
            pods = await self._source.pods(api)
        finally:  # Readings also grow stale, and nodes' are of use without pods'.
            self.take_readings(nodes, pods)

    def take_readings(self, nodes: Readings, pods: Readings) -> None:
        loads, before = self.loads, self._hot(as_read=False)
        is_first = not loads.is_polled
        loads.update(nodes, pods)
        # With no history, the first reading has to stand for it. Whoever evicts waits out hotFor.
        unbroken = {key: since for key, since in self._hot_since.items() if key in before}
        read_hot = self._hot(as_read=True)
        cooled = self._hot_since.keys() - read_hot
        self._hot_since = {
            key: -math.inf if is_first else unbroken.get(key, loads.nodes[key[1]].at)
            for key in read_hot
        }
        closed, self._closed = before | self._closed, self._hot(as_read=False)
        if cooled or not closed <= self._closed:
            self.context.wake()

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        # The estimates for a gang's first members could keep its last ones off idle nodes for good.
        as_read = self.context.group(pod) is not None
        for resource in () if pod.belongs_to_node else self._used_by(pod):
            over = self.is_over(resource, self.loads.shares(nodes, resource, as_read=as_read))
            reason = f"node(s) had {resource} load over {self._thresholds[resource]:.0%}"
            yield Rejection(reason, over, evidence=resource)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        estimate = dict(zip(self.loads.resources, self.loads.estimate(pod), strict=True))
        idle, weights = np.zeros(len(nodes)), 0
        for resource in self._used_by(pod):
            shares = self.loads.shares(nodes, resource, estimate[resource])
            if (unknown := np.isnan(shares)).all():
                continue
            if unknown.any():  # A node that cannot be read must not pass for the coolest.
                asked = nodes.requested(resource) + estimate[resource]
                guess = np.maximum(
                    asked / np.maximum(nodes.allocatable(resource), 1), np.nanmean(shares)
                )
                shares = np.where(unknown, guess, shares)
            weight = self.args.resource_weights.get(resource, 1)
            idle, weights = idle + weight * (1 - np.minimum(shares, 1)), weights + weight
        return np.rint(idle * MAX_SCORE / weights).astype(np.int64) if weights else 0

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        resource, name = rejection.evidence, resource_name(rejection.evidence)
        read, now = (self.loads.shares(nodes, resource, as_read=each) for each in (True, False))

        def detail(at: int) -> Detail:
            age = duration_text(self.context.clock() - self.loads.nodes[nodes[at].name].at)
            since = f", and about {now[at]:.0%} with its new pods" * bool(
                now[at] - read[at] > 0.005
            )
            return Detail(f"used {read[at]:.0%} of its {name} {age} ago{since}", 2)

        yield Obstacle(f"Measured {name} load over {self._thresholds[resource]:.0%}", detail)

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        for resource in self._used_by(pod):
            over = self.is_over(resource, self.loads.shares(nodes, resource))
            for at in np.flatnonzero(over).tolist():
                over[at] = self._stays_hot(resource, nodes[at].name)
            yield Violation(over, required=False)

    def rule_costs(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        """No move heats a node past a threshold, so the excess only falls, and passes converge."""
        if (home := nodes.position(pod.node_name)) is None:
            return
        loads, overheated, unfit = self.loads, nodes.mask(False), nodes.mask(False)
        for resource in self._used_by(pod):
            row = loads.resources.index(resource)
            shares = loads.shares(nodes, resource, loads.estimate(pod)[row])
            overheated |= (over := self.is_over(resource, shares))
            if (
                over[home]
                and self._stays_hot(resource, pod.node_name)
                and self._would_cool(pod, row)
            ):
                unfit |= ~(shares <= _COOL * self._thresholds[resource])
        overheated[home] = False
        yield Violation(overheated, required=False, moves=False)
        yield Violation(unfit, required=False)

    def wakes(self, change: Change) -> Wakes:
        if (
            change.vacated_node
            and (at := self.context.all_nodes.position(change.vacated_node)) is not None
        ):
            node = self.context.all_nodes.only(at)
            return any(
                self.is_over(resource, self.loads.shares(node, resource, use))
                > self.is_over(resource, self.loads.shares(node, resource))
                for resource, use in zip(
                    self.loads.resources, self.loads.estimate(change.old), strict=True
                )
            )
        return change.adds_node or change.alters_node("allocatable")

    def likeness(self, pod: Pod) -> Hashable:
        return *self._used_by(pod), self.context.group(pod) is None, pod.belongs_to_node

    def _used_by(self, pod: Pod) -> list[str]:
        """Busy GPUs are no reason to keep out a pod that asks for none."""
        return [r for r in self.loads.resources if r in EVERY_POD_USES or r in pod.requests]

    def _hot(self, *, as_read: bool) -> set[tuple[str, str]]:
        nodes = self.context.all_nodes
        return {
            (resource, node.name)
            for resource in self.loads.resources
            for node in nodes.where(
                self.is_over(resource, self.loads.shares(nodes, resource, as_read=as_read))
            )
        }

    def _stays_hot(self, resource: str, node_name: str) -> bool:
        since = self._hot_since.get((resource, node_name))
        return since is not None and self.loads.nodes[node_name].at - since >= self.args.seconds(
            "hot_for"
        )

    def _would_cool(self, pod: Pod, row: int) -> bool:
        """A pod whose use is not measured is never moved for load."""
        pods = (pod, *self.context.pods_on(pod.node_name))
        own = self.loads.measured(pod)[row]
        return own > 0 and own >= _WORTH_MOVING * mean_of(self.loads.measured(p)[row] for p in pods)
