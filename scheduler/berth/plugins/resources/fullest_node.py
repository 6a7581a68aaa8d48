import numpy as np

from berth import Ints, Nodes, Plugin, Pod
from berth.model.requests import SCORING_COLUMNS


class FullestNode(Plugin):
    """Give one point to the nodes with the largest share of CPU and memory in use.

    MostAllocated counts whole percents, so alone it scatters small pods over large nodes.
    """

    def score(self, pod: Pod, nodes: Nodes) -> Ints:
        cpu, memory = (
            nodes.requested(SCORING_COLUMNS[name]) / np.maximum(nodes.allocatable(name), 1)
            for name in ("cpu", "memory")
        )
        shares = cpu + memory
        fullest: Ints = (shares == shares.max()).astype(np.int64)
        return fullest
