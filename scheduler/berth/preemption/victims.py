"""Chooses the pods to evict so that another fits, by kube-scheduler's rules."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import le, sub
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.cache.arrays import Ints, Mask
from berth.cache.holds import Hold
from berth.cache.nodes import Nodes
from berth.framework.context import profile_of
from berth.framework.diagnosis import Diagnosis, unavailable_message
from berth.framework.plugin import Plugin, VictimRule
from berth.framework.profile import Profile
from berth.framework.verdicts import Candidate, NoRemedy, Preemption, Rejection, Unreviewed
from berth.model.pod import Pod
from berth.model.requests import shortage_of
from berth.model.wording import listed
from berth.preemption.budgets import STATUS_LAG_SECONDS, Budgets
from berth.preemption.eviction import VictimRules
from berth.preemption.losses import Losses

_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"
_MOST_REVIEWS = 3
_OVER_BUDGET = "node(s) had victims that a PodDisruptionBudget protects"


def find_victims(
    plugin: Plugin,
    pod: Pod,
    diagnosis: Diagnosis,
    *,
    below_priority: int | None = None,
    may_evict: Callable[[Pod], bool] = lambda _: True,
    rule: VictimRule | None = None,
    keep_budgets: bool = False,
    over_holds: bool | Callable[[Hold], bool] = False,
    candidates: int = 100,
) -> Preemption | NoRemedy:
    """The cheapest victims on one node, for a postFilter plugin. See docs/plugins.md."""
    context, profile = plugin.context, profile_of(plugin.context)
    if room_is_coming(profile, pod, diagnosis):
        return NoRemedy("not eligible due to a terminating pod on the nominated node.", True)
    cluster = profile.cluster
    if below_priority is None and profile.queues.of(pod).priority < pod.priority:
        may_evict = partial(_is_outranked, profile, pod, may_evict)
    passed = [
        hold
        for hold in (context.holds() if over_holds else ())
        if not hold.is_nomination and (not callable(over_holds) or over_holds(hold))
    ]
    if node_name := _idle_node(profile, pod, diagnosis.nodes, passed):
        return Preemption(node_name, ())
    answers, reviewers = profile.answers.get(pod.uid), profile.to_ask("review", pod)
    answers = answers if answers and plugin.name in answers.reviewed else None
    with cluster.trial():
        for hold in passed:
            cluster.release(hold.pod.uid)
        search = _VictimSearch(
            profile,
            pod,
            diagnosis,
            Budgets(cluster, context.clock(), strict=keep_budgets),
            pod.priority if below_priority is None else below_priority,
            may_evict,
            VictimRules(profile, pod, [(plugin, rule)] if rule else ()),
        )
        plan = answers and search.best_of(answers.reviewed[plugin.name])
        # What was reviewed may be gone, or be needed by another member of the pod's gang.
        if not plan and not (answers and answers.reviews >= _MOST_REVIEWS):
            search.vetoed = answers.vetoed if answers else set()
            plan = search.best(max(candidates, 1), context.random.randrange(len(diagnosis.nodes)))
            plan = search.for_review(plan, plugin) if plan and reviewers else plan
    if answers and not plan:
        diagnosis.reviewers, names = reviewers, listed([each.name for each in reviewers])
        return NoRemedy("no eviction would help.", note=f"Other victims were refused by {names}.")
    if plan and passed and not _fits_as_nominee(profile, pod, plan, passed):
        return NoRemedy("the room that it could make is held for another job.")
    message = unavailable_message(len(diagnosis.nodes), search.reasons)
    if plan or not search.met_budgets:
        return plan or NoRemedy(message)
    evidence = _OVER_BUDGET if search.reasons[_OVER_BUDGET] else ""
    return NoRemedy(message, retry_after=STATUS_LAG_SECONDS, evidence=evidence)


def _is_outranked(
    profile: Profile, pod: Pod, may_evict: Callable[[Pod], bool], victim: Pod
) -> bool:
    """For a pod whose priority counts in full only within its own queue."""
    return (victim.terminating or profile.queues.outranks(pod, victim)) and may_evict(victim)


def _idle_node(profile: Profile, pod: Pod, nodes: Nodes, passed: list[Hold]) -> str:
    """The first on which the pod fits with no eviction, but for these holds."""
    if not passed:
        return ""
    with profile.cluster.trial():
        for hold in passed:
            profile.cluster.release(hold.pod.uid)
        idle = nodes.where(profile.filter(pod, profile.pre_filter(pod, nodes)).fitting)
    plans = (Preemption(node.name, ()) for node in idle)
    return next((p.node_name for p in plans if _fits_as_nominee(profile, pod, p, passed)), "")


def _fits_as_nominee(profile: Profile, pod: Pod, plan: Preemption, passed: list[Hold]) -> bool:
    """A nominee passes the holds on its own node alone, and a filter may read those on others."""
    cluster, name = profile.cluster, plan.node_name
    if (position := cluster.nodes.position(name)) is None:
        return False
    with cluster.trial():
        for hold in passed:
            if hold.pod.node_name == name:
                cluster.release(hold.pod.uid)
        nominee = replace(pod, nominated_node=name)
        return fits_without(profile, nominee, cluster.nodes.only(position), plan.victims)


class _NodeVictims(NamedTuple):
    broken_budgets: int
    broken_gangs: int
    position: int
    victims: list[Pod]
    may_be_wrong: bool = True
    """Whether to plan the node again, by trial, if the pod turns out not to fit without them."""


class _VictimSearch:
    """One search, for one pod that fits nowhere.

    Where a node only lacks room or has known blockers, subtraction gives the same victims as
    running the filters, far faster. Other nodes get a trial, and so does the winner.
    """

    def __init__(
        self,
        profile: Profile,
        pod: Pod,
        diagnosis: Diagnosis,
        budgets: Budgets,
        below_priority: int,
        may_evict: Callable[[Pod], bool],
        rules: VictimRules,
    ) -> None:
        self.reasons: Counter[str] = Counter()
        """Why nodes had no plan."""
        self.met_budgets = False
        """Whether budgets stopped a plan, or steered it to victims that a rule protects."""
        self.vetoed: set[str] = set()
        """The names of nodes to pass over."""
        self._compared: list[_NodeVictims] = []
        """The plans among which the best was last chosen."""
        self._profile = profile
        self._cluster = profile.cluster
        self._pod = pod
        self._diagnosis = diagnosis
        self._nodes = diagnosis.nodes
        self._budgets = budgets
        self._below_priority = below_priority
        self._may_evict = may_evict
        self._rules = rules
        self._groups = profile.groups
        self._own_gang = profile.groups.by_member.get(pod.uid)
        self._blockers: list[Rejection] = []
        """The rejections that name the pods which cause them."""
        self._counts_work = bool(rules)
        """False while no gang or rule is in play, so that the choice is kube-scheduler's."""
        self._is_partly_protected = False
        """Whether rules let some of the last node's candidates go, but not all."""
        self._other_filters = [
            each for each in profile.at["filter"] if each not in profile.at["needs"]
        ]
        self._needs = profile.needs(pod)
        self._read_cluster()

    def best(self, enough: int, offset: int) -> Preemption | None:
        """The cheapest of the first `enough` plans, looking at nodes in turn from `offset`."""
        plans = []
        spares_budgets_and_gangs = False
        for plan in self._plans(offset):
            plans.append(plan)
            spares_budgets_and_gangs |= not (plan.broken_budgets or plan.broken_gangs)
            if spares_budgets_and_gangs and len(plans) >= enough:
                if found := self._cheapest(plans):
                    return found
                plans, spares_budgets_and_gangs = [], False
        return self._cheapest(plans)

    def for_review(self, best: Preemption, proposer: Plugin) -> Unreviewed:
        found = {
            (name := self._nodes[each.position].name): Candidate(
                name, tuple(each.victims), each.broken_budgets
            )
            for each in self._compared
        }
        found[best.node_name] = found[best.node_name]._replace(victims=best.victims)
        return Unreviewed(**vars(best), proposer=proposer.name, candidates=(*found.values(),))

    def best_of(self, reviewed: Iterable[Candidate]) -> Preemption | None:
        """A review may add victims, but none that this search could not have chosen."""
        plans, pods = [], self._cluster.pods
        for node_name, named, broken in reviewed:
            position = self._nodes.position(node_name)
            victims = [pods[uid] for uid in dict.fromkeys(v.uid for v in named) if uid in pods]
            if position is None or not victims:
                continue
            if all(pod.node_name == node_name and self._is_candidate(pod) for pod in victims):
                gangs = len(self._groups.broken_by(victims))
                self._counts_work |= any(pod.uid in self._groups.by_member for pod in victims)
                broken = max(broken, len(self._budgets.breaking(victims)))
                plans.append(_NodeVictims(broken, gangs, position, victims, may_be_wrong=False))
        return self._cheapest(plans)

    def _cheapest(self, plans: list[_NodeVictims]) -> Preemption | None:
        """Of those that a trial bears out."""
        costs, self._compared = {}, plans
        for plan in plans:
            self._checkpoint()
            costs[self._cost(plan)] = plan
        while costs:
            self._checkpoint()
            plan = costs.pop(min(costs))
            node = self._nodes.only(plan.position)
            victims = [
                self._cluster.pods[v.uid] for v in plan.victims if v.uid in self._cluster.pods
            ]
            if self._allows(victims) and fits_without(self._profile, self._pod, node, victims):
                return Preemption(node[0].name, tuple(victims), still_allowed=self._allows)
            if plan.may_be_wrong and (again := self._plan(plan.position, try_filters=True)):
                costs[self._cost(again)] = again._replace(may_be_wrong=False)
        return None

    def _read_cluster(self) -> None:
        self._losses = Losses(self._cluster, self._groups)
        self._spare = {
            resource: self._nodes.available(resource, self._pod.priority) - amount
            for resource, amount in self._needs.items()
        }

    def _checkpoint(self) -> None:
        if self._profile.slicer.checkpoint():
            self._read_cluster()

    def _allows(self, victims: Sequence[Pod]) -> bool:
        over_budget = self._budgets.strict and self._budgets.breaking(victims)
        return not (over_budget or self._rules.protected(victims))

    def _plans(self, offset: int) -> Iterator[_NodeVictims]:
        promising, contested = self._promising(), self._nodes.mask(False)
        promising[[at for at in map(self._nodes.position, self.vetoed) if at is not None]] = False
        for plugin, rejection in self._diagnosis.findings:
            ruled_out = promising & rejection.nodes
            if plugin in self._profile.at["needs"] or not ruled_out.any():
                continue
            hopeless, needs_trial = ruled_out & rejection.final, ruled_out
            if (blockers := rejection.blockers) is not None:
                self._blockers.append(rejection)
                hopeless |= ruled_out & blockers.lasting(self._nodes, self._is_candidate)
                needs_trial = ruled_out & (blockers.on(self._nodes) == 0)  # A hold is in the way.
            for resource, spare in self._spare.items():
                # Devices have a filter of their own, but a shortage of them is counted too.
                if rejection.reason == shortage_of(resource):
                    needs_trial = needs_trial & (spare >= 0)
            self.reasons[rejection.reason] += int(np.count_nonzero(hopeless))
            promising, contested = promising & ~hopeless, contested | needs_trial
        # Evicting a pod can only break required affinity, which no finding would show.
        contested |= bool(self._pod.affinity.required)
        for position in np.roll(np.flatnonzero(promising), -offset).tolist():
            self._checkpoint()
            if plan := self._plan(position, try_filters=bool(contested[position])):
                yield plan

    def _promising(self) -> Mask:
        """The nodes that would have room with every pod of low enough priority gone."""
        curable = self._diagnosis.curable()
        promising = occupied = curable & (self._evictable("pods") > 0)
        self.reasons[_NOT_HELPFUL] = int(np.count_nonzero(~curable))
        self.reasons[_NO_VICTIMS] = int(np.count_nonzero(curable & ~occupied))
        for resource, spare in self._spare.items() if occupied.any() else ():
            short = occupied & (spare + self._evictable(resource) < 0)
            self.reasons[shortage_of(resource)] = int(np.count_nonzero(short))
            promising = promising & ~short
        return promising

    def _evictable(self, resource: str) -> Ints:
        return self._rules.evictable(self._nodes, resource, self._below_priority)

    def _is_candidate(self, pod: Pod) -> bool:
        return (
            pod.priority < self._below_priority
            and not pod.stuck
            and (
                self._own_gang is None or self._groups.by_member.get(pod.uid) is not self._own_gang
            )
            and self._may_evict(pod)
        )

    def _plan(self, position: int, *, try_filters: bool) -> _NodeVictims | None:
        on_node, of = (
            self._cluster.table.pods[self._nodes.rows[position]],
            self._groups.by_member.get,
        )
        candidates = list(filter(self._is_candidate, on_node.values()))
        if not candidates:  # As on most nodes in a reclaim, so the rules are not asked.
            self.reasons[_NO_VICTIMS] += 1
            return None
        self._must_go = set[str]()
        for rejection in self._blockers:
            if rejection.blockers and rejection.nodes[position]:
                blocking = list(filter(rejection.blockers.include, on_node.values()))
                if not all(map(self._is_candidate, blocking)):
                    self.reasons[rejection.reason] += 1
                    return None
                self._must_go.update(pod.uid for pod in blocking)
        candidates.sort(key=_importance)
        if not (self._rules or any(of(pod.uid) for pod in candidates)):
            return self._plan_in_order(position, candidates, try_filters)
        self._counts_work = True
        plan = self._plan_in_order(position, self._losses.dearest_first(candidates), try_filters)
        if plan and plan.broken_gangs and len(plan.victims) < len(candidates):
            # A gang that breaks anyway might give all the room by itself.
            order = self._losses.dearest_first(candidates, self._groups.broken_by(plan.victims))
        elif plan is None and self._is_partly_protected:
            # Small victims may have used up what a rule allows, where one large one would do.
            short = [resource for resource, spare in self._spare.items() if spare[position] < 0]
            order = sorted(candidates, key=lambda pod: [*map(pod.amount, short)])
        else:
            return plan
        reasons, other = self.reasons.copy(), self._plan_in_order(position, order, try_filters)
        self.reasons = reasons
        return min(filter(None, (plan, other)), key=self._cost, default=None)

    def _plan_in_order(
        self, position: int, candidates: list[Pod], try_filters: bool
    ) -> _NodeVictims | None:
        """The first candidates get the first chance to stay, after any that a budget covers."""
        breaking = self._budgets.breaking(candidates)
        candidates.sort(key=lambda pod: pod.uid not in breaking)
        if self._rules:
            protected = self._rules.protected(candidates)
            self._is_partly_protected = 0 < len(protected) < len(candidates)
            candidates.sort(key=lambda pod: (pod.uid not in protected, pod.terminating))
        if try_filters and candidates:
            victims = self._reprieve_in_trial(position, candidates)
        else:
            victims = self._reprieve(position, candidates, lambda pod: pod.uid not in self._must_go)
        if not victims:
            return None
        if protected := self._rules.protected(victims):
            self.reasons[min(protected.values())] += 1
            self.met_budgets |= bool(breaking)
            return None
        if self._budgets.strict and self._budgets.breaking(victims):
            self.reasons[_OVER_BUDGET] += 1
            self.met_budgets = True
            return None
        broken = 0 if self._budgets.strict else sum(pod.uid in breaking for pod in victims)
        return _NodeVictims(broken, len(self._groups.broken_by(victims)), position, victims)

    def _cost(self, plan: _NodeVictims) -> tuple[float, ...]:
        victims = plan.victims
        loss = (*self._losses.of(victims), plan.broken_gangs) if self._counts_work else ()
        negated_priority, started = min(map(_importance, victims))
        # The offset makes every term positive, so that fewer victims cost less.
        weight = sum(pod.priority + 2**31 for pod in victims)
        return (
            plan.broken_budgets,
            *loss,
            -negated_priority,
            weight,
            len(victims),
            -started,
            plan.position,
        )

    def _reprieve(
        self, position: int, candidates: list[Pod], may_stay: Callable[[Pod], bool]
    ) -> list[Pod]:
        """With all candidates gone, let each return if the pod still fits. Victims cannot."""
        sizes = [[pod.amount(resource) for resource in self._needs] for pod in candidates]
        now = [int(spare[position]) for spare in self._spare.values()]
        spare = [sum(amounts) for amounts in zip(now, *sizes, strict=True)]
        victims = []
        if min(spare, default=0) >= 0:
            for pod, size in zip(candidates, sizes, strict=True):
                if all(map(le, size, spare)) and may_stay(pod):
                    spare = list(map(sub, spare, size))
                else:
                    victims.append(pod)
        self.reasons[_NO_VICTIMS] += not victims
        return victims

    def _reprieve_in_trial(self, position: int, candidates: list[Pod]) -> list[Pod]:
        cluster, node = self._cluster, self._nodes.only(position)

        def objections() -> Diagnosis:
            if self._diagnosis.refusal is not None:
                refused = self._profile.pre_filter(self._pod, node)
                if refused.findings:
                    return refused
            return self._profile.check(self._pod, node, self._other_filters)

        def may_stay(pod: Pod) -> bool:
            cluster.place(pod)
            if objections().findings:
                cluster.remove(pod.uid)
            return pod.uid in cluster.pods

        with cluster.trial():
            for pod in candidates:
                cluster.remove(pod.uid)
            if reasons := objections().reasons():
                self.reasons += reasons
                return []
            return self._reprieve(position, candidates, may_stay)


def fits_without(profile: Profile, pod: Pod, node: Nodes, leaving: Iterable[Pod]) -> bool:
    """Whether the pod would pass every check on one node, once `leaving` had gone."""
    with profile.cluster.trial():
        for other in leaving:
            profile.cluster.remove(other.uid)
        return not (profile.pre_filter(pod, node).findings or profile.check(pod, node).findings)


def room_is_coming(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> bool:
    """Whether the pod will fit on its nominated node once the pods in its way have left."""
    position = diagnosis.nodes.position(pod.nominated_node)
    if position is None:
        return False
    team = partial(profile.queues.same_team, pod) if diagnosis.refusal else None
    leaving = profile.cluster.leaving([pod.nominated_node], team)
    return bool(leaving) and fits_without(profile, pod, diagnosis.nodes.only(position), leaving)


def _importance(pod: Pod) -> tuple[int, float]:
    """Sorts higher priority first, then the pod that has run longest."""
    return (-pod.priority, math.inf if pod.started is None else pod.started)
