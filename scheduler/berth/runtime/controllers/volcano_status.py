"""Writes the status of Volcano's PodGroups and Queues, while this replica leads."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cachetools import TTLCache

from berth.engine.scheduler import Scheduler
from berth.kube.backlog import Backlog
from berth.kube.errors import ConflictError, NotFoundError
from berth.kube.writer import Rank, Writer
from berth.model.custom import CustomObject
from berth.model.kinds import QUEUES, VOLCANO_GROUPS
from berth.model.meta import Kind
from berth.plugins.queues.teams import QueueTeams
from berth.runtime.controllers.custom_status import Status
from berth.runtime.controllers.volcano_groups import GroupReport, group_report
from berth.runtime.controllers.volcano_queues import queue_status

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 1.0
_SLICE_SECONDS = 0.003
_MOST_OF_THE_TIME = 0.05
_RESEND_SECONDS = 10.0
_MOST_PATCHES = 100_000


class _StatusWrite(NamedTuple):
    item: CustomObject
    changes: Status
    term: int


class VolcanoStatus:
    """It needs no watch of its own, since the engine keeps these objects with their status."""

    def __init__(self, scheduler: Scheduler, writer: Writer, term: Callable[[], int]) -> None:
        self._scheduler = scheduler
        self._term = term
        # Each has its own backlog, since operators wait for a group's phase.
        self._groups = _Patcher(VOLCANO_GROUPS, "", writer)
        self._queues = _Patcher(QUEUES, "status", writer)

    async def run(self) -> None:
        await asyncio.gather(self._groups.backlog.run(), self._queues.backlog.run(), self._follow())

    async def _follow(self) -> None:
        while True:
            spent, began = 0.0, time.monotonic()
            for _ in self._reconcile(term) if (term := self._term()) else ():
                if (lasted := time.monotonic() - began) > _SLICE_SECONDS:
                    await asyncio.sleep(0)
                    spent, began = spent + lasted, time.monotonic()
            await asyncio.sleep(max(_PERIOD_SECONDS, spent / _MOST_OF_THE_TIME))

    def _reconcile(self, term: int) -> Iterator[None]:
        """Yields after each object, where the cluster may change."""
        cluster = self._scheduler.cluster
        teams: QueueTeams | None = cluster.shared.get(QueueTeams)
        phases: dict[str, Counter[str]] = defaultdict(Counter)
        queues = list(cluster.objects(QUEUES).all())
        for group in list(cluster.objects(VOLCANO_GROUPS).all()):
            report = self._report(group)
            self._groups.patch(group, report.changes, term)
            queue = teams.tree.queues.get(report.queue) if teams else None
            for name in queue.teams if queue else ():
                phases[name][report.phase] += 1
            yield
        for item in queues:
            if teams and (queue := teams.tree.queues.get(item.metadata.name)):
                self._queues.patch(item, queue_status(item, queue.used, phases[queue.name]), term)
            yield

    def _report(self, group: CustomObject) -> GroupReport:
        try:
            return group_report(self._scheduler, group)
        except Exception:
            # Tenants write these objects, and the same one would end every restart.
            meta = group.metadata
            topic = {"topic": meta.uid}
            log.exception(
                "Internal error on PodGroup %s/%s", meta.namespace, meta.name, extra=topic
            )
            return GroupReport("", "Unknown", {})


class _Patcher:
    def __init__(self, kind: Kind[CustomObject], subresource: str, writer: Writer) -> None:
        self.backlog: Backlog[_StatusWrite] = Backlog(
            self._send, lambda _, new: new, 2, _MOST_PATCHES
        )
        self._kind = kind
        self._subresource = subresource
        self._writer = writer
        self._sent_for: TTLCache[str, str] = TTLCache(_MOST_PATCHES, _RESEND_SECONDS)
        """By UID, the version that was patched. It expires, so that a refused patch is retried."""

    def patch(self, item: CustomObject, changes: Status, term: int) -> None:
        meta = item.metadata
        if not changes:
            self.backlog.discard(meta.uid)
        elif self._sent_for.get(meta.uid) != meta.resource_version:
            self.backlog.add(meta.uid, _StatusWrite(item, changes, term))

    async def _send(self, patch: _StatusWrite) -> None:
        meta = patch.item.metadata
        self._sent_for[meta.uid] = meta.resource_version
        # With the version, a late patch cannot reopen a queue that has just been closed.
        body = {"metadata": {"resourceVersion": meta.resource_version}, "status": patch.changes}
        target = (self._kind, meta.namespace, meta.name)
        with suppress(ConflictError, NotFoundError):
            await self._writer.send(
                Rank.STATUS, patch.term, "patch", *target, body, subresource=self._subresource
            )
