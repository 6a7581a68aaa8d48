from collections.abc import Hashable, Iterable, Iterator

from berth import NODES, Change, Detail, Index, Nodes, Obstacle, Plugin, Pod, Rejection, Wakes
from berth.model.features import NEEDED_FOR

_UNDECLARED = "node(s) didn't match Pod's required features"


class NodeDeclaredFeatures(Plugin):
    """Keep the nodes whose kubelet declares every feature that the pod's spec relies on."""

    idle_points = ("preFilter",)
    rechecks = "on change"
    declared: Index[str] = Index(lambda node: node.declared_features, kinds=(NODES,), lazy=True)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Rejection]:
        if not pod.required_features:
            return ()
        return [
            Rejection(_UNDECLARED, self.declared.count(feature, nodes) == 0, evidence=feature)
            for feature in pod.required_features
        ]

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        feature = rejection.evidence
        detail = Detail(f"does not declare {feature}, which {NEEDED_FOR[feature]} needs")
        yield Obstacle(f"Feature {feature} not declared", lambda _: detail)

    def wakes(self, change: Change) -> Wakes:
        if not (change.adds_node or change.alters_node("declared_features")):
            return False
        declared = set(change.new.declared_features)
        return lambda pod: declared.issuperset(pod.required_features)

    def likeness(self, pod: Pod) -> Hashable:
        return pod.required_features
