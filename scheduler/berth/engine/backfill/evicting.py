"""Evicts the backfill that stands in a job's reserved room, once nothing else does."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from berth.cache.arrays import Ints
from berth.cache.nodes import Nodes
from berth.framework.diagnosis import Diagnosis
from berth.framework.plugin import VictimRule
from berth.framework.profile import Profile
from berth.framework.verdicts import Preemption
from berth.model.pod import SYSTEM_PRIORITY, Pod
from berth.preemption.victims import find_victims


def evict_backfill(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> Preemption | None:
    by_job, group = profile.queues.backfill_to_evict, profile.groups.of(pod)
    backfill = by_job.get(pod.uid) or by_job.get(group.name if group else "")
    victims = [profile.cluster.pods[v.uid] for v in backfill or () if v.uid in profile.cluster.pods]
    if not (victims and diagnosis.nodes):
        return None
    uids = {victim.uid for victim in victims}
    found = find_victims(
        profile.guard,
        pod,
        diagnosis,
        below_priority=SYSTEM_PRIORITY,
        may_evict=lambda victim: victim.terminating or victim.uid in uids,
        rule=_OnNodes({victim.node_name for victim in victims}),
    )
    return replace(found, describe=_cause) if isinstance(found, Preemption) else None


class _OnNodes(VictimRule):
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def protected(self, pods: Sequence[Pod]) -> Collection[str]:
        return ()

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        return evictable * nodes.named(self._names)


def _cause(job: str, victim: Pod) -> str:
    return f"Backfill ended for {job}: the room on {victim.node_name} was reserved for that job"
