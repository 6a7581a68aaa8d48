from collections.abc import Hashable, Iterator

import numpy as np
from msgspec.structs import replace

from berth import Change, Detail, Fix, Mask, Nodes, Obstacle, Plugin, Pod, Rejection, Spec, Wakes
from berth.model.taints import CORDON_TAINT, Taint, untolerated

_CORDON = (Taint(CORDON_TAINT, effect="NoSchedule"),)


class NodeUnschedulable(Plugin):
    """Keep pods off cordoned nodes, unless they tolerate the cordon."""

    rechecks = "on change"

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        cordoned = nodes.cordoned()
        if np.count_nonzero(cordoned) and untolerated(_CORDON, pod.tolerations):
            yield Rejection("node(s) were unschedulable", cordoned.copy())

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        yield cordon(nodes, rejection.nodes)

    def wakes(self, change: Change) -> Wakes:
        changed = change.adds_node or change.alters_node("unschedulable")
        return changed and not change.new.unschedulable

    def likeness(self, pod: Pod) -> Hashable:
        return pod.tolerations


def cordon(nodes: Nodes, cordoned: Mask) -> Obstacle:
    def fixes(at: int, _: Spec) -> Iterator[list[Fix]]:
        # The node controller lifts the taint that goes with a cordon.
        taints = tuple(taint for taint in nodes[at].taints if taint.key != CORDON_TAINT)
        node = replace(nodes[at], unschedulable=False, taints=taints)
        patch = [{"op": "add", "path": "/spec/unschedulable", "value": False}]
        yield [Fix("uncordon", f"uncordon {node.name}", 1.1, node=(node, patch))]

    return Obstacle("Cordoned", lambda _: Detail("is cordoned", 1), fixes, nodes=cordoned)
