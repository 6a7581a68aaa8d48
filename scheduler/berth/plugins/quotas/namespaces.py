"""Each namespace's ElasticQuota and what it uses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from berth import Context, Index, Ints, Nodes, Pod
from berth.model.kinds import ELASTIC_QUOTAS
from berth.model.quotas import ElasticQuota, Quota, parse_quota
from berth.plugins.quotas.teams import Stage, Teams, guaranteed, stage_of


class Use(NamedTuple):
    """What one namespace's pods request of one resource."""

    view: str
    """A `Stage`, or "by priority", which is by kind of pod too."""
    namespace: str
    resource: str
    priority: int = 0
    resources: tuple[str, ...] = ()


def _uses(pod: Pod) -> dict[Use, int]:
    namespace, demand, stage = pod.namespace, pod.demand, stage_of(pod)
    uses = {Use(stage, namespace, resource): amount for resource, amount in demand.items()}
    if pod.stuck:
        return uses
    owner, resources = ("", ()) if pod.terminating else (namespace, tuple(demand))
    return uses | {
        Use("by priority", owner, r, pod.priority, resources): n for r, n in demand.items()
    }


class NamespaceTeams(Teams):
    usage: Index[Use] = Index(_uses, group=itemgetter(0, 1), lazy=True)
    """Lazy, so that a cluster with no quota does not pay for it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._quotas: dict[str, Quota] = {}
        self._objects: dict[str, dict[str, ElasticQuota]] = defaultdict(dict)
        context.subscribe(ELASTIC_QUOTAS, self._quota_changed)

    @property
    def quotas(self) -> dict[str, Quota]:
        return self._quotas

    def of(self, pod: Pod) -> Sequence[str]:
        return (pod.namespace,) if pod.namespace in self._quotas else ()

    def total(self, stage: Stage, team: str) -> Counter[str]:
        uses = self.usage.keys((stage, team))
        return Counter({use.resource: self.usage.total(use) for use in uses})

    def held_against(self, team: str, pod: Pod) -> Counter[str]:
        uses = (Use("staying", team, resource) for resource in pod.demand)
        return Counter({u.resource: self.usage.total(u, pod) - self.usage.total(u) for u in uses})

    def has_pods_below(self, team: str, priority: int) -> bool:
        return any(use.priority < priority for use in self.by_priority(team))

    def by_priority(self, namespace: str) -> list[Use]:
        """The empty name stands for the terminating pods of all namespaces."""
        return self.usage.keys(("by priority", namespace))

    def of_others(self, pod: Pod, *, covered: bool) -> Iterator[Use]:
        """The uses of other teams that their min covers, or those that it does not."""
        for namespace, quota in self._quotas.items():
            if namespace != pod.namespace and (uses := self.by_priority(namespace)):
                staying = self.staying(namespace)
                for use in uses:
                    if covered == (
                        bool(quota.problem) or guaranteed(quota, use.resources, staying)
                    ):
                        yield use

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
            self._quotas[meta.namespace] = parse_quota(objects.values())
            self.used(meta.namespace)  # This starts the index, so that no pod's attempt has to.
        else:
            del self._quotas[meta.namespace], self._objects[meta.namespace]
