"""Requests to the API server, each with a deadline."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from aiohttp.connector import Connection
from yarl import URL

from berth.kube.backoff import Backoff
from berth.kube.credentials import Credentials, CredentialSource
from berth.kube.decoding import ListMeta, Page, decode_object, decode_page
from berth.kube.errors import ApiError, Call, NotFoundError, UnreachableError, error_from_reply
from berth.kube.list_splitter import ListSplitter
from berth.model.meta import InputError, Kind, T

log = logging.getLogger(__name__)

R = TypeVar("R")
Observer = Callable[[Call, int, float], None]
"""Told of each request: the call, the HTTP status (0 for no reply) and the seconds it took."""

REQUEST_SECONDS = 15
PAGE_SIZE = 500
_PAGE_RETRIES = 10
_CONNECT_SECONDS = 5
_QUICK = aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=_CONNECT_SECONDS)
_SLOW = aiohttp.ClientTimeout(total=90, sock_connect=_CONNECT_SECONDS, sock_read=30)
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
# The server then abandons a write when Berth stops waiting for it.
_WRITE_QUERY = f"?timeout={REQUEST_SECONDS}s"
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)
USER_AGENT = f"berth/{version('berth-scheduler')}"
_INSTANT_SECONDS = 0.001
_guard: ContextVar[Callable[[], None] | None] = ContextVar("guard", default=None)


class _GuardedConnector(aiohttp.TCPConnector):
    """Runs the request's guard again after a slow connect: leadership may have ended meanwhile."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        began = time.monotonic()
        connection = await super().connect(*args, **kwargs)
        if time.monotonic() - began > _INSTANT_SECONDS and (guard := _guard.get()) is not None:
            try:
                guard()
            except BaseException:
                connection.release()
                raise
        return connection


