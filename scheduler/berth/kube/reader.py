"""What plugins read for themselves: kinds that cannot be watched, and HTTP endpoints."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec
from cachetools import TTLCache, cached

from berth.framework.cluster_api import RequestError
from berth.kube.client import USER_AGENT, ApiClient
from berth.kube.decoding import DECODE_ERRORS
from berth.kube.list_splitter import ListSplitter
from berth.model.endpoint import Endpoint, TlsConfig
from berth.model.meta import Kind, T

_RELOAD_SECONDS = 300
"""Certificates are rotated in place."""
_EXCERPT_BYTES = 300


class EndpointError(RequestError):
    def __init__(self, problem: str, status: int = 0) -> None:
        super().__init__(problem)
        self.status = status


class HttpReader(AbstractAsyncContextManager["HttpReader"]):
    def __init__(
        self,
        client: ApiClient,
        observer: Callable[[str, int, float], None] = lambda url, status, seconds: None,
        *,
        reads_files: bool = True,
    ) -> None:
        """Without `reads_files`, an endpoint that needs a local key or token is refused."""
        self._client = client
        self._observer = observer
        self._reads_files = reads_files
        # Its own session, so that no credential of the cluster's can reach an endpoint.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def fetch(self, kind: Kind[T]) -> AsyncIterator[T]:
        decode = msgspec.json.Decoder(kind.wire_type).decode
        async for items in self._client.streamed(kind, ListSplitter()):
            for raw in items:
                with suppress(*DECODE_ERRORS):
                    yield decode(raw)

    async def pause(self) -> None:
        await asyncio.sleep(0)

    async def call(
        self,
        endpoint: Endpoint,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> bytes:
        if endpoint.files and not self._reads_files:
            raise EndpointError(
                f"{endpoint.title} needs the file {endpoint.files[0]} of Berth's pod"
            )
        began, status, title = time.monotonic(), 0, f"{endpoint.title}/{path}"
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                f"{endpoint.url.rstrip('/')}/{path}",
                params=query,
                data=body,
                headers=_headers(endpoint),
                timeout=aiohttp.ClientTimeout(
                    endpoint.timeout_seconds, ceil_threshold=float("inf")
                ),
                allow_redirects=False,
                ssl=tls_context(endpoint.tls),
                server_hostname=_server_name(endpoint),
            ) as response:
                if response.status != HTTPStatus.OK:
                    status, text = response.status, await response.content.read(_EXCERPT_BYTES)
                    problem = f"{title} returned {status}: {text.decode(errors='replace')}"
                    raise EndpointError(problem.rstrip(": \n"), status)
                reply, most = bytearray(), endpoint.most_bytes + 2 * len(body or b"")
                async for chunk in response.content.iter_any():
                    reply += chunk
                    if len(reply) > most:
                        break
                status = response.status
        except TimeoutError as error:
            raise EndpointError(
                f"{title} did not answer in {endpoint.timeout_seconds:g}s"
            ) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = str(error).replace(endpoint.url, endpoint.title) or type(error).__name__
            raise EndpointError(f"cannot call {title}: {cause[:_EXCERPT_BYTES]}") from error
        finally:
            self._observer(title, status, time.monotonic() - began)
        if len(reply) > most:
            raise EndpointError(f"the reply of {title} is too large: over {most >> 20} MiB", status)
        return bytes(reply)


@cached(TTLCache(64, _RELOAD_SECONDS))
def tls_context(config: TlsConfig) -> ssl.SSLContext:
    """Raises OSError or ValueError for a certificate or a key that cannot be used."""
    authority = _pem(config.ca_data, config.ca_file).decode("ascii", "ignore")
    if config.has_authority and not authority:
        raise ValueError("the CA holds no certificate")
    context = ssl.create_default_context(cadata=authority or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go is not that strict.
    if config.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if config.cert_data or config.cert_file:
        pair = _pem(config.cert_data, config.cert_file), _pem(config.key_data, config.key_file)
        # OpenSSL wants a path, and the pod's file system is read-only.
        with open(os.memfd_create("client"), "wb", buffering=0) as file:
            file.write(b"\n".join(pair))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
    return context


def _pem(data: bytes, path: str) -> bytes:
    return data or (Path(path).read_bytes() if path else b"")


def _server_name(endpoint: Endpoint) -> str | None:
    is_secure = endpoint.url.lower().startswith("https")
    return endpoint.tls.server_name if is_secure and endpoint.tls.server_name else None


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": USER_AGENT}
    if endpoint.bearer_token_file:
        token = Path(endpoint.bearer_token_file).read_text(encoding="utf-8-sig").strip()
        headers["Authorization"] = f"Bearer {token}"
    return headers
