"""Lets a reserved job move its holds to freed room, before another queue's pod fills it."""

from contextlib import suppress

from msgspec.structs import replace

from berth.cache.holds import NO_NODE
from berth.engine.backfill.reservations import Reservations
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.queue.unschedulable import passes
from berth.engine.state import State
from berth.framework.profile import Profile
from berth.framework.verdicts import Change, PluginError
from berth.model.kinds import PODS
from berth.model.pod import Pod


def first_pick(state: State, reservations: Reservations, entry: QueuedPod) -> QueuedPod:
    """The pod to try when it is the turn of `entry`."""
    job = reservations.holder_at(int(entry.subqueue_key[0])) if entry.subqueue_key else None
    if job is None or not job.has_first_pick or state.policy.outranks(entry.pod, job.seniority.pod):
        return entry
    with suppress(PluginError):
        if may_reclaim(entry.profile, entry.pod):  # It would evict the job, were that to start.
            return entry
    job.has_first_pick = False
    group = entry.profile.groups.by_member.get(job.seniority.pod.uid)
    uids = group.members if group and group.name == job.key else (job.key,)
    members = filter(None, map(state.queue.entries.get, uids))
    holder = next(filter(state.queue.is_ready, members), entry)
    # A teammate of higher priority would take the room from it in turn.
    teammates = state.queue.subqueues.of(holder).members
    return entry if any(each.pod.priority > holder.pod.priority for each in teammates) else holder


def may_reclaim(profile: Profile, pod: Pod) -> bool:
    """A plugin that evicts for other reasons than priority wakes such a pod when room is freed."""
    freed = Change(PODS, replace(pod, node_name=NO_NODE), None)
    answers = (profile.call("wakes", each, each.wakes, freed) for each in profile.at["postFilter"])
    return any(passes(wakes, pod) if callable(wakes) else wakes for wakes in answers)
