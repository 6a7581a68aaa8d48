from collections.abc import Hashable, Iterable, Iterator
from functools import reduce

import numpy as np

from berth import (
    MAX_SCORE,
    Arguments,
    Change,
    Ints,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Refusal,
    Rejection,
    Violation,
    Wakes,
)
from berth.model.selectors import NodeAffinityRules, NodeSelector
from berth.plugins.affinity.unmet_labels import unmet_labels


class NodeAffinity(Plugin):
    """Apply the pod's nodeSelector and node affinity, and any that the profile adds."""

    class Args(Arguments, frozen=True):
        added_affinity: NodeAffinityRules = NodeAffinityRules()

        def __post_init__(self) -> None:
            if unknown := self.added_affinity.unknown_operators():
                raise ValueError(f"addedAffinity has the unknown operator {min(unknown)!r}")

    args: Args
    idle_points = ("preScore",)
    rechecks = "on change"
    rebalance_reason = "node-affinity"

    def pre_filter(self, pod: Pod) -> Refusal | frozenset[str] | None:
        """If every term names its nodes, as a DaemonSet's does, only those count."""
        required = pod.node_affinity.required
        if required is None or not required.terms:
            return None
        names: set[str] = set()
        for term in required.terms:
            listed = [set(field.values) for field in term.match_fields if field.operator == "In"]
            if not listed:
                return None
            names |= set.intersection(*listed)
        return frozenset(names) or Refusal("pod affinity terms conflict")

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if enforced := self.args.added_affinity.required:
            reason = "node(s) didn't match scheduler-enforced node affinity"
            yield Rejection(reason, ~nodes.matching(enforced), code="enforced")
        if pod.required_nodes:
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield Rejection(reason, ~nodes.matching(pod.required_nodes), code="own")

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        preferences = self.args.added_affinity.preferred + pod.node_affinity.preferred

        def weights() -> Ints:
            matching = self.context.all_nodes.matching
            each = (p.weight * matching(NodeSelector((p.preference,))) for p in preferences)
            return reduce(np.add, each)

        return nodes.take(self.context.memo(preferences, weights)) if preferences else 0

    def normalize(self, scores: Ints) -> Ints | int:
        most = int(scores.max())
        return MAX_SCORE * scores // most if most else 0

    def wakes(self, change: Change) -> Wakes:
        if not (change.adds_node or change.relabels_node):
            return False
        keys, enforced = change.relabelled, self.args.added_affinity.required

        def is_wanted(pod: Pod) -> bool:
            selectors = filter(None, (pod.required_nodes, enforced))
            if keys and all(keys.isdisjoint(each.label_keys) for each in selectors):
                return False
            nodes = self.context.all_nodes
            at = nodes.position(change.new.name)
            return at is not None and bool(nodes.matching(pod.required_nodes)[at])

        return is_wanted

    def likeness(self, pod: Pod) -> Hashable:
        return pod.required_nodes

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterable[Obstacle]:
        return unmet_labels(pod, nodes, rejection) if rejection.code == "own" else ()

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        yield Violation(~nodes.matching(pod.required_nodes))
