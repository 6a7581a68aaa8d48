"""The decision for one pod: filter, score, choose. It places nothing."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np

from berth.cache.nodes import Nodes
from berth.framework.diagnosis import Diagnosis
from berth.framework.profile import Profile, Ranking
from berth.framework.verdicts import PluginError
from berth.model.pod import Pod


@dataclass(slots=True)
class Decision:
    node_name: str | None
    """None if the pod fits nowhere."""
    diagnosis: Diagnosis
    ranking: Ranking | None = None
    """None if there was no choice to make."""


def decide(profile: Profile, pod: Pod, random: Random, nodes: Nodes | None = None) -> Decision:
    """Choose among `nodes`, or the whole pool. Release the pod's own hold first, in a trial."""
    nodes = profile.cluster.nodes if nodes is None else nodes
    diagnosis = profile.pre_filter(pod, nodes)
    if diagnosis.refusal is not None:
        return Decision(None, diagnosis)
    if pod.nominated_node and _fits_nominated_node(profile, pod, diagnosis):
        return Decision(pod.nominated_node, diagnosis)
    profile.filter(pod, diagnosis)
    fitting = nodes.where(diagnosis.fitting)
    ranking = profile.rank(pod, fitting) if len(fitting) > 1 else None
    totals = np.zeros(len(fitting), dtype=np.int64) if ranking is None else ranking.totals
    for _ in range(len(fitting)):
        best = (totals == totals[totals.argmax()]).nonzero()[0]
        position = int(best[random.randrange(len(best))])
        if _leaves_room_for_holders(profile, pod, fitting, position, diagnosis):
            return Decision(fitting[position].name, diagnosis, ranking)
        totals[position] = np.iinfo(np.int64).min
    return Decision(None, diagnosis)


def renew_state(profile: Profile, pod: Pod, node_name: str) -> None:
    """A trial has taken back the state that the pod's hooks left for reserve."""
    nodes = profile.cluster.nodes
    if (position := nodes.position(node_name)) is not None:
        with suppress(PluginError):  # They have just passed, and reserve has the last word.
            profile.filter(pod, profile.pre_filter(pod, node := nodes.only(position)))
            profile.rank(pod, node)


def _fits_nominated_node(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> bool:
    position = diagnosis.nodes.position(pod.nominated_node)
    if position is None or not diagnosis.fitting[position]:
        return False
    return not profile.check(pod, diagnosis.nodes.only(position)).findings


def _leaves_room_for_holders(
    profile: Profile, pod: Pod, fitting: Nodes, position: int, diagnosis: Diagnosis
) -> bool:
    """The filters have allowed for held resources and indexes. This covers all else they read."""
    row = int(fitting.rows[position])
    if not (profile.cluster.holds and profile.cluster.holds.against(pod, row)):
        return True
    findings = profile.check(pod, fitting.only(position)).findings
    diagnosis.adopt(row, findings)
    return not findings
