"""Pods on their way off their nodes: our victims, and any pod that is slow to terminate."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from berth.engine.instructions import Evict
from berth.engine.placements import Placements
from berth.engine.queue.heap import Heap
from berth.engine.state import State
from berth.model.pod import Pod
from berth.preemption.budgets import Budgets

STUCK_AFTER_SECONDS = 30.0
"""How long after its grace period a terminating pod's room is still counted on."""


class Evictions:
    def __init__(self, state: State, placements: Placements) -> None:
        self.victims: dict[str, Pod] = {}
        """By UID, the pods being evicted, as the watch last showed them."""
        self.deadlines: Heap[str] = Heap()
        """The UIDs of terminating pods, by when they will count as stuck."""
        self._state = state
        self._placements = placements

    def evict(self, preemptor: Pod | None, victims: Sequence[Pod], causes: Sequence[str]) -> None:
        state, evicted = self._state, {}
        Budgets(state.cluster, state.clock(), strict=True).spend(victims)
        for victim, cause in zip(victims, causes, strict=True):
            placement = self._placements.assumed.get(victim.uid)
            if placement is not None and placement.waits:
                self._placements.withdraw(placement)
            elif not victim.terminating and victim.uid not in self.victims:
                self.victims[victim.uid] = victim
                by = (preemptor or victim).scheduler_name
                state.place(replace(victim, terminating=True, disruption=f"{by}: {cause}"))
                evicted[victim.uid] = victim, cause
        if evicted:
            state.outbox.append(Evict(preemptor, *zip(*evicted.values(), strict=True)))

    def spare(self, survivors: Iterable[Pod]) -> None:
        """Learn that some victims could not be deleted."""
        state = self._state
        for survivor in survivors:
            pod = self.victims.pop(survivor.uid, None)
            if pod is not None and pod.uid in state.cluster.pods:
                node_name = state.cluster.pods[pod.uid].node_name
                state.place(self.as_cached(replace(pod, node_name=node_name)))
                state.wake_nominees(node_name)

    def as_cached(self, pod: Pod) -> Pod:
        """A victim counts as terminating from the decision on, before the watch shows it."""
        if pod.uid in self.victims:
            self.victims[pod.uid] = pod
            pod = replace(pod, terminating=True)
        if pod.deletion_due is None:
            return pod
        if (deadline := pod.deletion_due + STUCK_AFTER_SECONDS) <= self._state.clock():
            return replace(pod, stuck=True)
        self.deadlines.push(pod.uid, deadline)
        return pod

    def forget(self, uid: str) -> None:
        self.victims.pop(uid, None)
        self.deadlines.discard(uid)

    def give_up_on_overdue(self) -> None:
        state = self._state
        while self.deadlines.due(state.clock()):
            self.deadlines.discard(uid := self.deadlines.first())
            if pod := state.cluster.pods.get(uid):
                state.place(replace(pod, stuck=True))
                state.wake_nominees(pod.node_name)
