"""Which pods quotas let a victim search take.

Only a guaranteed pod reclaims, and no victim would be guaranteed if it came straight back. So an
evicted pod cannot answer with an eviction of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from berth import Ints, Nodes, Pod, VictimRule
from berth.model.quantity import Amounts
from berth.model.quotas import Quota
from berth.plugins.quotas.teams import Teams, Use, guaranteed, plus

_Borrows = Callable[[Quota, Pod, Counter[str]], bool]
"""Whether a pod is beyond its team's min, given the team's usage without it."""


class _QuotaRule(VictimRule):
    reason = "node(s) had victims that a team's quota guarantees"

    def __init__(self, teams: Teams, pod: Pod) -> None:
        self._teams = teams
        self._pod = pod
        self._quotas = teams.quotas

    def _staying(self, namespace: str) -> Counter[str]:
        staying = self._teams.staying(namespace)
        return staying - self._siblings if namespace == self._pod.namespace else staying

    @cached_property
    def _siblings(self) -> Counter[str]:
        """What its gang has placed so far. The gang may never start, so that makes no borrowers."""
        group = self._teams.context.group(self._pod)
        return plus({}, group.placed() if group and group.missing > 0 else ())

    @cached_property
    def _with_gang(self) -> Counter[str]:
        return plus(self._siblings + self._teams.rest_of_gang(self._pod), [self._pod])

    def _others(self, *, covered: bool) -> Iterator[Use]:
        """The uses of other teams that their min covers, or those that it does not."""
        for namespace, quota in self._quotas.items():
            if namespace != self._pod.namespace and (uses := self._teams.by_priority(namespace)):
                staying = self._teams.staying(namespace)
                for use in uses:
                    if covered == (
                        bool(quota.problem) or guaranteed(quota, use.resources, staying)
                    ):
                        yield use

    def _beyond_borrowing(self, pods: Sequence[Pod], borrows: _Borrows) -> set[str]:
        by_team = defaultdict(list)
        for pod in reversed(pods):
            if not pod.terminating:
                by_team[pod.namespace].append(pod)
        return {
            pod.uid
            for namespace, members in by_team.items()
            if namespace in self._quotas
            for pod in self._must_stay(namespace, members, borrows)
        }

    def _must_stay(self, namespace: str, pods: list[Pod], borrows: _Borrows) -> Iterator[Pod]:
        """A pod may go only if it, and each pod gone before it, would be a borrower when remade."""
        quota, left = self._quotas[namespace], self._staying(namespace)
        gone: dict[Hashable, Pod] = {}
        for pod in pods:
            going = gone if pod.footprint in gone else gone | {pod.footprint: pod}
            for resource, amount in pod.demand.items():
                left[resource] -= amount
            if not quota.problem and all(borrows(quota, each, left) for each in going.values()):
                gone = going
            else:
                left.update(pod.demand)
                yield pod


class Guarantees(_QuotaRule):
    """In any search, a guaranteed pod may be evicted only for a guaranteed pod of its team."""

    def __init__(self, teams: Teams, pod: Pod, excess: Amounts) -> None:
        """`excess` is how far past its max the pod would take the team."""
        super().__init__(teams, pod)
        self._excess = excess
        self._covered = list(self._others(covered=True))

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        teams = self._teams
        evictable = evictable - teams.on_nodes(self._covered, nodes, resource, below_priority)
        own = teams.by_priority(self._pod.namespace)
        for lacking, amount in self._excess.items():
            evictable = evictable * (teams.on_nodes(own, nodes, lacking, below_priority) >= amount)
        return evictable

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        namespace = self._pod.namespace
        teammates = [pod for pod in pods if pod.namespace == namespace and not pod.terminating]
        if self._guaranteed_in_place_of(teammates):
            pods = [pod for pod in pods if pod.namespace != namespace]
        return self._last_covered(teammates) | self._beyond_borrowing(pods, _is_not_guaranteed)

    def _last_covered(self, teammates: list[Pod]) -> set[str]:
        """The last pod that min would cover, were it the team's only one on the node.

        Without it another team could take the whole node, its replacement would reclaim that,
        the larger teammates would move in beside it, and so on without end.
        """
        if not teammates or self._pod.namespace not in self._quotas:
            return set()
        covered = self._teams.covered_on(teammates[0].node_name, [self._pod])
        going = [pod.uid for pod in teammates if pod.uid in covered]
        return set(going[:1]) if len(going) == len(covered) else set()

    def _guaranteed_in_place_of(self, teammates: list[Pod]) -> bool:
        """Only then may the pod evict them. Otherwise their replacements could reclaim its room."""
        quota = self._quotas.get(self._pod.namespace)
        if quota is None or not teammates:
            return False
        beside = self._staying(self._pod.namespace) + self._with_gang
        usage = beside - plus({}, teammates)
        # A victim must not come back with a right to reclaim that the pod itself did not have.
        gains_right = not guaranteed(quota, self._pod.demand, beside) and any(
            guaranteed(quota, each.demand, plus(usage, [each])) for each in teammates
        )
        return guaranteed(quota, self._pod.demand, usage) and not gains_right


class Borrowers(_QuotaRule):
    """Narrows a reclaim to the teams that have borrowed what the pod is owed."""

    def __init__(self, teams: Teams, pod: Pod, nodes: Nodes) -> None:
        super().__init__(teams, pod)
        self._lent = [*teams.by_priority(""), *self._others(covered=False)]
        self._nodes = nodes
        self._short_of = {
            resource: nodes.available(resource, pod.priority) < pod.amount(resource)
            for resource in self._quotas[pod.namespace].min
            if pod.amount(resource)
        }

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        return np.minimum(
            evictable, self._teams.on_nodes(self._lent, nodes, resource, below_priority)
        )

    def protected(self, pods: Sequence[Pod]) -> set[str]:
        if not pods:
            return set()
        position = self._nodes.position(pods[0].node_name)
        # If the node lacks no resource, as when a port is taken, any borrowed resource counts.
        owed = [r for r, short in self._short_of.items() if short[position]] or self._short_of

        def borrows(quota: Quota, pod: Pod, usage: Counter[str]) -> bool:
            return any((n := pod.amount(r)) and usage[r] + n > quota.min.get(r, 0) for r in owed)

        return self._beyond_borrowing(pods, borrows)


def _is_not_guaranteed(quota: Quota, pod: Pod, usage: Counter[str]) -> bool:
    demand = pod.demand
    within = [usage[r] + demand[r] <= least for r, least in quota.min.items() if r in demand]
    return not (within and all(within))
