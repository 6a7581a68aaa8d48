"""Each namespace's quota and what it uses."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from berth import Context, Index, Ints, Nodes, Pod
from berth.model.kinds import ELASTIC_QUOTAS
from berth.model.quantity import Amounts
from berth.model.quotas import ElasticQuota, Quota, parse_quota


class Use(NamedTuple):
    """What one namespace's pods request of one resource."""

    view: str
    """One of "staying", "leaving", "stuck" or "by priority"; the last is by kind of pod too."""
    namespace: str
    resource: str
    priority: int = 0
    resources: tuple[str, ...] = ()


def _uses(pod: Pod) -> dict[Use, int]:
    namespace, demand = pod.namespace, pod.demand
    view = "stuck" if pod.stuck else "leaving" if pod.terminating else "staying"
    uses = {Use(view, namespace, resource): amount for resource, amount in demand.items()}
    if pod.stuck:
        return uses
    owner, resources = ("", ()) if pod.terminating else (namespace, tuple(demand))
    return uses | {
        Use("by priority", owner, r, pod.priority, resources): n for r, n in demand.items()
    }


class Teams:
    usage: Index[Use] = Index(_uses, group=itemgetter(0, 1), lazy=True)
    """Lazy, so that a cluster with no quota does not pay for it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.quotas: dict[str, Quota] = {}
        """By namespace."""
        self._objects: dict[str, dict[str, ElasticQuota]] = defaultdict(dict)
        context.subscribe(ELASTIC_QUOTAS, self._quota_changed)

    def staying(self, namespace: str) -> Counter[str]:
        """Its use without terminating pods."""
        return self.total("staying", namespace)

    def used(self, namespace: str) -> Counter[str]:
        return (
            self.staying(namespace)
            + self.total("leaving", namespace)
            + self.total("stuck", namespace)
        )

    def lasting(self, pod: Pod) -> Counter[str]:
        """What counts against the pod toward max, and is not about to be freed."""
        staying, stuck = self.staying(pod.namespace), self.total("stuck", pod.namespace)
        return staying + stuck + self.held_against(pod)

    def held_against(self, pod: Pod) -> Counter[str]:
        """What is held for the pod's teammates, of the resources that it requests."""
        uses = (Use("staying", pod.namespace, resource) for resource in pod.demand)
        return Counter({u.resource: self.usage.total(u, pod) - self.usage.total(u) for u in uses})

    def covered_on(self, node_name: str, newcomers: Sequence[Pod]) -> set[str]:
        """The UIDs of the pods that min would cover, each as its team's only one on the node.

        They are from `newcomers`, which are all of one team, and that team's pods on the node.
        """
        namespace = newcomers[0].namespace
        on_node = self.context.pods_on(node_name)
        here = [pod for pod in on_node if pod.namespace == namespace and not pod.terminating]
        quota, elsewhere = self.quotas[namespace], self.staying(namespace) - plus({}, here)
        return {
            pod.uid
            for pod in (*newcomers, *here)
            if guaranteed(quota, pod.demand, plus(elsewhere, [pod]))
        }

    def rest_of_gang(self, pod: Pod) -> Counter[str]:
        """The most that the members still to be placed after this one could add."""
        rest: Counter[str] = Counter()
        if (group := self.context.group(pod)) and group.missing > 1:
            to_come = [each for each in group.pending() if each.uid != pod.uid]
            for resource in self.quotas[pod.namespace].min:
                amounts = [each.amount(resource) for each in to_come]
                rest[resource] = sum(heapq.nlargest(group.missing - 1, amounts))
        return rest

    def total(self, view: str, namespace: str) -> Counter[str]:
        uses = self.usage.keys((view, namespace))
        return Counter({use.resource: self.usage.total(use) for use in uses})

    def by_priority(self, namespace: str) -> list[Use]:
        """The empty name stands for the terminating pods of all namespaces."""
        return self.usage.keys(("by priority", namespace))

    def has_pods_below(self, namespace: str, priority: int) -> bool:
        return any(use.priority < priority for use in self.by_priority(namespace))

    def on_nodes(
        self, uses: Iterable[Use], nodes: Nodes, resource: str, below_priority: int
    ) -> Ints | int:
        wanted = (use for use in uses if use.resource == resource and use.priority < below_priority)
        return sum(self.usage.count(use, nodes) for use in wanted)

    def _quota_changed(self, old: Any, new: Any) -> None:
        meta = (new or old).metadata
        objects = self._objects[meta.namespace]
        if new is None:
            del objects[meta.name]
        else:
            objects[meta.name] = new
        if objects:
            self.quotas[meta.namespace] = parse_quota(objects.values())
            self.used(meta.namespace)  # This starts the index, so that no pod's attempt has to.
        else:
            del self.quotas[meta.namespace], self._objects[meta.namespace]


def plus(amounts: Amounts, pods: Iterable[Pod]) -> Counter[str]:
    total = Counter(amounts)
    for pod in pods:
        total.update(pod.demand)
    return total


def guaranteed(quota: Quota, resources: Collection[str], usage: Counter[str]) -> bool:
    """Whether min covers a pod that requests `resources`. `usage` includes the pod."""
    named = [resource for resource in quota.min if resource in resources]
    return bool(named) and all(usage[resource] <= quota.min[resource] for resource in named)
