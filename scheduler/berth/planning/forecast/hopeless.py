"""The waiting pods that could not start even if every other pod had ended."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

from berth.engine.groups.capacity import DomainCapacity, leans_on_others
from berth.engine.groups.decision import Member
from berth.engine.groups.min_resources import placeholder, untaken
from berth.engine.queue.queued_pod import QueuedPod
from berth.framework.groups import Group
from berth.framework.verdicts import PluginError
from berth.model.pod import Pod, claim_sources
from berth.model.quotas import QUOTA_EXCEEDED
from berth.planning.forecast.copy import EngineCopy, Moment, Pause

OVER_LIMIT = "it asks for more than its queue's limit"
NO_NODE_FITS = "it would fit on no node, even an empty one"
GANG_TOO_LARGE = "its gang would not fit, even on empty nodes"


def why_hopeless(
    moment: Moment, entries: Iterable[QueuedPod], pause: Pause | None
) -> dict[str, str]:
    """By UID. Give all of a gang's waiting members or none. It errs only towards hope."""
    if not (entries := list(entries)):
        return {}
    empty = EngineCopy(moment.emptied(), pause)
    found: dict[str, str] = {}
    verdicts: dict[Hashable, str] = {}
    gangs: dict[Group, list[Member]] = defaultdict(list)
    for entry in entries:
        empty.clock()
        member = Member(pod := entry.pod, empty.profile_for(pod))
        if (key := (_likeness(pod), entry.subqueue_key)) not in verdicts:
            verdicts[key] = _of_pod(member)
        found[pod.uid] = verdicts[key]
        if group := moment.engine.groups.by_member.get(pod.uid):
            gangs[group].append(member)
    for group, members in gangs.items():
        empty.clock()
        why = _of_gang(group, members, empty.clock)
        found |= {pod.uid: found[pod.uid] or why for pod, _ in members}
    return {uid: why for uid, why in found.items() if why}


def _likeness(pod: Pod) -> tuple[Hashable, ...]:
    """One owner can have pods of several roles."""
    claims = claim_sources(pod)
    return pod.owner or pod.uid, pod.footprint, pod.required_nodes, pod.tolerations, claims


def _of_pod(member: Member) -> str:
    """Affinity that is unmet for now may be met by a pod that has yet to start."""
    pod, profile = member
    with suppress(PluginError), profile.cluster.trial():
        diagnosis = profile.pre_filter(pod, profile.cluster.nodes)
        if diagnosis.refusal is not None:
            return OVER_LIMIT if diagnosis.refusal.reason == QUOTA_EXCEEDED else ""
        if not (leans_on_others(pod) or profile.filter(pod, diagnosis).fitting.any()):
            return NO_NODE_FITS
    return ""


def _of_gang(group: Group, members: Sequence[Member], pause: Pause) -> str:
    cluster, spec, needed = members[0].profile.cluster, group.spec, group.missing
    if isinstance(spec, str) or not 0 < needed <= len(members):
        return ""
    least = _least_requests(members, needed) | untaken(group)
    if _of_pod(placeholder(members[0], least)) == OVER_LIMIT:
        return OVER_LIMIT
    with suppress(PluginError), cluster.trial():
        if not DomainCapacity(cluster, members, spec.topology_key).nearest(needed):
            return GANG_TOO_LARGE
        if _are_interchangeable(members) and _runs_out_of_devices(members[:needed], pause):
            return GANG_TOO_LARGE
    return ""


def _are_interchangeable(members: Sequence[Member]) -> bool:
    """Whether where one is placed makes no difference to how many fit."""
    pod = members[0].pod
    return (
        len({_likeness(each)[1:] for each, _ in members}) == 1
        and all(each.template for each in pod.resource_claims)
        and not any(leans_on_others(p) or p.anti_affinity.required for p, _ in members)
    )


def _runs_out_of_devices(members: Sequence[Member], pause: Pause) -> bool:
    """No arithmetic covers devices that can be shared or partitioned, so the members are placed."""
    for pod, profile in members:
        pause()
        if not (pod.extra and pod.extra.unmetered):
            break
        diagnosis = profile.pre_filter(pod, nodes := profile.cluster.nodes)
        if diagnosis.refusal is not None:
            break
        if not (fitting := nodes.where(profile.filter(pod, diagnosis).fitting)):
            return True
        profile.cluster.place_on(pod, fitting[0].name)
    return False


def _least_requests(members: Sequence[Member], needed: int) -> Counter[str]:
    """What any `needed` of them ask for together, at the least."""
    resources = {resource for pod, _ in members for resource in pod.requests}
    return Counter(
        {r: sum(sorted(pod.amount(r) for pod, _ in members)[:needed]) for r in resources}
    )
