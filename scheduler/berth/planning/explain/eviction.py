"""What the scheduler would say of a pod that fits nowhere, and whom it would evict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from berth.engine.cycle import decide
from berth.engine.groups.decision import WAITING_FOR_GANG
from berth.engine.preemption import find_remedy, full_message
from berth.framework.diagnosis import Diagnosis
from berth.framework.held_room import blame_holds
from berth.framework.profile import Profile
from berth.framework.verdicts import NoRemedy, Preemption
from berth.model.pod import Pod
from berth.model.wording import counted, some
from berth.planning.explain.answer import PreemptionPlan, Victim
from berth.planning.explain.unit import SinglePod, WholeGang
from berth.planning.explain.verdict import gates
from berth.preemption.budgets import Budgets


@dataclass
class Prediction:
    message: str
    """For the pod's condition."""
    plan: PreemptionPlan | None = None
    notes: list[str] = field(default_factory=list)


def predict(unit: SinglePod, pod: Pod) -> Prediction:
    profile, now = unit.profile, unit.engine.now
    if gated := gates(profile, pod):
        return Prediction(next(iter(gated.values())).message)
    if isinstance(unit, WholeGang) and not (decision := unit.decision).starts:
        notes = _notes(decision.diagnosis, "" if decision.nodes else decision.note)
        return Prediction(decision.message, _for_gang(unit, pod), notes)
    with unit.others_placed():
        return _for_one(profile, pod, now)


def _notes(diagnosis: Diagnosis | None, note: str) -> list[str]:
    held = [f"Room is held for {hold.purpose}." for hold in (diagnosis.holds if diagnosis else ())]
    return [*held, note] if note else held


def _for_gang(unit: WholeGang, pod: Pod) -> PreemptionPlan | None:
    decision = unit.decision
    if decision.reason == WAITING_FOR_GANG:
        return None
    victims = _victims(unit.profile, decision.victims, unit.engine.now)
    if victims:
        message = f"would evict {counted(len(victims), 'pod')} to start the whole gang"
    elif decision.nodes:
        message = "is under way: the gang starts once its victims have ended"
    else:
        message = "cannot help: it would not make room for the whole gang"
    return PreemptionPlan(node=decision.nodes.get(pod.uid), victims=victims, message=message)


def _for_one(profile: Profile, pod: Pod, now: float) -> Prediction:
    diagnosis = decide(profile, pod, Random(0)).diagnosis
    remedy = find_remedy(profile, pod, diagnosis)
    if isinstance(remedy, Preemption):
        victims = _victims(profile, remedy.victims, now)
        message = f"would evict {counted(len(victims), 'pod')} from {remedy.node_name}"
        message = message if victims else f"would give it {remedy.node_name}, and evict nothing"
        plan, note = PreemptionPlan(node=remedy.node_name, victims=victims, message=message), ""
    else:
        node, why = (
            pod.nominated_node if remedy.keep_nomination else None,
            _why_not(profile, pod, diagnosis, remedy),
        )
        plan, note = PreemptionPlan(node=node, victims=[], message=why), remedy.note
    blame_holds(profile, pod, diagnosis)
    return Prediction(full_message(diagnosis, remedy), plan, _notes(diagnosis, note))


def _victims(profile: Profile, victims: Sequence[Pod], now: float) -> list[Victim]:
    breaking = Budgets(profile.cluster, now, strict=False).breaking(victims)
    return [
        Victim(pod=v.key, node=v.node_name, priority=v.priority, breaks_budget=v.uid in breaking)
        for v in victims
    ]


def _why_not(profile: Profile, pod: Pod, diagnosis: Diagnosis, remedy: NoRemedy) -> str:
    cluster = profile.cluster
    if remedy.keep_nomination:
        leaving = sorted(p.key for p in cluster.pods_on(pod.nominated_node) if p.leaving)
        return f"is under way: the pod goes to {pod.nominated_node} after {some(leaving)} ends"
    if not profile.at["postFilter"]:
        return "is switched off"
    if not pod.may_preempt:
        return "is not allowed: the pod has preemptionPolicy: Never"
    curable = diagnosis.nodes.where(diagnosis.curable())
    if not curable:
        return "cannot help: evicting pods would not change any node's answer"
    if not curable.requested_below("pods", pod.priority).any():
        return f"cannot help: no pod in the way has a priority below this pod's {pod.priority}"
    return f"cannot help: {remedy.evidence.rstrip('.')}"
