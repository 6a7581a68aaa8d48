"""Why a pod was evicted: from its condition while it lasts, and from its events after."""

import re
from datetime import UTC, datetime

from berth.kube.client import ApiClient
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError
from berth.model.meta import ApiObject, Kind, Wire
from berth.model.pod_object import PodObject
from berth.planning.explain.answer import Explanation

_REASONS = ("Preempted", "Rebalanced")


class _Mention(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _PastEvent(ApiObject, frozen=True):
    """With the field names of both APIs that serve events."""

    reason: str = ""
    note: str = ""
    message: str = ""
    regarding: _Mention | None = None
    involved_object: _Mention = _Mention()
    related: _Mention | None = None
    event_time: datetime | None = None
    last_timestamp: datetime | None = None
    deprecated_last_timestamp: datetime | None = None

    @property
    def pod_uid(self) -> str:
        return (self.regarding or self.involved_object).uid

    @property
    def when(self) -> datetime:
        stated = self.event_time or self.last_timestamp or self.deprecated_last_timestamp
        return stated or self.metadata.creation_timestamp or datetime.fromtimestamp(0, UTC)


# Both serve every event, but a role often grants only one.
_POD_FIELD = {
    Kind("Event", "events.k8s.io/v1", "events", _PastEvent): "regarding",
    Kind("Event", "v1", "events", _PastEvent): "involvedObject",
}


class NoEvictionError(Exception):
    """The message says, in a sentence, why none is known."""


def disruption_notes(pod: PodObject) -> list[str]:
    return [
        f"Evicted: {each.message or each.reason}"
        for each in pod.status.conditions
        if (each.type, each.status) == ("DisruptionTarget", "True")
        and pod.metadata.deletion_timestamp
    ]


async def explain_gone(client: ApiClient, namespace: str, name: str) -> Explanation:
    """From the latest eviction of a pod of this name."""
    events = sorted(await _events_of(client, namespace, name), key=lambda each: each.when)
    event = next((each for each in reversed(events) if each.reason in _REASONS), None)
    if event is None:
        raise NoEvictionError(
            "No event says that it was evicted, but events expire, by default after an hour."
        )
    other = f", for pod {event.related.namespace}/{event.related.name}" if event.related else ""
    notes = [f"{event.reason} at {event.when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC{other}."]
    if events[-1].pod_uid != event.pod_uid:
        notes.append("A later pod of this name is gone too. No event says that it was evicted.")
    return Explanation(
        pod=f"{namespace}/{name}",
        fits=False,
        node=None,
        state="gone",
        gang=None,
        message=event.note or event.message,
        notes=notes,
    )


async def _events_of(client: ApiClient, namespace: str, name: str) -> list[_PastEvent]:
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    for kind, field in _POD_FIELD.items():
        pages = client.pages(kind, namespace, fields=f"{field}.kind=Pod,{field}.name={escaped}")
        try:
            return [decode_object(kind, raw) async for page in pages for raw in page.items or ()]
        except DeniedError:
            continue
    raise NoEvictionError(
        "If it was evicted, an event may say why, but you may not read events: "
        f"that takes the verb 'list' on 'events' in the namespace {namespace}."
    )
