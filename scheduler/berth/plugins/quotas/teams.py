"""Teams, each with a quota and a use. A team is a namespace, or a queue and all under it."""

import heapq
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from berth import Context, Pod
from berth.model.quantity import Amounts
from berth.model.quotas import Quota, without_model

Stage = Literal["staying", "leaving", "stuck"]


def stage_of(pod: Pod) -> Stage:
    return "stuck" if pod.stuck else "leaving" if pod.terminating else "staying"


class Teams(ABC):
    context: Context

    @property
    @abstractmethod
    def quotas(self) -> dict[str, Quota]:
        """By team."""

    @abstractmethod
    def of(self, pod: Pod) -> Sequence[str]:
        """The teams that a pod counts for, the smallest first."""

    @abstractmethod
    def total(self, stage: Stage, team: str) -> Counter[str]: ...

    @abstractmethod
    def held_against(self, team: str, pod: Pod) -> Counter[str]:
        """What is set aside for the pod's teammates, of the resources that it requests."""

    @abstractmethod
    def has_pods_below(self, team: str, priority: int) -> bool: ...

    def counted(self, pod: Pod, node_name: str = "") -> Pod:
        """The pod with all that it counts for in its `requests`, on that node or else its own."""
        return pod

    def variants(self, pod: Pod) -> Sequence[Pod]:
        """Each way in which a pod that has no node might come to be counted."""
        return (pod,)

    def note_protection(self, team: str) -> None:  # noqa: B027
        """Learn that the team's quota has kept a pod from being a victim."""

    def staying(self, team: str) -> Counter[str]:
        """Its use without terminating pods."""
        return self.total("staying", team)

    def used(self, team: str) -> Counter[str]:
        return self.staying(team) + self.total("leaving", team) + self.total("stuck", team)

    def lasting(self, team: str, pod: Pod) -> Counter[str]:
        """What counts against the pod toward max, and is not about to be freed."""
        return self.staying(team) + self.total("stuck", team) + self.held_against(team, pod)

    def guarantor(self, pod: Pod) -> str:
        """The smallest of the pod's teams that has a min. Empty if none has."""
        return next((team for team in self.of(pod) if self.quotas[team].min), "")

    def protects(self, pod: Pod) -> bool:
        """Whether a quota might keep other teams from evicting the pod, placed or not."""
        newcomer = not pod.node_name
        return any(
            not (quota := self.quotas[team]).reclaimable
            or bool(quota.problem)
            or any(map(each.amount, quota.floor))
            or guaranteed(quota, each.demand, plus(self.staying(team), [each] * newcomer))
            for team in self.of(pod)
            for each in (self.variants(pod) if newcomer else [self.counted(pod)])
        )

    def covered_on(self, team: str, node_name: str, newcomers: Iterable[Pod]) -> set[str]:
        """The UIDs of the pods that min would cover, each as its team's only one on the node.

        They are from `newcomers` and from the team's pods on the node.
        """
        on_node = self.context.pods_on(node_name)
        here = [self.counted(p) for p in on_node if not p.terminating and team in self.of(p)]
        quota, elsewhere = self.quotas[team], self.staying(team) - plus({}, here)
        return {
            pod.uid
            for pod in (*(self.counted(each, node_name) for each in newcomers), *here)
            if guaranteed(quota, pod.demand, plus(elsewhere, [pod]))
        }

    def rest_of_gang(self, team: str, pod: Pod) -> Counter[str]:
        """The most that the members still to be placed after this one could add."""
        rest: Counter[str] = Counter()
        if (group := self.context.group(pod)) and group.missing > 1:
            to_come = [each for each in group.pending() if each.uid != pod.uid]
            for resource in self.quotas[team].min:
                plain = without_model(resource)
                amounts = [each.amount(plain) for each in to_come]
                rest[resource] = sum(heapq.nlargest(group.missing - 1, amounts))
        return rest


def plus(amounts: Amounts, pods: Iterable[Pod]) -> Counter[str]:
    total = Counter(amounts)
    for pod in pods:
        total.update(pod.demand)
    return total


def guaranteed(quota: Quota, resources: Collection[str], usage: Counter[str]) -> bool:
    """Whether min covers a pod that requests `resources`. `usage` includes the pod."""
    named = [resource for resource in quota.min if resource in resources]
    return bool(named) and all(usage[resource] <= quota.min[resource] for resource in named)


def past_max(quota: Quota, pod: Pod, used: Amounts) -> Amounts:
    """By how much the pod would take its team past max."""
    asked = pod.demand
    excess = {r: used.get(r, 0) + asked[r] - most for r, most in quota.max.items() if r in asked}
    return {resource: amount for resource, amount in excess.items() if amount > 0}
