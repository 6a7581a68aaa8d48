"""Whether a pod may be evicted, for preemption, explain's suggestions and rebalancing alike."""

from collections.abc import Iterable, Sequence
from functools import partial

from berth.cache.arrays import Ints
from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.framework.context import Context, profile_of
from berth.framework.groups import Groups
from berth.framework.plugin import Plugin, VictimRule
from berth.framework.profile import Profile
from berth.model.pod import SYSTEM_PRIORITY, Pod
from berth.model.volcano import PREEMPTABLE, preemptable
from berth.preemption.budgets import Budgets, budgets_of

NO_BUDGET = "its PodDisruptionBudget allows no disruption"

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


class VictimRules:
    """The profile's limits on what may be evicted for one pod."""

    def __init__(
        self, profile: Profile, pod: Pod, extra: Iterable[tuple[Plugin, VictimRule]] = ()
    ) -> None:
        self._call = partial(profile.call, "victimRule")
        given = (
            (each, self._call(each, each.victim_rule, pod)) for each in profile.at["victimRule"]
        )
        self._rules = [*extra, *((plugin, rule) for plugin, rule in given if rule is not None)]

    def __bool__(self) -> bool:
        return bool(self._rules)

    def evictable(self, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        """At most what evictions could free on each node."""
        evictable = nodes.requested_below(resource, below_priority)
        for plugin, rule in self._rules:
            evictable = self._call(plugin, rule.narrow, evictable, nodes, resource, below_priority)
        return evictable

    def protected(self, pods: Sequence[Pod]) -> dict[str, str]:
        """By UID, why those of one node's `pods` that must stay do so."""
        return {
            uid: rule.reason
            for plugin, rule in self._rules
            for uid in self._call(plugin, rule.protected, pods)
        }


def why_pinned(groups: Groups, pod: Pod, *, critical: bool = False) -> str:
    """Why no eviction that is merely for the better may take this pod. Preemption may.

    `critical` lets system-critical pods go.
    """
    annotations = pod.annotations
    reasons = {
        "it belongs to its node": pod.belongs_to_node,
        "it is a member of a gang": groups.key_of(pod) is not None,
        f"it is annotated {_DO_NOT_DISRUPT}": annotations.get(_DO_NOT_DISRUPT, "false") != "false",
        f"it is annotated {_SAFE_TO_EVICT}: false": annotations.get(_SAFE_TO_EVICT) == "false",
        f"it is marked {PREEMPTABLE}: false": preemptable(pod) is False,
        "it is system-critical": pod.priority >= SYSTEM_PRIORITY and not critical,
    }
    return next((text for text, applies in reasons.items() if applies), "")


def why_over_budget(cluster: ClusterCache, now: float, pods: Sequence[Pod]) -> str:
    """Why the Eviction API would refuse some of these pods."""
    if any(len(budgets_of(cluster, pod)) > 1 for pod in pods):
        return "it has several PodDisruptionBudgets, so the API server cannot evict it"
    return NO_BUDGET if Budgets(cluster, now, strict=True).breaking(pods) else ""


def may_delete(context: Context, pod: Pod, others: Sequence[Pod]) -> bool:
    """Whether the pod's owner may be advised to delete these pods to make room for it."""
    profile = profile_of(context)
    return (
        all(each.uid in profile.cluster.pods and not each.terminating for each in others)
        and not any(
            each.priority > pod.priority or why_pinned(profile.groups, each) for each in others
        )
        and not why_over_budget(profile.cluster, context.clock(), others)
        and not VictimRules(profile, pod).protected(others)
    )
