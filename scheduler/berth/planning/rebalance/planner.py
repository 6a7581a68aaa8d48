"""A pass's moves, each judged on the cluster as the ones before it leave it."""

import math
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np

from berth.framework.verdicts import PluginError
from berth.model.pod import Pod, WorkloadKey, workload_key
from berth.planning.rebalance.candidates import candidates
from berth.planning.rebalance.evaluator import Evaluator, Move, Stay
from berth.planning.rebalance.fullness import Direction, utilisation
from berth.planning.rebalance.policy import Reason
from berth.planning.rebalance.protections import Protections
from berth.planning.rebalance.workloads import Workloads

_CAPPED = Stay("the pass has reached a cap on moves")
_MOVED_ONCE = Stay("it is already being moved in this pass")


class MovePlanner:
    """The search pauses after each small step, and the cluster may change during a pause."""

    def __init__(self, evaluator: Evaluator, paused: Container[WorkloadKey | None] = ()) -> None:
        self.moves: list[Move] = []
        self.spared: dict[str, str] = {}
        """The pods that have cause to move and stay, each with why."""
        self._evaluator = evaluator
        self._policy = evaluator.policy
        self._cluster = evaluator.engine.cluster
        self._workloads = Workloads(self._cluster)
        self._protections = Protections(evaluator.engine, evaluator.policy)
        self._paused = paused
        self._steps = self._search()

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= self._policy.max_moves

    def advance(self, seconds: float = math.inf) -> bool:
        """Search for a while, and return whether the plan is complete. It changes nothing."""
        clock = self._evaluator.engine.clock
        with self.as_planned():
            deadline = clock() + seconds
            return not any(clock() >= deadline for _ in self._steps)

    @contextmanager
    def as_planned(self) -> Iterator[None]:
        with self._cluster.trial():
            for move in self.moves:
                self._put(move.pod, move.destination)
            yield

    def _search(self) -> Iterator[None]:
        """One move can make way for another, so sweep until a sweep adds nothing."""
        planned = -1
        while planned < len(self.moves):
            planned = len(self.moves)
            self.spared.clear()
            for task in chain.from_iterable(map(self._tasks, self._evaluator.reasons)):
                yield from task
                if self.is_full:
                    return

    def _tasks(self, reason: str) -> Iterator[Iterator[None]]:
        direction = self._evaluator.direction
        if reason == Reason.UTILISATION and direction is not Direction.SPREAD:
            for name in self._light_nodes() if direction is Direction.PACK else ():
                yield self._empty(name)
        elif reason != Reason.BUNCHED or direction is not Direction.PACK:
            for key in self._our_workloads():
                yield self._improve(key, reason)

    def _our_workloads(self) -> list[WorkloadKey]:
        """The lowest priority first."""
        samples = ((key, next(self._workloads.pods(key))) for key in self._workloads.all())
        ours = sorted((pod.priority, key) for key, pod in samples if self._evaluator.is_ours(pod))
        return [key for _, key in ours]

    def _improve(self, key: WorkloadKey, reason: str) -> Iterator[None]:
        planned = -1
        while planned < len(self.moves) and not self.is_full:
            planned, settled = len(self.moves), set()
            for pod in self._candidates(key, reason):
                if pod.node_name in settled:
                    continue
                verdict = self._cap_on(pod, self.moves) or self._consider(pod, reason)
                self._note(pod, verdict)
                yield
                if isinstance(verdict, Move):
                    break
                if not verdict.is_notable and reason != Reason.LOAD:  # Replicas differ in use.
                    settled.add(pod.node_name)
            yield

    def _candidates(self, key: WorkloadKey, reason: str) -> list[Pod]:
        try:
            return candidates(self._evaluator.engine, key, reason, self._policy)
        except PluginError as error:
            self.spared["{1}/{2}".format(*key)] = str(error)
            return []

    def _light_nodes(self) -> list[str]:
        """The emptiest first."""
        table, rows = self._cluster.table, self._workloads.tenants.rows
        used = utilisation(table)[rows]
        light = table.in_pool[rows] & (used < self._policy.low_threshold / 100)
        ranked = ((used[at], table.names[rows[at]]) for at in np.flatnonzero(light))
        return [name for _, name in sorted(ranked)]

    def _empty(self, name: str) -> Iterator[None]:
        """Start only if every pod can go. Caps may leave the rest to the next pass."""
        first = len(self.moves)
        tenants = [p for p in self._cluster.pods_on(name) if not p.belongs_to_node]
        staying = [pod for pod in tenants if not pod.terminating]
        for pod in sorted(staying, key=lambda pod: (-pod.requests.get("cpu", 0), pod.key)):
            capped = self._cap_on(pod, self.moves[:first])
            verdict = capped or self._consider(pod, Reason.UTILISATION)
            self._note(pod, verdict)
            if isinstance(verdict, Stay):
                self._take_back(first)
                break
            yield
        for at in range(first, len(self.moves)):
            if self._cap_on(pod := self.moves[at].pod, self.moves[:at]):
                self._take_back(at)
                self._note(pod, _CAPPED)
                break
        yield

    def _consider(self, candidate: Pod, reason: str) -> Move | Stay:
        pod = self._cluster.pods.get(candidate.uid)
        if pod is None:
            return Stay("it has gone")
        if self._is_moved(pod):
            return _MOVED_ONCE
        if workload_key(pod) in self._paused:
            return Stay("a recent move of its workload failed")
        return self._evaluator.consider(pod, reason, self._protections)

    def _cap_on(self, pod: Pod, moves: list[Move]) -> Stay | None:
        if len(moves) >= self._policy.max_moves:
            return _CAPPED
        by_node = Counter(move.source for move in moves)
        by_namespace = Counter(move.pod.namespace for move in moves)
        reached = (
            by_node[pod.node_name] >= self._policy.max_per_node
            or by_namespace[pod.namespace] >= self._policy.max_per_namespace
        )
        return _CAPPED if reached else None

    def _note(self, pod: Pod, verdict: Move | Stay) -> None:
        if isinstance(verdict, Move):
            self.moves.append(verdict)
            self.spared.pop(pod.key, None)
            self._put(pod, verdict.destination)
        elif verdict.is_notable and not self._is_moved(pod):
            self.spared.setdefault(pod.key, verdict.why)

    def _is_moved(self, pod: Pod) -> bool:
        return any(move.pod.uid == pod.uid for move in self.moves)

    def _take_back(self, first: int) -> None:
        for move in self.moves[first:]:
            self._put(move.pod, move.source)
        del self.moves[first:]

    def _put(self, pod: Pod, node_name: str) -> None:
        """The pod stands in for its replacement."""
        if current := self._cluster.pods.get(pod.uid):
            self._cluster.place_on(current, node_name)
