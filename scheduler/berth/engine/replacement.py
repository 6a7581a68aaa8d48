"""A node held for the replacement of a pod that is being moved.

The replacement does not exist yet, and will have another UID. The hold is in memory only: a
nomination would stop autoscalers from adding nodes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from berth.engine.state import State
from berth.model.pod import Pod

_HOLD = "replacement"


class ReplacementHold:
    """Moves are made one at a time, so there is one hold at most."""

    def __init__(self, state: State) -> None:
        self._state = state

    @contextmanager
    def holding(self, pod: Pod, node_name: str) -> Iterator[None]:
        """The hold ends with the block, unless a replacement has been placed before that."""
        self._state.hold(replace(pod, uid=_HOLD), node_name, "move", pod.key)
        try:
            yield
        finally:
            self._state.release(_HOLD)

    def direct(self, pod: Pod) -> Pod:
        """In a trial, open the held room to a replacement, and have it try that node first."""
        if not self._inherits(pod):
            return pod
        node_name = self._state.cluster.holds.node_of(_HOLD)
        self._state.cluster.release(_HOLD)
        return replace(pod, nominated_node=pod.nominated_node or node_name)

    def placed(self, pod: Pod) -> None:
        if self._inherits(pod):
            self._state.release(_HOLD)

    def _inherits(self, pod: Pod) -> bool:
        if (hold := self._state.cluster.holds.by_uid.get(_HOLD)) is None:
            return False
        old = hold.pod
        if (old.namespace, old.owner) != (pod.namespace, pod.owner):
            return False
        return pod.owner is not None and (pod.owner.kind != "StatefulSet" or pod.name == old.name)
