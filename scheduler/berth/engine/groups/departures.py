"""Tells the members that have done their work from those that a gang is still waiting for.

A Succeeded pod counts towards its gang's minimum, and must go on counting once it is deleted. So
must the pods of a gang that was scaled down. Neither leaves a trace, so some have to be presumed.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from berth.framework.groups import Group
from berth.model.groups import GroupSpec
from berth.model.pod import Pod

_BURST_SECONDS = 5
"""How long a pod that replaces no known loss waits to see whether more are coming."""


@dataclass(slots=True)
class Departures:
    group: Group
    unreplaced: int = 0
    """How many members have left without succeeding, and have no replacement yet."""
    replacements_due: float = 0.0
    presumed: int = 0
    """How many absent members will count as finished, once another pod depends on it."""
    burst_ends: float = 0.0
    has_unseen_past: bool = False
    """Whether the gang had begun before this process knew of it."""

    @contextmanager
    def following(self, uid: str, now: float) -> Iterator[None]:
        """Around a change to one member, its arrival and deletion included."""
        group, old = self.group, self.group.members.get(uid)
        had_succeeded, was_able = uid in group.succeeded, uid in group.able
        yield
        new = group.members.get(uid)
        if old is None and new is not None:
            self._arrived(new, now)
        elif had_succeeded and uid not in group.succeeded:
            group.finished_and_gone += 1
        elif old and old.node_name and uid not in group.able and uid not in group.succeeded:
            self.unreplaced += was_able
            if isinstance(group.spec, GroupSpec) and (was_able or new is None):
                self.replacements_due = now + group.spec.timeout_seconds
        if old and (group.finished_and_gone or self.presumed) and not _anything_remains(group):
            group.finished_and_gone = self.presumed = 0  # It is restarting whole.

    def catch_up(self, now: float, is_ours: Callable[[Pod], bool]) -> None:
        group = self.group
        if not isinstance(group.spec, GroupSpec):
            return
        overdue = self.unreplaced and now >= self.replacements_due and group.broken_at is None
        if self.has_unseen_past or overdue:
            self._presume(now, is_ours)
        if self.presumed and now >= self.burst_ends and len(group.able) > group.placed_count:
            group.finished_and_gone, self.presumed = group.finished_and_gone + self.presumed, 0

    def next_due(self, now: float) -> float | None:
        times = (self.unreplaced and self.replacements_due, self.presumed and self.burst_ends)
        return min((time for time in times if time > now), default=None)

    def _arrived(self, pod: Pod, now: float) -> None:
        if pod.node_name:
            self.has_unseen_past = True
        elif self.unreplaced:
            self.unreplaced -= 1
        elif self.group.finished_and_gone:
            self.group.finished_and_gone -= 1
        elif self.presumed:
            self.presumed, self.burst_ends = self.presumed - 1, now + _BURST_SECONDS

    def _presume(self, now: float, is_ours: Callable[[Pod], bool]) -> None:
        """A member that we bound shows that the gang had its minimum once."""
        group, awaited = self.group, _without_replacement(self.group)
        if now < self.replacements_due:
            awaited = max(awaited, self.unreplaced)
        held_back = sum(1 for pod in group.members.values() if pod.gates or pod.unreadable)
        unexplained = group.absent - group.finished_and_gone - awaited - held_back
        if not self.has_unseen_past:  # Or a minimum that was raised would count as met.
            unexplained = min(unexplained, self.presumed + self.unreplaced - awaited)
        if any(
            pod.node_name and is_ours(pod) for pod in map(group.members.__getitem__, group.able)
        ):
            self.presumed = max(self.presumed, unexplained)
        if self.has_unseen_past:
            newest = max((pod.created for pod in group.members.values()), default=0.0)
            self.burst_ends = min(newest, now) + _BURST_SECONDS
        self.unreplaced, self.has_unseen_past = awaited, False


def is_scaled_down(group: Group) -> bool:
    """Whether a gang lacks only pods that were deleted, and that no controller has replaced."""
    present = (pod for pod in group.members.values() if not pod.terminating)
    return group.at_work and all(
        pod.owner and (pod.uid in group.able or pod.uid in group.succeeded) for pod in present
    )


def _without_replacement(group: Group) -> int:
    """Of the failed and terminating members. All of a gang's first pods exist before any starts."""
    members = group.members.values()
    lost = [
        pod.started or pod.created
        for pod in members
        if pod.node_name and (pod.finished or pod.terminating) and pod.uid not in group.succeeded
    ]
    made = sorted(pod.created if pod.node_name else math.inf for pod in members) if lost else []
    for started in sorted(lost, reverse=True):
        if made and made[-1] > started:
            made.pop()
    return len(lost) - (len(members) - len(made)) if lost else 0


def _anything_remains(group: Group) -> bool:
    return any(pod.node_name and not pod.terminating for pod in group.members.values())
