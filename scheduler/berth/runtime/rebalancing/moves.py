"""Carries out a plan, for `berth rebalance --apply` and the live rebalancer alike."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from enum import StrEnum

from berth.kube.errors import ApiError, ConflictError, NotFoundError
from berth.kube.events import EventRecorder, EventTemplate
from berth.kube.pods import POD
from berth.kube.writer import Rank, Writer
from berth.model.pod import Pod, workload_key
from berth.planning.rebalance.evaluator import Evaluator, Move, Stay
from berth.planning.rebalance.protections import Protections
from berth.planning.rebalance.workloads import Workloads
from berth.preemption.eviction import NO_BUDGET
from berth.runtime.informers import Informers

REBALANCED = EventTemplate("Normal", "Rebalanced", "Evicting")
REBALANCE_FAILED = EventTemplate("Warning", "RebalanceFailed", "Evicting")

_POLL_SECONDS = 0.1
# A budget's status lags behind the replacement that has just become Ready.
_BUDGET_SECONDS = 15
_RETRY_SECONDS = 0.5
_TOO_MANY_REQUESTS = 429


class Result(StrEnum):
    MOVED = "moved"
    SKIPPED = "skipped"
    """It was no longer a good move, or a budget forbade it. Nothing was evicted."""
    FAILED = "failed"


@dataclass(frozen=True)
class MoveOutcome:
    move: Move
    """Once moved, its destination is where the replacement runs."""
    result: Result
    detail: str = ""


class Mover:
    """Every method raises NotLeadingError once `term` is over."""

    def __init__(
        self,
        evaluator: Evaluator,
        informers: Informers,
        writer: Writer,
        events: EventRecorder,
        term: int,
    ) -> None:
        self._evaluator = evaluator
        self._engine = evaluator.engine
        self._workloads = Workloads(evaluator.engine.cluster)
        self._informers = informers
        self._writer = writer
        self._events = events
        self._term = term

    async def carry_out(self, moves: Iterable[Move]) -> AsyncIterator[MoveOutcome]:
        """One move at a time, in order, until one fails."""
        for move in moves:
            outcome = await self._move(move)
            yield outcome
            if outcome.result is Result.FAILED:
                self._record(REBALANCE_FAILED, move, f"Rebalancing stopped: {outcome.detail}")
                return

    async def _move(self, planned: Move) -> MoveOutcome:
        patience = time.monotonic() + min(_BUDGET_SECONDS, self._evaluator.policy.timeout)
        while True:
            verdict = self._verify(planned)
            try:
                if isinstance(verdict, Move):
                    return await self._replace(verdict)
                why, may_clear = verdict.why, verdict.why == NO_BUDGET or not self._informers.fresh
            except (NotFoundError, ConflictError):
                why, may_clear = "it has gone", False
            except ApiError as error:
                if error.status != _TOO_MANY_REQUESTS:
                    return MoveOutcome(planned, Result.FAILED, str(error))
                why, may_clear = str(error), True
            if not may_clear or time.monotonic() > patience:
                return MoveOutcome(planned, Result.SKIPPED, why)
            await self._pause(_RETRY_SECONDS)

    def _verify(self, planned: Move) -> Move | Stay:
        if not self._informers.fresh:
            return Stay("the view of the cluster is out of date")
        pod = self._engine.cluster.pods.get(planned.pod.uid)
        if pod is None:
            return Stay("it has gone")
        protections = Protections(self._engine, self._evaluator.policy)
        return self._evaluator.consider(pod, planned.reason, protections, planned.destination)

    async def _replace(self, move: Move) -> MoveOutcome:
        pod, holding = move.pod, self._engine.holding_for_replacement
        known = {each.uid for each in self._workloads.pods(workload_key(pod))}
        try:
            with holding(pod, move.destination) if self._evaluator.holding else nullcontext():
                await self._evict(pod)
                note = f"Evicted from {move.source} to move to {move.destination} ({move.reason})"
                self._record(REBALANCED, move, note)
                replacement = await self._wait_for_replacement(pod, known)
        finally:
            self._informers.announce()  # Pods may be waiting for the room that was held.
        if replacement is None:
            why = (
                f"{pod.key} was not replaced by a Ready pod in {self._evaluator.policy.timeout:g}s"
            )
            return MoveOutcome(move, Result.FAILED, why)
        if replacement.node_name == move.source:
            why = f"the replacement of {pod.key} landed on {move.source} again"
            return MoveOutcome(move, Result.FAILED, why)
        return MoveOutcome(Move(pod, replacement.node_name, move.reason), Result.MOVED)

    async def _evict(self, pod: Pod) -> None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        target = (POD, pod.namespace, pod.name)
        await self._writer.send(
            Rank.BINDING, self._term, "create", *target, body, subresource="eviction"
        )

    async def _wait_for_replacement(self, pod: Pod, known: set[str]) -> Pod | None:
        """The old pod must be gone too, since the next move may need its room."""
        deadline = time.monotonic() + self._evaluator.policy.timeout
        while time.monotonic() < deadline:
            await self._pause(_POLL_SECONDS)
            if pod.uid not in self._engine.cluster.pods:
                for each in self._workloads.pods(workload_key(pod)):
                    if each.uid not in known and each.ready:
                        return each
        return None

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._writer.require(self._term)

    def _record(self, template: EventTemplate, move: Move, note: str) -> None:
        self._events.record(move.pod.scheduler_name, template, move.pod, note)
