"""Makes room for a member in a trial, by evicting pods."""

import dataclasses
from itertools import islice
from random import Random
from typing import cast

import numpy as np
from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.groups.decision import Member
from berth.engine.groups.plan import GangPlan
from berth.engine.preemption import find_remedy
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group
from berth.framework.verdicts import Preemption
from berth.preemption.budgets import Budgets
from berth.preemption.victims import fits_without

_NODES_SEARCHED_PER_GANG = 10_000
_MIN_NODES_SEARCHED = 8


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

        def fit_anew(together: list[Member]) -> bool:
            """The plan may have given them the very devices of the victim that is back."""
            with cluster.trial():
                for pod, _ in together:
                    cluster.remove(pod.uid)
                for member in together:
                    if not still_fits(member):
                        return False
                    cluster.place_on(member.pod, homes[member.pod.uid])
            return True

        with_devices = [member for member in members if member.pod.extra]
        for uid, plan in list(self.preemptions.items()):
            needed = []
            for victim in plan.victims:
                members[0].profile.slicer.checkpoint()
                cluster.place(victim)
                if not (all(map(still_fits, members)) and fit_anew(with_devices)):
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
