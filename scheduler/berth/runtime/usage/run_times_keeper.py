"""Notes how long each job ran, and keeps that across restarts."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from functools import partial

from berth.engine.scheduler import Scheduler
from berth.framework.settings import LeaderElectionSettings
from berth.kube.errors import ApiError, NotLeadingError
from berth.kube.writer import Writer
from berth.model.pod import Pod
from berth.planning.explain.installs import CONFIG_MAPS
from berth.planning.forecast.run_times import RunTimes, ended_since
from berth.runtime.usage.home import UsageHome
from berth.runtime.usage.record import NewerFormatError
from berth.runtime.usage.run_times_record import RUN_TIMES_KEY, decode_run_times, encode_run_times

log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS = 60.0
_SHUTDOWN_SECONDS = 1.0
_MOST_LISTED = 20_000
_PODS_PER_SLICE = 250
_FIELD_MANAGER = "berth-run-times"


class RunTimesKeeper:
    """A standby sees pods end too, so only a new process reads what is stored."""

    def __init__(
        self, scheduler: Scheduler, writer: Writer, election: LeaderElectionSettings
    ) -> None:
        self.run_times = RunTimes()
        self._scheduler = scheduler
        self._writer = writer
        self._home = UsageHome.beside(election, writer.client)
        self._listed: deque[Pod] | None = deque(maxlen=_MOST_LISTED)
        """The finished pods of the first list, whose queues may not be known yet."""
        self._may_write = False
        self._saved_count = 0
        self._has_warned = False
        scheduler.handlers.on_end = self._note

    async def run(self) -> None:
        """Call it once every informer has synced."""
        listed, self._listed = self._listed or (), None
        stored = await self._read()
        earlier, at = stored or (RunTimes(), 0.0)
        for count, (pod, end) in enumerate(ended_since(listed, at), 1):
            earlier.record(self._scheduler, pod, end)
            if not count % _PODS_PER_SLICE:
                await asyncio.sleep(0)
        del listed
        self.run_times.prepend(earlier)
        while True:
            await asyncio.sleep(_SAVE_EVERY_SECONDS)
            if stored is None and self._has_news and (stored := await self._read()):
                self.run_times.prepend(stored[0])
            await self._save()

    async def finish(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._save(), _SHUTDOWN_SECONDS)

    @property
    def _has_news(self) -> bool:
        return self.run_times.count != self._saved_count

    def _note(self, pod: Pod, was_placed: bool) -> None:
        if self._listed is not None:
            self._listed.append(pod)
        elif was_placed:
            self.run_times.record(self._scheduler, pod, pod.ended or self._scheduler.clock())

    async def _read(self) -> tuple[RunTimes, float] | None:
        """None if it may succeed later."""
        try:
            text = await self._home.read(self._writer.client, RUN_TIMES_KEY)
            self._may_write = True
            return (RunTimes(), 0.0) if text is None else decode_run_times(text)
        except ApiError as error:
            if self._has_news:
                self._warn(error)
            return None
        except ValueError as error:
            self._may_write = not isinstance(error, NewerFormatError)
            self._warn(error)
            return RunTimes(), 0.0

    async def _save(self) -> None:
        if not (self._may_write and self._has_news and (term := self._writer.term())):
            return
        count, text = (
            self.run_times.count,
            encode_run_times(self.run_times, self._scheduler.clock()),
        )
        target = (CONFIG_MAPS, self._home.namespace, self._home.name)
        body, guard = self._home.holding(RUN_TIMES_KEY, text), partial(self._writer.require, term)
        try:
            await self._writer.client.write(
                "apply", *target, body, guard=guard, manager=_FIELD_MANAGER
            )
            self._saved_count = count
        except NotLeadingError:
            pass
        except ApiError as error:
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("Jobs' run times in %s cannot be used: %s", self._home, error)
