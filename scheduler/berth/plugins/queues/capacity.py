import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from berth import (
    NODES,
    PODS,
    Arguments,
    Change,
    Context,
    Counts,
    Index,
    Ints,
    Nodes,
    Pod,
    Refusal,
    Rejection,
    VictimRule,
    Wakes,
)
from berth.model.kinds import DISRUPTION_BUDGETS, QUEUES, VOLCANO_GROUPS
from berth.model.meta import Kind
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quotas import without_model
from berth.model.volcano import GROUP_NAME, preemptable
from berth.plugins.queues.gpu_models import nodes_of_model
from berth.plugins.queues.teams import WATCHES, QueueTeams
from berth.plugins.queues.tree import Queue
from berth.plugins.quotas.reclaim import Entitlement
from berth.plugins.quotas.rules import Borrowers, Guarantees
from berth.plugins.quotas.team_limits import TeamLimits
from berth.plugins.quotas.teams import guaranteed, past_max

QUEUE_UNAVAILABLE = "QueueUnavailable"

_MOST_LENDER_PRIORITIES = 8


def _is_pinned(pod: Pod | None) -> bool:
    return pod is not None and not pod.terminating and preemptable(pod) is False


def _marks(pod: Pod) -> str | None:
    return "terminating" if pod.terminating else "pinned" if _is_pinned(pod) else None


