"""A cheap look at a whole workload, so that only the pods with cause to move get a trial."""

from operator import attrgetter

import numpy as np

from berth.cache.arrays import Ints
from berth.cache.nodes import Nodes
from berth.engine.scheduler import Scheduler
from berth.framework.profile import Profile
from berth.model.pod import Pod, WorkloadKey
from berth.planning.rebalance.costs import ask
from berth.planning.rebalance.fullness import overloaded_by, overloaded_rows
from berth.planning.rebalance.policy import Policy, Reason, reason_of
from berth.planning.rebalance.workloads import Workloads


def candidates(engine: Scheduler, key: WorkloadKey, reason: str, policy: Policy) -> list[Pod]:
    """The worst placed come first, and among equals the youngest."""
    cluster, workloads = engine.cluster, Workloads(engine.cluster)
    if not (replicas := workloads.replicas(key)):
        return []
    sample, rows = min(workloads.pods(key), key=attrgetter("uid")), np.sort(replicas.rows)
    rows = rows[cluster.table.present[rows]]
    nodes = Nodes(cluster.table, rows)
    if reason == Reason.BUNCHED:
        weights = nodes.read(replicas.column(cluster.table.length)) - 1
    elif reason == Reason.UTILISATION:
        weights = overloaded_rows(cluster.table, rows, sample, policy.high_threshold)
    else:
        weights = _violations(engine.profiles.get(sample.scheduler_name), sample, reason, nodes)
    if not weights.any():
        return []
    if reason == Reason.UTILISATION:
        overloaded = overloaded_by(cluster.table, sample, policy.high_threshold)
        if cluster.nodes.read(overloaded).all():
            return []
    by_row, row_of = dict(zip(rows.tolist(), weights.tolist(), strict=True)), cluster.table.row_of
    ranked = [
        (-by_row[row], -replicas[row], -pod.created, pod.name, pod)
        for pod in workloads.pods(key)
        if by_row.get(row := row_of[pod.node_name])
    ]
    return [entry[-1] for entry in sorted(ranked, key=lambda entry: entry[:-1])]


def _violations(profile: Profile | None, pod: Pod, reason: str, nodes: Nodes) -> Ints:
    counts = np.zeros(len(nodes), dtype=np.int64)
    for plugin in profile.at["rebalance"] if profile else ():
        if profile and reason_of(plugin) == reason:
            for violation in ask(profile, plugin, plugin.rule_violations, pod, nodes):
                counts += violation.counts * violation.moves
    return counts
