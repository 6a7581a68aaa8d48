from collections.abc import Iterator

import numpy as np

from berth import Nodes, Plugin, Pod, Rejection


class NodeName(Plugin):
    """Keep only the node that the pod names, if it names one."""

    rechecks = "never"

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if pod.node_name:
            others = np.arange(len(nodes)) != nodes.position(pod.node_name)
            yield Rejection("node(s) didn't match the requested node name", others)
