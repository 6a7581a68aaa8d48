"""The trial of one move: would the profile put the replacement somewhere strictly better?"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from berth.cache.arrays import Ints, Mask
from berth.cache.nodes import Nodes
from berth.engine.cycle import Decision, decide
from berth.engine.scheduler import Scheduler
from berth.framework.verdicts import PluginError
from berth.model.pod import Pod
from berth.planning.rebalance.costs import better_rows, bunching_cost, rule_costs, utilisation_costs
from berth.planning.rebalance.fullness import Direction, direction_of
from berth.planning.rebalance.policy import Policy, Reason, reasons_of
from berth.planning.rebalance.protections import Protections
from berth.planning.rebalance.workloads import Workloads

_NO_GAIN = "no node would be better for it"
_NEEDS_HOLD = "its replacement might land elsewhere, unless the live rebalancer holds the node"


@dataclass(frozen=True)
class Move:
    pod: Pod
    destination: str
    reason: str

    @property
    def source(self) -> str:
        return self.pod.node_name


@dataclass(frozen=True)
class Stay:
    why: str

    @property
    def is_notable(self) -> bool:
        return self.why != _NO_GAIN


def start_indexes(engine: Scheduler) -> None:
    """On a live engine, call it before the first list: counting later would hold up the loop."""
    Workloads(engine.cluster)
    for profile in engine.profiles.values():
        with suppress(PluginError):  # Asking has the plugins start their lazy indexes.
            list(rule_costs(profile, Pod()))


class Evaluator:
    """`holding` says whether the destination will be held for the replacement."""

    def __init__(
        self, engine: Scheduler, names: Collection[str], policy: Policy, *, holding: bool
    ) -> None:
        self.engine = engine
        self.policy = policy
        self.holding = holding
        self._cluster = engine.cluster
        self._directions = {name: direction_of(engine.profiles[name]) for name in names}
        agreed = set(self._directions.values())
        self.direction = agreed.pop() if len(agreed) == 1 else None
        """None if the profiles disagree, since each would then undo the other's moves."""

    @property
    def reasons(self) -> list[str]:
        """Those that the policy selects, in the order in which a pass looks for them."""
        profiles = (self.engine.profiles[name] for name in self._directions)
        known = reasons_of(type(plugin) for each in profiles for plugin in each.plugins.values())
        return [
            each for each in known if self.policy.reasons is None or each in self.policy.reasons
        ]

    def is_ours(self, pod: Pod) -> bool:
        return pod.scheduler_name in self._directions

    def consider(
        self, pod: Pod, reason: str, protections: Protections, planned: str = ""
    ) -> Move | Stay:
        """It changes nothing. Among equally good nodes, `planned` wins."""
        if not self.is_ours(pod):
            return Stay("it is another scheduler's")
        if self._cluster.node(pod.node_name) is None:
            return Stay(_NO_GAIN)
        objection = protections.objection(pod)
        with self._cluster.trial():
            self._cluster.remove(pod.uid)
            try:
                better = self._better_rows(pod, reason)
                if not self._cluster.nodes.read(better).any():
                    return Stay(_NO_GAIN)
                if objection:
                    return Stay(objection)
                if unasked := self.engine.profiles[pod.scheduler_name].to_ask("filter", pod):
                    return Stay(f"{unasked[0].name} cannot be asked where its replacement may go")
                found = self._destination(pod, better, planned, reason)
            except PluginError as error:
                return Stay(str(error))
        return found if isinstance(found, Stay) else Move(pod, found, reason)

    def _better_rows(self, pod: Pod, reason: str) -> Mask:
        cluster = self._cluster
        costs = list(rule_costs(self.engine.profiles[pod.scheduler_name], pod))
        if self._directions[pod.scheduler_name] is not Direction.PACK:
            costs.append(bunching_cost(cluster, pod))
        if reason == Reason.UTILISATION and self.direction is not None:
            costs += utilisation_costs(cluster, pod, self.direction, self.policy.high_threshold)
        return better_rows(costs, cluster.table.row_of[pod.node_name], reason, cluster.table.length)

    def _destination(self, pod: Pod, better: Mask, planned: str, reason: str) -> str | Stay:
        replacement, nodes = replace(pod, node_name="", nominated_node=""), self._cluster.nodes
        if reason == Reason.LOAD and self.holding:  # A profile that packs would put it back.
            nodes = nodes.where(nodes.read(better))
        decision = self._decide(replacement, nodes)
        if decision.node_name is None:
            return Stay(f"its replacement would not fit: {decision.diagnosis.message()}")
        best = _best_rows(decision)
        destination = self._choose(replacement, best[better[best]], planned)
        if destination is None:
            return Stay("the profile would not put its replacement on a better node")
        if not self.holding and not better[best].all():
            return Stay(_NEEDS_HOLD)
        if pod.owner is not None and pod.owner.kind == "StatefulSet":
            return destination
        # Other controllers make the replacement at once, while the old pod still takes its room.
        self._cluster.place(replace(pod, uid=f"leaving/{pod.uid}", terminating=True))
        return self._early_destination(replacement, better, destination, planned)

    def _early_destination(
        self, replacement: Pod, better: Mask, destination: str, planned: str
    ) -> str | Stay:
        decision = self._decide(
            replace(replacement, nominated_node=destination if self.holding else "")
        )
        if decision.node_name is None:
            waits = not self._could_preempt(replacement, decision)
            return destination if waits else Stay("its replacement might preempt other pods")
        if self.holding and decision.node_name == destination:
            return destination
        best = _best_rows(decision)
        if not better[best].all():
            return Stay("its replacement might land badly" if self.holding else _NEEDS_HOLD)
        return self._choose(replacement, best, planned or destination) or decision.node_name

    def _decide(self, replacement: Pod, nodes: Nodes | None = None) -> Decision:
        profile = self.engine.profiles[replacement.scheduler_name]
        return decide(profile, replacement, self.engine.random, nodes)

    def _choose(self, replacement: Pod, rows: Ints, planned: str) -> str | None:
        profile, table = self.engine.profiles[replacement.scheduler_name], self._cluster.table
        for name in sorted(
            (table.names[row] for row in map(int, rows)), key=lambda n: (n != planned, n)
        ):
            if not profile.check(
                replacement, Nodes(table, np.array([table.row_of[name]]))
            ).findings:
                return name
        return None

    def _could_preempt(self, replacement: Pod, decision: Decision) -> bool:
        below = decision.diagnosis.nodes.requested_below("pods", replacement.priority)
        return replacement.may_preempt and bool(below[decision.diagnosis.curable()].any())


def _best_rows(decision: Decision) -> Ints:
    """The nodes among which the scheduler picks at random."""
    if (ranking := decision.ranking) is None:
        return decision.diagnosis.nodes.rows[decision.diagnosis.fitting]
    best: Ints = ranking.nodes.rows[ranking.totals == ranking.totals.max()]
    return best
