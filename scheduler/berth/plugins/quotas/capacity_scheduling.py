from collections.abc import Callable, Collection, Hashable

import numpy as np

from berth import (
    Arguments,
    Change,
    Context,
    Diagnosis,
    Ints,
    Nodes,
    NoRemedy,
    Pod,
    Preemption,
    Refusal,
    VictimRule,
    Wakes,
)
from berth.model.kinds import DISRUPTION_BUDGETS, ELASTIC_QUOTAS
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quantity import Amounts
from berth.plugins.quotas.namespaces import NamespaceTeams
from berth.plugins.quotas.reclaim import Entitlement
from berth.plugins.quotas.rules import Borrowers, Guarantees
from berth.plugins.quotas.team_limits import TeamLimits
from berth.plugins.quotas.teams import guaranteed, past_max

QUOTA_INVALID = "QuotaInvalid"


class CapacityScheduling(TeamLimits):
    """Keep each team within its ElasticQuota's max, and give it its min back from borrowers."""

    idle_points = ("reserve",)
    watches = (ELASTIC_QUOTAS, DISRUPTION_BUDGETS)
    words = ("ElasticQuota", "min", "max")

    def __init__(self, args: Arguments, context: Context) -> None:
        self.teams = context.shared(NamespaceTeams)
        super().__init__(args, context, self.teams)
        self._quotas = self.teams.quotas

    def pre_filter(self, pod: Pod) -> Refusal | None:
        if (quota := self._quotas.get(pod.namespace)) is None:
            return None
        if quota.problem:
            return Refusal(f"ElasticQuota {quota.name} is invalid: {quota.problem}", QUOTA_INVALID)
        return self._refusal_at_max(pod.namespace, pod)

    def victim_rule(self, pod: Pod) -> VictimRule | None:
        if not self._quotas or pod.priority >= SYSTEM_PRIORITY:
            return None
        quota = self._quotas.get(pod.namespace)
        excess = past_max(quota, pod, self.teams.lasting(pod.namespace, pod)) if quota else {}
        return _CountedGuarantees(self.teams, pod, excess)

    def evictable_amounts(self, pod: Pod, nodes: Nodes, resource: str) -> Ints | int:
        if not self._may_reclaim(pod):
            return 0
        placed = nodes.requested_below(resource, SYSTEM_PRIORITY)
        rule = self._borrowers(pod, nodes, Entitlement(self.teams, pod, whole_gang=False))
        return rule.narrow(placed, nodes, resource, SYSTEM_PRIORITY)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy | None:
        return super().post_filter(pod, diagnosis) if diagnosis.refusal is None else None

    def wakes(self, change: Change) -> Wakes:
        if change.kind is not ELASTIC_QUOTAS:
            return super().wakes(change)
        old, new = change.old, change.new
        return not (old and new) or (
            (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations)
        )

    def likeness(self, pod: Pod) -> Hashable:
        return (pod.namespace, tuple(pod.requests.items())) if self._quotas else None

    def _protection_may_end(self, other: Pod, *, arrives: bool) -> bool:
        if (quota := self._quotas.get(other.namespace)) is None:
            return False
        return not (
            arrives and guaranteed(quota, other.demand, self.teams.staying(other.namespace))
        )

    def _gains_from(self, other: Pod) -> Callable[[Pod], bool]:
        return lambda pod: pod.namespace == other.namespace and pod.namespace in self._quotas

    def _borrowers(
        self, pod: Pod, nodes: Nodes, entitlement: Entitlement, *, terminating: bool = False
    ) -> VictimRule:
        return _CountedBorrowers(self.teams, pod, nodes, entitlement.owed_on)


class _CountedGuarantees(Guarantees):
    """Namespaces' use is indexed by node, which spares the search the hopeless ones."""

    def __init__(self, teams: NamespaceTeams, pod: Pod, excess: Amounts) -> None:
        """`excess` is how far past its max the pod would take the team."""
        super().__init__(teams, pod)
        self._on_nodes = teams.on_nodes
        self._excess = excess
        self._covered = list(teams.of_others(pod, covered=True))
        self._own = teams.by_priority(pod.namespace)

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        evictable = evictable - self._on_nodes(self._covered, nodes, resource, below_priority)
        for lacking, amount in self._excess.items():
            own = self._on_nodes(self._own, nodes, lacking, below_priority)
            evictable = evictable * (own >= amount)
        return evictable


class _CountedBorrowers(Borrowers):
    def __init__(
        self,
        teams: NamespaceTeams,
        pod: Pod,
        nodes: Nodes,
        owed_on: Callable[[str], Collection[str]],
    ) -> None:
        super().__init__(teams, pod, nodes, owed_on)
        self._on_nodes = teams.on_nodes
        self._lent = [*teams.by_priority(""), *teams.of_others(pod, covered=False)]

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        return np.minimum(evictable, self._on_nodes(self._lent, nodes, resource, below_priority))
