from collections import defaultdict
from collections.abc import Hashable, Iterator

from berth import (
    MAX_SCORE,
    Change,
    Detail,
    Fix,
    Ints,
    Mask,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Rejection,
    Spec,
    Violation,
    Wakes,
)
from berth.model.taints import BLOCKING_EFFECTS, CORDON_TAINT, Taint, Toleration, untolerated
from berth.model.wording import listed, some, taint_text
from berth.plugins.explaining import mask_of, rejected
from berth.plugins.nodes.node_unschedulable import cordon

_FAULT_PREFIXES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedBy")
"""Kubernetes sets these taints on a node that could not run the pod anyway."""


class TaintToleration(Plugin):
    """Keep pods off taints that they do not tolerate, and away from PreferNoSchedule ones."""

    idle_points = ("preScore",)
    rechecks = "on change"
    rebalance_reason = "taint"

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if self._meets_any(pod, BLOCKING_EFFECTS):
            yield Rejection(
                "node(s) had untolerated taint(s)", nodes.untolerated(pod.tolerations) > 0
            )

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        effects = ("PreferNoSchedule",)
        return (
            nodes.untolerated(pod.tolerations, effects)
            if self._meets_any(pod, effects)
            else MAX_SCORE
        )

    def normalize(self, scores: Ints) -> Ints | int:
        most = int(scores.max())
        return MAX_SCORE - MAX_SCORE * scores // most if most else MAX_SCORE

    def wakes(self, change: Change) -> Wakes:
        if not (change.adds_node or change.alters_node("taints")):
            return False
        return lambda pod: not untolerated(change.new.taints, pod.tolerations)

    def likeness(self, pod: Pod) -> Hashable:
        return pod.tolerations

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        """One obstacle per key, since a key such as `dedicated` may have a value per node."""
        by_key: dict[str, dict[int, list[Taint]]] = defaultdict(lambda: defaultdict(list))
        for at, node in rejected(nodes, rejection):
            for taint in untolerated(node.taints, pod.tolerations):
                by_key[taint.key][at].append(taint)
        for key, found in by_key.items():
            tainted = mask_of(nodes, found)
            yield cordon(nodes, tainted) if key == CORDON_TAINT else _obstacle(key, found, tainted)

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterator[Violation]:
        # Whoever cordons a node expects its pods to stay until it is drained.
        tolerations = (*pod.tolerations, Toleration(CORDON_TAINT, "Exists"))
        yield Violation(nodes.untolerated(tolerations, ("NoSchedule",)) > 0)

    def _meets_any(self, pod: Pod, effects: tuple[str, ...]) -> bool:
        """False in the usual case, that no node has such a taint."""
        context, rules = self.context, (pod.tolerations, effects)
        return context.memo(rules, lambda: bool(context.all_nodes.untolerated(*rules).any()))


def _obstacle(key: str, found: dict[int, list[Taint]], tainted: Mask) -> Obstacle:
    texts = sorted({taint_text(taint) for taints in found.values() for taint in taints})
    is_fault = key.startswith(_FAULT_PREFIXES)
    return Obstacle(
        f"Untolerated taint {texts[0] if len(texts) == 1 else key}",
        lambda at: Detail(
            f"has the taint {listed([*map(taint_text, found[at])])}", 3 if is_fault else 1
        ),
        lambda at, _: [] if is_fault else [[*map(_tolerate, found[at])]],
        note=some(texts) if len(texts) > 1 else "",
        nodes=tainted,
    )


def _tolerate(taint: Taint) -> Fix:
    match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}

    def edit(spec: Spec) -> None:
        toleration = {"key": taint.key, **match, "effect": taint.effect}
        spec["tolerations"] = [*(spec.get("tolerations") or ()), toleration]

    cost = 2.9 if taint.key.startswith("node-role.kubernetes.io/") else 1.2
    text = f"tolerate the taint {taint_text(taint)}"
    return Fix("tolerate", text, cost, subject=taint.key, edit=edit, in_place=True)
