"""Runs a Kopf controller beside the scheduling loop, and keeps it running."""

import asyncio
import logging
import threading
from typing import Any, Protocol

import aiohttp
import kopf

from berth.kube.backoff import Backoff
from berth.kube.client import USER_AGENT
from berth.kube.credentials import CredentialSource
from berth.kube.informer import SILENCE_SECONDS, WATCH_SECONDS

log = logging.getLogger(__name__)

_LOGIN_PAUSE_SECONDS = 1.0


class Controller(Protocol):
    name: str

    def register(self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
        """Add handlers and selectors. Called again, with new arguments, at each restart.

        Handlers run on the controller's thread, so they must post to the scheduler's loop
        rather than touch its state. Use only `kopf.on.event`: the others write to the objects.
        """


class ControllerThread:
    """Kopf cancels every task of its loop when it exits, so each controller has its own loop."""

    def __init__(self, source: CredentialSource, controller: Controller) -> None:
        self._source = source
        self._controller = controller
        self._loop = asyncio.new_event_loop()
        self._stopping = False
        self._stop_flag = asyncio.Event()
        self._sessions: list[aiohttp.ClientSession] = []

    def start(self) -> None:
        threading.Thread(target=self._run, name=self._controller.name, daemon=True).start()

    def stop(self) -> None:
        """Ask the controller to end, without waiting for it."""
        if not self._stopping:
            self._loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self._stopping = True
        self._stop_flag.set()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._supervise())

    async def _supervise(self) -> None:
        backoff, name = Backoff(), self._controller.name
        topic = {"topic": name}
        while not self._stopping:
            self._stop_flag = asyncio.Event()
            try:
                await self._operate()
            except (Exception, asyncio.CancelledError) as error:
                if not self._stopping:
                    log.warning("Restarting the %s controller: %r", name, error, extra=topic)
            while self._sessions:
                await self._sessions.pop().close()
            await backoff.wait()

    async def _operate(self) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        # Without scanning it needs no rights on CRDs, but sees only the kinds served at its start.
        settings.scanning.disabled = True
        # By default Kopf kills the whole process some minutes after it fails.
        settings.process.ultimate_exiting_timeout = None
        settings.watching.server_timeout = WATCH_SECONDS * 3
        settings.watching.client_timeout = SILENCE_SECONDS * 3
        settings.networking.connect_timeout = 5
        settings.networking.error_backoffs = (1, 1, 2, 3)
        kopf.on.login(registry=registry)(self._log_in)
        self._controller.register(registry, settings)
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=True,
            stop_flag=self._stop_flag,
        )

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        if self._sessions:
            # Kopf comes straight back after a 401, with no backoff of its own.
            await self._sessions.pop().close()
            await asyncio.sleep(_LOGIN_PAUSE_SECONDS)
            await asyncio.wrap_future(self._source.reload())
        credentials = self._source.current()

        async def authorise(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.server_hostname = credentials.tls_server_name
            if authorization := self._source.current().authorization:
                request.headers["Authorization"] = authorization
            return await send(request)

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=credentials.tls, limit=0),
            headers={"User-Agent": USER_AGENT},
            proxy=credentials.proxy,
            middlewares=[authorise],
        )
        self._sessions.append(session)
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)
