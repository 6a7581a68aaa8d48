"""A small synchronous, thread-safe Kubernetes client that works on plain dicts."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

Manifest = dict[str, Any]

STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class SandboxApiError(Exception):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Api:
    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        # Not create_default_context: from Python 3.13 it refuses the server's minimal certificate.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(ca_file)
        self._pool = urllib3.connection_from_url(
            url, ssl_context=tls, maxsize=64, timeout=120, retries=False
        )
        self._authorization = f"Bearer {token}"

    def close(self) -> None:
        self._pool.close()

    def send(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> urllib3.BaseHTTPResponse:
        """Make a request and return the successful response, still unread."""
        response = self._pool.urlopen(
            method,
            path,
            body=None if body is None else msgspec.json.encode(body),
            headers={"Authorization": self._authorization, "Content-Type": content_type},
            preload_content=False,
        )
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise SandboxApiError(response.status, f"{method} {path}: {response.data.decode()}")
        return response

    def request(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Manifest:
        return msgspec.json.decode(self.send(method, path, body, content_type).data, type=Manifest)


class Watch(AbstractContextManager["Watch"]):
    """Yields (event type, object): ADDED for what exists now, then each change, until closed.

    It resumes after a broken connection. If the server has forgotten the version to resume from,
    everything is ADDED again, and deletions in the gap are lost.
    """

    def __init__(self, api: Api, path: str, query: dict[str, str]) -> None:
        self._api = api
        self._path = path
        self._query = query
        self._closed = threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None
        self._version = ""
        self._events = self._follow(self._list())

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[tuple[str, Manifest]]:
        return self._events

    def close(self) -> None:
        """End the iteration, from any thread."""
        self._closed.set()
        if self._response is not None:
            with suppress(ValueError, RuntimeError, OSError):  # it has ended already
                self._response.shutdown()

    def _list(self) -> list[tuple[str, Manifest]]:
        listing = self._api.request("GET", f"{self._path}?{urlencode(self._query)}")
        self._version = listing["metadata"]["resourceVersion"]
        return [("ADDED", item) for item in listing["items"]]

    def _follow(self, existing: list[tuple[str, Manifest]]) -> Iterator[tuple[str, Manifest]]:
        yield from existing
        while not self._closed.is_set():
            try:
                yield from self._stream() if self._version else self._list()
            except (HTTPError, SandboxApiError):
                self._closed.wait(0.1)

    def _stream(self) -> Iterator[tuple[str, Manifest]]:
        query = self._query | {"watch": "true", "resourceVersion": self._version}
        self._response = self._api.send("GET", f"{self._path}?{urlencode(query)}")
        with self._response as lines:
            if self._closed.is_set():
                return
            for line in lines:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    self._version = ""
                    return
                self._version = event["object"]["metadata"]["resourceVersion"]
                yield event["type"], event["object"]
