"""Two ways to make room for a member in a trial: evicting pods, or supposing them finished."""

import dataclasses
from collections.abc import Iterable
from itertools import islice
from random import Random
from typing import cast

import numpy as np
from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.groups.capacity import needs_of
from berth.engine.groups.decision import Member
from berth.engine.groups.min_resources import cannot_finish
from berth.engine.groups.plan import GangPlan
from berth.engine.preemption import find_remedy
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group, Groups
from berth.framework.verdicts import Preemption
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.preemption.budgets import Budgets
from berth.preemption.victims import fits_without

_NODES_SEARCHED_PER_GANG = 10_000
_MIN_NODES_SEARCHED = 8

_TIED_TO_NODE = ("DaemonSet", "Node")
LASTING_OWNERS = (
    (*_TIED_TO_NODE, "ReplicaSet", "StatefulSet", "ReplicationController"),
    _TIED_TO_NODE,
)
"""The kinds whose pods are not waited for. Waiting for a service to end is the last resort."""


class RoomByEviction:
    """Asks the profile's postFilter plugins, as a single pod would."""

    def __init__(self, cluster: ClusterCache, plan: GangPlan, weakest: int) -> None:
        self.preemptions: dict[str, Preemption] = {}
        self._cluster = cluster
        self._plan = plan
        self._weakest = weakest
        self._sample_size = max(_NODES_SEARCHED_PER_GANG // plan.short_by, _MIN_NODES_SEARCHED)
        self._random = Random(0)
        self._last_hurt: Group | None = None
        """The latest victim's gang. Its other pods are cheap once it is broken."""

    def __call__(self, member: Member, diagnosis: Diagnosis) -> str | None:
        pod, profile = member
        # A victim that outranked the weakest member would come back and break the gang.
        if pod.priority > self._weakest + 1:
            member = Member(pod := replace(pod, priority=self._weakest + 1), profile)
        remedy = None
        if (sample := self._sample(diagnosis)) is not None:
            remedy = find_remedy(profile, pod, self._plan.decide(member, sample).diagnosis)
        if not isinstance(remedy, Preemption):
            remedy = find_remedy(profile, pod, diagnosis)
        groups = profile.groups
        if not isinstance(remedy, Preemption) or groups.of(pod) in map(groups.of, remedy.victims):
            return None
        self._evict(member, remedy)
        return remedy.node_name

    def keep(self, member: Member, earlier: Preemption) -> bool:
        """Place the member by an earlier plan, if its victims may still go and are still enough."""
        cluster = self._cluster
        victims = tuple(cluster.pods[v.uid] for v in earlier.victims if v.uid in cluster.pods)
        if earlier.still_allowed and not earlier.still_allowed(victims):
            return False
        for victim in victims:
            cluster.remove(victim.uid)
        if self._plan.keep(member, earlier.node_name):
            self._evict(member, dataclasses.replace(earlier, victims=victims))
            return True
        for victim in victims:
            cluster.place(victim)
        return False

    def _evict(self, member: Member, plan: Preemption) -> None:
        Budgets(self._cluster, member.profile.clock(), strict=True).spend(plan.victims)
        self.preemptions[member.pod.uid] = plan
        for victim in plan.victims:
            self._last_hurt = member.profile.groups.of(victim) or self._last_hurt
            if victim.uid in self._cluster.pods:
                self._cluster.remove(victim.uid)

    def spare_needless(self, members: list[Member]) -> None:
        """A later member's victim can free the room for which an earlier one's was chosen."""
        cluster, nodes, homes = self._cluster, self._plan.nodes, self._plan.assigned

        def still_fits(member: Member) -> bool:
            node = nodes.only(cast(int, nodes.position(homes[member.pod.uid])))
            return fits_without(member.profile, member.pod, node, [member.pod])

        for uid, plan in list(self.preemptions.items()):
            needed = []
            for victim in plan.victims:
                members[0].profile.slicer.checkpoint()
                cluster.place(victim)
                if not all(map(still_fits, members)):
                    cluster.remove(victim.uid)
                    needed.append(victim)
            self.preemptions[uid] = dataclasses.replace(plan, victims=tuple(needed))

    def _sample(self, diagnosis: Diagnosis) -> Nodes | None:
        """A full search for each member of a large gang would stall the scheduler."""
        curable, size = diagnosis.nodes.where(diagnosis.curable()), self._sample_size
        if len(curable) <= size:
            return None
        chosen = curable.mask(False)
        chosen[self._random.sample(range(len(curable)), size)] = True
        if self._last_hurt is not None:
            homes = (pod.node_name for pod in islice(self._last_hurt.placed(), size))
            chosen |= np.isin(curable.rows, [self._cluster.table.row_of[name] for name in homes])
        return curable.where(chosen)


class RoomByWaiting:
    """Picks the node on which least has to finish, so that each new plan is no further off."""

    def __init__(
        self, cluster: ClusterCache, groups: Groups, group: Group, lasting: tuple[str, ...]
    ) -> None:
        self._cluster = cluster
        self._group = group
        self._groups = groups
        self._lasting = lasting
        self._blocked = set(filter(cannot_finish, groups.by_key.values()))
        self._hopeless: dict[object, set[int]] = {}
        """By footprint, the positions of the nodes on which waiting cannot give enough room."""

    def __call__(self, member: Member, diagnosis: Diagnosis) -> str | None:
        if diagnosis.refusal is not None:
            return None
        pod, nodes = member.pod, diagnosis.nodes
        lacking = {
            resource: np.maximum(amount - nodes.available(resource, pod.priority), 0)
            for resource, amount in needs_of(member).items()
        }
        distance = np.sum([lacking[r] / pod.amount(r) for r in lacking], axis=0)
        hopeless = self._hopeless.setdefault(pod.footprint, set())
        distance[~diagnosis.curable()] = distance[list(hopeless)] = np.inf
        while len(distance) and distance[position := int(distance.argmin())] < np.inf:
            member.profile.slicer.checkpoint()
            distance[position] = np.inf
            node = nodes.only(position)
            ending = [each for each in self._cluster.pods_on(node[0].name) if self.may_end(each)]
            ending.sort(key=lambda each: (not each.terminating, each.uid))
            fewest, enough = covering(ending, {r: int(n[position]) for r, n in lacking.items()})
            if not enough:
                hopeless.add(position)
                continue
            for leaving in (fewest, ending):
                if fits_without(member.profile, pod, node, leaving):
                    for other in leaving:
                        self._cluster.remove(other.uid)
                    return node[0].name
        return None

    def may_end(self, pod: Pod) -> bool:
        """Whether the pod may end of its own accord. Not if its gang itself waits for room."""
        group = self._groups.of(pod)
        lasts = pod.owner is not None and pod.owner.kind in self._lasting
        return pod.leaving or not (
            pod.stuck or lasts or group is self._group or group in self._blocked
        )


def covering(pods: Iterable[Pod], lacking: Amounts) -> tuple[list[Pod], bool]:
    """The first of `pods` that help to free what is lacking, and whether they free it all."""
    chosen, lacking = [], {resource: n for resource, n in lacking.items() if n > 0}
    for pod in pods if lacking else ():
        if any(map(pod.amount, lacking)):
            chosen.append(pod)
            lacking = {r: n - pod.amount(r) for r, n in lacking.items() if n > pod.amount(r)}
            if not lacking:
                break
    return chosen, not lacking
