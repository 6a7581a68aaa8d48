"""Assembles the live scheduler, supervises its parts, and shuts it down in order."""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from random import Random
from typing import Any

import uvloop

from berth.engine.scheduler import Scheduler
from berth.framework.settings import Settings
from berth.kube.client import REQUEST_SECONDS, ApiClient
from berth.kube.credentials import CredentialSource
from berth.kube.errors import ApiError
from berth.kube.lease import RELEASE_SECONDS, Elector
from berth.kube.reader import HttpReader, tls_context
from berth.kube.writer import Writer
from berth.model import volcano
from berth.model.kinds import ELASTIC_QUOTAS, NAMESPACES, POD_GROUPS
from berth.model.meta import InputError, Kind
from berth.model.selectors import Selector
from berth.planning.rebalance.policy import Rebalancing
from berth.plugins.extenders.extender import Extender
from berth.runtime.controllers import Controller, ControllerThread
from berth.runtime.controllers.custom_status import StatusController, StatusRule
from berth.runtime.controllers.kubelet_rejections import KubeletRejections
from berth.runtime.controllers.plugin_handlers import plugin_controllers
from berth.runtime.controllers.pod_group_status import pod_group_status
from berth.runtime.controllers.quota_status import quota_status
from berth.runtime.controllers.volcano_status import VolcanoStatus
from berth.runtime.dispatcher import Dispatcher
from berth.runtime.endpoints import serving
from berth.runtime.forecaster import Forecaster
from berth.runtime.health import Health
from berth.runtime.logs import log_loop_error
from berth.runtime.loop import SchedulingLoop, SoleReplica
from berth.runtime.metrics import Metrics
from berth.runtime.polling import Pollers
from berth.runtime.rebalancing.rebalancer import Rebalancer
from berth.runtime.usage.keeper import UsageKeeper
from berth.runtime.usage.ledger_keeper import LedgerKeeper
from berth.runtime.usage.run_times_keeper import RunTimesKeeper

log = logging.getLogger(__name__)

_FINISH_SECONDS = REQUEST_SECONDS + 2
_FLUSH_SECONDS = 1.0
_CONDITIONS_SECONDS = 0.2
_NOMINATIONS_SECONDS = 5.0
_CONFIRM_SECONDS = 2.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_STATUS_RULES: dict[Kind[Any], StatusRule] = {
    POD_GROUPS: pod_group_status,
    ELASTIC_QUOTAS: quota_status,
}


def serve(
    settings: Settings,
    pool: Selector,
    source: CredentialSource,
    listen: str | None,
    rebalancing: Rebalancing | None,
) -> None:
    """Schedule until SIGTERM or SIGINT."""

    async def main() -> None:
        asyncio.get_running_loop().set_exception_handler(log_loop_error)
        metrics = Metrics()
        async with (
            ApiClient(source, metrics.api_request) as client,
            HttpReader(client, metrics.endpoint_request) as reader,
        ):
            process = _SchedulerProcess(settings, pool, client, reader, metrics, rebalancing)
            await process.run(listen)

    uvloop.run(main())


def _check_certificates(scheduler: Scheduler) -> None:
    for plugin in next(iter(scheduler.profiles.values())).plugins.values():
        if isinstance(plugin, Extender):
            try:
                tls_context(plugin.endpoint.tls)
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot use the tlsConfig of {plugin.name}: {error}") from error


