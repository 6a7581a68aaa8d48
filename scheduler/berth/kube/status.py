"""The PodScheduled condition and the nomination of pods that are still pending."""

import time
from dataclasses import dataclass

from msgspec.structs import asdict

from berth.kube.backlog import Backlog
from berth.kube.decoding import decode_object
from berth.kube.errors import ApiError, ConflictError, NotFoundError
from berth.kube.pods import POD, PodRef, PodState, names_another_uid, read_pod
from berth.kube.times import micro_time
from berth.kube.writer import Rank, Writer
from berth.model.outlook import split_outlook
from berth.model.pod_object import Condition, PodObject


@dataclass(frozen=True, slots=True)
class _Update:
    pod: PodRef
    term: int
    condition: Condition | None
    nominated_node: str | None
    outlook: str | None = None
    """The end of the condition's message. None keeps the one that is there."""


@dataclass(frozen=True, slots=True)
class _ObservedPod:
    version: str
    condition: Condition | None
    nominated_node: str


class StatusWriter:
    """Each patch is conditional on the resourceVersion at which the pod was seen unbound.

    A late one therefore cannot mark a bound pod as unschedulable.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._seen: dict[str, _ObservedPod] = {}
        self.backlog = Backlog(self._send, _merge, workers=4, limit=200_000)

    def observe(self, pod: PodObject | PodState) -> None:
        """Note the state of a pending pod, which spares a read before each patch."""
        seen, version = self._seen.get(pod.metadata.uid), pod.metadata.resource_version
        # Keep the newer version: a watch event can arrive after the reply to a later patch.
        if seen is None or (len(version), version) > (len(seen.version), seen.version):
            self._seen[pod.metadata.uid] = _summarise(pod)

    def is_pending(self, uid: str) -> bool:
        """As far as the watch has told."""
        return uid in self._seen

    def forget(self, uid: str) -> None:
        """The pod is bound or gone."""
        self._seen.pop(uid, None)
        self.backlog.discard(uid)

    def mark_unscheduled(self, pod: PodRef, reason: str, message: str) -> None:
        condition = Condition("PodScheduled", "False", reason, message)
        self.backlog.add(pod.uid, _Update(pod, self._writer.term(), condition, None))

    def nominate(self, pod: PodRef, node: str) -> None:
        """An empty `node` clears the nomination."""
        self.backlog.add(pod.uid, _Update(pod, self._writer.term(), None, node))

    def set_outlook(self, pod: PodRef, text: str) -> None:
        self.backlog.add(pod.uid, _Update(pod, self._writer.term(), None, None, text))

    async def finish_nominations(self) -> None:
        """Drop the conditions that still wait, which the next leader will write anyway."""

        def moves_nomination(update: _Update) -> bool:
            seen = self._seen.get(update.pod.uid)
            return seen is not None and update.nominated_node not in (None, seen.nominated_node)

        self.backlog.retain(moves_nomination)
        await self.backlog.idle.wait()

    async def _send(self, update: _Update) -> None:
        seen = self._seen.get(update.pod.uid)
        while seen is None or not await self._patch(update, seen):
            state = await read_pod(self._writer.client, update.pod)
            if state is None or state.spec.node_name:
                return
            seen = _summarise(state)

    async def _patch(self, update: _Update, seen: _ObservedPod) -> bool:
        """Return False if the pod has changed since it was seen."""
        pod, status = update.pod, _changes(update, seen)
        if not status:
            return True
        body = {"metadata": {"uid": pod.uid, "resourceVersion": seen.version}, "status": status}
        target = (POD, pod.namespace, pod.name)
        try:
            reply = await self._writer.send(
                Rank.STATUS, update.term, "patch", *target, body, subresource="status"
            )
        except ConflictError:
            return False
        except ApiError as error:
            if isinstance(error, NotFoundError) or names_another_uid(error):
                return True
            raise
        if pod.uid in self._seen:
            self.observe(decode_object(POD, reply))
        return True


def _summarise(pod: PodObject | PodState) -> _ObservedPod:
    condition = next((c for c in pod.status.conditions if c.type == "PodScheduled"), None)
    return _ObservedPod(pod.metadata.resource_version, condition, pod.status.nominated_node_name)


def _changes(update: _Update, seen: _ObservedPod) -> dict[str, object]:
    status: dict[str, object] = {}
    if update.nominated_node not in (None, seen.nominated_node):
        status["nominatedNodeName"] = update.nominated_node or None
    if (wanted := _wanted(update, seen)) is not None and wanted != seen.condition:
        condition = asdict(wanted)
        if seen.condition is None or seen.condition.status != wanted.status:
            condition["lastTransitionTime"] = micro_time(time.time())
        status["conditions"] = [condition]
    return status


def _wanted(update: _Update, seen: _ObservedPod) -> Condition | None:
    if (condition := update.condition or seen.condition) is None or condition.status != "False":
        return None
    said, outlook = split_outlook(seen.condition.message if seen.condition else "")
    said = update.condition.message if update.condition else said
    message = said + (outlook if update.outlook is None else update.outlook)
    return Condition(condition.type, condition.status, condition.reason, message)


def _merge(older: _Update, newer: _Update) -> _Update:
    if older.term != newer.term:
        return newer
    node = older.nominated_node if newer.nominated_node is None else newer.nominated_node
    outlook = older.outlook if newer.outlook is None else newer.outlook
    return _Update(newer.pod, newer.term, newer.condition or older.condition, node, outlook)
