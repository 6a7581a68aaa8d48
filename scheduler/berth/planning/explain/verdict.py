"""The engine's decision about one pod, without the shortcuts that would hide a reason."""

from dataclasses import dataclass

from berth.cache.nodes import Nodes
from berth.framework.diagnosis import Diagnosis
from berth.framework.held_room import blame_holds
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile, Ranking, outside_of
from berth.framework.verdicts import Refusal
from berth.model.pod import Pod


@dataclass(frozen=True)
class Verdict:
    refusals: dict[Plugin, Refusal]
    """Every no that holds for all nodes."""
    diagnosis: Diagnosis
    """What the other plugins find on each node, as if nothing had refused."""
    ranking: Ranking


def judge(profile: Profile, pod: Pod, nodes: Nodes) -> Verdict:
    """The pod must be off its node, with its own hold released."""
    refusals = gates(profile, pod)
    profile.cluster.set_attempt_state(pod.uid, None)
    diagnosis, narrowed = Diagnosis(nodes), {}
    for plugin in profile.at["preFilter"]:
        answer = profile.call("preFilter", plugin, plugin.pre_filter, pod)
        if isinstance(answer, Refusal):
            refusals[plugin] = answer
        elif answer is not None:
            narrowed[plugin] = outside_of(plugin, answer, nodes)
    filters = [plugin for plugin in profile.at["filter"] if plugin not in refusals]
    for plugin, rejection in narrowed.items():
        # Where the plugin's own filter rules a node out too, that says better why.
        passed = profile.filter(pod, Diagnosis(nodes), [plugin] * (plugin in filters)).fitting
        diagnosis.reject(plugin, rejection.on(rejection.nodes & passed))
    profile.filter(pod, diagnosis, filters)
    # Ranked at the same point as in the engine, since the set of nodes bears on every score.
    passing = nodes.where(diagnosis.fitting.copy() & (not refusals))
    ranking = profile.rank(pod, passing) if passing else Ranking(passing, passing.rows, {})
    for name in sorted({hold.pod.node_name for hold in profile.cluster.holds.by_uid.values()}):
        if (at := nodes.position(name)) is not None:
            diagnosis.adopt(
                int(nodes.rows[at]), profile.check(pod, nodes.only(at), filters).findings
            )
    if not (refusals or diagnosis.fitting.any()):
        blame_holds(profile, pod, diagnosis)
    return Verdict(refusals, diagnosis, ranking)


def gates(profile: Profile, pod: Pod) -> dict[Plugin, Refusal]:
    return {
        plugin: refusal
        for plugin in profile.at["preEnqueue"]
        if (refusal := profile.call("preEnqueue", plugin, plugin.pre_enqueue, pod))
    }
