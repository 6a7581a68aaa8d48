"""Tells the members that have done their work from those that a gang is still waiting for.

A Succeeded pod counts towards its gang's minimum, and must go on counting once it is deleted.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from berth.cache.cluster import ClusterCache
from berth.engine.groups.gang import Gang
from berth.framework.groups import Group
from berth.model.groups import GroupSpec
from berth.model.pod import Pod

_BURST_SECONDS = 5
"""How long a replacement waits for the next one, once the wait for them all is over."""


@contextmanager
def following_member(gang: Gang, uid: str, now: float) -> Iterator[None]:
    """Around a change to one member, its arrival and deletion included."""
    group, old = gang.group, gang.group.members.get(uid)
    had_succeeded, was_running = (
        uid in group.succeeded,
        bool(old and old.node_name and uid in group.able),
    )
    never_replaced = _never_replaced(gang, now) if old and was_running else 0
    yield
    if had_succeeded and uid not in group.succeeded:
        group.finished_and_gone += 1
    lost = was_running and uid not in group.able and uid not in group.succeeded
    replaced = old is None and uid in group.able and gang.unreplaced > 0
    if lost and never_replaced and old and group.plugin.context.is_ours(old):
        # It was working without them, so only this member needs a replacement.
        group.finished_and_gone, gang.unreplaced = never_replaced, 0
    if (lost or replaced) and isinstance(group.spec, GroupSpec):
        gang.unreplaced += 1 if lost else -1
        timeout = group.spec.timeout_seconds
        wait = timeout if lost else min(timeout, _BURST_SECONDS)
        gang.replacements_due = max(gang.replacements_due, now + wait)
    if old and group.finished_and_gone and not any(map(_remains, group.members.values())):
        group.finished_and_gone = 0  # Every pod that ran is being deleted, so it starts afresh.


def presume_finished(
    gang: Gang, now: float, is_ours: Callable[[Pod], bool], cluster: ClusterCache
) -> None:
    """A member that we bound shows that the gang had its minimum once, also after a restart.

    So the pods that it lacks now, and that nothing is replacing, are taken to have succeeded.
    """
    group = gang.group
    has_pending = len(group.able) > group.placed_count
    if group.absent <= group.finished_and_gone or not has_pending or group.broken_at is not None:
        return
    if gang.unreplaced and now < gang.replacements_due:
        return
    if any(is_ours(pod) and group.members.get(pod.uid, pod).node_name for pod in group.placed()):
        leaving = (pod for uid in group.members if (pod := cluster.pods.get(uid)) and pod.leaving)
        held_back = (pod for pod in group.members.values() if pod.gates or pod.unreadable)
        unaccounted = group.absent - sum(1 for _ in chain(leaving, held_back))
        group.finished_and_gone = max(group.finished_and_gone, unaccounted)
        gang.unreplaced = 0


def is_scaled_down(group: Group) -> bool:
    """Whether a gang lacks only pods that were deleted, and that no controller has replaced."""
    present = (pod for pod in group.members.values() if not pod.terminating)
    return group.at_work and all(
        pod.owner and (pod.uid in group.able or pod.uid in group.succeeded) for pod in present
    )


def _never_replaced(gang: Gang, now: float) -> int:
    """How many pods the gang has long run without, unless they are already counted as finished."""
    group, due = gang.group, gang.replacements_due
    gone = group.minimum - len(group.members)
    broken_by_their_loss = group.broken_at is not None and group.broken_at < due
    if gone <= group.finished_and_gone or now < due or broken_by_their_loss:
        return 0
    return gone if all(group.members[uid].node_name for uid in group.able) else 0


def _remains(pod: Pod) -> bool:
    return bool(pod.node_name) and not pod.terminating