class _SchedulerProcess:
    def __init__(
        self,
        settings: Settings,
        pool: Selector,
        client: ApiClient,
        reader: HttpReader,
        metrics: Metrics,
        rebalancing: Rebalancing | None,
    ) -> None:
        self._election = settings.leader_election
        self._client = client
        self._event_loop = asyncio.get_running_loop()
        self._elector = None
        if self._election.enabled:
            self._elector = Elector(
                client.source, self._election, self._fit_to_lead, metrics.api_request
            )
        leadership = self._elector or SoleReplica()
        # Unix time, to compare with objects' timestamps, but monotonic from here on.
        epoch = time.time() - time.monotonic()
        self._scheduler = Scheduler(
            settings, lambda: epoch + time.monotonic(), Random(), pool, asks=True
        )
        _check_certificates(self._scheduler)
        self._pollers = Pollers(self._scheduler, reader, metrics.polled)
        writer = Writer(client, leadership.term, settings.client.qps or 0, settings.client.burst)
        self._writer = writer
        self._dispatcher = Dispatcher(self._scheduler, writer, reader, metrics)
        self._informers = self._dispatcher.informers
        self._scheduler.on_post(partial(self._post, self._informers.announce))
        self._loop = SchedulingLoop(self._scheduler, self._dispatcher, leadership, metrics)
        self._usage = UsageKeeper(self._scheduler, writer, self._election)
        self._loop.before_term.append(self._usage.begin_term)
        self._ledger = LedgerKeeper(self._scheduler, writer, self._election)
        self._runs = RunTimesKeeper(self._scheduler, writer, self._election)
        metrics.follow(self._scheduler, self._informers.by_kind.values(), leadership.term)
        self._rebalancer = None
        if rebalancing is not None:
            parts = (self._scheduler, self._dispatcher, writer, metrics)
            self._rebalancer = Rebalancer(rebalancing, *parts)
        self._health = Health(self._informers, metrics.registry)
        self._contending: asyncio.Future[None] | None = None
        self._cleanup = ExitStack()
        self._parts: list[asyncio.Future[None]] = []
        self._outcome: asyncio.Future[None] = self._event_loop.create_future()

    async def run(self, listen: str | None) -> None:
        for number in _STOP_SIGNALS:
            self._event_loop.add_signal_handler(number, self._on_signal)
        with self._cleanup:
            if listen is not None:
                self._cleanup.enter_context(serving(listen, self._health.routes))
            self._supervise(self._health.beat())
            self._supervise(self._dispatcher.run())
            scheduling = self._supervise(self._start_and_schedule())
            try:
                await self._outcome
            finally:
                scheduling.cancel()
                await self._shut_down()

    def _supervise(self, work: Awaitable[None]) -> asyncio.Future[None]:
        """A part that fails ends the process, which the cluster then restarts."""
        part = asyncio.ensure_future(work)
        part.add_done_callback(self._on_part_done)
        self._parts.append(part)
        return part

    def _on_part_done(self, part: asyncio.Future[None]) -> None:
        if not part.cancelled() and (error := part.exception()) and not self._outcome.done():
            self._outcome.set_exception(error)

    def _on_signal(self) -> None:
        if not self._outcome.done():
            log.info("Stopping")
            self._outcome.set_result(None)

    def _post(self, callback: Callable[..., object], *args: object) -> None:
        """Hand a message to the loop from another thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._event_loop.call_soon_threadsafe(callback, *args)

    def _fit_to_lead(self) -> bool:
        stalled = self._health.seconds_since_beat > self._election.renew_deadline_seconds
        return not stalled and not self._informers.unsynced

    async def _start_and_schedule(self) -> None:
        await self._check_connection()
        if self._elector is not None:
            self._elector.start(partial(self._post, self._informers.announce))
            self._contending = self._supervise(asyncio.wrap_future(self._elector.finished))
            # Read the Lease first: if it is vacant, the lists below need no repeat on taking it.
            await asyncio.wait([asyncio.wrap_future(self._elector.looked)], timeout=1)
        for informer in self._informers.by_kind.values():
            self._supervise(informer.run())
        await self._informers.until_synced()
        self._log_synced()
        self._supervise(self._pollers.run())
        await self._pollers.until_first_polls()
        if self._elector is not None:
            self._elector.try_now()
        self._start_controllers()
        with ExitStack() as while_scheduling:
            if self._rebalancer is not None:
                # No pod may be evicted once nothing would place its replacement.
                while_scheduling.callback(self._supervise(self._rebalancer.run()).cancel)
            await self._loop.run()

    async def _check_connection(self) -> None:
        """Fail fast: an error at start is likely a misconfiguration. Later ones are retried."""
        try:
            await self._client.newest_version(NAMESPACES)
        except ApiError as error:
            if error.status != 429 and error.status < 500:
                raise InputError(str(error)) from error

    def _log_synced(self) -> None:
        cluster, server = self._scheduler.cluster, self._client.source.current().server
        log.info(
            "Read the cluster at %s. Nodes to use: %d. Pods placed: %d. Pods waiting: %d.",
            server,
            len(cluster.nodes),
            len(cluster.pods),
            len(self._scheduler.pending),
        )
        if self._elector is not None:
            log.info("Waiting for the Lease %s as %s", self._elector.lease, self._elector.identity)

    def _start_controllers(self) -> None:
        report = partial(self._post, self._dispatcher.kubelet_rejected)
        profiles = self._scheduler.profiles
        controllers: list[Controller] = [KubeletRejections(name, report) for name in profiles]
        for controller in (*controllers, *plugin_controllers(profiles.values())):
            thread = ControllerThread(self._client.source, controller)
            thread.start()
            self._cleanup.callback(thread.stop)
        for kind, rule in _STATUS_RULES.items():
            self._supervise(StatusController(kind, rule, self._scheduler, self._writer).run())
        if volcano.SCHEDULER_NAME in profiles:
            status = VolcanoStatus(self._scheduler, self._writer, lambda: self._loop.term)
            self._supervise(status.run())
        self._supervise(self._usage.run())
        self._supervise(self._ledger.run())
        self._supervise(self._runs.run())
        parts = (self._scheduler, self._runs.run_times, self._dispatcher.status)
        self._supervise(Forecaster(*parts, lambda: self._loop.term).run())

    async def _shut_down(self) -> None:
        self._dispatcher.dispatch(self._writer.term())
        settled = await self._dispatcher.finish(_FINISH_SECONDS)
        # They bear on no decision, so the successor need not wait for them.
        self._writer.events_need_term = False
        nominated, *_ = await asyncio.gather(
            self._finish_status(), self._usage.finish(), self._ledger.finish(), self._runs.finish()
        )
        if not settled:
            log.warning("Some writes may still land, so the Lease is left to expire")
        elif self._elector is not None and self._contending is not None:
            await self._hand_over(self._elector, complete=nominated)
            await asyncio.wait([self._contending], timeout=RELEASE_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._dispatcher.flush(), _FLUSH_SECONDS)
        for part in self._parts:
            part.cancel()
        await asyncio.gather(*self._parts, return_exceptions=True)

    async def _finish_status(self) -> bool:
        """Return whether all nominations are written. Without them a successor evicts again."""
        status = self._dispatcher.status
        with suppress(TimeoutError):
            await asyncio.wait_for(status.backlog.idle.wait(), _CONDITIONS_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(status.finish_nominations(), _NOMINATIONS_SECONDS)
        return status.backlog.idle.is_set()

    async def _hand_over(self, elector: Elector, *, complete: bool) -> None:
        if elector.term():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._informers.until_bindings_are_seen(), _CONFIRM_SECONDS)
        versions = self._informers.handover(self._writer.written) if complete else None
        elector.stop(versions, self._loop.term)
