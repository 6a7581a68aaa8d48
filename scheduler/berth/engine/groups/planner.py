"""The decision for a whole gang. It changes nothing."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, product
from random import Random

from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.holds import NO_NODE, Hold
from berth.cache.nodes import Nodes
from berth.engine.backfill.terms import Seniority
from berth.engine.backfill.waiting_for_room import LASTING_OWNERS, Room, RoomByWaiting, covering
from berth.engine.claims import claims_of
from berth.engine.groups.capacity import DomainCapacity
from berth.engine.groups.decision import GangDecision, Member, amounts_text, soonest, total_requests
from berth.engine.groups.making_room import RoomByEviction
from berth.engine.groups.min_resources import obtainable, placeholder, placeholders, untaken
from berth.engine.groups.plan import GangPlan
from berth.engine.groups.quorum import Quorum
from berth.engine.preemption import find_remedy, listeners
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group
from berth.framework.held_room import blame_holds
from berth.framework.verdicts import UNSCHEDULABLE, NoRemedy, Preemption
from berth.model.groups import GroupSpec
from berth.model.node import HOSTNAME_LABEL
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.topology import PodSelector
from berth.preemption.budgets import Budgets
from berth.preemption.losses import Loss, Losses

_SMALL_GANG = 32
"""Up to this size, a try is cheap enough for long shots."""
_SHUFFLES = 12
_MORE_TRIES = 16
_DOMAINS_TRIED = 8
_GANGS_TRIED = 3


class GangPlanner:
    """Use it in a trial, with the gang's own holds released.

    `members` are in the order of preference: by priority, then by age. `promised` is, by
    namespace, what other gangs have yet to take up of their minResources.
    """

    def __init__(
        self,
        cluster: ClusterCache,
        group: Group,
        spec: GroupSpec,
        members: list[Member],
        promised: dict[str, Counter[str]],
        nominations: dict[str, str],
    ) -> None:
        self._cluster = cluster
        self._group = group
        self._groups = members[0].profile.groups
        self._spec = spec
        # The members for which room was made must be the ones that get it.
        members = sorted(members, key=lambda each: each.pod.uid not in nominations)
        preferred = set(Quorum(group).first_wanted(pod.uid for pod, _ in members))
        self._members = members = sorted(members, key=lambda each: each.pod.uid not in preferred)
        self._nominations = nominations
        self._promised = promised
        self._needed = group.missing
        self._priority = max(pod.priority for pod, _ in members)
        ranks = sorted((group.members[uid].priority for uid in group.able), reverse=True)
        self._weakest = min(ranks[: group.minimum], default=self._priority)
        """The lowest priority among the members that make up its minimum."""
        self._seeks_victims = True
        self._is_refused = False
        self._plans: list[GangPlan] = []
        """Those that were enough, and the latest."""
        self._capacity = DomainCapacity(cluster, members, spec.topology_key)
        self._hardest_first = self._capacity.hardest_first()
        self._order = [each for each in self._hardest_first if each.pod.uid in preferred]
        self._order += members[len(preferred) :]
        # Evictions are planned if they would help the first member that does not fit. That test
        # covers one member in one domain, so gangs with several domains or few members skip it.
        self._eviction_may_help = bool(spec.topology_key) or (
            len(members) <= _SMALL_GANG and self._outranks_any_pod()
        )

    def plan(self, *, may_evict: bool) -> GangDecision:
        if refused := self._refusal_of_min_resources():
            return refused
        decision = self._as_things_are()
        if decision.starts:
            return decision
        self._is_refused = decision.is_refused
        if decision.is_refused and (whole := self.refusal_of_all()):
            decision.summary, decision.diagnosis = whole.summary, whole.diagnosis
        with self._cluster.trial():
            later = self._once_victims_leave(self._nominations)
            if later is None and may_evict and self._eviction_may_help:
                later = self._by_evicting()
        if later is not None:
            decision.reason, decision.nodes = UNSCHEDULABLE, later.nodes
            decision.preemptions, decision.retry_after = later.preemptions, None
        return decision

    def quick_plan(self) -> GangDecision:
        """With no search for victims, not even one to say whether evictions would help."""
        self._seeks_victims = False
        return self.plan(may_evict=False)

    def revised(self, decision: GangDecision, members: list[Member]) -> GangDecision | None:
        """Check a plan against the cluster and members as they are now, and mend what has broken.

        Mending can pause, and then calls for another check.
        """
        cluster, by_uid = self._cluster, {member.pod.uid: member for member in members}
        if (needed := self._group.missing) <= 0 or len(members) < needed:
            return None
        if decision.preemptions and (idle := self._without_victims(members, needed)):
            return idle
        # Nodes may have left the pool or the domain.
        nodes = DomainCapacity(cluster, [], self._spec.topology_key).around(decision.nodes.values())
        with self._trial_plan(nodes) as plan:
            evicting = RoomByEviction(cluster, plan, self._weakest)
            with members[0].profile.slicer.uninterrupted():
                for pod in self._leaving() if decision.reason else ():
                    cluster.remove(pod.uid)
                no_room: set[object] = set()
                for uid, node_name in decision.nodes.items():
                    if (member := by_uid.get(uid)) is None:
                        continue
                    if uid not in decision.preemptions:
                        plan.keep(member, node_name)
                    # Room may have come free elsewhere, and that is better than any victim.
                    elif member.pod.footprint in no_room or plan.assign(member):
                        no_room.add(member.pod.footprint)
                        evicting.keep(member, decision.preemptions[uid])
            if plan.short_by:
                rest = [each for each in members if each.pod.uid not in plan.assigned]
                plan.force(rest, evicting if decision.preemptions else lambda *_: None)
            if not self._suffices(plan):
                return None
        return dataclasses.replace(
            decision, nodes=plan.assigned, preemptions=evicting.preemptions, stateful=plan.stateful
        )

    def claims(self) -> list[Hold]:
        """The room that the plan is likely to need, while it is unfinished."""
        pods = {pod.uid: pod for pod, _ in self._members}
        plans = [
            [(pods[uid], node_name) for uid, node_name in plan.assigned.items() if uid in pods]
            for plan in self._plans
        ]
        likeliest = [] if self._nominations else self._capacity.likeliest(self._needed)
        return claims_of(self._group.name, [*plans, likeliest])

    def starts_without(self, leaving: Iterable[Pod]) -> bool:
        with self._cluster.trial():
            for pod in leaving:
                self._cluster.remove(pod.uid)
            return not self._refusal_of_min_resources() and self._as_things_are().starts

    def refusal_of_all(self) -> GangDecision | None:
        """Asked of the members as one pod, since in a trial their siblings would count as used."""
        total = total_requests(pod for pod, _ in self._order[: self._needed])
        pod, profile = placeholder(self._order[0], total)
        summary = f"it needs {self._needed} pod(s) at once"
        return self._refusal(Member(replace(pod, requests=total), profile), summary)

    def room_to_hold(self, seniority: Seniority | None = None, held: Iterable[Pod] = ()) -> Room:
        """On the nodes that will have room soonest. It has no pods if none ever will."""
        bounds = self._capacity.soonest(self._needed)
        # Its present domain is always tried, so that its start never moves further off.
        present = self._capacity.domain_of(pod.node_name for pod in held)
        domains = [d for rank, d in enumerate(bounds) if rank < _DOMAINS_TRIED or d == present]
        best = Room()
        for lasting in LASTING_OWNERS:
            for domain in domains:
                if not best.pods or domain == present or bounds[domain] < best.free_at:
                    room = self._room_in(domain, lasting, seniority)
                    if room.pods and (not best.pods or room.free_at < best.free_at):
                        best = room
                    elif not best.pods:
                        best.blocking_holds |= room.blocking_holds
            if best.pods:
                break
        return best

    def _room_in(self, domain: int, lasting: tuple[str, ...], seniority: Seniority | None) -> Room:
        to_come, nothing = self._to_come(), Room()
        for order in self._orders_to_force():
            waiting = RoomByWaiting(self._members[0].profile, self._group, lasting, seniority)
            nodes = self._capacity.nodes_in(domain)
            with self._trial_plan(nodes, extra=len(to_come), packed=True) as plan:
                plan.force(order + to_come, waiting)
                if not plan.short_by:
                    waiting.room.pods += (self._cluster.pods[uid] for uid in plan.assigned)
                    return waiting.room
            nothing.blocking_holds |= waiting.room.blocking_holds
        return nothing

    def quota_to_hold(self) -> list[Pod]:
        """The members, on no node. Empty if they could not start however many jobs ended."""
        cluster, members = self._cluster, self._order[: self._needed] + self._to_come()
        if not self._capacity.nearest(self._needed):
            return []
        waiting = RoomByWaiting(members[0].profile, self._group, LASTING_OWNERS[0])
        # A team can have thousands of pods, and the gang's own size in them is enough to tell.
        size = total_requests(each.pod for each in members)
        for team in self._teams():
            ending, _ = covering(filter(waiting.may_end, team), size)
            with cluster.trial():
                for pod in ending:
                    cluster.remove(pod.uid)
                if not self._first_refused(members, cluster.nodes):
                    held = members if self.room_to_hold().pods else []
                    return [replace(pod, node_name=NO_NODE) for pod, _ in held]
        return []

    def _teams(self) -> Iterator[Iterable[Pod]]:
        """The pods that may be using up the gang's quota: its namespace's, and then its queues'."""
        cluster, (pod, profile) = self._cluster, self._members[0]
        yield cluster.selected.members(PodSelector.of({}, pod.namespace))
        path = profile.queues.of(pod).path
        for depth in range(len(path), 0, -1):
            yield self._pods_under(path[:depth])

    def _pods_under(self, path: tuple[str, ...]) -> Iterator[Pod]:
        profile = self._members[0].profile
        for pod in list(self._cluster.pods.values()):
            profile.slicer.checkpoint()
            if profile.queues.of(pod).path[: len(path)] == path:
                yield pod

    @contextmanager
    def _trial_plan(
        self, nodes: Nodes, *, extra: int = 0, packed: bool = False
    ) -> Iterator[GangPlan]:
        plan = GangPlan(self._cluster, nodes, Quorum(self._group, extra), packed)
        self._plans = [*(each for each in self._plans if not each.short_by), plan]
        with self._cluster.trial():
            yield plan

    def _without_victims(self, members: list[Member], needed: int) -> GangDecision | None:
        """Room may have come free in another domain, or for members that the plan left out."""
        if not self._spec.topology_key and len(members) == needed:
            return None
        capacity = DomainCapacity(self._cluster, members, self._spec.topology_key)
        with members[0].profile.slicer.uninterrupted():
            for domain in capacity.tightest(needed)[:_DOMAINS_TRIED]:
                with self._trial_plan(capacity.nodes_in(domain)) as plan:
                    plan.fill(capacity.hardest_first())
                    if self._suffices(plan):
                        return GangDecision(nodes=plan.assigned, stateful=plan.stateful)
        return None

    def _leaving(self) -> list[Pod]:
        """The terminating pods that its nominees are waiting for."""
        pod, profile = self._members[0]
        team = partial(profile.queues.same_team, pod) if self._is_refused else None
        names = dict.fromkeys(self._nominations.values())
        return self._cluster.leaving(names, team) if names else []

    def _to_come(self) -> list[Member]:
        rest = untaken(self._group) - total_requests(pod for pod, _ in self._members)
        return placeholders(self._capacity.largest_first()[0], rest)

    def _orders_to_force(self) -> list[list[Member]]:
        """If there is no making room for the preferred members, there may be for the smallest."""
        has_choice = len(self._members) > self._needed and not self._capacity.uniform
        return [self._order, self._hardest_first[::-1]] if has_choice else [self._order]

    def _outranks_any_pod(self) -> bool:
        return bool(self._cluster.nodes.requested_below("pods", self._priority).any())

    def _as_things_are(self) -> GangDecision:
        best: tuple[int, GangDecision] | None = None
        tries = self._tries()
        for nodes, order, packed in tries:
            with self._trial_plan(nodes, packed=packed) as plan:
                plan.fill(order)
                if self._suffices(plan):
                    break
                if best is None or plan.short_by < best[0]:
                    best = (plan.short_by, self._explain(plan))
        else:
            assert best is not None
            return best[1]
        # A plan that leaves out a preferred member may yet be bettered.
        for _ in range(_MORE_TRIES):
            if not any(self._left_out(plan)[: self._needed]) or not (found := next(tries, None)):
                break
            nodes, order, packed = found
            with self._trial_plan(nodes, packed=packed) as other:
                other.fill(order)
                if self._suffices(other):
                    plan = min(plan, other, key=self._left_out)
        return GangDecision(nodes=plan.assigned, stateful=plan.stateful)

    def _left_out(self, plan: GangPlan) -> list[bool]:
        return [pod.uid not in plan.assigned for pod, _ in self._members]

    def _tries(self) -> Iterator[tuple[Nodes, list[Member], bool]]:
        capacity = self._capacity
        domains = capacity.tightest(self._needed)
        for domain in domains:
            nodes = capacity.nodes_in(domain)
            yield nodes, self._order, False
            yield from ((nodes, order, True) for order in self._other_orders())
        if not domains:  # Bound to fail, but it finds the member to blame.
            nearest = capacity.nearest(self._needed) or capacity.nearest(1)
            yield (
                capacity.nodes_in(nearest[0]) if nearest else self._cluster.nodes,
                self._order,
                True,
            )
        elif not self._spec.topology_key:
            yield from ((nodes, self._order, False) for nodes in self._affinity_domains())

    def _other_orders(self) -> Iterator[list[Member]]:
        if self._capacity.uniform:
            return
        largest_first = self._capacity.largest_first()
        yield self._order
        if len(self._members) > self._needed:
            yield self._members
            yield self._hardest_first
        if largest_first != self._order:
            yield largest_first
        yield largest_first[::-1]
        if len(largest_first) <= _SMALL_GANG:
            random = Random(0)
            yield from (random.sample(largest_first, len(largest_first)) for _ in range(_SHUFFLES))

    def _affinity_domains(self) -> Iterator[Nodes]:
        """Affinity or a shared claim ties members to the first one's domain, which may be small."""
        keys = {term.topology_key for pod, _ in self._members for term in pod.affinity.required}
        claims = [claim.name for pod, _ in self._members for claim in pod.resource_claims]
        if len(set(claims)) < len(claims):
            keys.add(HOSTNAME_LABEL)
        for key in sorted(keys):
            capacity = DomainCapacity(self._cluster, self._members, key)
            yield from map(capacity.nodes_in, capacity.tightest(self._needed)[:_DOMAINS_TRIED])

    def _once_victims_leave(self, nominations: dict[str, str]) -> GangDecision | None:
        """Leaves the trial without the terminating pods that its nominees are waiting for."""
        cluster, leaving = self._cluster, self._leaving()
        if not leaving:
            return None
        for pod in leaving:
            cluster.remove(pod.uid)
        nominees = [
            Member(replace(pod, nominated_node=nominations.get(pod.uid, "")), profile)
            for pod, profile in sorted(self._order, key=lambda m: m.pod.uid not in nominations)
        ]
        nodes = self._capacity.around(nominations.values())
        with self._trial_plan(nodes) as plan:
            plan.fill(nominees)
            if not self._suffices(plan):
                return None
        # Nominate no more than before: extra nominees count against the gang's quota, and could
        # take its team past the min that entitles it to the room.
        kept = {*Quorum(self._group).first_wanted(plan.assigned)}
        spare = max(len(plan.assigned.keys() & nominations.keys()) - len(kept), 0)
        kept.update(islice((uid for uid in plan.assigned if uid not in kept), spare))
        return GangDecision(nodes={uid: name for uid, name in plan.assigned.items() if uid in kept})

    def _by_evicting(self) -> GangDecision | None:
        domains = self._capacity.nearest(self._needed, evicting=True)[:_DOMAINS_TRIED]
        plans, packings = [], [False] if self._capacity.uniform else [False, True]
        for nodes in map(self._capacity.nodes_in, domains):
            tries = product(self._orders_to_force(), packings)
            found = (self._evict_from(nodes, order, packed=packed) for order, packed in tries)
            if (plan := next(filter(None, found), None)) is None:
                continue
            plans.append(plan)
            broken = self._groups.broken_by(plan.victims)
            if len(broken) > 1:
                plans += self._plans_around_one_gang(nodes)
            if len(self._members) > _SMALL_GANG and not broken:
                break
        return min(plans, key=self._harm, default=None)

    def _plans_around_one_gang(self, nodes: Nodes) -> list[GangDecision]:
        """Victims chosen member by member can break several gangs where one large one would do."""
        groups, names, priority = self._groups, {node.name for node in nodes}, self._priority
        sizes = {
            group: sum(pod.node_name in names and pod.priority < priority for pod in group.placed())
            for group in groups.by_key.values()
            if group.placed_count
        }
        plans = []
        try:
            for groups.expendable, _ in Counter(sizes).most_common(_GANGS_TRIED):
                plans.append(self._evict_from(nodes, self._order))
        finally:
            groups.expendable = None
        return [plan for plan in plans if plan is not None]

    def _evict_from(
        self, nodes: Nodes, order: list[Member], *, packed: bool = False
    ) -> GangDecision | None:
        with self._trial_plan(nodes, packed=packed) as plan:
            evicting = RoomByEviction(self._cluster, plan, self._weakest)
            plan.force(order, evicting)
            if not (evicting.preemptions and self._suffices(plan)):
                return None
            if len(self._members) <= _SMALL_GANG:
                evicting.spare_needless([m for m in self._members if m.pod.uid in plan.assigned])
            return GangDecision(nodes=plan.assigned, preemptions=evicting.preemptions)

    def _harm(self, plan: GangDecision) -> tuple[int, Loss, int]:
        now, victims = self._members[0].profile.clock(), plan.victims
        budgets = len(Budgets(self._cluster, now, strict=False).breaking(victims))
        return budgets, Losses(self._cluster, self._groups).of(victims), len(victims)

    def _suffices(self, plan: GangPlan) -> bool:
        return not plan.short_by and not self._resources_lacking(plan.nodes)

    def _resources_lacking(self, nodes: Nodes) -> Amounts:
        """Of minResources, what the gang neither has nor could get for members yet to come."""
        if not (rest := untaken(self._group)):
            return {}
        nodes = nodes.where(~nodes.cordoned())
        to_come, promised = (
            placeholder(self._order[0], rest),
            sum(self._promised.values(), Counter[str]()),
        )
        room = Counter({r: obtainable(to_come, nodes, r) for r in rest})
        return rest - (room - promised)

    def _refusal_of_min_resources(self) -> GangDecision | None:
        """A driver must not start on a quota that has no room for its executors."""
        if not (rest := untaken(self._group)):
            return None
        promised = self._promised.get(self._group.key[0], Counter())
        others = ", added to those of gangs that have just started" if promised else ""
        summary = f"it is refused its minResources{others}"
        decision = self._refusal(placeholder(self._order[0], rest + promised), summary)
        # If evicting teammates might lift the refusal, the plan goes on to try that.
        return (
            decision
            if decision and decision.diagnosis and not decision.diagnosis.curable().any()
            else None
        )

    def _refusal(self, member: Member, summary: str) -> GangDecision | None:
        pod, profile = member
        diagnosis = profile.pre_filter(pod, self._cluster.nodes)
        if (refusal := diagnosis.refusal) is None or refusal.reason == UNSCHEDULABLE:
            return None
        blame_holds(profile, pod, diagnosis)
        return GangDecision(
            refusal.reason,
            f"Gang {self._group.name} cannot start: {summary}",
            diagnosis=diagnosis,
            rejectors=diagnosis.rejectors(),
            retry_after=refusal.retry_after,
        )

    def _explain(self, plan: GangPlan) -> GangDecision:
        opening = f"Gang {self._group.name} cannot start{self._naming(plan.nodes)}"
        if not plan.short_by:
            lacking = amounts_text(self._resources_lacking(plan.nodes))
            return GangDecision(
                UNSCHEDULABLE, f"{opening}: its minResources are short by {lacking}"
            )
        left_out = [each for each in self._hardest_first if each.pod.uid not in plan.assigned]
        wanted = plan.still_wanted(each.pod.uid for each in reversed(left_out))
        unplaced = [each for each in left_out if each.pod.uid in wanted] or left_out
        # A refusal that more nodes would not lift, such as a quota's, outranks a lack of room.
        refused = self._first_refused(unplaced, plan.nodes)
        (pod, profile), diagnosis = refused or (unplaced[0], plan.refusals[unplaced[0].pod.uid])
        refusal = diagnosis.refusal
        remedy = find_remedy(profile, pod, diagnosis) if self._seeks_victims else NoRemedy("")
        if isinstance(remedy, Preemption):
            self._eviction_may_help, remedy = True, NoRemedy("")
        blame_holds(profile, pod, diagnosis)
        summary = f"{opening}: it is blocked by {pod.name}"
        if not refused:
            shortfall = total_requests(pod for pod, _ in unplaced)
            del shortfall["pods"]
            count = f"{plan.short_by} of the {self._needed} pod(s)"
            summary += f", and is short of room for {count} it needs"
            summary += f" ({amounts_text(shortfall)})" if shortfall else ""
        return GangDecision(
            refusal.reason if refusal else UNSCHEDULABLE,
            summary,
            blocker=pod,
            diagnosis=diagnosis,
            note=remedy.note,
            rejectors=tuple(dict.fromkeys((*plan.rejectors, *listeners(profile, diagnosis)))),
            retry_after=soonest(refusal.retry_after if refusal else None, remedy.retry_after),
        )

    def _first_refused(
        self, members: list[Member], nodes: Nodes
    ) -> tuple[Member, Diagnosis] | None:
        """Supposing that each found a node."""
        with self._cluster.trial():
            for member in members if nodes else ():
                diagnosis = member.profile.pre_filter(member.pod, nodes)
                if diagnosis.refusal and diagnosis.refusal.reason != UNSCHEDULABLE:
                    return member, diagnosis
                self._cluster.place_on(member.pod, nodes[0].name)
        return None

    def _naming(self, nodes: Nodes) -> str:
        key = self._spec.topology_key
        if not (key and nodes) or len(nodes) == len(self._cluster.nodes):
            return ""
        return f" within one {key} (the nearest is {nodes[0].labels[key]})"
