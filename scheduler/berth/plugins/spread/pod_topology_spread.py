import math
from collections.abc import Collection, Hashable, Iterator
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from berth import (
    MAX_SCORE,
    NODES,
    PODS,
    Arguments,
    Change,
    Context,
    Floats,
    Index,
    Ints,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Rejection,
    Violation,
    Wakes,
)
from berth.model.kinds import SERVICES
from berth.model.meta import Kind
from berth.model.node import HOSTNAME_LABEL
from berth.model.pod import node_labels_read
from berth.model.topology import TopologySpreadConstraint
from berth.plugins.spread.defaults import (
    CONTROLLERS,
    SERVICE_SELECTORS,
    SYSTEM_DEFAULTS,
    siblings_of,
)
from berth.plugins.spread.skew import Skew, SpreadRule, own_rules, rules_of
from berth.plugins.spread.unmet_spread import missing_label, too_skewed

_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = f"{_SKEWED} (missing required label)"


class PodTopologySpread(Plugin):
    """Keep related pods evenly spread over zones, hosts or any other node label."""

    class Args(Arguments, frozen=True):
        defaulting_type: Literal["System", "List"] = "System"
        default_constraints: tuple[TopologySpreadConstraint, ...] = ()

        def __post_init__(self) -> None:
            listed = self.default_constraints
            if listed and self.defaulting_type != "List":
                raise ValueError("defaultConstraints needs defaultingType: List")
            if any(each.label_selector is not None for each in listed):
                raise ValueError("a default constraint takes no labelSelector: each pod gives one")
            if any(each.max_skew < 1 or not each.topology_key for each in listed):
                raise ValueError("a constraint needs a topologyKey and a maxSkew of 1 or more")
            if len({(each.topology_key, each.when_unsatisfiable) for each in listed}) < len(listed):
                raise ValueError("two constraints have the same topologyKey and whenUnsatisfiable")

    args: Args
    idle_points = ("preFilter", "preScore")
    watches = (SERVICES, *CONTROLLERS.values())
    # Replicas placed since would count against the pod, though they allowed for it.
    rechecks = "never"
    rebalance_reason = "topology-spread"
    services = SERVICE_SELECTORS
    placed_rules: Index[SpreadRule] = Index(
        lambda pod: pod.spread and own_rules(pod), selector=lambda rule: rule.peers, lazy=True
    )

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        listed = tuple(each.parse() for each in args.default_constraints)
        self._defaults = SYSTEM_DEFAULTS if args.defaulting_type == "System" else listed

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        for rule in self._rules(pod, required=True):
            domains = nodes.domains(rule.constraint.topology_key)
            yield Rejection(_UNLABELLED, domains == 0, code="label", evidence=rule)
            full = Skew(self.context, rule).surplus > -rule.constraint.selector.matches(pod.labels)
            full[0] = False
            yield Rejection(_SKEWED, full[domains], final=False, code="skew", evidence=rule)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        if not (rules := self._rules(pod, required=False)):
            return 0
        labelled = nodes.mask(True)
        for key in rules[0].scope.labels:
            labelled &= nodes.domains(key) != 0
        scored = nodes.where(labelled)
        if not scored:
            return 0
        first, *others = (self._crowding(rule, scored) for rule in rules)
        crowding = (sum(others, first) + 0.5).astype(np.int64)
        least, most = int(crowding.min()), int(crowding.max())
        scores = np.zeros(len(nodes), dtype=np.int64)
        scores[labelled] = MAX_SCORE * (most + least - crowding) // most if most else MAX_SCORE
        return scores

    def wakes(self, change: Change) -> Wakes:
        old, new = change.old, change.new
        if change.kind is NODES:
            if not (old and new) or change.alters_node("taints"):
                return True
            keys = change.relabelled
            return bool(keys) and (
                lambda pod: (
                    not keys.isdisjoint(node_labels_read(pod))
                    or any(
                        r.constraint.topology_key in keys for r in self._rules(pod, required=True)
                    )
                )
            )
        if change.kind is not PODS:
            return change.kind in self.watches and (lambda pod: not pod.spread)
        if old and new and (old.labels, old.terminating) == (new.labels, new.terminating):
            return False
        versions = [version for version in (old, new) if version is not None]
        return lambda pod: any(
            version.namespace == pod.namespace and rule.constraint.selector.matches(version.labels)
            for rule in self._rules(pod, required=True)
            for version in versions
        )

    def likeness(self, pod: Pod) -> Hashable:
        rules = self._rules(pod, required=True)
        return tuple((rule, rule.constraint.selector.matches(pod.labels)) for rule in rules)

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        defaults = [] if pod.spread else [rule.constraint for rule in self._stated(pod)]
        if rejection.code == "label":
            yield missing_label(rejection.evidence, defaults)
        else:
            yield too_skewed(self.context, pod, nodes, rejection.evidence, defaults)

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        return super().explain_without(pod, kinds) or "the default spread"

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        if rules := self._stated(pod):
            yield self._unlabelled(rules, nodes)
        for rule in rules:
            skew = Skew(self.context, rule)
            yield _on_nodes(np.maximum(skew.surplus, 0), rule, skew, nodes)

    def rule_costs(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        rules = self._stated(pod)
        yield self._unlabelled(rules, nodes)
        for rule in dict.fromkeys([*self.placed_rules.selecting(pod), *rules]):
            if self.context.selects(rule.peers, pod):
                skew = Skew(self.context, rule)
                yield _on_nodes(skew.excess_with_one_more(), rule, skew, nodes)

    def _rules(self, pod: Pod, *, required: bool) -> list[SpreadRule]:
        """From the pod's own constraints of one kind or, if it has none of either, the defaults."""
        wanted = [each for each in pod.spread or self._defaults if each.required == required]
        if pod.spread or not wanted:
            return rules_of(pod, wanted) if wanted else []
        siblings = siblings_of(self.context, pod, self.services.selecting(pod))
        wanted = [replace(each, selector=siblings) for each in wanted if siblings.requirements]
        # The system defaults must also work on clusters that have no zones.
        return rules_of(pod, wanted, lenient=self._defaults is SYSTEM_DEFAULTS) if wanted else []

    def _stated(self, pod: Pod) -> list[SpreadRule]:
        """The rules that somebody asked for, which the system defaults are not."""
        if not pod.spread and self._defaults is SYSTEM_DEFAULTS:
            return []
        return self._rules(pod, required=True) + self._rules(pod, required=False)

    def _unlabelled(self, rules: list[SpreadRule], nodes: Nodes) -> Violation:
        lacking = nodes.mask(False)
        for rule in rules:
            if rule.constraint.required:
                lacking |= nodes.domains(rule.constraint.topology_key) == 0
        return Violation(lacking)

    def _crowding(self, rule: SpreadRule, nodes: Nodes) -> Floats:
        """One constraint's raw score. A peer weighs more where there are more domains."""
        constraint, domains = rule.constraint, nodes.domains(rule.constraint.topology_key)
        if constraint.topology_key == HOSTNAME_LABEL:
            counts = self.context.selected.count(rule.peers, nodes)
            crowding = counts * math.log(len(nodes) + 2) + (constraint.max_skew - 1)
            crowding[domains == 0] = 0
            return crowding
        weight = math.log(np.count_nonzero(np.bincount(domains)) + 2)
        by_domain = rule.counts(self.context) * weight + (constraint.max_skew - 1)
        by_domain[0] = 0
        return by_domain[domains]


def _on_nodes(by_domain: Ints, rule: SpreadRule, skew: Skew, nodes: Nodes) -> Violation:
    domains = nodes.domains(rule.constraint.topology_key)
    return Violation(by_domain[domains] * nodes.among(skew.eligible), rule.constraint.required)
