"""A spread constraint's pods by domain, for the filter, the score, explain and rebalance alike."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from berth import Context, Ints, Nodes, Pod, PodSelector
from berth.model.selectors import NOTHING, NodeSelector, Selector, Value
from berth.model.taints import Toleration
from berth.model.topology import SpreadConstraint


class Scope(Value, frozen=True):
    """Which nodes a constraint counts pods on."""

    labels: tuple[str, ...]
    """Each node must have them all."""
    nodes: NodeSelector | None
    tolerations: tuple[Toleration, ...] | None

    def eligible(self, context: Context) -> Nodes:
        def compute() -> Nodes:
            nodes = context.all_nodes
            eligible = nodes.matching(self.nodes).copy()
            if self.tolerations is not None:
                eligible &= nodes.untolerated(self.tolerations) == 0
            for label in self.labels:
                eligible &= nodes.domains(label) != 0
            return nodes.where(eligible)

        return context.memo(self, compute)


class SpreadRule(Value, frozen=True):
    """A constraint, with all that it takes from its pod."""

    constraint: SpreadConstraint
    peers: PodSelector
    scope: Scope

    def counts(self, context: Context) -> Ints:
        """By domain."""
        key = self.constraint.topology_key
        return context.selected.by_domain(self.peers, key, self.scope.eligible(context))


def rules_of(
    pod: Pod, constraints: Sequence[SpreadConstraint], *, lenient: bool = False
) -> list[SpreadRule]:
    """For constraints that are all required or all not. `lenient` counts unlabelled nodes too."""
    labels = () if lenient else tuple(each.topology_key for each in constraints)
    rules = []
    for each in constraints:
        if own := {key: pod.labels[key] for key in each.match_label_keys if key in pod.labels}:
            each = replace(each, selector=Selector.of(own, each.selector.requirements))
        nodes = pod.required_nodes if each.honor_affinity else None
        tolerations = pod.tolerations if each.honor_taints else None
        rules.append(_rule(each, pod.namespace, labels, nodes, tolerations))
    return rules


@lru_cache(1024)  # Replicas then share one rule, whose hashes are computed once.
def _rule(constraint: SpreadConstraint, namespace: str, *scope: Any) -> SpreadRule:
    # Here alone, kube-scheduler takes an empty selector to count no pods.
    selector = constraint.selector if constraint.selector.requirements else NOTHING
    peers = PodSelector.of(selector, namespace, terminating=False)
    return SpreadRule(constraint, peers, Scope(*scope))


def own_rules(pod: Pod) -> list[SpreadRule]:
    kinds = ([each for each in pod.spread if each.required is r] for r in (True, False))
    return [rule for constraints in kinds for rule in rules_of(pod, constraints)]


class Skew:
    """Arrays are by domain, as `Nodes.domains` numbers them."""

    def __init__(self, context: Context, rule: SpreadRule) -> None:
        constraint, key = rule.constraint, rule.constraint.topology_key
        self.eligible = rule.scope.eligible(context)
        self.domains = context.memo(
            (rule.scope, key), lambda: np.flatnonzero(np.bincount(self.eligible.domains(key)))
        )
        self.counts = rule.counts(context)
        self.too_few_domains = len(self.domains) < max(constraint.min_domains, 1)
        self.least = 0 if self.too_few_domains else int(self.counts[self.domains].min())
        self.surplus: Ints = self.counts - (self.least + constraint.max_skew)
        """The pods that maxSkew has no room for, or if negative the room that is left."""

    def excess_with_one_more(self) -> Ints:
        """How the sum of the surpluses would change, if a domain gained a pod."""
        change = (self.surplus >= 0).astype(np.int64)
        if not self.too_few_domains and (self.counts[self.domains] == self.least).sum() == 1:
            change[self.counts == self.least] = -np.count_nonzero(self.surplus > 0)
        return change
