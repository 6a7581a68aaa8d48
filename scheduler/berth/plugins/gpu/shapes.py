"""What decides where a GPU pod could run."""

from berth import Mask, Nodes, Pod
from berth.model.selectors import NodeSelector, Value
from berth.model.taints import Toleration


class Constraints(Value, frozen=True):
    nodes: NodeSelector | None
    tolerations: tuple[Toleration, ...]

    def allowed(self, nodes: Nodes) -> Mask:
        tolerated: Mask = nodes.untolerated(self.tolerations) == 0
        return tolerated & nodes.matching(self.nodes)


class Shape(Value, frozen=True):
    requests: tuple[tuple[str, int], ...]
    constraints: Constraints

    @staticmethod
    def of(pod: Pod) -> "Shape":
        constraints = Constraints(pod.required_nodes, pod.tolerations)
        return Shape(tuple(sorted(pod.requests.items())), constraints)
