"""The smallest changes that would make a pod fit, each one tried before it is offered."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from berth.framework.explaining import Fix
from berth.model.wording import listed
from berth.planning.explain.answer import Action, Step, Suggestion
from berth.planning.explain.obstacles import NodeObstacles, Plan
from berth.planning.explain.subject import Subject
from berth.planning.explain.unit import SinglePod
from berth.planning.explain.verdict import Verdict, judge

_MOST_SUGGESTIONS = 5
_MOST_TRIED = 60
_PODS_PLACED = 2000
_NODES_CONSIDERED = 400
_NODES_PER_GROUP = 20
_PLANS_PER_NODE = 16
_REPAIR_ROUNDS = 3


class PossibleFix(NamedTuple):
    plan: Plan
    node: str


def candidates(verdict: Verdict, found: NodeObstacles) -> list[PossibleFix]:
    """Plans that should work, each with the node that it aims at. The cheapest come first."""
    always: Plan = tuple(fix for refusal in verdict.refusals.values() for fix in refusal.fixes)
    plans = [PossibleFix(always, "")] if always else []
    nearest = (
        group.positions[rank]
        for rank in range(_NODES_PER_GROUP)
        for group in found.groups[: _NODES_CONSIDERED // 2]
        if rank < len(group.positions)
    )
    for at in islice(nearest, _NODES_CONSIDERED):
        plans += [
            PossibleFix(always + plan, found.nodes[at].name)
            for plan in islice(found.plans(at), _PLANS_PER_NODE)
        ]
    distinct = {_texts(each.plan): each for each in reversed(plans)}
    return sorted(distinct.values(), key=lambda each: (_cost(each.plan), each.node))


def suggest(unit: SinglePod, subject: Subject, ideas: list[PossibleFix]) -> list[Suggestion]:
    """The cheapest first. No part of a suggestion can be left out, and none contains another."""
    search = _FixSearch(unit, subject)
    found: dict[frozenset[tuple[str, str]], PossibleFix] = {}
    novel = (each for each in ideas if not any(topics <= _topics(each.plan) for topics in found))
    for plan, node_name in islice(novel, min(_MOST_TRIED, _PODS_PLACED // unit.size + 2)):
        if (working := search.repaired(plan, node_name)) and (least := search.trimmed(working)):
            found.setdefault(_topics(least.plan), least)
        if len(found) == _MOST_SUGGESTIONS:
            break
    ordered = sorted(found.values(), key=lambda each: _cost(each.plan))
    longest = min((len(each.plan) for each in ordered), default=0) + 1
    return [_describe(unit, subject, each) for each in ordered if len(each.plan) <= longest]


class _FixSearch:
    def __init__(self, unit: SinglePod, subject: Subject) -> None:
        self._unit = unit
        self._cluster = unit.engine.cluster
        self._subject = subject

    def repaired(self, plan: Plan, node_name: str) -> Plan | None:
        """One change can raise a new obstacle: a dropped selector widens a spread's domains."""
        for _ in range(_REPAIR_ROUNDS):
            with self._applied(plan) as subject:
                pod = subject.unplaced
                if self._unit.node_for(pod):
                    return plan
                at = self._cluster.nodes.position(node_name)
                if at is None or self._unit.size > 1:
                    return None
                verdict = judge(self._unit.profile, pod, self._cluster.nodes.only(at))
                found = NodeObstacles(self._unit.profile, pod, subject.spec, verdict.diagnosis)
                more = next(found.plans(0), None)
            if not more or verdict.refusals or _texts(more) & _texts(plan):
                return None
            plan = (*(each for each in plan if not _topics([each]) & _amended(more)), *more)
        return None

    def trimmed(self, plan: Plan) -> PossibleFix | None:
        """The plan without the changes that it can do without, and where the pod then goes."""
        for change in sorted(plan, key=lambda each: -each.cost):
            rest = tuple(each for each in plan if each is not change)
            if rest and self._node_for(rest):
                return self.trimmed(rest)
        for at in range(len(plan)) if self._unit.size > 1 else ():
            plan = self._gentlest(plan, at)
        node_name = self._node_for(plan)
        return PossibleFix(plan, node_name) if node_name else None

    def _gentlest(self, plan: Plan, at: int) -> Plan:
        """Members that all shrink make room for one another, so each may keep more."""
        gentler = plan[at].gentler
        if gentler is None:
            return plan
        amounts, change_to = gentler

        def with_amount(amount: int) -> Plan:
            return (*plan[:at], change_to(amount) or plan[at], *plan[at + 1 :])

        working = bisect_left(amounts, True, key=lambda each: not self._node_for(with_amount(each)))
        return with_amount(amounts[working - 1]) if working else plan

    def _node_for(self, plan: Plan) -> str | None:
        with self._applied(plan) as subject:
            return self._unit.node_for(subject.unplaced)

    @contextmanager
    def _applied(self, plan: Plan) -> Iterator[Subject]:
        with self._cluster.trial():
            for change in plan:
                if change.node:
                    self._cluster.set_node(change.node[0])
                if change.deletes:
                    self._cluster.remove(change.deletes.uid)
            yield self._subject.edited(plan)


def _cost(plan: Plan) -> float:
    return sum(change.cost for change in plan)


def _texts(plan: Plan) -> frozenset[str]:
    return frozenset(change.text for change in plan)


def _topics(plan: Sequence[Fix]) -> frozenset[tuple[str, str]]:
    return frozenset((change.type, change.subject) for change in plan)


def _amended(plan: Plan) -> frozenset[tuple[str, str]]:
    """The topics on which a plan's change replaces an earlier one. Deletions add up."""
    return _topics([change for change in plan if change.edit])


def _describe(unit: SinglePod, subject: Subject, candidate: PossibleFix) -> Suggestion:
    plan, node_name = candidate
    return Suggestion(
        text=_sentence(plan),
        node=node_name,
        changes=[Step(type=change.type, text=change.text) for change in plan],
        actions=list(_actions(unit, subject, plan)),
    )


def _sentence(plan: Plan) -> str:
    deleted = [change.deletes.key for change in plan if change.deletes]
    if len(deleted) < 2:
        return listed([change.text for change in plan])
    others = [change.text for change in plan if not change.deletes]
    return listed([*others, f"delete pods {listed(deleted)}"])


def _actions(unit: SinglePod, subject: Subject, plan: Plan) -> Iterator[Action]:
    for change in plan:
        if change.node:
            node, patch = change.node
            yield Action(verb="patch", kind="Node", namespace="", name=node.name, patch=patch)
        if pod := change.deletes:
            yield Action(
                verb="delete", kind="Pod", namespace=pod.namespace, name=pod.name, patch=[]
            )
    if edits := [change for change in plan if change.edit]:
        yield from unit.actions(subject, edits)
