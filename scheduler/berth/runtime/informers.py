"""Keeps the engine's picture of the cluster current, and knows when it is not."""

import asyncio
from typing import Any

from berth.engine.scheduler import Scheduler
from berth.kube.client import ApiClient
from berth.kube.events import EventRecorder
from berth.kube.handover import OwnWrites, Versions
from berth.kube.informer import Informer
from berth.kube.status import StatusWriter
from berth.model.kinds import (
    DEVICE_CLASSES,
    DEVICE_TAINT_RULES,
    JOBS,
    NATIVE_GROUPS,
    NODES,
    PODS,
    PRIORITY_CLASSES,
    QUEUES,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    VOLCANO_GROUPS,
)
from berth.model.meta import ApiObject, Kind, ObjectMeta
from berth.model.pod_object import PodObject

# An install whose roles predate these kinds goes on scheduling.
_IF_FORBIDDEN: dict[Kind[Any], str] = {
    QUEUES: "no Queue's share or limit applies, and pods that name one wait",
    VOLCANO_GROUPS: "pods that name such a PodGroup wait",
    NATIVE_GROUPS: "pods that name such a PodGroup wait",
    PRIORITY_CLASSES: "gangs whose PodGroup names a class wait",
    JOBS: "backfill does not know Jobs' time limits",
    RESOURCE_CLAIMS: "pods that have resourceClaims wait",
    RESOURCE_SLICES: "pods that have resourceClaims wait",
    DEVICE_CLASSES: "pods that have resourceClaims wait",
    DEVICE_TAINT_RULES: "only the taints that drivers publish keep pods off devices",
}


class Informers:
    """Holds an informer for each kind that the engine reads, and passes it their events."""

    def __init__(
        self, scheduler: Scheduler, client: ApiClient, status: StatusWriter, events: EventRecorder
    ) -> None:
        self.by_kind = {
            kind: Informer(client, kind, self, _IF_FORBIDDEN.get(kind, ""))
            for kind in scheduler.kinds
        }
        self._scheduler = scheduler
        self._status = status
        self._events = events
        self._changed = asyncio.Event()
        self._unseen_bindings: set[str] = set()
        self._pods_fresh, self._nodes_fresh = self.by_kind[PODS].fresh, self.by_kind[NODES].fresh

    @property
    def unsynced(self) -> list[str]:
        return [kind.title for kind, each in self.by_kind.items() if not each.synced.is_set()]

    @property
    def fresh(self) -> bool:
        """False while the view of pods or nodes is known to be behind."""
        return self._pods_fresh.is_set() and self._nodes_fresh.is_set()

    async def until_synced(self) -> None:
        for informer in self.by_kind.values():
            await informer.synced.wait()

    async def until_fresh(self) -> None:
        while not self.fresh:
            await self._pods_fresh.wait()
            await self._nodes_fresh.wait()

    async def catch_up(self, since: float, handover: Versions | None = None) -> None:
        enough, informers = (handover or {}).get, self.by_kind.values()
        await asyncio.gather(
            *(each.catch_up(since, enough(each.kind.path())) for each in informers)
        )

    def expect_binding(self, uid: str) -> None:
        """The pod has been bound. Only the watch can tell at which version."""
        if self._status.is_pending(uid):
            self._unseen_bindings.add(uid)

    async def until_bindings_are_seen(self) -> None:
        while self._unseen_bindings:
            await self.next_change()

    def handover(self, written: OwnWrites) -> Versions:
        """It includes what was only seen, which covers the writes of earlier leaders."""
        return {
            kind.path(): max(newest, informer.newest_change)
            for kind, informer in self.by_kind.items()
            if (newest := written.newest(kind)) is not None
            and not (kind is PODS and self._unseen_bindings)
        }

    async def next_change(self) -> None:
        await self._changed.wait()

    def announce(self) -> None:
        """Wake the waiters. They run later, so it is safe to call before a change that may fail."""
        self._changed.set()
        self._changed.clear()

    def update(self, kind: Kind[Any], item: ApiObject) -> None:
        if isinstance(item, PodObject) and item.spec.scheduler_name in self._scheduler.profiles:
            if item.spec.node_name:
                self._forget(item.metadata.uid)
            else:
                self._status.observe(item)
        self.announce()
        self._scheduler.handlers.upsert(kind, item)

    def delete(self, kind: Kind[Any], meta: ObjectMeta) -> None:
        self._forget(meta.uid)
        self.announce()
        self._scheduler.handlers.remove(kind, meta.uid)

    def unreadable(self, kind: Kind[Any], meta: ObjectMeta, raw: bytes, error: Exception) -> None:
        self._unseen_bindings.discard(meta.uid)
        self.announce()
        self._scheduler.handlers.unreadable(kind, raw, str(error))

    def _forget(self, uid: str) -> None:
        self._unseen_bindings.discard(uid)
        self._status.forget(uid)
        self._events.forget(uid)
