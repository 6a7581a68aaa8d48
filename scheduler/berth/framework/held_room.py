"""Which holds keep a pod out, and when they are all that does, so that its message names them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from berth.cache.arrays import Mask
from berth.cache.holds import NO_NODE, Hold
from berth.framework.diagnosis import Diagnosis, Finding
from berth.framework.profile import Profile
from berth.framework.verdicts import Rejection
from berth.model.pod import Pod

HELD = "held"
"""The code of a rejection whose evidence is what the room is held for."""

_MOST_TRIALS = 16


def blame_holds(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> None:
    """Call it once preemption has had its turn, since it rewrites the findings."""
    if not profile.cluster.holds:
        return
    if diagnosis.refusal is not None:
        diagnosis.holds = _behind_refusal(profile, pod, diagnosis)
        return
    by_purpose: dict[str, tuple[Hold, Mask]] = {}
    for at, hold in _held_nodes(profile, pod, diagnosis):
        by_purpose.setdefault(hold.purpose, (hold, diagnosis.nodes.mask(False)))[1][at] = True
    for hold, held in by_purpose.values():
        diagnosis.holds.append(hold)
        if not hold.is_nomination:
            plugin = next(
                p for p, rejection in diagnosis.findings if (rejection.nodes & held).any()
            )
            diagnosis.findings = [Finding(p, r.on(r.nodes & ~held)) for p, r in diagnosis.findings]
            reason = f"node(s) had room held for {hold.purpose}"
            diagnosis.reject(
                plugin, Rejection(reason, held, False, code=HELD, evidence=hold.purpose)
            )


def _behind_refusal(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> list[Hold]:
    """A refusal can count what is held, as a quota's does. One hold for each owner is enough."""
    cluster, owners = profile.cluster, defaultdict[str, list[Hold]](list)
    for hold in cluster.holds.by_uid.values():
        if hold.pod.priority >= pod.priority and profile.queues.same_team(pod, hold.pod):
            owners[hold.purpose].append(hold)
    # Indexes add no holds to a total for a pod that has a node.
    if not owners or _refuses(profile, replace(pod, node_name=NO_NODE), diagnosis):
        return []
    return [holds[0] for holds in owners.values()]


def _refuses(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> bool:
    plugins = [each for each in diagnosis.rejectors() if each in profile.at["preFilter"]]
    with profile.cluster.trial():
        return not plugins or profile.pre_filter(pod, diagnosis.nodes, plugins).refusal is not None


def _held_nodes(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> Iterator[tuple[int, Hold]]:
    """The rejected nodes that the pod would fit if nothing were held on them."""
    cluster, nodes = profile.cluster, diagnosis.nodes
    roomy, needs_trial = (
        ~diagnosis.fitting & np.isin(nodes.rows, cluster.holds.rows()),
        nodes.mask(False),
    )
    for resource, amount in profile.needs(pod).items():
        roomy &= nodes.free(resource) >= amount
    for plugin, rejection in diagnosis.findings:
        if plugin not in profile.at["needs"]:
            needs_trial |= rejection.nodes
    # Where only amounts were lacking, the sums above have settled it.
    roomy[np.flatnonzero(roomy & needs_trial)[_MOST_TRIALS:]] = False
    for at in np.flatnonzero(roomy).tolist():
        holds = cluster.holds.on_row(int(nodes.rows[at]))
        if needs_trial[at]:
            with cluster.trial():
                for hold in holds:
                    cluster.release(hold.pod.uid)
                node = nodes.only(at)
                if profile.pre_filter(pod, node).findings or profile.check(pod, node).findings:
                    continue
        yield (
            at,
            min(holds, key=lambda hold: (hold.pod.priority < pod.priority, hold.is_nomination)),
        )


def close_other_queues_holds(profile: Profile, pod: Pod) -> None:
    """In a trial, close the holds that the pod would pass by a priority within its own queue."""
    cluster, queues = profile.cluster, profile.queues
    if not cluster.holds or queues.of(pod).priority >= pod.priority:
        return
    lower = (hold for hold in cluster.holds.by_uid.values() if hold.pod.priority < pod.priority)
    closed = [hold for hold in lower if not queues.outranks(pod, hold.pod)]
    for hold in closed:
        cluster.amend_hold(hold.pod.uid, priority=pod.priority)
