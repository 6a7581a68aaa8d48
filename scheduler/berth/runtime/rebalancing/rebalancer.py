"""Rebalances the cluster from time to time, while this replica leads."""

import asyncio
import logging

from cachetools import TTLCache

from berth.engine.scheduler import Scheduler
from berth.kube.errors import NotLeadingError
from berth.kube.writer import Writer
from berth.model.pod import WorkloadKey, workload_key
from berth.planning.rebalance.evaluator import Evaluator, start_indexes
from berth.planning.rebalance.planner import MovePlanner
from berth.planning.rebalance.policy import Rebalancing
from berth.runtime.dispatcher import Dispatcher
from berth.runtime.metrics import Metrics
from berth.runtime.rebalancing.moves import MoveOutcome, Mover, Result

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.005
_REST_SECONDS = 0.01
_PAUSE_SECONDS = 6 * 3600


class Rebalancer:
    def __init__(
        self,
        settings: Rebalancing,
        scheduler: Scheduler,
        dispatcher: Dispatcher,
        writer: Writer,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._dispatcher = dispatcher
        self._writer = writer
        self._metrics = metrics
        # A workload whose replacement lands straight back would otherwise lose a pod every pass.
        self._paused: TTLCache[WorkloadKey | None, bool] = TTLCache(10_000, _PAUSE_SECONDS)
        start_indexes(scheduler)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._settings.every)
            if (term := self._writer.term()) and self._dispatcher.informers.fresh:
                try:
                    await self._pass(term)
                except NotLeadingError:
                    log.info("Rebalancing stopped, because leadership was lost")
                except Exception:
                    log.exception("Rebalancing failed")  # Scheduling must go on regardless.

    async def _pass(self, term: int) -> None:
        scheduler, dispatcher = self._scheduler, self._dispatcher
        evaluator = Evaluator(scheduler, scheduler.profiles, self._settings.policy, holding=True)
        planner = MovePlanner(evaluator, self._paused)
        while not planner.advance(_SLICE_SECONDS):
            await asyncio.sleep(_REST_SECONDS)
            self._writer.require(term)
        level = logging.INFO if planner.moves else logging.DEBUG
        log.log(level, "Rebalancing. Moves planned: %d.", len(planner.moves))
        mover = Mover(evaluator, dispatcher.informers, self._writer, dispatcher.events, term)
        async for outcome in mover.carry_out(planner.moves):
            self._report(outcome)

    def _report(self, outcome: MoveOutcome) -> None:
        move, pod = outcome.move, outcome.move.pod
        self._metrics.rebalance_move(move.reason, outcome.result)
        fields = {"pod": pod.key, "node": move.source}
        if outcome.result is Result.MOVED:
            words = (pod.key, move.source, move.destination, move.reason)
            log.info("Moved %s from %s to %s (%s)", *words, extra=fields)
        elif outcome.result is Result.SKIPPED:
            log.info("Left %s where it is: %s", pod.key, outcome.detail, extra=fields)
        else:
            self._paused[workload_key(pod)] = True
            log.warning("Rebalancing stopped: %s", outcome.detail, extra=fields)
