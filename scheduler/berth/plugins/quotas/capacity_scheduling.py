from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from berth import (
    NODES,
    PODS,
    Arguments,
    Change,
    Context,
    Diagnosis,
    Ints,
    Nodes,
    NoRemedy,
    Plugin,
    Pod,
    Preemption,
    Refusal,
    Rejection,
    Wakes,
    find_victims,
)
from berth.model.kinds import DISRUPTION_BUDGETS, ELASTIC_QUOTAS
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quantity import Amounts, format_amount
from berth.model.quotas import Quota
from berth.plugins.lifecycle.default_preemption import DefaultPreemption
from berth.plugins.quotas.rules import Borrowers, Guarantees
from berth.plugins.quotas.teams import Teams, guaranteed, plus

QUOTA_EXCEEDED = "QuotaExceeded"
QUOTA_INVALID = "QuotaInvalid"


class CapacityScheduling(Plugin):
    """Keep each team within its ElasticQuota's max, and give it its min back from borrowers."""

    idle_points = ("reserve",)
    watches = (ELASTIC_QUOTAS, DISRUPTION_BUDGETS)
    rechecks = "never"

    def __init__(self, args: Arguments, context: Context) -> None:
        super().__init__(args, context)
        self.teams = context.shared(Teams)
        self._quotas = self.teams.quotas
        self._in_the_way: LRUCache[str, bool] = LRUCache(10_000)
        """The nominees for which a pod was turned away. Only `wakes` reads it."""

    def pre_filter(self, pod: Pod) -> Refusal | None:
        quota = self._quotas.get(pod.namespace)
        if quota is None:
            return None
        if quota.problem:
            return Refusal(f"ElasticQuota {quota.name} is invalid: {quota.problem}", QUOTA_INVALID)
        teams, namespace = self.teams, pod.namespace
        used, held = teams.used(namespace), teams.held_against(pod)
        if not (excess := _past_max(quota, pod, used + held)):
            return None
        # If pods that are already leaving will free enough, there is only a wait.
        lasting = teams.lasting(pod)
        evicting_helps = bool(_past_max(quota, pod, lasting))
        evicting_helps &= teams.has_pods_below(namespace, pod.priority)
        if +held and evicting_helps:  # What evictions freed would go to the waiting gang.
            evicting_helps = bool(pod.nominated_node) or not any(
                (hold.reason, hold.pod.namespace) == ("gang", namespace)
                and hold.pod.priority >= pod.priority
                for hold in self.context.holds()
            )
        figures = "; ".join(
            f"{r}: {format_amount(r, pod.demand[r])} requested, {format_amount(r, used[r])} used, "
            + (f"{format_amount(r, held[r])} held, " if held[r] else "")
            + f"max {format_amount(r, quota.max[r])}"
            for r in excess
        )
        message = f"ElasticQuota {quota.name} would be exceeded ({figures})"
        return Refusal(message, QUOTA_EXCEEDED, final=not evicting_helps)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        """Keep the room of a guaranteed nominee from pods of higher priority too."""
        if not self._quotas or pod.priority >= SYSTEM_PRIORITY:
            return
        if not (by_node := self._guaranteed_holders_below(pod, nodes)):
            return
        kept, fitting = nodes.mask(False), self.context.fitting(pod, nodes)
        for node_name, holders in by_node.items():
            if (at := nodes.position(node_name)) is not None and fitting[at]:
                self._in_the_way.update((holder.uid, True) for holder in holders)
                kept[at] = not self.context.fitting(pod, nodes.only(at), holders)[0]
        yield Rejection("node(s) had room kept for a team's guaranteed quota", kept)

    def victim_rule(self, pod: Pod) -> Guarantees | None:
        if not self._quotas or pod.priority >= SYSTEM_PRIORITY:
            return None
        teams, quota = self.teams, self._quotas.get(pod.namespace)
        lasting = teams.lasting(pod) if quota else Counter()
        excess = _past_max(quota, pod, lasting) if quota else {}
        return Guarantees(teams, pod, excess)

    def evictable_amounts(self, pod: Pod, nodes: Nodes, resource: str) -> Ints | int:
        if not self._may_reclaim(pod):
            return 0
        placed = nodes.requested_below(resource, SYSTEM_PRIORITY)
        return Borrowers(self.teams, pod, nodes).narrow(placed, nodes, resource, SYSTEM_PRIORITY)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy | None:
        if diagnosis.refusal is not None or not pod.may_preempt:
            return None
        if over := self._over_min(pod):
            return NoRemedy("", note=f"It cannot reclaim: {pod.namespace} would use {over}.")
        if not self._may_reclaim(pod):
            return None
        safety = self._safety()

        def is_borrower(victim: Pod) -> bool:
            in_other_team = victim.namespace in self._quotas and victim.namespace != pod.namespace
            return in_other_team and (
                self.context.is_ours(victim) or not safety.only_evict_own_pods
            )

        search = partial(
            find_victims,
            self,
            pod,
            diagnosis,
            below_priority=SYSTEM_PRIORITY,
            rule=Borrowers(self.teams, pod, diagnosis.nodes),
            keep_budgets=safety.never_break_disruption_budgets,
            over_holds=True,
        )
        # One large victim can make room for several pods, so what is being freed goes first.
        found = search(may_evict=lambda victim: victim.terminating, candidates=1)
        if isinstance(found, NoRemedy) and not found.keep_nomination:
            found = search(
                may_evict=lambda victim: victim.terminating or is_borrower(victim),
                candidates=safety.min_candidate_nodes_absolute,
            )
        if isinstance(found, Preemption):
            allowed = found.still_allowed

            def still_allowed(victims: Sequence[Pod]) -> bool:
                borrowed = all(each.terminating or is_borrower(each) for each in victims)
                return (
                    borrowed
                    and pod.namespace in self._quotas
                    and not self._over_min(pod)
                    and (not allowed or allowed(victims))
                )

            return replace(
                found, describe=partial(self._reclaimed, pod), still_allowed=still_allowed
            )
        message = found.evidence and f"reclaim: {found.evidence}"
        return NoRemedy(message, found.keep_nomination, found.retry_after)

    def wakes(self, change: Change) -> Wakes:
        if change.kind is ELASTIC_QUOTAS:
            return change.old is None or change.new is None or change.old.spec != change.new.spec
        if not self._quotas:
            return False
        if change.kind is PODS:
            return self._wakes_for_pod(change)
        if change.kind is NODES:
            moved = ("allocatable", "taints", "unschedulable")
            return (change.adds_node or any(map(change.alters_node, moved))) and self._may_reclaim
        strict = change.kind is DISRUPTION_BUDGETS and self._safety().never_break_disruption_budgets
        return strict and self._may_reclaim

    def likeness(self, pod: Pod) -> Hashable:
        return (pod.namespace, tuple(pod.requests.items())) if self._quotas else None

    def _wakes_for_pod(self, change: Change) -> Wakes:
        other: Pod = change.new or change.old
        frees = change.new is None or any(map(change.alters_pod, ("terminating", "stuck")))
        resized = change.alters_pod("requests")
        adds = resized or change.old is None
        quota = self._quotas.get(other.namespace)
        # A team that starts to borrow gives up the protection of its min.
        exposes = (
            adds
            and quota
            and not guaranteed(quota, other.demand, self.teams.staying(other.namespace))
        )
        nearby = [hold.pod for hold in self.context.holds(other.node_name) if frees or resized]
        nominees = [each for each in (other, *nearby) if each.uid in self._in_the_way]
        if not (frees or resized or exposes or nominees):
            return False

        def may_help(pod: Pod) -> bool:
            if any(each.priority < pod.priority for each in nominees):
                return True
            if quota and pod.namespace == other.namespace and (frees or resized):
                return True
            if (
                exposes
                and pod.may_preempt
                and self.teams.has_pods_below(other.namespace, pod.priority)
            ):
                return True
            # A pod that is leaving has lost the protection of its team's min.
            if quota and frees and pod.may_preempt and other.priority < pod.priority:
                return True
            return self._may_reclaim(pod)

        return may_help

    def _may_reclaim(self, pod: Pod) -> bool:
        quota = self._quotas.get(pod.namespace)
        if quota is None or not pod.may_preempt:
            return False
        usage = plus(self.teams.staying(pod.namespace), [pod, *self._other_holders(pod)])
        return guaranteed(quota, pod.demand, usage)

    def _over_min(self, pod: Pod) -> str:
        """By how much the pod would take its team past min, in words. Empty if it would not.

        The rest of a gang's minimum counts too, or its victims could reclaim from it in turn.
        """
        if (quota := self._quotas.get(pod.namespace)) is None:
            return ""
        usage = plus(self.teams.staying(pod.namespace), [pod, *self._other_holders(pod)])
        usage.update(self.teams.rest_of_gang(pod))
        return "; ".join(
            f"{format_amount(r, usage[r])} {r}, {format_amount(r, usage[r] - least)} over its min "
            f"of {format_amount(r, least)}"
            for r, least in quota.min.items()
            if pod.amount(r) and usage[r] > least
        )

    def _reclaimed(self, pod: Pod, job: str, victim: Pod) -> str:
        used, least = self.teams.staying(victim.namespace), self._quotas[victim.namespace].min
        owed = (r for r in self._quotas[pod.namespace].min if pod.amount(r) and victim.amount(r))
        figures = "; ".join(
            f"{format_amount(r, used[r])} {r}, min {format_amount(r, least.get(r, 0))}"
            for r in owed
            if used[r] > least.get(r, 0)
        )
        return f"Reclaimed for {job}: {victim.namespace} used {figures}"

    def _guaranteed_holders_below(self, pod: Pod, nodes: Nodes) -> dict[str, list[Pod]]:
        """By node, the guaranteed holders that `pod` would displace by priority alone."""
        holders = self._nominees()
        usages: dict[str, Counter[str]] = {}
        by_node = defaultdict(list)
        for holder in holders:
            team = holder.namespace
            if holder.priority < pod.priority and team in self._quotas:
                if nodes.position(holder.node_name) is None:
                    continue
                if team not in usages:
                    held = (each for each in holders if each.namespace == team)
                    usages[team] = plus(self.teams.staying(team), held)
                if guaranteed(self._quotas[team], holder.demand, usages[team]) or (
                    team == pod.namespace and self._only_covered(holder, pod)
                ):
                    by_node[holder.node_name].append(holder)
        return by_node

    def _only_covered(self, holder: Pod, teammate: Pod) -> bool:
        """Teammates that borrow would not evict such a pod, so they leave it its room too."""
        return self.teams.covered_on(holder.node_name, [holder, teammate]) == {holder.uid}

    def _other_holders(self, pod: Pod) -> list[Pod]:
        return [p for p in self._nominees() if p.namespace == pod.namespace and p.uid != pod.uid]

    def _nominees(self) -> list[Pod]:
        """Room held for a waiting gang is no promise, so min does not guarantee it."""
        return [hold.pod for hold in self.context.holds() if hold.is_nomination]

    def _safety(self) -> DefaultPreemption.Args:
        plugin = self.context.plugin(DefaultPreemption)
        return plugin.args if plugin else DefaultPreemption.Args()


def _past_max(quota: Quota, pod: Pod, used: Amounts) -> Amounts:
    """By how much the pod would take its team past max."""
    asked = pod.demand
    excess = {r: used.get(r, 0) + asked[r] - most for r, most in quota.max.items() if r in asked}
    return {resource: amount for resource, amount in excess.items() if amount > 0}
