"""The I/O that the runtime offers to the async methods of plugins."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, Protocol

from berth.model.endpoint import Endpoint
from berth.model.meta import Kind, T
from berth.model.node import Node
from berth.model.pod import Pod


class RequestError(Exception):
    """A failed call to the API server or an endpoint."""

    status: int = 0
    """The HTTP status, or 0 if no reply came."""

    @property
    def outcome_unknown(self) -> bool:
        """The server may have carried out the request, or may yet."""
        return self.status == 0 or self.status >= 500


class Reader(Protocol):
    """Every call raises RequestError if it fails."""

    def fetch(self, kind: Kind[T]) -> AsyncIterator[T]:
        """List a kind that cannot be watched. Objects that cannot be decoded are left out."""

    async def pause(self) -> None:
        """Let scheduling go on. Await it now and then in long work."""

    async def call(
        self,
        endpoint: Endpoint,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> bytes:
        """GET, or POST a JSON body, and return a reply of status 200."""


class ClusterApi(Reader, Protocol):
    """Every call raises if it fails, which ends the pod's attempt."""

    async def manifests(self, objects: Iterable[Pod] | Iterable[Node]) -> dict[str, bytes]:
        """By UID, the whole JSON of those that still exist."""

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Create the pod's Binding."""

    async def patch(
        self,
        kind: Kind[Any],
        namespace: str,
        name: str,
        changes: Mapping[str, Any],
        *,
        subresource: str = "",
    ) -> str:
        """Apply a JSON merge patch, and return the object's new resourceVersion."""

    async def create(self, kind: Kind[Any], namespace: str, manifest: Mapping[str, Any]) -> None:
        """Create an object."""

    async def delete(self, kind: Kind[Any], namespace: str, name: str, uid: str) -> None:
        """Delete the object, unless another has taken its name."""

    async def until(self, condition: Callable[[], bool], seconds: float) -> None:
        """Wait until `condition` holds, asking again as the cache changes.

        Raises TimeoutError after `seconds`, and whatever `condition` raises.
        """
