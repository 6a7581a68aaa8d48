from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from berth import (
    MAX_SCORE,
    NODES,
    PODS,
    Arguments,
    Change,
    Ints,
    Mask,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    PodSelector,
    Rejection,
    Violation,
    Wakes,
)
from berth.model.kinds import NAMESPACES
from berth.model.meta import Kind
from berth.model.topology import AffinityTerm
from berth.plugins.affinity.terms import ATTRACTING, FORBIDDING, selected_by
from berth.plugins.affinity.unmet_terms import (
    others_anti_affinity,
    own_anti_affinity,
    unmet_affinity,
)


class InterPodAffinity(Plugin):
    """Apply the pod's rules about other pods, and theirs about it."""

    class Args(Arguments, frozen=True):
        hard_pod_affinity_weight: int = 1
        ignore_preferred_terms_of_existing_pods: bool = False

        def __post_init__(self) -> None:
            if not 0 <= self.hard_pod_affinity_weight <= 100:
                raise ValueError("hardPodAffinityWeight must be between 0 and 100")

    args: Args
    idle_points = ("preFilter", "preScore")
    rechecks = "on change"
    rebalance_reason = "anti-affinity"
    forbidding = FORBIDDING
    attracting = ATTRACTING

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if pod.affinity.required:
            reason = "node(s) didn't match pod affinity rules"
            yield Rejection(reason, ~self._welcome(pod, nodes), code="affinity")
        for term in pod.anti_affinity.required:
            selected, peers, key = self.context.selected, selected_by(term), term.topology_key
            near = (selected.by_domain(peers, key) > 0).take(nodes.domains(key))
            reason = "node(s) didn't match pod anti-affinity rules"
            pods = selected.blockers(peers, label=key)
            yield Rejection(reason, near, False, code="anti-affinity", evidence=term, blockers=pods)
        for term in self.forbidding.selecting(pod):
            key = term.topology_key
            near = (self.forbidding.by_domain(term, key) > 0).take(nodes.domains(key))
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            pods = self.forbidding.blockers(term, label=key)
            yield Rejection(reason, near, False, code="existing", evidence=key, blockers=pods)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        by_key: dict[str, Ints] = {}
        for key, weights in self._pulls(pod):
            by_key[key] = by_key[key] + weights if key in by_key else weights
        scores = [weights.take(nodes.domains(key)) for key, weights in by_key.items()]
        return reduce(np.add, scores) if scores else 0

    def normalize(self, scores: Ints) -> Ints | int:
        least, most = int(scores.min()), int(scores.max())
        if least == most:
            return 0
        # Truncating the float, as kube-scheduler does, makes 29 out of 100 score 28.
        return (MAX_SCORE * ((scores - least) / (most - least))).astype(np.int64)

    def wakes(self, change: Change) -> Wakes:
        if change.kind is NODES:
            if change.old is None or change.new is None:
                return True
            keys = change.relabelled
            return bool(keys) and (lambda pod: any(t.topology_key in keys for t in self._on(pod)))
        if change.kind is not PODS:
            return change.kind is NAMESPACES
        old, new = change.old, change.new
        if old is not None and new is not None and old.labels == new.labels:
            return False

        def is_affected(pod: Pod) -> bool:
            if new is not None and self._any_selects(pod.affinity.required, new):
                return True
            # With the last match gone, a pod that selects itself may start a new group.
            return old is not None and (
                self._any_selects(pod.affinity.required + pod.anti_affinity.required, old)
                or self._any_selects(old.anti_affinity.required, pod)
            )

        return is_affected

    def likeness(self, pod: Pod) -> Hashable:
        rules = (pod.affinity.required, pod.anti_affinity.required)
        return (rules, pod.namespace, tuple(pod.labels.items()))

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        if rejection.code == "affinity":
            yield unmet_affinity(self.context, pod)
        elif rejection.code == "anti-affinity":
            yield own_anti_affinity(self.context, pod, nodes, rejection)
        else:
            terms = (
                t for t in self.forbidding.selecting(pod) if t.topology_key == rejection.evidence
            )
            placed = chain.from_iterable(map(self.forbidding.items, terms))
            yield others_anti_affinity(self.context, pod, nodes, rejection, placed)

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool:
        scopes = (
            t.pods.namespace_selector for t in pod.affinity.required + pod.anti_affinity.required
        )
        return not (NAMESPACES in kinds and any(each and each.requirements for each in scopes))

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        for term in pod.anti_affinity.required:
            itself = self.context.selects(PodSelector((term.pods,)), pod)
            yield Violation(np.maximum(self._neighbours(term, nodes) - itself, 0))

    def rule_costs(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        for term in pod.anti_affinity.required:
            yield Violation(self._neighbours(term, nodes))
        for term in self.forbidding.selecting(pod):
            forbidders = self.forbidding.by_domain(term, term.topology_key)
            yield Violation(forbidders[nodes.domains(term.topology_key)], moves=False)
        home = nodes.position(pod.node_name)
        for stance, term in self.attracting.selecting(pod):
            domains = nodes.domains(term.topology_key)
            dependants = self.attracting.by_domain((stance, term), term.topology_key)[domains[home]]
            # A pod that selects its own kind is no company for itself.
            enough = 2 if term in pod.affinity.required else 1
            if stance == "requires" and dependants and self._neighbours(term, nodes)[home] < enough:
                yield Violation(domains != domains[home], moves=False)

    def _neighbours(self, term: AffinityTerm, nodes: Nodes) -> Ints:
        """For each node, the pods in its domain that the term selects and that are staying."""
        selector, key = PodSelector((term.pods,), terminating=False), term.topology_key
        return self.context.selected.by_domain(selector, key)[nodes.domains(key)]

    def _welcome(self, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes that meet the pod's required affinity. Only pods matching every term count."""
        peers = selected_by(*pod.affinity.required)
        keys = [term.topology_key for term in pod.affinity.required]
        totals = [self.context.selected.by_domain(peers, key) for key in keys]
        starts_group = not any(map(np.any, totals)) and self.context.selects(peers, pod)
        welcome = nodes.mask(True)
        for key, by_domain in zip(keys, totals, strict=True):
            domains = nodes.domains(key)
            welcome &= domains != 0 if starts_group else (by_domain > 0)[domains]
        return welcome

    def _pulls(self, pod: Pod) -> Iterator[tuple[str, Ints]]:
        """All that draws the pod to a domain or repels it: a label, and weights by domain."""
        for rules, sign in ((pod.affinity, 1), (pod.anti_affinity, -1)):
            for term, weight in rules.preferred:
                peers = self.context.selected.by_domain(selected_by(term), term.topology_key)
                yield term.topology_key, peers * (sign * weight)
        has_preferences = pod.affinity.preferred or pod.anti_affinity.preferred
        if has_preferences or not self.args.ignore_preferred_terms_of_existing_pods:
            for stance, term in self.attracting.selecting(pod):
                sign = {"likes": 1, "dislikes": -1}.get(stance, self.args.hard_pod_affinity_weight)
                key = term.topology_key
                weights = self.attracting.by_domain((stance, term), key)
                yield key, weights if sign == 1 else weights * sign

    def _on(self, pod: Pod) -> tuple[AffinityTerm, ...]:
        """The required terms that bear on the pod: its own, and those of placed pods."""
        own = pod.affinity.required + pod.anti_affinity.required
        return (*own, *self.forbidding.selecting(pod))

    def _any_selects(self, terms: Iterable[AffinityTerm], pod: Pod) -> bool:
        return any(self.context.selects(selected_by(term), pod) for term in terms)
