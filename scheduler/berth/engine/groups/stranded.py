"""Evicts what is left of a gang that cannot run, so that it does not sit on its nodes."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter

from berth.engine.evictions import Evictions
from berth.engine.groups.gang import Gang
from berth.engine.groups.planner import GangPlanner
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.profile import Profile
from berth.model.groups import GroupSpec
from berth.model.pod import Pod
from berth.preemption.budgets import STATUS_LAG_SECONDS, Budgets
from berth.preemption.eviction import VictimRules

_RIVALS_TRIED = 16


class StrandedGangs:
    """It evicts only this scheduler's pods, and only as far as their budgets allow."""

    def __init__(self, state: State, evictions: Evictions, profiles: dict[str, Profile]) -> None:
        self._state = state
        self._evictions = evictions
        self._profiles = profiles

    def release_time(self, gang: Gang, *, lacks_pods: bool) -> float | None:
        """When a gang that Berth broke should next be looked at."""
        group, now, cluster = gang.group, self._state.clock(), self._state.cluster
        if group.broken_at is None or not self._is_evictable(gang):
            gang.awaits_victim = False
            return None
        if gang.awaits_victim:
            gang.release_after = now + gang.spec.timeout_seconds
        # A Job with a podFailurePolicy replaces a pod only once it has ended.
        placed = filter(None, map(cluster.pods.get, group.members))
        gang.awaits_victim = lacks_pods and any(pod.leaving and pod.owner for pod in placed)
        due = self._due(gang)
        return due if due > now else now + STATUS_LAG_SECONDS

    def release_if_due(self, gang: Gang) -> None:
        group, now = gang.group, self._state.clock()
        if group.broken_at is None or not self._is_evictable(gang):
            return
        if gang.awaits_victim or now < self._due(gang):
            return
        gang.release_after = now + STATUS_LAG_SECONDS
        # With nominations, it is only waiting for victims of its own.
        if not any(map(self._state.cluster.holds.node_of, group.able)):
            ours = [pod for pod in group.placed() if pod.scheduler_name in self._profiles]
            protected = self._budgets().breaking(ours)
            cause = (
                f"Released: gang {group.name} has had {group.minimum - group.missing} of its "
                f"minimum of {group.minimum} pods for {now - group.broken_at:.0f}s. "
                f"{gang.broken_by}"
            )
            self._evict([pod for pod in ours if pod.uid not in protected], cause)

    def rivals(self, gang: Gang, others: Iterable[Gang]) -> list[Gang]:
        """The part-placed gangs that are blocked too and would give way to it, the oldest first."""
        if not (gang.group.stranded and self._is_evictable(gang)):
            return []
        later = (
            each for each in others if each.blocked_since is not None and each.rank > gang.rank
        )
        found = (each for each in later if each.group.stranded and self._is_evictable(each))
        return sorted(found, key=attrgetter("rank"))[-_RIVALS_TRIED:]

    def giving_way(
        self,
        planner: GangPlanner,
        gang: Gang,
        member: QueuedPod,
        rivals: list[Gang],
        starts_without: Callable[[Gang, list[Pod]], bool],
    ) -> list[Gang]:
        """As few and as new as would let the gang start, of those that it keeps waiting in turn."""
        chosen = list[Gang]()
        for rival in reversed(rivals if member.profile.at["postFilter"] else []):
            others = _pods_of(each for each in (gang, *rivals) if each is not rival)
            if (
                self._may_go([rival, *chosen], member)
                and starts_without(rival, others)
                and not starts_without(rival, [])
            ):
                chosen.insert(0, rival)
        leaving = [
            pod
            for uid in self._evictions.victims
            if (pod := self._state.cluster.pods.get(uid)) and pod.leaving
        ]
        if not (chosen and planner.starts_without([*leaving, *_pods_of(chosen)])):
            return []
        for rival in list(chosen):
            rest = [each for each in chosen if each is not rival]
            if planner.starts_without([*leaving, *_pods_of(rest)]):
                chosen = rest
        return chosen

    def give_way(self, rivals: list[Gang], gang: Gang, member: QueuedPod) -> None:
        """The plan that chose them may have paused, so they are checked again."""
        if not (rivals and self.rivals(gang, rivals) == rivals and self._may_go(rivals, member)):
            return
        for rival in rivals:
            loser, winner = rival.group, gang.group
            cause = (
                f"Released for {winner.name}: it has {winner.placed_count} of its minimum of "
                f"{winner.minimum} pods, and {loser.name} has {loser.placed_count} of "
                f"{loser.minimum}. Each lacks the other's room"
            )
            rival.release_after = self._state.clock() + STATUS_LAG_SECONDS
            self._evict(list(loser.placed()), cause)

    def _may_go(self, rivals: list[Gang], member: QueuedPod) -> bool:
        pods, rules = _pods_of(rivals), VictimRules(member.profile, member.pod)
        on_node = groupby(sorted(pods, key=attrgetter("node_name")), attrgetter("node_name"))
        return not (
            any(self._state.cluster.holds.node_of(uid) for r in rivals for uid in r.group.able)
            or any(self._state.clock() < rival.release_after for rival in rivals)
            or any(pod.scheduler_name not in self._profiles for pod in pods)
            or any(rules.protected(list(each)) for _, each in on_node)
            or self._budgets().breaking(pods)
        )

    def _due(self, gang: Gang) -> float:
        return max((gang.group.broken_at or 0) + gang.spec.timeout_seconds, gang.release_after)

    def _is_evictable(self, gang: Gang) -> bool:
        spec = gang.group.spec
        return isinstance(spec, GroupSpec) and spec.evict_stranded and gang.group.placed_count > 0

    def _evict(self, pods: list[Pod], cause: str) -> None:
        self._evictions.evict(None, pods, [cause] * len(pods))

    def _budgets(self) -> Budgets:
        return Budgets(self._state.cluster, self._state.clock(), strict=True)


def _pods_of(gangs: Iterable[Gang]) -> list[Pod]:
    return [pod for gang in gangs for pod in gang.group.placed()]
