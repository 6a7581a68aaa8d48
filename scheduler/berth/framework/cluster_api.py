"""The I/O that the runtime offers to plugins while a pod is being bound."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from berth.model.meta import Kind
from berth.model.pod import Pod


class RequestError(Exception):
    """A failed call to the API server."""

    status: int = 0
    """The HTTP status, or 0 if no reply came."""

    @property
    def outcome_unknown(self) -> bool:
        """The server may have carried out the request, or may yet."""
        return self.status == 0 or self.status >= 500


class ClusterApi(Protocol):
    """Every call raises if it fails, which undoes the pod's placement."""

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
