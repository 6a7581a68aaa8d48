"""Reads the queues' past use when a term begins, and writes it while the term lasts."""

import asyncio
import logging
import time
from contextlib import suppress

from berth.engine.scheduler import Scheduler
from berth.framework.settings import LeaderElectionSettings
from berth.kube.errors import ApiError, NotLeadingError
from berth.kube.writer import Rank, Writer
from berth.planning.explain.installs import CONFIG_MAPS
from berth.plugins.queues.fair_share import QueueFairShare
from berth.runtime.usage.home import UsageHome
from berth.runtime.usage.record import KEY, decode_usage, encode_usage

log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS = 60.0
_REREAD_SECONDS = 5.0
_POLL_SECONDS = 0.5
_TAKEOVER_SECONDS = 0.25
_SHUTDOWN_SECONDS = 1.0


def fair_share_of(scheduler: Scheduler) -> QueueFairShare | None:
    profiles = scheduler.profiles.values()
    policies = (each for profile in profiles for each in reversed(profile.at["queuePolicy"]))
    return next((each for each in policies if isinstance(each, QueueFairShare)), None)


class UsageKeeper:
    """It never writes over a record that it has not read in this term, nor fails the process."""

    def __init__(
        self, scheduler: Scheduler, writer: Writer, election: LeaderElectionSettings
    ) -> None:
        self._scheduler = scheduler
        self._writer = writer
        self._home = UsageHome.beside(election, writer.client)
        self._plugin = fair_share_of(scheduler)
        self._term = 0
        self._is_read = False
        self._due = 0.0
        self._warned: set[str] = set()

    async def begin_term(self, term: int) -> None:
        """If the server is slow, scheduling begins without the record, and `run` reads it later."""
        self._term, self._is_read = 0, False
        if plugin := self._in_use():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._restore(plugin), _TAKEOVER_SECONDS)
        self._term = term

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._leads() and time.monotonic() >= self._due and (plugin := self._in_use()):
                await (self._save(plugin) if self._is_read else self._restore(plugin))

    async def finish(self) -> None:
        if self._leads() and self._is_read and (plugin := self._in_use()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._save(plugin), _SHUTDOWN_SECONDS)

    def _leads(self) -> bool:
        return bool(self._term) and self._writer.term() == self._term

    def _in_use(self) -> QueueFairShare | None:
        return self._plugin if self._plugin and self._plugin.teams.settings else None

    async def _restore(self, plugin: QueueFairShare) -> None:
        self._due, term = 0.0, self._writer.term()
        try:
            text = await self._home.read(self._writer.client, KEY)
        except ApiError as error:
            self._due = time.monotonic() + _REREAD_SECONDS
            self._warn("Fair share starts afresh until {} can be read", error)
            return
        if text is None:
            log.info("%s has no past use of queues, so fair share starts afresh", self._home)
        else:
            await self._adopt(plugin, text)
        self._is_read = self._writer.term() == term
        self._due = time.monotonic() + _SAVE_EVERY_SECONDS

    async def _adopt(self, plugin: QueueFairShare, text: str) -> None:
        plugin.record_all()
        await asyncio.sleep(0)
        try:
            record = decode_usage(text)
        except ValueError as error:
            self._warn("Fair share starts afresh, since {} cannot be used", error)
            return
        plugin.history.restore(record.averages, record.at, self._scheduler.clock())
        self._scheduler.queue.subqueues.outdate_ranks()
        log.info("Read the queues' past use from %s", self._home)

    async def _save(self, plugin: QueueFairShare) -> None:
        self._due, term = time.monotonic() + _SAVE_EVERY_SECONDS, self._term
        plugin.record_all()
        await asyncio.sleep(0)
        text = encode_usage(plugin.history.averages(), self._scheduler.clock())
        body = self._home.holding(KEY, text)
        target = (CONFIG_MAPS, self._home.namespace, self._home.name)
        try:
            await self._writer.send(Rank.STATUS, term, "apply", *target, body)
        except NotLeadingError:
            pass
        except ApiError as error:
            self._warn("Past use will not survive a restart until {} can be written", error)

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            log.warning("%s: %s", what.format(self._home), error)
