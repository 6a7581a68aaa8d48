"""What ElasticQuotas and Queues share: a max that refuses pods, and a min that is reclaimed."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from cachetools import LRUCache

from berth import (
    NODES,
    PODS,
    Arguments,
    Change,
    Context,
    Diagnosis,
    Nodes,
    NoRemedy,
    Plugin,
    Pod,
    Preemption,
    Refusal,
    Rejection,
    VictimRule,
    Wakes,
    find_victims,
)
from berth.model.kinds import DISRUPTION_BUDGETS
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quantity import format_amount
from berth.model.quotas import QUOTA_EXCEEDED
from berth.plugins.lifecycle.default_preemption import preemption_limits
from berth.plugins.quotas.reclaim import Entitlement
from berth.plugins.quotas.teams import Teams, guaranteed, past_max, plus


class TeamLimits(Plugin, ABC):
    words: ClassVar[tuple[str, str, str]]
    """What messages call the object, its min and its max."""
    rechecks = "never"

    def __init__(self, args: Arguments, context: Context, teams: Teams) -> None:
        super().__init__(args, context)
        self._teams = teams
        self._in_the_way: LRUCache[str, bool] = LRUCache(10_000)
        """The nominees for which a pod was turned away. Only `wakes` reads it."""

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        """Keep the room of a guaranteed nominee from pods of higher priority too."""
        if not self._teams.quotas or pod.priority >= SYSTEM_PRIORITY:
            return
        if not (by_node := self._guaranteed_holders_below(pod, nodes)):
            return
        kept, fitting = nodes.mask(False), self.context.fitting(pod, nodes)
        for node_name, holders in by_node.items():
            if (at := nodes.position(node_name)) is not None and fitting[at]:
                self._in_the_way.update((holder.uid, True) for holder in holders)
                kept[at] = not self.context.fitting(pod, nodes.only(at), holders)[0]
        yield Rejection("node(s) had room kept for a team's guaranteed quota", kept)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy | None:
        if not (self._teams.quotas and pod.may_preempt):
            return None
        if diagnosis.refusal is not None and diagnosis.refusal.final:
            return None
        if not (entitlement := Entitlement(self._teams, pod)):
            over = "" if diagnosis.refusal else entitlement.overdraft(self.words[1])
            return NoRemedy("", note=f"It cannot reclaim: {over}.") if over else None
        found = self._search(pod, diagnosis, entitlement)
        if isinstance(found, Preemption):
            allowed = found.still_allowed

            def still_allowed(victims: Sequence[Pod]) -> bool:
                now = Entitlement(self._teams, pod)
                borrowed = all(v.terminating or self._is_borrower(now, v) for v in victims)
                return bool(now) and borrowed and (not allowed or allowed(victims))

            def describe(job: str, victim: Pod) -> str:
                return f"Reclaimed for {job}: {entitlement.borrowing(victim, self.words[1])}"

            return replace(found, describe=describe, still_allowed=still_allowed)
        message, delay = found.evidence and f"reclaim: {found.evidence}", found.retry_after
        if entitlement.shields_end < math.inf and not found.keep_nomination:
            message = message or "reclaim: borrowers have yet to run for their minimum run time."
            delay = min(delay or math.inf, max(entitlement.shields_end - self.context.clock(), 1))
        return NoRemedy(message, found.keep_nomination, delay)

    def wakes(self, change: Change) -> Wakes:
        if not self._teams.quotas:
            return False
        if change.kind is PODS:
            return self._wakes_for_pod(change)
        if change.kind is NODES:
            moved = ("allocatable", "taints", "unschedulable")
            return (change.adds_node or any(map(change.alters_node, moved))) and self._may_reclaim
        strict = preemption_limits(self.context).never_break_disruption_budgets
        return change.kind is DISRUPTION_BUDGETS and strict and self._may_reclaim

    @abstractmethod
    def _protection_may_end(self, other: Pod, *, arrives: bool) -> bool:
        """Whether a pod that takes room, or one that is leaving, may leave victims unprotected."""

    @abstractmethod
    def _gains_from(self, other: Pod) -> Callable[[Pod], bool]:
        """A test for the waiting pods whose refusal may end once this pod has freed its room."""

    @abstractmethod
    def _borrowers(
        self, pod: Pod, nodes: Nodes, entitlement: Entitlement, *, terminating: bool = False
    ) -> VictimRule:
        """With `terminating`, for a search that takes only pods that are already leaving."""

    def _lender_priorities(self, pod: Pod) -> Sequence[float]:
        """A reclaim searches up to each in turn."""
        return (math.inf,)

    def _refusal_at_max(self, team: str, pod: Pod) -> Refusal | None:
        teams, quota = self._teams, self._teams.quotas[team]
        if not quota.max:
            return None
        used, held = teams.used(team), teams.held_against(team, pod)
        if not (excess := past_max(quota, pod, used + held)):
            return None
        # If pods that are already leaving will free enough, there is only a wait.
        evicting_helps = bool(past_max(quota, pod, teams.lasting(team, pod))) and (
            teams.has_pods_below(team, pod.priority) or team != teams.of(pod)[0]
        )
        if +held and evicting_helps:  # What evictions freed would go to the waiting job.
            evicting_helps = bool(pod.nominated_node) or not any(
                hold.reason in ("gang", "pod")
                and hold.pod.priority >= pod.priority
                and team in teams.of(hold.pod)
                for hold in self.context.holds()
            )
        figures = "; ".join(
            f"{r}: {format_amount(r, pod.demand[r])} requested, {format_amount(r, used[r])} used, "
            + (f"{format_amount(r, held[r])} held, " if held[r] else "")
            + f"{self.words[2]} {format_amount(r, quota.max[r])}"
            for r in excess
        )
        message = f"{self.words[0]} {quota.name} would be exceeded ({figures})"
        return Refusal(message, QUOTA_EXCEEDED, final=not evicting_helps)

    def _search(
        self, pod: Pod, diagnosis: Diagnosis, entitlement: Entitlement
    ) -> Preemption | NoRemedy:
        limits = preemption_limits(self.context)
        search = partial(
            find_victims,
            self,
            pod,
            diagnosis,
            below_priority=SYSTEM_PRIORITY,
            keep_budgets=limits.never_break_disruption_budgets,
            over_holds=lambda hold: not entitlement.is_teammate(hold.pod),
        )
        # One large victim can make room for several pods, so what is being freed goes first.
        rule = partial(self._borrowers, pod, diagnosis.nodes, entitlement)
        harmless = partial(
            search, may_evict=lambda v: v.terminating, rule=rule(terminating=True), candidates=1
        )
        found = harmless()
        for highest in self._lender_priorities(pod):
            if isinstance(found, NoRemedy) and not found.keep_nomination:
                is_borrower = partial(self._is_borrower, entitlement, highest=highest)
                enough = limits.min_candidate_nodes_absolute
                found = search(may_evict=is_borrower, rule=rule(), candidates=enough)
        # Its own team's reservation gives way only to spare a victim.
        if isinstance(found, Preemption) and not all(each.terminating for each in found.victims):
            holds = (hold.pod for hold in self.context.holds() if not hold.is_nomination)
            instead = any(map(entitlement.is_teammate, holds)) and harmless(over_holds=True)
            return instead if isinstance(instead, Preemption) else found
        return found

    def _is_borrower(self, entitlement: Entitlement, pod: Pod, highest: float = math.inf) -> bool:
        if pod.terminating:
            return True
        return (
            bool(lenders := entitlement.lenders(pod))
            and self._teams.quotas[lenders[-1]].priority <= highest
            and (
                self.context.is_ours(pod) or not preemption_limits(self.context).only_evict_own_pods
            )
            and entitlement.has_run_enough(pod)
        )

    def _wakes_for_pod(self, change: Change) -> Wakes:
        teams, other = self._teams, change.new or change.old
        frees = change.new is None or any(map(change.alters_pod, ("terminating", "stuck")))
        resized = change.alters_pod("requests")
        # A team that starts to borrow gives up the protection of its min, as does a leaving pod.
        exposes = (resized or change.old is None) and self._protection_may_end(other, arrives=True)
        unprotected = frees and self._protection_may_end(other, arrives=False)
        nearby = [hold.pod for hold in self.context.holds(other.node_name) if frees or resized]
        nominees = [each for each in (other, *nearby) if each.uid in self._in_the_way]
        if not (frees or resized or exposes or nominees):
            return False
        gains, theirs = self._gains_from(other), teams.of(other)[-1:]

        def may_help(pod: Pod) -> bool:
            if any(each.priority < pod.priority for each in nominees):
                return True
            if (frees or resized) and gains(pod):
                return True
            if pod.may_preempt and (
                (exposes and any(teams.has_pods_below(team, pod.priority) for team in theirs))
                or (unprotected and other.priority < pod.priority)
            ):
                return True
            return self._may_reclaim(pod)

        return may_help

    def _may_reclaim(self, pod: Pod) -> bool:
        return pod.may_preempt and bool(Entitlement(self._teams, pod, whole_gang=False))

    def _guaranteed_holders_below(self, pod: Pod, nodes: Nodes) -> dict[str, list[Pod]]:
        """By node, the guaranteed nominees that `pod` would displace by priority alone.

        Room held for a waiting job is no promise, so min does not guarantee it.
        """
        teams, by_node = self._teams, defaultdict(list)
        holders = [hold.pod for hold in self.context.holds() if hold.is_nomination]
        usages: dict[str, Counter[str]] = {}

        def is_covered(holder: Pod, team: str) -> bool:
            if team not in usages:
                held = (teams.counted(each) for each in holders if team in teams.of(each))
                usages[team] = plus(teams.staying(team), held)
            if guaranteed(teams.quotas[team], teams.counted(holder).demand, usages[team]):
                return True
            # Teammates that borrow would not evict such a pod, so they leave it its room too.
            return team == teams.guarantor(pod) and (
                teams.covered_on(team, holder.node_name, [holder, pod]) == {holder.uid}
            )

        for holder in holders:
            if holder.priority < pod.priority and nodes.position(holder.node_name) is not None:
                with_min = (team for team in teams.of(holder) if teams.quotas[team].min)
                if any(is_covered(holder, team) for team in with_min):
                    by_node[holder.node_name].append(holder)
        return by_node
