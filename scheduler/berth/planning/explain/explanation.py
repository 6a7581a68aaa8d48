"""Puts the question to the engine and gathers the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from berth.framework.verdicts import PluginError
from berth.model.meta import InputError, Kind
from berth.model.pod import Pod
from berth.model.wording import some
from berth.planning.explain.answer import (
    Cause,
    Explanation,
    NearMiss,
    NodeDetail,
    NodeVerdict,
    Objection,
    State,
)
from berth.planning.explain.blind_spots import leave_out_blind, leave_out_foreign, unrun_parts
from berth.planning.explain.eviction import predict
from berth.planning.explain.obstacles import NodeObstacles
from berth.planning.explain.subject import Subject
from berth.planning.explain.suggestions import candidates, suggest
from berth.planning.explain.unit import SinglePod, WholeGang, unit_of
from berth.planning.explain.verdict import Verdict, judge
from berth.planning.snapshot import OfflineScheduler

_BLOCKERS_PER_DETAIL = 10
_NEAR_MISSES = 4


def explain(
    engine: OfflineScheduler, subject: Subject, unreadable: Sequence[Kind[Any]] = ()
) -> Explanation:
    """It restores the holds, and plugins that cannot be evaluated stay switched off."""
    subject = replace(subject, complete=engine.recounts.complete)
    pod = subject.pod
    if pod.unreadable:
        raise InputError(f"Cannot read pod {pod.key}: {pod.unreadable}.")
    profile = engine.profile_for(pod)
    try:
        skipped = [
            *leave_out_foreign(profile, pod, engine.own_names),
            *leave_out_blind(profile, pod, unreadable),
            *unrun_parts(profile, pod),
        ]
        engine.restore_holds()
        with engine.cluster.trial():
            unit = unit_of(engine, pod)
            _lift(engine, pod)
            unit.open_room(pod)
            if _state(subject) in ("bound", "finished"):
                answer = _answer(unit, subject, pod.node_name or None)
            else:
                answer = _answer(unit, subject, unit.node_for(pod))
    except PluginError as error:
        raise InputError(f"Cannot explain pod {pod.key}: {error}") from error
    answer.not_evaluated = skipped
    return answer


def _lift(engine: OfflineScheduler, pod: Pod) -> None:
    """Take the pod out of its own way. A manifest stands in for the pod of the same name."""
    cluster = engine.cluster
    for other in [*cluster.pods.values(), *(hold.pod for hold in cluster.holds.by_uid.values())]:
        if (other.name, other.namespace) == (pod.name, pod.namespace):
            cluster.release(other.uid)
            cluster.remove(other.uid)


def _answer(unit: SinglePod, subject: Subject, node: str | None) -> Explanation:
    profile, pod = unit.profile, subject.unplaced
    with unit.others_placed():
        verdict = judge(profile, pod, profile.cluster.nodes)
        found = NodeObstacles(profile, pod, subject.spec, verdict.diagnosis)
        refusals = list(_objections(unit, verdict))
        answer = Explanation(
            pod=pod.key,
            fits=node is not None,
            node=node,
            state=_state(subject),
            gang=unit.name if isinstance(unit, WholeGang) else None,
            refusals=refusals,
            causes=sorted(_causes(found), key=lambda cause: -cause.nodes),
            closest=[
                NearMiss(node=found.nodes[positions[0]].name, alike=len(positions) - 1)
                for _, positions in found.groups[:_NEAR_MISSES]
            ],
            weights=dict(profile.weights),
            nodes=_node_verdicts(verdict, found, refusals, node),
        )
        stuck = node is None and answer.state != "finished"
        ideas = candidates(verdict, found) if stuck else []
    remarks: list[str] = []
    if stuck:
        told = predict(unit, pod)
        answer.message, answer.preemption, remarks = told.message, told.plan, told.notes
        answer.suggestions = suggest(unit, subject, ideas)
    answer.notes = list(_notes(unit, subject.pod, answer, remarks))
    return answer


def _state(subject: Subject) -> State:
    pod = subject.pod
    if subject.origin:
        return "unapplied"
    return "finished" if pod.finished else "bound" if pod.node_name else "pending"


def _objections(unit: SinglePod, verdict: Verdict) -> Iterator[Objection]:
    refusals, codes = verdict.refusals, set()
    if isinstance(unit, WholeGang) and not unit.decision.starts:
        yield Objection(plugin=unit.plugin.name, message=unit.decision.summary, facts=[])
        # The gang's own refusal has the figures for all of its members.
        if (whole := unit.decision.diagnosis) and whole.refusal and unit.decision.is_refused:
            refusals = refusals | {whole.rejectors()[0]: whole.refusal}
    for plugin, refusal in refusals.items():
        if not (refusal.code and refusal.code in codes):
            yield Objection(plugin=plugin.name, message=refusal.message, facts=[*refusal.evidence])
        codes.add(refusal.code)


def _causes(found: NodeObstacles) -> Iterator[Cause]:
    alone = {group.obstacles: len(group.positions) for group in found.groups}
    for obstacle in found.obstacles:
        yield Cause(
            plugin=obstacle.plugin.name,
            reason=obstacle.reason,
            title=obstacle.title,
            note=obstacle.note or some(sorted(found.nodes[at].name for at in obstacle.on)),
            nodes=len(obstacle.on),
            only=alone.get((obstacle,), 0),
        )


def _node_verdicts(
    verdict: Verdict, found: NodeObstacles, refusals: list[Objection], chosen: str | None
) -> list[NodeVerdict]:
    refused = [refusal.message for refusal in refusals]
    scores = _scores(verdict)

    def judged(at: int) -> NodeVerdict:
        details = [
            NodeDetail(
                text=each.text, blockers=[p.key for p in each.blockers[:_BLOCKERS_PER_DETAIL]]
            )
            for each in found.details[at].values()
        ]
        name, reasons = found.nodes[at].name, [*refused, *found.reasons[at]]
        total, parts = (None, {}) if reasons else scores[name]
        return NodeVerdict(
            name=name, fits=not reasons, reasons=reasons, score=total, scores=parts, details=details
        )

    passing = [judged(at) for at in np.flatnonzero(verdict.diagnosis.fitting).tolist()]
    passing.sort(key=lambda node: (-(node.score or 0), node.name != chosen, node.name))
    return passing + [judged(at) for group in found.groups for at in group.positions]


def _scores(verdict: Verdict) -> dict[str, tuple[int, dict[str, int]]]:
    ranking = verdict.ranking
    columns = {
        plugin: np.broadcast_to(scores, len(ranking.nodes)).tolist()
        for plugin, scores in ranking.scores.items()
    }
    return {
        node.name: (int(ranking.totals[at]), {name: each[at] for name, each in columns.items()})
        for at, node in enumerate(ranking.nodes)
    }


def _notes(unit: SinglePod, pod: Pod, answer: Explanation, remarks: list[str]) -> Iterator[str]:
    if isinstance(unit, WholeGang):
        if unit.size > 1:
            yield f"Nodes are shown as they would be with the rest of gang {unit.name} placed."
        blocker = unit.decision.blocker
        if blocker and blocker.uid not in {each.uid for each in unit.alike}:
            yield f"Another member is in the way. See `berth explain {blocker.key}`."
    yield from remarks
    if pod.terminating:
        yield "It is being deleted."
    elif answer.state == "unapplied" and pod.node_name:
        yield "It sets nodeName, so no scheduler sees it. The kubelet checks less than this."
    elif answer.state == "pending" and answer.fits:
        if pod.unscheduled is None and pod.nominated_node:
            yield f"It is placed on {pod.nominated_node}, and waits for a volume or a plugin."
        elif pod.unscheduled is None:
            yield (
                "No scheduler has tried it yet. If that lasts, check that one named "
                f'"{pod.scheduler_name}" is running.'
            )
        else:
            yield f"Its scheduler last said: {pod.unscheduled.message}"
        if answer.node == pod.nominated_node:
            yield "It is nominated to that node, which comes before any score."
