"""Adds the time that has passed to the ledger, and writes it, while this replica leads."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from berth.engine.scheduler import Scheduler
from berth.framework.settings import LeaderElectionSettings
from berth.kube.errors import ApiError, NotLeadingError
from berth.kube.writer import Writer
from berth.planning.explain.installs import CONFIG_MAPS
from berth.planning.usage.accounts import Span
from berth.planning.usage.ledger import DAY, Ledger
from berth.runtime.usage.home import UsageHome
from berth.runtime.usage.ledger_record import (
    LEDGER_KEY,
    decode_ledger,
    encode_ledger,
    fitted,
)
from berth.runtime.usage.meter import GpuMeter
from berth.runtime.usage.record import NewerFormatError

log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS = 60.0
_REREAD_SECONDS = 5.0
_POLL_SECONDS = 0.5
_SHUTDOWN_SECONDS = 1.0
_BRIDGED_SECONDS = 300
"""A shorter gap is filled from the pods that still run. A longer one is left to `berth usage`."""
_FIELD_MANAGER = "berth-ledger"
"""An apply removes the keys that its manager has left out, so each key needs its own."""


class LedgerKeeper:
    """Each write is the whole ledger with the time that it reaches, so none can count twice."""

    def __init__(
        self, scheduler: Scheduler, writer: Writer, election: LeaderElectionSettings
    ) -> None:
        self._clock = scheduler.clock
        self._writer = writer
        self._home = UsageHome.beside(election, writer.client)
        self._meter = GpuMeter(scheduler)
        self._term = 0
        self._ledger: Ledger | None = None
        """None until it has been read in `_term`."""
        self._due = 0.0
        self._warned: set[str] = set()

    async def run(self) -> None:
        await self._meter.start()
        while True:
            if self._leads() and self._meter.has_seen_gpus and time.monotonic() >= self._due:
                await self._update()
            unneeded = self._clock() - _BRIDGED_SECONDS
            if self._ledger is not None:
                unneeded = min(unneeded, self._ledger.until)
            self._meter.forget_before(unneeded)
            await asyncio.sleep(_POLL_SECONDS)

    async def finish(self) -> None:
        if self._leads() and self._meter.has_seen_gpus:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._update(), _SHUTDOWN_SECONDS)

    def _leads(self) -> bool:
        """It notices a new term too, since one can end before `run` has seen it."""
        if (term := self._writer.term()) != self._term:
            self._term, self._ledger, self._due = term, None, 0.0
        return bool(term)

    async def _update(self) -> None:
        self._due = time.monotonic() + _SAVE_EVERY_SECONDS
        try:
            await self._save(self._ledger or await self._read())
        except NotLeadingError:
            pass
        except NewerFormatError as error:
            self._warn("GPU time is not recorded, so as to keep the ledger in {}", error)
        except ApiError as error:
            if self._ledger is None:
                self._due = time.monotonic() + _REREAD_SECONDS
            self._warn("GPU time is not recorded until {} can be read and written", error)
        except Exception:  # Accounting must never stop the scheduling.
            log.exception("Cannot record GPU time")

    async def _read(self) -> Ledger:
        if (text := await self._home.read(self._writer.client, LEDGER_KEY)) is None:
            return Ledger()
        try:
            ledger = await asyncio.to_thread(decode_ledger, text)
            if ledger.until > self._clock() + DAY:
                raise ValueError("it reaches more than a day into the future")
        except NewerFormatError:
            raise
        except ValueError as error:
            self._warn("The ledger of GPU time starts afresh, since {} cannot be used", error)
            return Ledger()
        return ledger

    async def _save(self, ledger: Ledger) -> None:
        term, start, now = self._term, self._meter.complete_since, self._clock()
        if ledger.until >= start - _BRIDGED_SECONDS:
            start = ledger.until
        spans = await self._meter.spans(start, now)
        self._ledger, text = await asyncio.to_thread(_extended, ledger, spans, start, now)
        target = (CONFIG_MAPS, self._home.namespace, self._home.name)
        body = self._home.holding(LEDGER_KEY, text)
        guard = partial(self._writer.require, term)
        await self._writer.client.write("apply", *target, body, guard=guard, manager=_FIELD_MANAGER)

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            log.warning("%s: %s", what.format(self._home), error)


def _extended(ledger: Ledger, spans: list[Span], start: float, end: float) -> tuple[Ledger, str]:
    ledger = fitted(ledger.extended(spans, start, end))
    return ledger, encode_ledger(ledger)
