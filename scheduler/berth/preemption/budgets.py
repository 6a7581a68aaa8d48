"""PodDisruptionBudgets, as preemption reads them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

from berth.cache.cluster import ClusterCache
from berth.cache.index import Index
from berth.cache.journal import Restore
from berth.model.kinds import DISRUPTION_BUDGETS
from berth.model.pod import Pod
from berth.model.topology import PodSelector
from berth.model.workloads import DisruptionBudget

STATUS_LAG_SECONDS = 30.0
"""How long a budget's status may take to reflect an eviction."""


_SELECTORS: Index[tuple[PodSelector, str]] = Index(
    lambda each: [(PodSelector.of(each.selector, each.metadata.namespace), each.metadata.name)],
    kinds=(DISRUPTION_BUDGETS,),
    selector=itemgetter(0),
)


def budgets_of(cluster: ClusterCache, pod: Pod) -> list[DisruptionBudget]:
    names = (name for _, name in cluster.counts(_SELECTORS).selecting(pod))
    return [cluster.get(DISRUPTION_BUDGETS, name, pod.namespace) for name in names]


class Budgets:
    """The budgets at one moment.

    kube-scheduler treats them as a preference, and reads an empty selector as matching nothing.
    `strict` reads them as the Eviction API does, and remembers evictions not yet in their status.
    """

    def __init__(self, cluster: ClusterCache, now: float, *, strict: bool) -> None:
        self.strict = strict
        self._cluster = cluster
        self._left: dict[str, tuple[int, float]] = cluster.shared.setdefault(Budgets, {})
        """By UID, what our own recent evictions left of each budget, and when that expires."""
        self._now = now

    def breaking(self, pods: Iterable[Pod]) -> set[str]:
        """The UIDs of the pods that would overdraw a budget, were all evicted in this order."""
        if not self._cluster.objects(DISRUPTION_BUDGETS).by_uid:
            return set()
        charged: Counter[str] = Counter()
        breaking = set()
        for pod in pods:
            for budget in self._covering(pod):
                charged[budget.metadata.uid] += 1
                if charged[budget.metadata.uid] > self._allowed(budget):
                    breaking.add(pod.uid)
        return breaking

    def spend(self, victims: Iterable[Pod]) -> None:
        """Count evictions until the budgets' status shows them. A trial takes this back."""
        for uid in [uid for uid, (_, expiry) in self._left.items() if expiry <= self._now]:
            del self._left[uid]
        for budget in chain.from_iterable(map(self._covering, victims)):
            uid, left = budget.metadata.uid, self._allowed(budget) - 1
            before = self._set_left(uid, (left, self._now + STATUS_LAG_SECONDS))
            self._cluster.on_undo(Restore(self._set_left, uid, before))

    def _set_left(self, uid: str, left: tuple[int, float]) -> tuple[int, float]:
        before, self._left[uid] = self._left.get(uid, (0, 0.0)), left
        return before

    def _allowed(self, budget: DisruptionBudget) -> int:
        allowed = budget.status.disruptions_allowed
        left, expiry = self._left.get(budget.metadata.uid, (allowed, 0.0))
        return min(allowed, left) if self.strict and self._now < expiry else allowed

    def _covering(self, pod: Pod) -> Iterator[DisruptionBudget]:
        for budget in budgets_of(self._cluster, pod):
            if pod.name in budget.status.disrupted_pods:
                continue
            if not pod.terminating if self.strict else pod.labels and budget.selector.requirements:
                yield budget
