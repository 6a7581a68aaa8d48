"""Where provisioners have given up on each claim."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from berth import Context, Ints, Nodes
from berth.model.kinds import CLAIMS
from berth.model.node import ZONE_LABEL
from berth.model.storage import Claim

_REMEMBERED = 32


class ProvisioningFailures:
    """A provisioner gives up by removing the claim's selected-node annotation."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._node_names: dict[str, deque[str]] = {}
        context.subscribe(CLAIMS, self._claim_changed)

    def near(self, claims: Iterable[Claim], nodes: Nodes) -> Ints | None:
        """For each node, the failures in its zone plus those on it, if there are any."""
        names = [name for claim in claims for name in self._node_names.get(claim.metadata.uid, ())]
        if not names:
            return None
        counts = np.zeros(len(nodes), dtype=np.int64)
        for node in filter(None, map(self._context.node, names)):
            counts += np.arange(len(nodes)) == nodes.position(node.name)
            if ZONE_LABEL in node.labels:
                counts += nodes.matching({ZONE_LABEL: node.labels[ZONE_LABEL]})
        return counts

    def _claim_changed(self, old: Any, new: Any) -> None:
        if old is None:
            return
        uid = old.metadata.uid
        if new is None or new.is_bound or new.metadata.uid != uid:
            self._node_names.pop(uid, None)
        elif old.selected_node and new.selected_node is None:
            self._node_names.setdefault(uid, deque(maxlen=_REMEMBERED)).append(old.selected_node)
