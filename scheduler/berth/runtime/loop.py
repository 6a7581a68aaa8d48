"""The scheduling loop: steps the engine while this replica leads and its view is fresh."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from berth.engine.scheduler import Scheduler
from berth.kube.handover import Versions
from berth.runtime.dispatcher import Dispatcher
from berth.runtime.metrics import Metrics

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.005
_SATURATED_SECONDS = 0.04
_BETWEEN_SLICES_SECONDS = 0.001


class Leadership(Protocol):
    vacant_since: float
    handover: Versions

    def term(self) -> int: ...


class SoleReplica:
    """Leadership without a Lease."""

    def __init__(self) -> None:
        self.vacant_since = -math.inf
        self.handover: Versions = {}

    def term(self) -> int:
        return 1


class SchedulingLoop:
    def __init__(
        self, scheduler: Scheduler, dispatcher: Dispatcher, leadership: Leadership, metrics: Metrics
    ) -> None:
        self._metrics = metrics
        self._scheduler = scheduler
        self._dispatcher = dispatcher
        self._informers = dispatcher.informers
        self._leadership = leadership
        self._term = 0
        self._caught_up_to = math.inf
        self.before_term: list[Callable[[int], Awaitable[None]]] = []
        """Each is given the new term, and awaited before that term's first decision."""

    @property
    def term(self) -> int:
        """The last term for which it has caught up with the cluster, or 0 on standing by."""
        return self._term

    async def run(self) -> None:
        """Call it once every informer has synced."""
        while True:
            if (term := self._leadership.term()) != self._term:
                await self._change_term(term)
            elif not term:
                # A standby takes no decisions, but must still drain the engine's pending events.
                self._scheduler.idle()
                self._dispatcher.dispatch(term)
                await self._informers.next_change()
            elif not self._informers.fresh:
                await self._pause_while_stale()
            elif self._dispatcher.saturated:
                # Let the writes drain: deciding in batches is cheaper than one pod per free slot.
                await asyncio.sleep(_SATURATED_SECONDS)
            elif self._decide_for_a_while():
                # A write takes several turns of the event loop, and must not wait a slice for each.
                await asyncio.sleep(_BETWEEN_SLICES_SECONDS if self._scheduler.is_searching else 0)
            else:
                due = self._scheduler.next_due()
                await self._rest(None if due is None else due - self._scheduler.clock())

    def _decide_for_a_while(self) -> bool:
        """Return whether there is more to do."""
        began = time.monotonic()
        self._dispatcher.sample_attempt(self._term)
        busy = self._scheduler.step()
        # Only ready pods get the whole time slice. Other work yields to I/O after one step.
        while self._scheduler.has_ready_pods and time.monotonic() < began + _SLICE_SECONDS:
            busy = self._scheduler.step()
        self._dispatcher.dispatch(self._term)
        self._metrics.steps.observe(time.monotonic() - began)
        return busy

    async def _rest(self, seconds: float | None) -> None:
        if seconds is None:
            await self._informers.next_change()
            return
        alarm = asyncio.get_running_loop().call_later(max(seconds, 0.001), self._informers.announce)
        try:
            await self._informers.next_change()
        finally:
            alarm.cancel()

    async def _pause_while_stale(self) -> None:
        began = time.monotonic()
        await self._informers.until_fresh()
        if (paused := time.monotonic() - began) > 1:
            log.info("Scheduling again, after %.0f s without a current view of the cluster", paused)

    async def _change_term(self, term: int) -> None:
        self._dispatcher.dispatch(self._term)
        self._scheduler.stand_by()
        if not term:
            self._term = term
            return
        if (since := self._leadership.vacant_since) != self._caught_up_to:
            await self._informers.catch_up(since, self._leadership.handover)
            self._caught_up_to = since
        for prepare in self.before_term:
            await prepare(term)
        # Unsent status updates were dropped with the last term, so report on these pods again.
        self._scheduler.take_over()
        self._term = term
        log.info("Scheduling pods with schedulerName %s", " or ".join(self._scheduler.profiles))
