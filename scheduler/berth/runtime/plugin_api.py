"""The calls to the API server that plugins may make."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from berth.kube.decoding import decode_identity
from berth.kube.writer import Rank, Writer
from berth.model.meta import Kind
from berth.model.pod import Pod
from berth.runtime.informers import Informers

_SECONDS_BETWEEN_LOOKS = 0.02


class PluginApi:
    """A ClusterApi for one term of leadership."""

    def __init__(self, term: int, informers: Informers, writer: Writer) -> None:
        self._term = term
        self._informers = informers
        self._writer = writer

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

    async def _send(
        self, verb: str, kind: Kind[Any], namespace: str, name: str, body: object, part: str = ""
    ) -> bytes:
        return await self._writer.send(
            Rank.BINDING, self._term, verb, kind, namespace, name, body, subresource=part
        )
