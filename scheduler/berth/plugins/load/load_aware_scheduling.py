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
from berth.plugins.load.loads import NodeLoads, View, mean_of
from berth.plugins.load.settings import EVERY_POD_USES, LoadSettings
from berth.plugins.load.sources import MetricsApi, PollResult, PrometheusQueries, Readings
from berth.plugins.resources.node_resources_fit import NodeResourcesFit

_COOL = 0.9
"""A move leaves its destination under this part of the threshold, so that noise cannot undo it."""
_WORTH_MOVING = 0.5
"""Of the mean use of the node's pods. Moving smaller ones would hardly cool it."""
_ROUNDING = 1e-9
_FILTER_VIEWS: tuple[View, ...] = ("now", "less departures")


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
        self.hot_for = args.seconds("hot_for")
        """A command that has only one reading to go by sets it to 0."""

    def is_over(self, resource: str, shares: Floats) -> Mask:
        """A node can use more than its allocatable, but a threshold of 100 rules out none."""
        return np.minimum(shares, 1) > self._thresholds[resource] + _ROUNDING

    async def poll(self, api: Reader) -> None:
        found = PollResult()
        try:
            await self._source.poll(api, found)
        finally:  # Even with nothing new, readings grow stale.
            self.take_readings(found.nodes, found.pods)
        if found.problems:
            raise ValueError("; ".join(found.problems))

    def take_readings(self, nodes: Readings, pods: Readings) -> None:
        before = {view: self._hot(view, self.loads.polled_at) for view in _FILTER_VIEWS}
        self.loads.update(nodes, pods)
        # A departure that cooled the node breaks the row, since the next reading may lag behind it.
        unbroken = {
            k: since for k, since in self._hot_since.items() if k in before["less departures"]
        }
        self._hot_since = {
            (resource, name): unbroken.get((resource, name), nodes[name].at)
            for resource, name in self._hot("as read")
            if name in nodes
        }
        if not all(hot <= self._hot(view) for view, hot in before.items()):
            self.context.wake()

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        # The estimates for a gang's first members could keep its last ones off idle nodes for good.
        view: View = "less departures" if self.context.group(pod) else "now"
        for resource in () if pod.belongs_to_node else self._used_by(pod):
            if (over := self.is_over(resource, self.loads.shares(nodes, resource, view))).any():
                reason = f"node(s) had {resource} load over {self._thresholds[resource]:.0%}"
                yield Rejection(reason, over & self._has_room(pod, nodes), evidence=resource)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        estimate = dict(zip(self.loads.resources, self.loads.estimate(pod), strict=True))
        idle, weights = np.zeros(len(nodes)), 0
        for resource in self._used_by(pod):
            shares = self.loads.shares(nodes, resource, adding=estimate[resource])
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
        read, now = (
            self.loads.shares(nodes, resource, "as read"),
            self.loads.shares(nodes, resource),
        )

        def detail(at: int) -> Detail:
            age = duration_text(self.context.clock() - self.loads.nodes[nodes[at].name].at)
            text = f"used {read[at]:.0%} of its {name} {age} ago"
            if round(100 * now[at]) > round(100 * read[at]):
                text += f", and about {now[at]:.0%} with its new pods"
            return Detail(text, 2)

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
        loads, overheated, warm, unfit = self.loads, *(nodes.mask(False) for _ in range(3))
        for resource in self._used_by(pod):
            row, cool = loads.resources.index(resource), _COOL * self._thresholds[resource]
            shares = loads.shares(nodes, resource, adding=loads.estimate(pod)[row])
            overheated |= (over := self.is_over(resource, shares))
            warm |= shares > cool
            stays_hot = over[home] and self._stays_hot(resource, pod.node_name)
            if stays_hot and self._would_cool(pod, row):
                unfit |= ~(shares <= cool)
        # A move for another reason must not bring a pod back as soon as the node dips.
        forbidden = overheated if unfit[home] else warm
        forbidden[home] = False
        yield Violation(forbidden, required=False, moves=False)
        yield Violation(unfit, required=False)

    def wakes(self, change: Change) -> Wakes:
        nodes = self.context.all_nodes
        if (at := nodes.position(change.vacated_node or "")) is None:
            return change.adds_node or change.alters_node("allocatable")
        node, shares = nodes.only(at), self.loads.shares
        for resource, use in zip(self._thresholds, self.loads.estimate(change.old), strict=True):
            was = np.fmax(shares(node, resource, "as read"), shares(node, resource, adding=use))
            if (
                self.is_over(resource, was)[0]
                and not self.is_over(resource, shares(node, resource))[0]
            ):
                return True
        return False

    def likeness(self, pod: Pod) -> Hashable:
        return *self._used_by(pod), self.context.group(pod) is None, pod.belongs_to_node

    def _used_by(self, pod: Pod) -> list[str]:
        """Busy GPUs are no reason to keep out a pod that asks for none."""
        return [r for r in self.loads.resources if r in EVERY_POD_USES or r in pod.requests]

    def _has_room(self, pod: Pod, nodes: Nodes) -> Mask:
        """A full node is left to be rejected as full. Pods can then be preempted, or waited for."""
        fit, has_room = self.context.plugin(NodeResourcesFit), nodes.mask(True)
        for resource, amount in fit.resource_needs(pod).items() if fit else ():
            has_room &= nodes.available(resource, pod.priority) >= amount
        return has_room

    def _hot(self, view: View, fresh_at: float | None = None) -> set[tuple[str, str]]:
        nodes, hot = self.context.all_nodes, set[tuple[str, str]]()
        for resource in self.loads.resources:
            shares = self.loads.shares(nodes, resource, view, fresh_at=fresh_at)
            hot.update(
                (resource, node.name) for node in nodes.where(self.is_over(resource, shares))
            )
        return hot

    def _stays_hot(self, resource: str, node_name: str) -> bool:
        since = self._hot_since.get((resource, node_name))
        return since is not None and self.loads.nodes[node_name].at - since >= self.hot_for

    def _would_cool(self, pod: Pod, row: int) -> bool:
        """A pod whose use is not measured is never moved for load."""
        pods = (pod, *self.context.pods_on(pod.node_name))
        own = self.loads.measured(pod)[row]
        return own > 0 and own >= _WORTH_MOVING * mean_of(self.loads.measured(p)[row] for p in pods)
