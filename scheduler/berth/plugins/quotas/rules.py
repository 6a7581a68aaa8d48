"""Which pods quotas let a victim search take.

Only a guaranteed pod reclaims, and no victim would be guaranteed if it came straight back. So an
evicted pod cannot answer with an eviction of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property

from berth import Nodes, Pod, VictimRule
from berth.model.quotas import Quota, without_model
from berth.plugins.quotas.teams import Teams, guaranteed, plus

_Borrows = Callable[[Quota, Pod, Counter[str]], bool]
"""Whether a pod is beyond its team's min, given the team's usage without it."""


class _QuotaRule(VictimRule):
    reason = "node(s) had victims that a team's quota guarantees"

    def __init__(self, teams: Teams, pod: Pod) -> None:
        self._teams = teams
        self._pod = pod

    def _beyond_borrowing(self, pods: Sequence[Pod], borrows: _Borrows) -> set[str]:
        """Of the teams that the pod is not part of."""
        teams, by_team = self._teams, defaultdict(list)
        own = teams.of(self._pod)
        for pod in reversed(pods):
            for team in () if pod.terminating else teams.of(pod):
                if team not in own:
                    by_team[team].append(teams.counted(pod))

        def may_go(quota: Quota, pod: Pod, left: Counter[str]) -> bool:
            above_floor = all(left[r] >= least for r, least in quota.floor.items() if pod.amount(r))
            return quota.reclaimable and above_floor and borrows(quota, pod, left)

        return {
            pod.uid
            for team, members in by_team.items()
            for pod in self._must_stay(team, teams.staying(team), members, may_go)
        }

    def _must_stay(
        self, team: str, left: Counter[str], pods: list[Pod], borrows: _Borrows
    ) -> Iterator[Pod]:
        """A pod may go only if it, and each pod gone before it, would be a borrower when remade."""
        quota = self._teams.quotas[team]
        gone: dict[Hashable, Pod] = {}
        for pod in pods:
            going = gone if pod.footprint in gone else gone | {pod.footprint: pod}
            for resource, amount in pod.demand.items():
                left[resource] -= amount
            if not quota.problem and all(borrows(quota, each, left) for each in going.values()):
                gone = going
            else:
                left.update(pod.demand)
                self._teams.note_protection(team)
                yield pod


class Guarantees(_QuotaRule):
    """In any search, a guaranteed pod may be evicted only for a guaranteed pod of its team."""

    def __init__(self, teams: Teams, pod: Pod) -> None:
        super().__init__(teams, pod)
        self._rest_of_gang: dict[str, Counter[str]] = {}

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        teams = self._teams
        protected = self._beyond_borrowing(pods, _is_not_guaranteed)
        team = teams.guarantor(self._pod)
        staying = (pod for pod in pods if team and not pod.terminating)
        if teammates := [teams.counted(pod) for pod in staying if teams.guarantor(pod) == team]:
            usage = teams.staying(team) - self._siblings
            if not self._guaranteed_in_place_of(team, usage, teammates):
                teams.note_protection(team)
                kept = self._must_stay(team, usage, teammates[::-1], _is_not_guaranteed)
                protected.update(pod.uid for pod in kept)
            protected |= self._last_covered(team, teammates)
        return protected

    @cached_property
    def _siblings(self) -> Counter[str]:
        """What its gang has placed so far. The gang may never start, so that makes no borrowers."""
        group = self._teams.context.group(self._pod)
        placed = group.placed() if group and group.missing > 0 else ()
        return plus({}, map(self._teams.counted, placed))

    def _last_covered(self, team: str, teammates: list[Pod]) -> set[str]:
        """The last pod that min would cover, were it the team's only one on the node.

        Without it another team could take the whole node, its replacement would reclaim that,
        the larger teammates would move in beside it, and so on without end.
        """
        covered = self._teams.covered_on(team, teammates[0].node_name, [self._pod])
        going = [pod.uid for pod in teammates if pod.uid in covered]
        return set(going[:1]) if len(going) == len(covered) else set()

    def _guaranteed_in_place_of(self, team: str, usage: Counter[str], teammates: list[Pod]) -> bool:
        """Only then may the pod evict them. Otherwise their replacements could reclaim its room."""
        quota, pod = self._teams.quotas[team], self._pod
        if team not in self._rest_of_gang:
            self._rest_of_gang[team] = self._teams.rest_of_gang(team, pod)
        pod = self._teams.counted(pod, teammates[0].node_name)
        beside = plus(usage + self._siblings + self._rest_of_gang[team], [pod])
        instead = beside - plus({}, teammates)
        # A victim must not come back with a right to reclaim that the pod itself did not have.
        gains_right = not guaranteed(quota, pod.demand, beside) and any(
            guaranteed(quota, each.demand, plus(instead, [each])) for each in teammates
        )
        return guaranteed(quota, pod.demand, instead) and not gains_right


class Borrowers(_QuotaRule):
    """Narrows a reclaim to the teams that have borrowed what the pod is owed."""

    def __init__(
        self, teams: Teams, pod: Pod, nodes: Nodes, owed_on: Callable[[str], Collection[str]]
    ) -> None:
        """`owed_on` gives the resources that a min covers for the pod, on the node of that name."""
        super().__init__(teams, pod)
        self._nodes = nodes
        self._owed_on = owed_on
        self._short_of = {r: nodes.available(r, pod.priority) < n for r, n in pod.demand.items()}

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        if not pods:
            return set()
        at, covered = self._nodes.position(pods[0].node_name), self._owed_on(pods[0].node_name)
        # If the node lacks no resource, as when a port is taken, any borrowed resource counts.
        owed = [r for r in covered if self._short_of[without_model(r)][at]] or covered

        def borrows(quota: Quota, pod: Pod, usage: Counter[str]) -> bool:
            return any((n := pod.amount(r)) and usage[r] + n > quota.min.get(r, 0) for r in owed)

        return self._beyond_borrowing(pods, borrows)


def _is_not_guaranteed(quota: Quota, pod: Pod, usage: Counter[str]) -> bool:
    demand = pod.demand
    within = [usage[r] + demand[r] <= least for r, least in quota.min.items() if r in demand]
    return not (within and all(within))
