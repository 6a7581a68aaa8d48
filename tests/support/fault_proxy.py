"""A proxy on loopback that stands in front of the real API server and misbehaves on request."""

import asyncio
import json
import math
import re
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from berth.sandbox.process import LOOPBACK, free_port

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/(?=.))?(.+)")
_PASSED_HEADERS = ("Authorization", "Content-Type", "Accept", "User-Agent", "Retry-After")


@dataclass(frozen=True)
class Request:
    """A request in the words of RBAC, such as the verb `create` on `pods/binding`."""

    verb: str
    resource: str
    name: str
    query: dict
    authorization: str
    body: bytes
    at: float


@dataclass(eq=False)
class Fault:
    """What happens to the requests that match. An empty verb, resource or name matches all."""

    verb: str = ""
    resource: str = ""
    name: str = ""
    when: object = None
    """A further test of the Request."""
    times: float = math.inf

    delay: float = 0
    """Seconds before the request is forwarded. It is forwarded even if its sender has left."""
    hold: bool = False
    """Keep the request back until the fault is lifted."""
    status: int = 0
    """Answer with this status, and forward nothing."""
    in_stream: bool = False
    """Deliver `status` as an error event in a watch that has opened."""
    retry_after: int = 0
    drop_reply: bool = False
    """Forward the request, then close the connection in place of replying."""
    cut: bool = False
    """Close the connection, and forward nothing."""

    hits: list = field(default_factory=list)
    lifted: bool = False

    def lift(self):
        self.lifted = True

    def claims(self, request):
        wanted = zip(
            (self.verb, self.resource, self.name),
            (request.verb, request.resource, request.name),
            strict=True,
        )
        return (
            not self.lifted
            and len(self.hits) < self.times
            and all(want in ("", actual) for want, actual in wanted)
            and (self.when is None or self.when(request))
        )


class FaultProxy:
    """Runs on its own thread. Point a client at `kubeconfig`; `requests` records what it sent."""

    def __init__(self, control_plane):
        self._plane = control_plane
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.kubeconfig = control_plane.write_kubeconfig(server=self.url)
        self.requests = []
        self._faults = []
        self._watches = {}
        self._silenced = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def inject(self, verb="", resource="", **fault):
        """Add a Fault, and return it. The first that matches a request applies."""
        added = Fault(verb, resource, **fault)
        self._faults = [*(kept for kept in self._faults if not kept.lifted), added]
        return added

    def heal(self):
        """Lift every fault, and end the watches that were silenced."""
        for fault in self._faults:
            fault.lift()
        self._call(self._abort(lambda transport, _: transport in self._silenced))

    def break_watches(self, resource=""):
        """Close the connections of the open watches."""
        self._call(self._abort(lambda _, watched: resource in ("", watched)))

    def silence_watches(self, resource=""):
        """The watches that are open now stay open and deliver nothing more."""
        self._silenced |= {t for t, r in self._watches.copy().items() if resource in ("", r)}

    def cut_off(self, verb="", resource=""):
        """Break the watches and every later request, until the returned Fault is lifted."""
        fault = self.inject(verb, resource, cut=True)
        self.break_watches(resource)
        return fault

    def seen(self, verb, resource):
        return [r for r in self.requests if (r.verb, r.resource) == (verb, resource)]

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        upstream = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        upstream.load_verify_locations(self._plane.ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=upstream, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(self._plane.ca_file, self._plane.key_file)
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port, ssl_context=serving).start()

    async def _stop(self):
        await self._runner.cleanup()
        for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
        await self._session.close()

    async def _abort(self, chosen):
        for transport, resource in self._watches.items():
            if chosen(transport, resource):
                _cut(transport)

    async def _handle(self, incoming):
        transport = incoming.transport
        with suppress(aiohttp.ClientError, OSError):
            request = _describe(incoming, await incoming.read())
            self.requests.append(request)
            fault = next((fault for fault in self._faults if fault.claims(request)), Fault())
            fault.hits.append(request)
            if request.verb == "watch" and transport is not None:
                self._watches[transport] = request.resource
            try:
                if (reply := await self._apply(fault, incoming, request)) is not None:
                    return reply
            finally:
                self._watches.pop(transport, None)
                self._silenced.discard(transport)
        if transport is not None:
            _cut(transport)
        return web.Response()

    async def _apply(self, fault, incoming, request):
        """Return the reply, or None to drop the connection."""
        await asyncio.sleep(fault.delay)
        while fault.hold and not fault.lifted:  # noqa: ASYNC110 (another thread lifts it)
            await asyncio.sleep(0.01)
        if fault.cut:
            return None
        if fault.status:
            return _refusal(fault)
        url = URL(self._plane.url + incoming.raw_path, encoded=True)
        async with self._session.request(
            incoming.method, url, data=request.body or None, headers=_passed(incoming.headers)
        ) as reply:
            if fault.drop_reply:
                return None
            if request.verb == "watch" and reply.ok:
                return await self._relay(incoming, reply)
            body = await reply.read()
            return web.Response(status=reply.status, body=body, headers=_passed(reply.headers))

    async def _relay(self, incoming, reply):
        transport = incoming.transport
        stream = web.StreamResponse(headers=_passed(reply.headers))
        await stream.prepare(incoming)
        async for chunk in reply.content.iter_any():
            if transport not in self._silenced:
                await stream.write(chunk)
        while transport in self._silenced and incoming.transport is not None:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return stream


def _describe(incoming, body):
    found = _PATH.fullmatch(incoming.path)
    plural, name, subresource = [*(found[1].split("/") if found else [""]), "", ""][:3]
    reading = "watch" if incoming.query.get("watch") else "get" if name or not plural else "list"
    return Request(
        verb=_VERBS.get(incoming.method, reading),
        resource=f"{plural}/{subresource}" if subresource else plural,
        name=name,
        query=dict(incoming.query),
        authorization=incoming.headers.get("Authorization", ""),
        body=body,
        at=time.monotonic(),
    )


def _passed(headers):
    return {name: headers[name] for name in _PASSED_HEADERS if name in headers}


def _refusal(fault):
    status = {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": fault.status,
        "message": "injected fault",
    }
    if fault.in_stream:
        return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")
    headers = {"Retry-After": str(fault.retry_after)} if fault.retry_after else None
    return web.json_response(status, status=fault.status, headers=headers)


@pytest.fixture
def proxy(control_plane, api):
    with FaultProxy(control_plane) as running:
        yield running


def _cut(transport):
    if not transport.is_closing():  # Python 3.11.2 cannot abort a TLS transport that is closed.
        transport.abort()
