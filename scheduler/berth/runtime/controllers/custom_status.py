"""Keeps the status of a custom resource current, while this replica leads."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import kopf

from berth.engine.scheduler import Scheduler
from berth.kube.backlog import Backlog
from berth.kube.errors import ConflictError, NotFoundError
from berth.kube.writer import Rank, Writer
from berth.model.meta import Kind
from berth.model.quantity import Amounts, Quantity, format_amount, to_amount
from berth.runtime.controllers import ControllerThread

Status = Mapping[str, Any]
StatusRule = Callable[[Scheduler, Any, Status], Status]
"""From an object and the status that it has, a merge patch of that status. Empty for none."""

_PERIOD_SECONDS = 1.0
_INFORMER_LAG_SECONDS = 60.0


class _ObservedStatus(NamedTuple):
    status: Status
    version: str
    at: float


class _Patch(NamedTuple):
    namespace: str
    name: str
    body: Status
    term: int


class StatusController:
    """Patches each status, as watched through Kopf, to match what the engine has counted.

    Pods are counted by the engine, because a Kopf handler costs twenty times as much per event.
    """

    def __init__(
        self, kind: Kind[Any], rule: StatusRule, scheduler: Scheduler, writer: Writer
    ) -> None:
        self.name = f"{kind.name} status"
        self._kind = kind
        self._rule = rule
        self._scheduler = scheduler
        self._writer = writer
        self._objects = scheduler.cluster.objects(kind).by_uid
        self._loop = asyncio.get_running_loop()
        self._seen: dict[str, _ObservedStatus] = {}
        self._sent: dict[str, Status] = {}
        self._backlog: Backlog[_Patch] = Backlog(self._send, lambda _, new: new, 2, 100_000)

    def register(self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
        kopf.on.event(self._kind.api_version, self._kind.plural, registry=registry)(self._on_event)

    async def run(self) -> None:
        await asyncio.gather(self._backlog.run(), self._follow())

    async def _follow(self) -> None:
        """Kopf sees only the kinds served at its start, so it runs only while there are objects."""
        while True:
            if self._objects and (term := self._writer.term()):
                thread = ControllerThread(self._writer.client.source, self)
                thread.start()
                try:
                    while self._objects and self._writer.term() == term:
                        await asyncio.sleep(_PERIOD_SECONDS)
                        self._reconcile(term)
                finally:
                    thread.stop()
            self._seen.clear()
            self._sent.clear()
            await asyncio.sleep(_PERIOD_SECONDS)

    async def _on_event(self, body: kopf.Body, **_: Any) -> None:
        meta, status = body["metadata"], dict(body.get("status") or {})
        seen = _ObservedStatus(status, meta["resourceVersion"], time.monotonic())
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._note, meta["uid"], seen)

    def _note(self, uid: str, seen: _ObservedStatus) -> None:
        self._seen[uid] = seen
        self._sent.pop(uid, None)

    def _reconcile(self, term: int) -> None:
        for uid, seen in list(self._seen.items()):
            if (item := self._objects.get(uid)) is None:
                if time.monotonic() - seen.at > _INFORMER_LAG_SECONDS:
                    del self._seen[uid]
                    self._sent.pop(uid, None)
                continue
            changes = self._rule(self._scheduler, item, seen.status)
            if changes and changes != self._sent.get(uid):
                self._sent[uid] = changes
                # With the version, a late patch cannot hit a recreated object of the same name.
                body = {"metadata": {"resourceVersion": seen.version}, "status": changes}
                meta = item.metadata
                self._backlog.add(uid, _Patch(meta.namespace, meta.name, body, term))

    async def _send(self, patch: _Patch) -> None:
        target = (self._kind, patch.namespace, patch.name)
        # No retry: Kopf reports the conflicting change, and the patch is worked out again.
        with suppress(ConflictError, NotFoundError):
            await self._writer.send(
                Rank.STATUS, patch.term, "patch", *target, patch.body, subresource="status"
            )


def amount_changes(shown: Mapping[str, Quantity], wanted: Amounts) -> dict[str, str | None]:
    """A merge patch of a map of resources."""
    return dict.fromkeys(shown.keys() - wanted.keys()) | {
        resource: format_amount(resource, amount)
        for resource, amount in wanted.items()
        if _amount(resource, shown.get(resource, "")) != amount
    }


def _amount(resource: str, quantity: Quantity) -> int | None:
    """Compare amounts, not text, so that another controller's spelling causes no patch loop."""
    with suppress(ValueError):
        return to_amount(resource, quantity)
    return None
