"""Events about pods, with repeats folded into a series."""

import socket
import time
from dataclasses import dataclass

from cachetools import TTLCache

from berth.kube.backlog import Backlog
from berth.kube.errors import ConflictError, DeniedError, NotFoundError
from berth.kube.pods import PodRef
from berth.kube.times import micro_time
from berth.kube.writer import Rank, Writer
from berth.model.meta import ApiObject, Kind

EVENT = Kind("Event", "events.k8s.io/v1", "events", ApiObject)
NOTE_BYTES = 1024
_SERIES_SECONDS = 30 * 60
_SECONDS_BETWEEN_SERIES_UPDATES = 60


@dataclass(frozen=True, slots=True)
class EventTemplate:
    """The fixed part of an event."""

    type: str
    reason: str
    action: str


SCHEDULED = EventTemplate("Normal", "Scheduled", "Binding")
FAILED_SCHEDULING = EventTemplate("Warning", "FailedScheduling", "Scheduling")
PREEMPTED = EventTemplate("Normal", "Preempted", "Preempting")
KUBELET_REJECTED = EventTemplate("Warning", "KubeletRejected", "Binding")


@dataclass(slots=True)
class _Event:
    controller: str
    template: EventTemplate
    pod: PodRef
    note: str
    related: PodRef | None
    term: int
    nanoseconds: int
    count: int = 1


@dataclass(slots=True)
class _Series:
    name: str
    note: str
    count: int
    next_update: float


class EventRecorder:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._host = socket.gethostname()
        self._series: TTLCache[tuple[str, str], _Series] = TTLCache(20_000, _SERIES_SECONDS)
        self.backlog = Backlog(self._send, _merge, workers=24, limit=50_000)

    def record(
        self,
        controller: str,
        template: EventTemplate,
        pod: PodRef,
        note: str,
        related: PodRef | None = None,
    ) -> None:
        event = _Event(
            controller, template, pod, note, related, self._writer.term(), time.time_ns()
        )
        self.backlog.add((pod.uid, template.reason), event)

    def forget(self, uid: str) -> None:
        """The pod is no longer pending, so its failures will not repeat."""
        self._series.pop((uid, FAILED_SCHEDULING.reason), None)

    async def _send(self, event: _Event) -> None:
        key = (event.pod.uid, event.template.reason)
        series = self._series.get(key)
        if series is not None and series.note == event.note and await self._extend(series, event):
            return
        # The name comes from the event, so sending it twice cannot create two.
        name = f"{event.pod.name[:230].rstrip('.-')}.{event.nanoseconds:x}"
        try:
            await self._write(event, "create", "", self._body(event, name))
        except (ConflictError, NotFoundError):
            return
        except DeniedError as error:
            if "being terminated" not in error.detail:
                raise
        if event.template is FAILED_SCHEDULING:
            self._series[key] = _Series(name, event.note, event.count, next_update=0.0)

    async def _extend(self, series: _Series, event: _Event) -> bool:
        """Count a repeat. Return False if the event that it repeats has expired."""
        if time.monotonic() >= series.next_update:
            patch = {"series": _series_body(series.count + event.count, event)}
            try:
                await self._write(event, "patch", series.name, patch)
            except NotFoundError:
                return False
            series.next_update = time.monotonic() + _SECONDS_BETWEEN_SERIES_UPDATES
        series.count += event.count
        return True

    async def _write(self, event: _Event, verb: str, name: str, body: object) -> None:
        namespace = event.pod.namespace
        await self._writer.send(Rank.EVENT, event.term, verb, EVENT, namespace, name, body)

    def _body(self, event: _Event, name: str) -> dict[str, object]:
        body: dict[str, object] = {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.name,
            "metadata": {"name": name},
            "eventTime": micro_time(event.nanoseconds / 1e9),
            "reportingController": event.controller,
            "reportingInstance": f"{event.controller}-{self._host}"[:128],
            "type": event.template.type,
            "reason": event.template.reason,
            "action": event.template.action,
            "regarding": _reference(event.pod),
            "note": _fit_note(event.note),
        }
        if event.related is not None:
            body["related"] = _reference(event.related)
        if event.count > 1:
            body["series"] = _series_body(event.count, event)
        return body


def _merge(older: _Event, newer: _Event) -> _Event:
    if older.note == newer.note:
        newer.count += older.count
    return newer


def _fit_note(note: str) -> str:
    encoded = note.encode()
    if len(encoded) <= NOTE_BYTES:
        return note
    return encoded[: NOTE_BYTES - 4].decode(errors="ignore") + " ..."


def _series_body(count: int, event: _Event) -> dict[str, object]:
    return {"count": count, "lastObservedTime": micro_time(event.nanoseconds / 1e9)}


def _reference(pod: PodRef) -> dict[str, str]:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
    }