class QueueCapacity(TeamLimits):
    """Keep each queue within its capability, and give it what it deserves back from borrowers."""

    watches = (*WATCHES, DISRUPTION_BUDGETS)
    words = ("Queue", "deserved share", "capability")
    marked = Index(_marks)

    def __init__(self, args: Arguments, context: Context) -> None:
        self.teams = context.shared(QueueTeams)
        super().__init__(args, context, self.teams)
        self._limited: set[str] = set()
        """The queues that have had a pod turned away by a limit. Only `wakes` reads it."""
        self._lacks_lenders = False
        """Whether a pod has been owed room that no queue had borrowed."""

    def pre_filter(self, pod: Pod) -> Refusal | None:
        teams = self.teams
        if not teams.may_name_queue(pod):
            return None
        name = teams.name_for(teams.request_of(pod))
        if objection := teams.objection(name, pod.namespace) or self._closure(name, pod):
            return Refusal(objection, QUEUE_UNAVAILABLE)
        for team in teams.of(pod):
            if refusal := self._refusal_at_max(team, pod):
                self._limited.add(name)
                return refusal
        return None

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if self.teams.quotas and (queue := self.teams.queue_of(pod)):
            for rejection in self._limits(queue, pod, nodes):
                self._limited.add(queue.name)
                yield rejection
            yield from super().filter(pod, nodes)

    def victim_rule(self, pod: Pod) -> VictimRule | None:
        if pod.priority >= SYSTEM_PRIORITY:
            return None
        if self.teams.quotas:
            return _QueueGuarantees(self.teams, pod)
        return _Unpreemptable(self.teams, pod) if self.marked.total("pinned") else None

    def evictable_amounts(self, pod: Pod, nodes: Nodes, resource: str) -> Ints | int:
        return nodes.requested_below(resource, SYSTEM_PRIORITY) if self._may_reclaim(pod) else 0

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        return not (QUEUES in kinds or (VOLCANO_GROUPS in kinds and GROUP_NAME in pod.annotations))

    def wakes(self, change: Change) -> Wakes:
        if change.kind is not PODS and self.teams.regroups(change):
            self._limited.clear()
            return True
        if change.kind is VOLCANO_GROUPS:
            old, new = change.old, change.new
            meta = (new or old).metadata
            return not (old and new and old.spec == new.spec) and (
                lambda pod: self.teams.request_of(pod)[:2] == (meta.namespace, meta.name)
            )
        if change.kind is NODES and self._limited and self.teams.tree.guaranteed:
            return True
        if change.kind is PODS and _is_pinned(change.old) and not _is_pinned(change.new):
            return True
        # Weights alone refuse no pod and evict none.
        is_moot = change.kind is PODS and not (self._limited or self.teams.tree.with_min)
        return not is_moot and super().wakes(change)

    def likeness(self, pod: Pod) -> Hashable:
        if not self.teams.may_name_queue(pod):
            return None
        return self.teams.request_of(pod), tuple(pod.requests.items())

    def _protection_may_end(self, other: Pod, *, arrives: bool) -> bool:
        teams = self.teams
        for team in teams.of(other):
            matters = team in teams.protecting or (arrives and self._lacks_lenders)
            if matters and (quota := teams.quotas[team]).min:
                demand = teams.counted(other).demand
                if not (arrives and guaranteed(quota, demand, teams.staying(team))):
                    return True
        return False

    def _gains_from(self, other: Pod) -> Callable[[Pod], bool]:
        teams, theirs = self.teams, self.teams.of(other)
        capped = {team for team in theirs if teams.quotas[team].max}
        # Back within what it deserves, a queue can take held room even if nobody borrows.
        owed = teams.tree.with_min.intersection(theirs) if theirs and self.context.holds() else ()
        may_reclaim = super()._may_reclaim

        def gains(pod: Pod) -> bool:
            own = teams.of(pod) if self._limited or owed else ()
            if any(team in owed for team in own) and may_reclaim(pod):
                return True
            if not own or own[0] not in self._limited:
                return False
            return bool(teams.tree.guaranteed) or not capped.isdisjoint(own)

        return gains

    def _may_reclaim(self, pod: Pod) -> bool:
        """Each freed slot asks this for every queue, so most are ruled out cheaply."""
        queue, demand = self.teams.queue_of(pod), pod.demand
        for each in queue.chain if queue else ():
            staying, deserved = each.counts["staying"], each.settings.deserved
            for resource, least in deserved.items():
                if resource in demand and staying.get(resource, 0) + demand[resource] > least:
                    break
            else:
                if deserved:
                    has_source = self.marked.total("terminating") or self._has_lenders(pod)
                    return bool(has_source) and super()._may_reclaim(pod)
        return False

    def _borrowers(
        self, pod: Pod, nodes: Nodes, entitlement: Entitlement, *, terminating: bool = False
    ) -> VictimRule:
        if terminating:
            return _Terminating(self.marked)
        return Borrowers(self.teams, pod, nodes, entitlement.owed_on)

    def _has_lenders(self, pod: Pod) -> bool:
        """False only if no queue has borrowed what the pod could be owed."""
        tree, own = self.teams.tree, self.teams.of(pod)
        guarantors = [team for team in own if tree.quotas[team].min]
        # Under two, a sibling that is within the higher one can still owe it to the pod.
        if len(guarantors) != 1:
            return bool(guarantors)
        owed = (r for r in tree.quotas[guarantors[0]].min if pod.amount(without_model(r)))
        if any(tree.borrowing(resource) - {guarantors[0]} for resource in owed):
            return True
        self._lacks_lenders = True
        return False

    def _lender_priorities(self, pod: Pod) -> Sequence[float]:
        if not self._has_lenders(pod):
            return ()
        queues = self.teams.tree.queues.values()
        priorities = sorted({each.settings.priority for each in queues if each.used})
        return [*priorities[:-1][: _MOST_LENDER_PRIORITIES - 1], math.inf]

    def _closure(self, name: str, pod: Pod) -> str:
        """A gang that has begun may still replace its members."""
        for each in self.teams.tree.queues[name].chain:
            if each.settings.state != "Open":
                group = self.context.group(pod)
                has_begun = group and group.missing > 0 and next(group.placed(), None)
                return "" if has_begun else f"Queue {each.name} is {each.settings.state[:40]}"
        return ""

    def _limits(self, queue: Queue, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        """Guarantees, and the capabilities that depend on a node's model."""
        teams = self.teams
        for variant in teams.variants(pod):
            for resource in variant.requests.keys() - pod.requests.keys():
                for team in queue.teams:
                    if resource in (quota := teams.quotas[team]).max:
                        taken = teams.used(team) + teams.held_against(team, variant)
                        if resource in past_max(quota, variant, taken):
                            reason = f"node(s) had {resource}, beyond Queue {team}'s capability"
                            yield Rejection(reason, nodes_of_model(nodes, resource), final=False)
        for resource in sorted(teams.tree.guaranteed):
            if self._takes_guarantee(queue, pod, resource):
                reason = f"node(s) had only {resource} that is guaranteed to other queues"
                yield Rejection(reason, nodes_of_model(nodes, resource), final=False)

    def _takes_guarantee(self, queue: Queue, pod: Pod, resource: str) -> bool:
        asked = pod.amount(plain := without_model(resource))
        idle = queue.idle_beside(self.teams.tree.root, resource)
        own = (each.idle[resource] - each.idle_below[resource] for each in queue.chain)
        # Guarantees that add up to more than the cluster must not block each other.
        if not idle or pod.priority >= SYSTEM_PRIORITY or asked <= max(own):
            return False
        nodes = self.context.all_nodes
        free = nodes.available(plain, pod.priority)
        for name, holders in self._guaranteed_holders_below(pod, nodes).items():
            free[nodes.position(name)] -= sum(each.amount(plain) for each in holders)
        free = np.maximum(free, 0)
        usable = ~nodes.cordoned() & nodes_of_model(nodes, resource)
        return bool(free.sum(where=usable, dtype=np.float64) - idle < asked)


class _Terminating(VictimRule):
    def __init__(self, marked: Counts[Any]) -> None:
        self._marked = marked

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        return set()

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        return evictable * (self._marked.count("terminating", nodes) > 0)


class _Unpreemptable(VictimRule):
    reason = "node(s) had victims that are marked as not preemptable"

    def __init__(self, teams: QueueTeams, pod: Pod) -> None:
        self._has_quota = teams.has_elastic_quota
        self._pod = pod

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        """Between ElasticQuotas the mark counts for nothing, or it would defeat their min."""
        own = self._pod.namespace
        return {
            pod.uid
            for pod in filter(_is_pinned, pods)
            if pod.namespace == own or not (self._has_quota(own) and self._has_quota(pod.namespace))
        }


class _QueueGuarantees(Guarantees):
    reason = "node(s) had victims that their queue protects, or that are not preemptable"

    def __init__(self, teams: QueueTeams, pod: Pod) -> None:
        super().__init__(teams, pod)
        self._marks = _Unpreemptable(teams, pod)

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        marked = self._marks.protected(pods)
        return marked | super().protected([pod for pod in pods if pod.uid not in marked])
