"""Keeps each waiting pod's position and likely start in its condition."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.scheduler import Scheduler
from berth.kube.status import StatusWriter
from berth.model.outlook import Outlook, read_outlook
from berth.model.pod import Pod
from berth.planning.forecast.copy import Pause
from berth.planning.forecast.future import waits_for_room
from berth.planning.forecast.positions import PendingJob, pending_jobs
from berth.planning.forecast.run_times import RunTimes, kind_of
from berth.planning.forecast.starts import (
    NOT_FOR_ROOM,
    UNSUPPORTED,
    Forecast,
    forecast,
    forecast_without_ends,
    will_any_pod_end,
)
from berth.runtime.background import in_background

log = logging.getLogger(__name__)

_SHARE_OF_TIME = 0.08
"""The writes come on top, and the two must stay within a tenth."""
_POLL_SECONDS = 1.0
_REFRESH_SECONDS = 60.0
"""With no change, a job can still outlast the ones that are like it."""
_SETTLING_SECONDS = 2.0
"""Many pods are placed just after a first failure."""
_WRITES_PER_ROUND = 500


class Forecaster:
    def __init__(
        self,
        scheduler: Scheduler,
        run_times: RunTimes,
        status: StatusWriter,
        term: Callable[[], int],
    ) -> None:
        self._scheduler = scheduler
        self._run_times = run_times
        self._status = status
        self._term = term
        self._is_unfinished = False

    async def run(self) -> None:
        seen, due = None, 0.0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            scheduler, term = self._scheduler, self._term()
            # A backlog of writes means that the conditions are not yet what they will be.
            if not (term and scheduler.pending and self._status.backlog.idle.is_set()):
                continue
            state = (term, scheduler.version, len(self._run_times.by_kind))
            if state == seen and not self._is_unfinished and time.monotonic() < due:
                continue
            seen, due, self._is_unfinished = state, time.monotonic() + _REFRESH_SECONDS, False
            try:
                rewrites = await in_background(self.rewrites, _SHARE_OF_TIME)
            except Exception:  # A forecast must never stop the scheduling.
                log.exception("Cannot forecast the starts of waiting jobs")
                await asyncio.sleep(_REFRESH_SECONDS)
                continue
            for pod, text in rewrites if self._term() == term else ():
                if self._status.is_pending(pod.uid):
                    self._status.set_outlook(pod, text)

    def rewrites(self, pause: Pause) -> list[tuple[Pod, str]]:
        """Those at the front of the line first."""
        scheduler, rewrites = self._scheduler, list[tuple[Pod, str]]()
        jobs = pending_jobs(scheduler, pause)
        told = [(n, job, e) for n, job in enumerate(jobs, 1) for e in self._to_tell(job, pause)]
        forecasts: dict[str, Forecast] = {}
        if told and will_any_pod_end(scheduler, self._run_times, pause):
            uids = {entry.pod.uid for _, _, entry in told}
            forecasts = forecast(scheduler, self._run_times, uids, pause)
        elif uids := {entry.pod.uid for _, job, entry in told if job.key or job.is_gang}:
            forecasts = forecast_without_ends(scheduler, uids, pause)
        for position, job, entry in told:
            pause()
            pod, found = entry.pod, forecasts.get(entry.pod.uid, UNSUPPORTED)
            new = self._outlook(position, job, entry, found)
            old = read_outlook(pod.unscheduled.message) if pod.unscheduled else None
            if new.outdates(old, scheduler.clock()) if new and old else new != old:
                rewrites.append((pod, str(new or "")))
            if len(rewrites) == _WRITES_PER_ROUND:
                self._is_unfinished = True
                break
        return rewrites

    def _to_tell(self, job: PendingJob, pause: Pause) -> Iterator[QueuedPod]:
        """A gated pod's condition is not the scheduler's to write."""
        for entry in job.entries:
            pause()
            if entry.state == "gated" or not (job.key or kind_of(self._scheduler, entry.pod)):
                continue
            if entry.reported and self._scheduler.clock() >= entry.first_seen + _SETTLING_SECONDS:
                yield entry
            else:
                self._is_unfinished = True

    def _outlook(
        self, position: int, job: PendingJob, entry: QueuedPod, found: Forecast
    ) -> Outlook | None:
        """With no queue, gang or figure, the message stays just as kube-scheduler's."""
        likely, latest = found.likely, found.latest
        if not (job.key or job.is_gang or likely.time or latest.time):
            return None
        if likely.time is None and not waits_for_room(entry):
            return Outlook(position, None, NOT_FOR_ROOM)
        return Outlook(position, likely.time, likely.why_none, latest.time)
