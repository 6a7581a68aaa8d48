"""Which pod speaks for a Job or a gang, or why it has none."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from berth.kube.client import ApiClient
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError, NotFoundError
from berth.model.groups import GROUP_LABEL
from berth.model.kinds import JOBS, NATIVE_GROUPS, POD_GROUPS, VOLCANO_GROUPS
from berth.model.meta import ApiObject, InputError, Kind, Wire
from berth.model.pod_object import Condition, SchedulingGroup
from berth.model.volcano import GROUP_NAME
from berth.model.wording import listed

_STATES = ("pending", "running", "starting", "terminating", "failed", "succeeded")
"""The most telling first."""


class _ProgressSpec(Wire, frozen=True):
    scheduling_group: SchedulingGroup = SchedulingGroup()
    node_name: str = ""
    suspend: bool = False


class _ProgressStatus(Wire, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _Progress(ApiObject, frozen=True):
    """How far a pod, a Job or a PodGroup has got. Each uses a few of the fields."""

    spec: _ProgressSpec = _ProgressSpec()
    status: _ProgressStatus = _ProgressStatus()


_PODS = Kind("Pod", "v1", "pods", _Progress)
OWNERS: dict[str, tuple[Kind[Any], ...]] = {
    "job": (JOBS,),
    "podgroup": (POD_GROUPS, VOLCANO_GROUPS, NATIVE_GROUPS),
}
_MARKS = {
    POD_GROUPS.group: f"the label {GROUP_LABEL}",
    VOLCANO_GROUPS.group: f"the annotation {GROUP_NAME}",
    NATIVE_GROUPS.group: "spec.schedulingGroup.podGroupName",
}


class NoOwnerError(Exception):
    """No such Job or gang is to be seen. The message says so, in sentences."""


class TellingPod(NamedTuple):
    raw: msgspec.Raw
    note: str


async def telling_pod(client: ApiClient, kind: str, namespace: str, name: str) -> TellingPod:
    """The pods name their Job and their gang, so its object is read only if there are none."""
    members = [
        (pod, raw.copy())
        async for page in client.pages(_PODS, namespace)
        for raw in page.items or ()
        if _owner_name(pod := decode_object(_PODS, raw), kind) == name
    ]
    if not members:
        found, owner = await _read_owner(client, OWNERS[kind], namespace, name)
        raise InputError(f"{found.name} {namespace}/{name} has no pods{_why_empty(found, owner)}.")
    members.sort(key=lambda each: _rank(each[0]))
    state, *rest = (_state(pod) for pod, _ in members)
    title = f"{'Job' if kind == 'job' else 'gang'} {namespace}/{name}"
    note = f"This is the only pod of {title}."
    if rest:
        which = "oldest" if state in rest else "only"
        others = listed([f"{count:,} {each}" for each, count in Counter(rest).items()])
        note = (
            f"Of the {len(members):,} pods of {title}, this is the {which} {state} one. "
            f"Others: {others}."
        )
    return TellingPod(members[0][1], note)


def _owner_name(pod: _Progress, kind: str) -> str | None:
    meta = pod.metadata
    if kind == "podgroup":
        named = meta.labels.get(GROUP_LABEL) or meta.annotations.get(GROUP_NAME)
        return named or pod.spec.scheduling_group.pod_group_name
    owner = meta.controller
    return owner.name if owner and (owner.api_version, owner.kind) == ("batch/v1", "Job") else None


def _state(pod: _Progress) -> str:
    phase = pod.status.phase
    if phase in ("Failed", "Succeeded"):
        return phase.lower()
    if pod.metadata.deletion_timestamp:
        return "terminating"
    if not pod.spec.node_name:
        return "pending"
    return "starting" if phase == "Pending" else "running"


def _rank(pod: _Progress) -> tuple[int, float, str]:
    created = pod.metadata.creation_timestamp
    return _STATES.index(_state(pod)), created.timestamp() if created else 0, pod.metadata.name


async def _read_owner(
    client: ApiClient, kinds: tuple[Kind[Any], ...], namespace: str, name: str
) -> tuple[Kind[Any], _Progress]:
    what, denied = f"{kinds[0].name} {name} in the namespace {namespace}", []
    for kind in kinds:
        try:
            if served := await client.served(kind) if kind.optional else kind:
                return kind, await client.get(replace(served, wire_type=_Progress), namespace, name)
        except DeniedError:
            denied.append(f"'{kind.resource}'")
        except NotFoundError:
            pass
    if denied:
        raise NoOwnerError(
            f"No pod belongs to a {what}. To see whether it exists, and why it has no pods, "
            f"you need the verb 'get' on {listed(denied)}."
        )
    unnamed = "" if JOBS in kinds else ", and no pod there names it as its gang"
    raise NoOwnerError(f"There is no {what}{unnamed}.")


def _why_empty(kind: Kind[Any], owner: _Progress) -> str:
    phase = owner.status.phase
    if kind is not JOBS:
        if phase in ("Finished", "Failed", "Completed"):
            return f": it has {phase.lower()}"
        held = (each for each in owner.status.conditions if each.type == "Unschedulable")
        if phase == "Pending" and (condition := next(held, None)):
            return f", and is Pending: {condition.message.rstrip('.')}"
        return f": none has {_MARKS[kind.group]}={owner.metadata.name}"
    holding = {each.type: each for each in owner.status.conditions if each.status == "True"}
    if failed := holding.get("Failed"):
        cause = failed.message or failed.reason
        return f": it has failed ({cause})" if cause else ": it has failed"
    if "Complete" in holding:
        return ": it is complete"
    if owner.spec.suspend:
        return ": it is suspended"
    return ". If they cannot be created, `kubectl describe job` says why"
