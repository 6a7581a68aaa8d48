"""The decision for a whole gang. It changes nothing."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from random import Random

from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.groups.capacity import DomainCapacity
from berth.engine.groups.decision import GangDecision, Member, amounts_text, soonest, total_requests
from berth.engine.groups.making_room import LASTING_OWNERS, RoomByEviction, RoomByWaiting
from berth.engine.groups.min_resources import obtainable, placeholder, placeholders, untaken
from berth.engine.groups.plan import GangPlan, trial_plan
from berth.engine.preemption import find_remedy
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group
from berth.framework.verdicts import UNSCHEDULABLE, NoRemedy
from berth.model.groups import GroupSpec
from berth.model.pod import Pod
from berth.model.quantity import Amounts

_SMALL_GANG = 32
"""Up to this size, a try is cheap enough for long shots."""
_SHUFFLES = 12
_DOMAINS_TRIED = 8
_GANGS_TRIED = 3


class GangPlanner:
    """Use it in a trial, with the gang's own holds released.

    `promised` is, by namespace, what other gangs have yet to take up of their minResources.
    """

    def __init__(
        self,
        cluster: ClusterCache,
        group: Group,
        spec: GroupSpec,
        members: list[Member],
        promised: dict[str, Counter[str]],
    ) -> None:
        self._cluster = cluster
        self._group = group
        self._groups = members[0].profile.groups
        self._spec = spec
        self._members = members
        self._promised = promised
        self._needed = group.missing
        self._priority = max(pod.priority for pod, _ in members)
        self._capacity = DomainCapacity(cluster, members, spec.topology_key)
        self._order = self._capacity.hardest_first()
        # Evictions are planned if they would help the first member that does not fit. That test
        # covers one member in one domain, so gangs with several domains or few members skip it.
        self._eviction_may_help = bool(spec.topology_key) or (
            len(members) <= _SMALL_GANG and self._outranks_any_pod()
        )

    def plan(self, nominations: dict[str, str], *, may_evict: bool) -> GangDecision:
        """`nominations` has the nodes that an earlier preemption gave the members, by UID."""
        if refused := self._refusal_of_min_resources():
            return refused
        decision = self._as_things_are()
        if decision.starts:
            return decision
        with self._cluster.trial():
            later = self._once_victims_leave(nominations)
            if later is None and may_evict and self._eviction_may_help:
                later = self._by_evicting()
        if later is not None:
            later.reason, later.blocker = UNSCHEDULABLE, decision.blocker
            later.summary, later.prelude = decision.summary, decision.prelude
            later.rejectors = decision.rejectors
        return later or decision

    def room_to_hold(self) -> list[Pod]:
        """The members, on the nodes that are nearest to having room. Empty if none ever will."""
        rest = untaken(self._group)
        rest -= total_requests(pod for pod, _ in self._members)
        order = self._order + placeholders(self._capacity.largest_first()[0], rest)
        needed = self._needed + len(order) - len(self._order)
        domains = self._capacity.nearest(self._needed)[:_DOMAINS_TRIED]
        for lasting, domain in product(LASTING_OWNERS, domains):
            waiting = RoomByWaiting(self._cluster, self._groups, self._group, lasting)
            nodes = self._capacity.nodes_in(domain)
            with trial_plan(self._cluster, nodes, needed, packed=True) as plan:
                plan.force(order, waiting)
                if not plan.short_by:
                    return [self._cluster.pods[uid] for uid in plan.assigned]
        return []

    def _outranks_any_pod(self) -> bool:
        return bool(self._cluster.nodes.requested_below("pods", self._priority).any())

    def _as_things_are(self) -> GangDecision:
        best: tuple[int, GangDecision] | None = None
        for nodes, order, packed in self._tries():
            with trial_plan(self._cluster, nodes, self._needed, packed=packed) as plan:
                plan.fill(order)
                if self._suffices(plan):
                    return GangDecision(nodes=plan.assigned, stateful=plan.stateful)
                if best is None or plan.short_by < best[0]:
                    best = (plan.short_by, self._explain(plan))
        assert best is not None
        return best[1]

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
        if largest_first != self._order:
            yield largest_first
        yield largest_first[::-1]
        if len(largest_first) <= _SMALL_GANG:
            random = Random(0)
            yield from (random.sample(largest_first, len(largest_first)) for _ in range(_SHUFFLES))

    def _affinity_domains(self) -> Iterator[Nodes]:
        """Required affinity ties members to the first one's domain, which may be too small."""
        keys = {term.topology_key for pod, _ in self._members for term in pod.affinity.required}
        for key in sorted(keys):
            capacity = DomainCapacity(self._cluster, self._members, key)
            yield from map(capacity.nodes_in, capacity.tightest(self._needed)[:_DOMAINS_TRIED])

    def _once_victims_leave(self, nominations: dict[str, str]) -> GangDecision | None:
        """Leaves the trial without the pods that are terminating on nominated nodes."""
        cluster = self._cluster
        nearby = (pod for name in set(nominations.values()) for pod in cluster.pods_on(name))
        leaving = [pod for pod in nearby if pod.terminating]
        if not leaving:
            return None
        for pod in leaving:
            cluster.remove(pod.uid)
        nominees = [
            Member(replace(pod, nominated_node=nominations.get(pod.uid, "")), profile)
            for pod, profile in sorted(self._order, key=lambda m: m.pod.uid not in nominations)
        ]
        nodes = self._capacity.around(leaving[0].node_name)
        with trial_plan(cluster, nodes, self._needed) as plan:
            plan.fill(nominees)
            if not self._suffices(plan):
                return None
        # Nominate no more than before: extra nominees count against the gang's quota, and could
        # take its team past the min that entitles it to the room.
        count = max(self._needed, len(plan.assigned.keys() & nominations.keys()))
        return GangDecision(nodes=dict(islice(plan.assigned.items(), count)))

    def _by_evicting(self) -> GangDecision | None:
        domains = self._capacity.nearest(self._needed, evicting=True)[:_DOMAINS_TRIED]
        plans = []
        for nodes in map(self._capacity.nodes_in, domains):
            plan = self._evict_from(nodes) or self._evict_from(nodes, packed=True)
            if plan is None:
                continue
            plans.append(plan)
            if self._harm(plan)[0] > 1:
                plans += self._plans_around_one_gang(nodes)
            if len(self._members) > _SMALL_GANG and not self._harm(plan)[0]:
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
                plans.append(self._evict_from(nodes))
        finally:
            groups.expendable = None
        return [plan for plan in plans if plan is not None]

    def _evict_from(self, nodes: Nodes, *, packed: bool = False) -> GangDecision | None:
        if packed and self._capacity.uniform:
            return None
        with trial_plan(self._cluster, nodes, self._needed, packed=packed) as plan:
            evicting = RoomByEviction(self._cluster, plan)
            plan.force(self._order, evicting)
            if not (evicting.preemptions and self._suffices(plan)):
                return None
            return GangDecision(nodes=plan.assigned, preemptions=evicting.preemptions)

    def _harm(self, plan: GangDecision) -> tuple[int, int, int]:
        victims = plan.victims
        broken = self._groups.broken_by(victims)
        return len(broken), max((pod.priority for pod in victims), default=0), len(victims)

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
        pod, profile = placeholder(self._order[0], rest + promised)
        diagnosis = profile.pre_filter(pod, self._cluster.nodes)
        refusal = diagnosis.refusal
        if refusal is None or refusal.reason == UNSCHEDULABLE or not refusal.final:
            return None
        others = ", added to those of gangs that have just started" if promised else ""
        return GangDecision(
            refusal.reason,
            f"Gang {self._group.name} cannot start: it is refused its minResources{others}",
            _sentence(diagnosis),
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
        unplaced = plan.left_out[-plan.short_by :]
        blocker, diagnosis = self._blame(plan, unplaced)
        refusal = diagnosis.refusal
        remedy = find_remedy(blocker.profile, blocker.pod, diagnosis)
        self._eviction_may_help |= not isinstance(remedy, NoRemedy)
        shortfall = total_requests(pod for pod, _ in unplaced)
        del shortfall["pods"]
        message = (
            f"{opening}: it is blocked by "
            f"{blocker.pod.name}, and is short of room for {plan.short_by} of the "
            f"{self._needed} pod(s) it needs"
        )
        plugins = (*plan.rejectors, *diagnosis.rejectors(), *blocker.profile.at["postFilter"])
        return GangDecision(
            refusal.reason if refusal else UNSCHEDULABLE,
            f"{message} ({amounts_text(shortfall)})" if shortfall else message,
            _sentence(diagnosis),
            blocker=blocker.pod,
            rejectors=tuple(dict.fromkeys(plugins)),
            retry_after=soonest(
                refusal.retry_after if refusal else None,
                remedy.retry_after if isinstance(remedy, NoRemedy) else None,
            ),
        )

    def _blame(self, plan: GangPlan, unplaced: list[Member]) -> tuple[Member, Diagnosis]:
        """A refusal that more nodes would not lift, such as a quota's, outranks a lack of room."""
        with self._cluster.trial():
            for member in unplaced if plan.nodes else ():
                diagnosis = member.profile.pre_filter(member.pod, plan.nodes)
                if diagnosis.refusal and diagnosis.refusal.reason != UNSCHEDULABLE:
                    return member, diagnosis
                self._cluster.place_on(member.pod, plan.nodes[0].name)
        return unplaced[0], plan.refusals[unplaced[0].pod.uid]

    def _naming(self, nodes: Nodes) -> str:
        key = self._spec.topology_key
        if not (key and nodes) or len(nodes) == len(self._cluster.nodes):
            return ""
        return f" within one {key} (the nearest is {nodes[0].labels[key]})"


def _sentence(diagnosis: Diagnosis) -> str:
    return f"{diagnosis.message().removesuffix('.')}."
