"""When a pod will have freed its room, as the profile's plugins say."""

import math
from typing import NamedTuple

from berth.framework.profile import Profile
from berth.model.pod import Pod

AT_ONCE = 0.0
"""The time at which room is free if it is free now, or its pods can be evicted."""


class Seniority(NamedTuple):
    """Of a job that waits for room."""

    key: str
    """A gang's name or a pod's UID."""
    pod: Pod
    """Its pod of lowest priority."""
    created: float
    starves_at: float


def latest_end(profile: Profile, pod: Pod) -> float:
    """A pod that has no node is taken to start now. Infinite if nothing limits it."""
    if pod.leaving:
        return pod.deletion_due or profile.clock() + pod.time_limits.grace_seconds
    ends = [profile.call("backfill", each, each.latest_end, pod) for each in profile.at["backfill"]]
    return min((end for end in ends if end is not None), default=math.inf)


def has_opted_in(profile: Profile, pod: Pod) -> bool:
    plugins = profile.at["backfill"] if profile.at["postFilter"] else ()
    return any(profile.call("backfill", each, each.yields_room, pod) for each in plugins)


def end_for(profile: Profile, job: Seniority | None, pod: Pod) -> float:
    """When the pod will be out of the job's way."""
    return AT_ONCE if job and yields_to(profile, pod, job) else latest_end(profile, pod)


def yields_to(profile: Profile, pod: Pod, job: Seniority) -> bool:
    """Whether the pod has agreed to be evicted, and passes a job that was already starving.

    Only a younger pod of no higher priority does, or its replacement could evict the job in turn.
    Of a pod that an earlier leader placed, that is all that is known.
    """
    if pod.node_name and (jobs := profile.queues.backfilled.get(pod.uid)) is not None:
        return job.key in jobs and not pod.terminating
    is_passing = (pod.started or math.inf) >= int(job.starves_at)
    is_younger = (pod.created or profile.clock()) >= job.created
    if pod.terminating or not (is_passing and is_younger and has_opted_in(profile, pod)):
        return False
    return not profile.queues.outranks(pod, job.pod)
