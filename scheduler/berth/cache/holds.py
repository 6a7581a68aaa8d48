"""Room set aside for pods that are not placed yet."""

from typing import Literal, NamedTuple

from berth.model.pod import Pod

HoldReason = Literal["nomination", "gang", "pod", "move"]

NO_NODE = "*"
"""Where a hold is that keeps only a share of something cluster-wide, such as a quota."""

_PURPOSES = {
    "nomination": "the nominated pod",
    "gang": "gang",
    "pod": "the waiting pod",
    "move": "the replacement of",
}


class Hold(NamedTuple):
    """It keeps out pods of its pod's priority or lower."""

    pod: Pod
    """With the held node as its `node_name`. Unless nominated, it is a copy with its own UID."""
    reason: HoldReason
    owner: str
    """The gang, or the pod that is nominated, waiting or being moved, as namespace/name."""

    @property
    def is_nomination(self) -> bool:
        """Only a nomination is a promise, and is written in the pod's status."""
        return self.reason == "nomination"

    @property
    def purpose(self) -> str:
        """It follows "held for" in a message."""
        return f"{_PURPOSES[self.reason]} {self.owner}"


class Holds:
    """Change them through `ClusterCache`."""

    def __init__(self) -> None:
        self.by_uid: dict[str, Hold] = {}
        self.nominees: dict[str, dict[int, dict[str, None]]] = {}
        """Their UIDs, by namespace and priority."""
        self._on_row: dict[int, dict[str, Hold]] = {}

    def __bool__(self) -> bool:
        return bool(self.by_uid)

    def node_of(self, uid: str) -> str:
        return self.by_uid[uid].pod.node_name if uid in self.by_uid else ""

    def rows(self) -> list[int]:
        return list(self._on_row)

    def on_row(self, row: int) -> list[Hold]:
        return list(self._on_row[row].values()) if row in self._on_row else []

    def against(self, pod: Pod, row: int) -> list[Pod]:
        """The holders on a row that `pod` must leave room for."""
        holders = (hold.pod for hold in self.on_row(row))
        return [each for each in holders if each.priority >= pod.priority and each.uid != pod.uid]

    def add(self, hold: Hold, row: int) -> None:
        self.by_uid[hold.pod.uid] = self._on_row.setdefault(row, {})[hold.pod.uid] = hold
        if hold.is_nomination:
            by_priority = self.nominees.setdefault(hold.pod.namespace, {})
            by_priority.setdefault(hold.pod.priority, {})[hold.pod.uid] = None

    def remove(self, uid: str, row: int) -> None:
        if (hold := self.by_uid[uid]).is_nomination:
            by_priority = self.nominees[hold.pod.namespace]
            del by_priority[hold.pod.priority][uid]
            if not by_priority[hold.pod.priority]:
                del by_priority[hold.pod.priority]
            if not by_priority:
                del self.nominees[hold.pod.namespace]
        del self.by_uid[uid], self._on_row[row][uid]
        if not self._on_row[row]:
            del self._on_row[row]
