"""Each namespace's quota and what it uses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from berth import Context, Index, Ints, Nodes, Pod
from berth.model.kinds import ELASTIC_QUOTAS
from berth.model.quantity import Amounts
from berth.model.quotas import ElasticQuota, Quota, parse_quota


class Use(NamedTuple):
    """What one namespace's pods request of one resource."""

    view: Literal["staying", "leaving", "by priority"]
    """The last has a key for each priority and each set of resources that pods request."""
    namespace: str
    resource: str
    priority: int = 0
    resources: tuple[str, ...] = ()


def _uses(pod: Pod) -> dict[Use, int]:
    namespace, demand = pod.namespace, pod.demand
    view: Literal["staying", "leaving"] = "leaving" if pod.terminating else "staying"
    uses = {Use(view, namespace, resource): amount for resource, amount in demand.items()}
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

    def staying(self, namespace: str, against: Pod | None = None) -> Counter[str]:
        """Its use without terminating pods. `against` adds the nominees that it must allow for."""
        uses = self.usage.keys(("staying", namespace))
        if against is not None:
            uses += (Use("staying", namespace, resource) for resource in against.demand)
        return Counter({use.resource: self.usage.total(use, against) for use in uses})

    def leaving(self, namespace: str) -> Counter[str]:
        uses = self.usage.keys(("leaving", namespace))
        return Counter({use.resource: self.usage.total(use) for use in uses})

    def used(self, namespace: str) -> Counter[str]:
        return self.staying(namespace) + self.leaving(namespace)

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
