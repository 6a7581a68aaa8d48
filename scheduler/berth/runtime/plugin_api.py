"""The calls that plugins may make on behalf of a pod."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

from berth.framework.cluster_api import Reader
from berth.kube.backoff import Backoff
from berth.kube.decoding import decode_identity
from berth.kube.errors import ApiError
from berth.kube.pods import read_manifest, read_pod
from berth.kube.writer import Rank, Writer
from berth.model.endpoint import Endpoint
from berth.model.kinds import NODES
from berth.model.meta import Kind, T
from berth.model.node import Node
from berth.model.pod import Pod
from berth.runtime.informers import Informers

_SECONDS_BETWEEN_LOOKS = 0.02
_MOST_SENDS = 3
_READS_AT_ONCE = 16


class Connections(NamedTuple):
    informers: Informers
    writer: Writer
    reader: Reader


class AlreadyBoundError(Exception):
    pass


class PluginApi:
    """A ClusterApi for one term of leadership."""

    def __init__(self, term: int, connections: Connections) -> None:
        self.writes_in_doubt = False
        """From sending a write until one succeeds."""
        self.sending = 0
        """How many writes are queued or in flight."""
        self._term = term
        self._informers, self._writer, self._reader = connections

    def fetch(self, kind: Kind[T]) -> AsyncIterator[T]:
        return self._reader.fetch(kind)

    async def pause(self) -> None:
        await self._reader.pause()

    async def call(
        self,
        endpoint: Endpoint,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> bytes:
        self._require_current()  # The call may book a device, or bind the pod.
        return await self._reader.call(endpoint, path, query=query, body=body)

    async def manifests(self, objects: Iterable[Pod] | Iterable[Node]) -> dict[str, bytes]:
        """Nodes are many and few are new, so they are kept. Pods are read as they are needed."""
        listed: list[Pod | Node] = [*objects]
        nodes = [each.uid for each in listed if isinstance(each, Node)]
        found = await self._informers.by_kind[NODES].manifests(nodes) if nodes else {}
        pods = [each for each in listed if isinstance(each, Pod)]
        for start in range(0, len(pods), _READS_AT_ONCE):
            some = pods[start : start + _READS_AT_ONCE]
            read = await asyncio.gather(*(read_manifest(self._writer.client, p) for p in some))
            found |= {pod.uid: raw for pod, raw in zip(some, read, strict=True) if raw}
        return found

    async def bind(self, pod: Pod, node_name: str) -> None:
        raise RuntimeError("only a pod that has been placed can be bound")

    async def patch(
        self,
        kind: Kind[Any],
        namespace: str,
        name: str,
        changes: Mapping[str, Any],
        *,
        subresource: str = "",
    ) -> str:
        reply = await self._send("patch", kind, namespace, name, changes, subresource)
        return decode_identity(reply).resource_version

    async def create(self, kind: Kind[Any], namespace: str, manifest: Mapping[str, Any]) -> None:
        await self._send("create", kind, namespace, "", manifest)

    async def delete(self, kind: Kind[Any], namespace: str, name: str, uid: str) -> None:
        await self._send("delete", kind, namespace, name, {"preconditions": {"uid": uid}})

    async def until(self, condition: Callable[[], bool], seconds: float | None) -> None:
        async with asyncio.timeout(seconds):
            while not condition():
                self._require_current()
                await self._informers.next_change()
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _require_current(self) -> None:
        self._writer.require(self._term)

    def _before_sending(self) -> None:
        """Raises to withhold a write that has had its turn."""
        self._require_current()
        self.writes_in_doubt = True

    async def _send(
        self, verb: str, kind: Kind[Any], namespace: str, name: str, body: object, part: str = ""
    ) -> bytes:
        request = (Rank.BINDING, self._term, verb, kind, namespace, name, body)
        backoff, sends_left = Backoff(), _MOST_SENDS
        while True:
            sends_left -= 1
            self.sending += 1
            try:
                reply = await self._writer.send(
                    *request, subresource=part, guard=self._before_sending
                )
            except ApiError as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS or not sends_left:
                    raise
                await backoff.wait(error.retry_after)
            else:
                self.writes_in_doubt = False
                return reply
            finally:
                self.sending -= 1


class CleanUpApi(PluginApi):
    """For a pod that waits. One that is bound, unseen as yet, must keep what it was given."""

    def __init__(self, pod: Pod, term: int, connections: Connections) -> None:
        super().__init__(term, connections)
        self._pod = pod

    async def _send(
        self, verb: str, kind: Kind[Any], namespace: str, name: str, body: object, part: str = ""
    ) -> bytes:
        state = await read_pod(self._writer.client, self._pod)
        if state is not None and state.spec.node_name:
            raise AlreadyBoundError
        return await super()._send(verb, kind, namespace, name, body, part)
