"""Binding and evicting a pod. Every write names the UID, so a recreated pod is never hit."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from berth.kube.backoff import Backoff
from berth.kube.client import REQUEST_SECONDS, ApiClient
from berth.kube.decoding import decode_identity, trimmed
from berth.kube.errors import ApiError, ConflictError, NotFoundError
from berth.kube.times import micro_time
from berth.kube.writer import Rank, Writer
from berth.model.meta import ApiObject, Kind, Wire
from berth.model.pod_object import Condition

log = logging.getLogger(__name__)

_MOST_SENDS = 3
# How long a write may still land after the server has itself answered 500 or 503.
_LINGER_SECONDS = 1.0


class PodRef(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


class _PodStateSpec(Wire, frozen=True):
    node_name: str = ""


class _PodStateStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""


class PodState(ApiObject, frozen=True):
    """The few fields that writes need, which decode even if the rest of the pod does not."""

    spec: _PodStateSpec = _PodStateSpec()
    status: _PodStateStatus = _PodStateStatus()


POD = Kind("Pod", "v1", "pods", PodState)


async def read_pod(client: ApiClient, pod: PodRef) -> PodState | None:
    """The pod as the server has it now, or None if it is gone."""
    try:
        state = await client.get(POD, pod.namespace, pod.name)
    except NotFoundError:
        return None
    return state if state.metadata.uid == pod.uid else None


async def read_manifest(client: ApiClient, pod: PodRef) -> bytes | None:
    """The same as its whole JSON."""
    try:
        raw = await client.get_raw(POD, pod.namespace, pod.name)
    except NotFoundError:
        return None
    return trimmed(raw) if decode_identity(raw).uid == pod.uid else None


async def bind(
    writer: Writer, term: int, pod: PodRef, node: str, guard: Callable[[bool], None]
) -> None:
    """Return if the pod is bound to the node. Raise only when it is certain that it is not.

    `guard` runs just before each request, and raises to withhold it. It is told whether an earlier
    request may have bound the pod, in which case the pod's room must not be given away.
    """
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": node},
    }
    backoff = Backoff()
    doubt: ApiError | None = None
    may_land_until = 0.0
    for sends_left in reversed(range(_MOST_SENDS)):
        try:
            await writer.send(
                Rank.BINDING,
                term,
                "create",
                POD,
                pod.namespace,
                pod.name,
                body,
                subresource="binding",
                guard=partial(guard, doubt is not None),
            )
            return
        except ApiError as error:
            if error.outcome_unknown:
                doubt = error
                linger = _LINGER_SECONDS if error.status in (500, 503) else REQUEST_SECONDS
                may_land_until = max(may_land_until, time.monotonic() + linger)
            if error.transient and sends_left:
                await backoff.wait(error.retry_after)
            elif doubt is None:
                raise
            else:
                break
        except Exception:
            if doubt is None:
                raise
            break
    if await _node_in_the_end(writer.client, pod, may_land_until) != node:
        assert doubt is not None
        raise doubt


async def _node_in_the_end(client: ApiClient, pod: PodRef, may_land_until: float) -> str:
    """Ask until the pod is bound or gone, or no request of ours can still reach it."""
    backoff = Backoff()
    while True:
        settled = time.monotonic() > may_land_until
        try:
            state = await read_pod(client, pod)
        except ApiError as error:
            error.report(log)
            await backoff.wait(error.retry_after)
            continue
        if state is None:
            return ""
        if state.spec.node_name or settled:
            return state.spec.node_name
        await backoff.wait()


async def evict(writer: Writer, term: int, victim: PodRef, message: str) -> bool:
    """Mark a pod as preempted and delete it gracefully. Return False if it was gone already."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": message,
        "lastTransitionTime": micro_time(time.time()),
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    target = (POD, victim.namespace, victim.name)
    try:
        await writer.send(Rank.BINDING, term, "patch", *target, patch, subresource="status")
        options = {"preconditions": {"uid": victim.uid}}
        try:
            await writer.send(Rank.BINDING, term, "delete", *target, options)
        except ConflictError:  # Only here does it mean that another pod has taken the name.
            return False
    except NotFoundError:
        return False
    except ApiError as error:
        if not names_another_uid(error):
            raise
        return False
    return True


def names_another_uid(error: ApiError) -> bool:
    """If the pod was recreated, a patch with the old UID is refused as a change of UID."""
    return error.status == 422 and "metadata.uid" in error.detail
