"""A small synchronous, thread-safe Kubernetes client that works on plain dicts."""

import builtins
import ssl
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

Manifest = dict[str, Any]

_CONCURRENCY = 16
_MERGE_PATCH = "application/merge-patch+json"
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class SandboxApiError(Exception):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


@dataclass(frozen=True)
class Resource:
    """A kind of object that the server offers."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]

    @property
    def full_kind(self) -> str:
        return f"{self.api_version}/{self.kind}"

    def path(self, namespace: str = "", *rest: str) -> str:
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        return "/".join(filter(None, (_root(self.api_version), *scope, self.plural, *rest)))


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Api:
    """A `kind` is `Pod`, or `events.k8s.io/v1/Event` where two groups share the name."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        # Not create_default_context: from Python 3.13 it refuses the server's minimal certificate.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(ca_file)
        self._pool = urllib3.connection_from_url(
            url, ssl_context=tls, maxsize=4 * _CONCURRENCY, timeout=120, retries=False
        )
        self._authorization = f"Bearer {token}"
        self._resources: dict[str, Resource] = {}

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

    def discover(self) -> builtins.list[Resource]:
        """Ask the server what it offers, the core group and preferred versions first."""
        groups = self.request("GET", "/apis")["groups"]
        versions = [version["groupVersion"] for group in groups for version in group["versions"]]
        found = []
        for version in ("v1", *versions):
            with suppress(SandboxApiError):  # a custom resource's group can vanish at any moment
                found += [
                    Resource(version, r["kind"], r["name"], r["namespaced"], tuple(r["verbs"]))
                    for r in self.request("GET", _root(version))["resources"]
                    if "/" not in r["name"]
                ]
        self._resources = {key: r for r in reversed(found) for key in (r.kind, r.full_kind)}
        return found

    def resource(self, kind: str) -> Resource:
        if kind not in self._resources:
            self.discover()
        if kind not in self._resources:
            raise SandboxApiError(HTTPStatus.NOT_FOUND, f"the server has no kind {kind}")
        return self._resources[kind]

    def create(self, manifest: Manifest) -> Manifest:
        """Create an object, then write its `status` if it has one that creation would drop."""
        resource = self.resource(f"{manifest['apiVersion']}/{manifest['kind']}")
        namespace = manifest["metadata"].get("namespace", "default")
        created = self.request("POST", resource.path(namespace), manifest)
        if not manifest.get("status") or resource.kind == "Node":
            return created
        path = resource.path(namespace, created["metadata"]["name"], "status")
        return self.request("PATCH", path, {"status": manifest["status"]}, _MERGE_PATCH)

    def create_all(self, manifests: Iterable[Manifest]) -> builtins.list[Manifest]:
        """Create objects concurrently, so in no particular order."""
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            return list(pool.map(self.create, manifests))

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self.request("GET", self.resource(kind).path(namespace, name))

    def list(self, kind: str, namespace: str = "", **query: str) -> builtins.list[Manifest]:
        """List in every namespace by default. `query` takes labelSelector and fieldSelector."""
        resource = self.resource(kind)
        items = self.request("GET", f"{resource.path(namespace)}?{urlencode(query)}")["items"]
        return [{"apiVersion": resource.api_version, "kind": resource.kind} | i for i in items]

    def patch(
        self,
        kind: str,
        name: str,
        changes: Manifest,
        namespace: str = "default",
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> Manifest:
        """Apply a merge patch. A strategic one merges lists, such as conditions, by their key."""
        path = self.resource(kind).path(namespace, name, subresource)
        return self.request("PATCH", path, changes, _STRATEGIC_PATCH if strategic else _MERGE_PATCH)

    def delete(
        self, kind: str, name: str, namespace: str = "default", *, grace: int | None = 0
    ) -> None:
        """Delete an object: at once by default, or with its own grace period if given None."""
        path = self.resource(kind).path(namespace, name)
        self.request("DELETE", path, {"gracePeriodSeconds": grace})

    def watch(self, kind: str, namespace: str = "", **query: str) -> "Watch":
        return Watch(self, self.resource(kind).path(namespace), query)


class Watch:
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

    def __enter__(self) -> Self:
        return self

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
