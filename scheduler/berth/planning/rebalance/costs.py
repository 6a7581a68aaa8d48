"""What it costs the cluster to have one pod on each node.

A move must lower one cost, and raise none that is as severe or more so.
Each cost is the pod's part in a measure of the whole cluster, so no series of moves can return
to where it began.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.cache.arrays import Mask
from berth.cache.cluster import ClusterCache
from berth.cache.nodes import all_of
from berth.framework.explaining import Violation
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.model.pod import Pod, workload_key
from berth.planning.rebalance.fullness import Direction, fullness_with, overloaded_by
from berth.planning.rebalance.policy import Reason, reason_of
from berth.planning.rebalance.workloads import Workloads


class Severity(IntEnum):
    REQUIRED = 0
    PREFERRED = 1
    BUNCHING = 2
    UTILISATION = 3


class Cost(NamedTuple):
    severity: Severity
    reason: str | None
    """None for a cost that can forbid a move, but is no ground for one."""
    by_row: NDArray[Any]


def better_rows(costs: list[Cost], source: int, reason: str, length: int) -> Mask:
    better = np.zeros(length, dtype=np.bool_)
    harmless = ~better
    for severity in Severity:
        peers = [cost for cost in costs if cost.severity is severity]
        for cost in peers:
            harmless &= cost.by_row <= cost.by_row[source]
        for cost in (each for each in peers if each.reason == reason):
            better |= harmless & (cost.by_row < cost.by_row[source])
    return better


def rule_costs(profile: Profile, pod: Pod) -> Iterator[Cost]:
    """Here and below, the pod has been lifted from the cluster and still names its node."""
    nodes = all_of(profile.cluster.table)
    for plugin in profile.at["rebalance"]:
        for counts, required, moves in ask(profile, plugin, plugin.rule_costs, pod, nodes):
            by_row = np.zeros(profile.cluster.table.length, dtype=np.int64)
            nodes.write(by_row, counts)
            severity = Severity.REQUIRED if required else Severity.PREFERRED
            yield Cost(severity, reason_of(plugin) if moves else None, by_row)


def ask(
    profile: Profile, plugin: Plugin, hook: Callable[..., Iterable[Violation]], *args: object
) -> list[Violation]:
    return profile.call("rebalance", plugin, lambda: list(hook(*args)))


def bunching_cost(cluster: ClusterCache, pod: Pod) -> Cost:
    replicas = Workloads(cluster).replicas(workload_key(pod))
    return Cost(Severity.BUNCHING, Reason.BUNCHED, replicas.column(cluster.table.length))


def utilisation_costs(
    cluster: ClusterCache, pod: Pod, direction: Direction, threshold: int
) -> Iterator[Cost]:
    table = cluster.table
    if direction is Direction.SPREAD:
        yield Cost(Severity.UTILISATION, Reason.UTILISATION, overloaded_by(table, pod, threshold))
        return
    # A pod goes only to a node that is in use, and ends up fuller than its own was.
    unused = Workloads(cluster).tenants.column(table.length) == 0
    unused[table.row_of[pod.node_name]] = False
    yield Cost(Severity.UTILISATION, None, unused)
    yield Cost(Severity.UTILISATION, Reason.UTILISATION, -fullness_with(table, pod))
