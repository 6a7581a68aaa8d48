"""Moves an offline engine through time. Every binding succeeds, and pods end when they are due."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from berth.engine.backfill.free_times import FreeTimes
from berth.engine.instructions import Bind, Evict
from berth.engine.queue.heap import Heap
from berth.model.pod import Pod
from berth.planning.snapshot import OfflineScheduler

_PATIENCE_SECONDS = 3600
"""For the engine's own timers, once no pod is left to end. A plugin may retry for ever."""
_MOST_IDLE_STEPS = 1_000_000


class Timeline(ABC):
    def __init__(self, engine: OfflineScheduler) -> None:
        self.engine = engine
        self.ends: Heap[str] = Heap()
        """The UIDs of the pods that will end, by when."""
        self._changed_at = engine.now
        FreeTimes.of(engine.cluster).kept_seconds = math.inf  # Nobody edits a limit here.

    @abstractmethod
    def started(self, pod: Pod) -> None:
        """Learn that a pod has been bound, and give it an end if it has one."""

    @abstractmethod
    def evicted(self, victims: Sequence[Pod]) -> None: ...

    @abstractmethod
    def ended(self, pod: Pod) -> None:
        """Take a pod whose end has come out of the engine."""

    def next_time(self) -> float:
        """Infinite if nothing more will happen."""
        engine = self.engine
        end, due = self.ends.first_key() if self.ends else math.inf, engine.next_due()
        if due is None or (not self.ends and due > self._changed_at + _PATIENCE_SECONDS):
            return end
        return min(end, max(math.ceil(due), math.floor(engine.now) + 1))

    def move_to(self, time: float) -> None:
        """End the pods that are due by then. Call `settle` next."""
        engine = self.engine
        engine.now = max(time, engine.now)
        while self.ends.due(engine.now):
            self.ends.discard(uid := self.ends.first())
            self._changed_at = engine.now
            if pod := engine.cluster.pods.get(uid):
                self.ended(pod)

    def settle(self) -> None:
        """Let the engine do all that it can without time passing."""
        engine, idle_steps = self.engine, 0
        while True:
            busy, instructions = engine.step(), engine.drain()
            for order in instructions:
                if isinstance(order, Bind) and engine.still_fits(order.pod):
                    self._bind(order)
                    idle_steps = 0
                elif isinstance(order, Evict):
                    self.evicted(order.victims)
            if not (busy or instructions):
                return
            if (idle_steps := idle_steps + 1) > _MOST_IDLE_STEPS:
                raise RuntimeError("The scheduler never goes idle. Does a plugin keep waking pods?")

    def _bind(self, order: Bind) -> None:
        engine = self.engine
        self._changed_at = now = engine.now
        pod = replace(order.pod, node_name=order.node_name, nominated_node="", started=now)
        engine.handlers.set_pod(pod)
        engine.bind_ended(pod)
        self.started(pod)