class ApiClient(AbstractAsyncContextManager["ApiClient"]):
    """A pool of connections for one event loop. Failures are raised as ApiError."""

    def __init__(self, source: CredentialSource, observer: Observer | None = None) -> None:
        self.source = source
        self._observer = observer
        self._session = aiohttp.ClientSession(
            connector=_GuardedConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def get(self, kind: Kind[T], namespace: str, name: str) -> T:
        return decode_object(kind, await self.get_raw(kind, namespace, name))

    async def get_raw(self, kind: Kind[Any], namespace: str, name: str) -> bytes:
        path = kind.path(quote(namespace, safe=""), quote(name, safe=""))
        return await self._read(_call("get", kind), path, _QUICK)

    async def write(
        self,
        verb: str,
        kind: Kind[Any],
        namespace: str,
        name: str,
        body: object,
        *,
        subresource: str = "",
        guard: Callable[[], None] | None = None,
        manager: str = "berth",
    ) -> bytes:
        """Create, update, patch, apply or delete. `guard` may raise to stop the request.

        A patch is a JSON merge, except that a pod's conditions are merged by type.
        """
        path = kind.path(namespace, name) + (f"/{subresource}" if subresource else "")
        path, content_type = path + _WRITE_QUERY, "application/json"
        if verb == "apply":
            verb, content_type = "patch", "application/apply-patch+yaml"
            path += f"&fieldManager={manager}&force=true"
        elif verb == "patch":
            style = "strategic-merge" if (kind.name, subresource) == ("Pod", "status") else "merge"
            content_type = f"application/{style}-patch+json"
        call = _call(verb, kind, subresource)
        data = msgspec.json.encode(body)
        return await self._read(call, path, _QUICK, data, content_type, guard)

    async def pages(
        self,
        kind: Kind[Any],
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        on_retry: Callable[[ApiError], None] = lambda error: error.report(log),
    ) -> AsyncIterator[Page]:
        """A consistent snapshot of a collection, still undecoded, one page at a time.

        A page that is refused is asked for again, since a long list would otherwise seldom end.
        """
        asked = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        query = {key: value for key, value in asked.items() if value}
        while True:
            page = await self._page_with_retries(kind, namespace, query, on_retry)
            query["continue"] = page.metadata.continue_token
            yield page
            if not query["continue"]:
                return

    async def unpaged(self, kind: Kind[Any]) -> AsyncIterator[Page]:
        """As `pages`, by one request, which cannot expire. Only the last part has a version."""
        splitter = ListSplitter()
        async for items in self.streamed(kind, splitter):
            yield Page(ListMeta(""), items)
        yield Page(decode_page(_call("list", kind), bytes(splitter.envelope)).metadata)

    async def streamed(
        self, kind: Kind[Any], splitter: ListSplitter
    ) -> AsyncIterator[list[msgspec.Raw]]:
        """A list's items as they arrive. It needs no version, which aggregated APIs may lack."""
        call = _call("list", kind)
        response = await self._open(call, kind.path(), _SLOW, None, None, None)
        try:
            async for chunk in response.content.iter_any():
                yield splitter.feed(chunk)
                await asyncio.sleep(0)
        except _NETWORK_ERRORS as error:
            raise self._network_error(call, error) from error
        finally:
            response.release()

    async def newest_version(self, kind: Kind[Any]) -> str:
        """A resource version at least as new as every completed write to the collection."""
        return (await self._page(kind, "", {"limit": "1"})).metadata.resource_version

    async def served(self, kind: Kind[T]) -> Kind[T] | None:
        """The kind in the version that the server has. Discovery needs no rights on the kind."""
        versions = [kind.api_version, *(f"{kind.group}/{each}" for each in kind.other_versions)]
        if kind.other_versions:
            offered = await self._discover(kind.group, f"/apis/{kind.group}")
            versions = [each for each in versions if msgspec.json.encode(each) in offered]
        for each in versions:
            found = kind if each == kind.api_version else replace(kind, api_version=each)
            path = found.path().removesuffix(f"/{kind.plural}")
            if msgspec.json.encode(kind.plural) in await self._discover(each, path):
                return found
        return None

    @asynccontextmanager
    async def watch(
        self, kind: Kind[Any], query: Mapping[str, str], silence_seconds: float, namespace: str = ""
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open a watch and give its bytes as they come. Too long a silence is an error."""
        call = _call("watch", kind)
        path = f"{kind.path(namespace)}?watch=true&{urlencode(query)}"
        limits = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds)
        response = await self._open(call, path, limits, None, None, None)
        try:
            yield response.content.iter_any()
        except _NETWORK_ERRORS as error:
            raise self._network_error(call, error) from error
        finally:
            response.release()

    async def _discover(self, what: str, path: str) -> bytes:
        try:
            return await self._read(Call("get", what), path, _QUICK)
        except NotFoundError:
            return b""

    async def _page_with_retries(
        self,
        kind: Kind[Any],
        namespace: str,
        query: Mapping[str, str],
        on_retry: Callable[[ApiError], None],
    ) -> Page:
        backoff = Backoff()
        for _ in range(_PAGE_RETRIES):
            try:
                return await self._page(kind, namespace, query)
            except ApiError as error:
                # Before the first page, no reply or a refused login is likely a misconfiguration.
                if not error.transient or (error.status in (0, 401) and "continue" not in query):
                    raise
                on_retry(error)
                await backoff.wait(error.retry_after)
        return await self._page(kind, namespace, query)

    async def _page(self, kind: Kind[Any], namespace: str, query: Mapping[str, str]) -> Page:
        call = _call("list", kind)
        path = f"{kind.path(quote(namespace, safe=''))}?{urlencode(query)}"
        return decode_page(call, await self._read(call, path, _SLOW))

    async def _read(
        self,
        call: Call,
        path: str,
        limits: aiohttp.ClientTimeout,
        data: bytes | None = None,
        content_type: str | None = None,
        guard: Callable[[], None] | None = None,
    ) -> bytes:
        response = await self._open(call, path, limits, data, content_type, guard)
        try:
            return await response.read()
        except _NETWORK_ERRORS as error:
            raise self._network_error(call, error) from error

    async def _open(
        self,
        call: Call,
        path: str,
        limits: aiohttp.ClientTimeout,
        data: bytes | None,
        content_type: str | None,
        guard: Callable[[], None] | None,
    ) -> aiohttp.ClientResponse:
        """Send the request, and once more if it met a 401 and there are new credentials."""
        credentials = self.source.current()
        may_retry = True
        _guard.set(guard)
        while True:
            if guard is not None:
                guard()
            began, status = time.monotonic(), 0
            try:
                response = await self._session.request(
                    _METHODS.get(call.verb, "GET"),
                    URL(credentials.server + path, encoded=True),
                    data=data,
                    headers=_headers(credentials.authorization, content_type),
                    timeout=limits,
                    allow_redirects=False,
                    ssl=credentials.tls,
                    server_hostname=credentials.tls_server_name,
                    proxy=credentials.proxy,
                )
                status = response.status
                if status < 300:
                    return response
                body = await response.read()
            except _NETWORK_ERRORS as error:
                raise self._network_error(call, error) from error
            finally:
                if self._observer is not None:
                    self._observer(call, status, time.monotonic() - began)
            if not (status == 401 and may_retry and await self._renewed(credentials)):
                raise error_from_reply(call, status, body, response.headers.get("Retry-After", ""))
            credentials, may_retry = self.source.current(), False

    async def _renewed(self, refused: Credentials) -> bool:
        if self.source.current() == refused:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self.source.reload()), REQUEST_SECONDS)
        return self.source.current() != refused

    def _network_error(self, call: Call, error: Exception) -> ApiError:
        server = f"the API server at {self.source.current().server}"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return UnreachableError(
                call,
                f"the certificate of {server} is not trusted ({error.certificate_error}). "
                "Check the cluster's certificate-authority and tls-server-name in the kubeconfig.",
            )
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else "timeout"
            return UnreachableError(
                call,
                f"{server} is unreachable ({cause}). "
                "Check that the cluster is up and that the kubeconfig names the right one.",
            )
        if isinstance(error, TimeoutError):
            cause = "timeout"
        elif isinstance(error, aiohttp.ClientPayloadError):
            cause = "the connection broke"
        else:
            cause = str(error) or type(error).__name__
        return ApiError(call, f"no complete reply came from {server} ({cause}).")


def with_client(
    kubeconfig: Path | None, context: str | None, work: Callable[[ApiClient], Awaitable[R]]
) -> R:
    """Run a one-shot command's `work`. A call that fails for good is an InputError."""

    async def run() -> R:
        async with ApiClient(CredentialSource(kubeconfig, context)) as client:
            return await work(client)

    try:
        return asyncio.run(run())
    except ApiError as error:
        raise InputError(str(error)) from error


@lru_cache(maxsize=256)
def _call(verb: str, kind: Kind[Any], subresource: str = "") -> Call:
    return Call(verb, f"{kind.resource}/{subresource}" if subresource else kind.resource)


@lru_cache(maxsize=16)
def _headers(authorization: str | None, content_type: str | None) -> dict[str, str]:
    headers = {
        "Accept": "application/json",
        "User-Agent": USER_AGENT,
        "Authorization": authorization,
        "Content-Type": content_type,
    }
    return {name: value for name, value in headers.items() if value is not None}
