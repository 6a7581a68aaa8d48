"""Which pod speaks for a Job or a gang, or why it has none."""

from collections import Counter
from typing import NamedTuple

import msgspec

from berth.kube.client import ApiClient
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError, NotFoundError
from berth.model.groups import GROUP_LABEL
from berth.model.kinds import POD_GROUPS
from berth.model.meta import ApiObject, InputError, Kind, ObjectMeta, Wire
from berth.model.pod_object import Condition
from berth.model.wording import listed

_STATES = ("pending", "running", "starting", "terminating", "failed", "succeeded")
"""The most telling first."""


class _ProgressSpec(Wire, frozen=True):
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
OWNERS = {
    "job": Kind("Job", "batch/v1", "jobs", _Progress),
    "podgroup": Kind("PodGroup", POD_GROUPS.api_version, "podgroups", _Progress, optional=True),
}


class NoOwnerError(Exception):
    """No such Job or gang is to be seen. The message says so, in sentences."""


class TellingPod(NamedTuple):
    raw: msgspec.Raw
    note: str


async def telling_pod(client: ApiClient, kind: str, namespace: str, name: str) -> TellingPod:
    """The pods name their Job and their gang, so its object is read only if there are none."""
    owner = OWNERS[kind]
    members = [
        (pod, raw.copy())
        async for page in client.pages(_PODS, namespace)
        for raw in page.items or ()
        if _owner_name((pod := decode_object(_PODS, raw)).metadata, kind) == name
    ]
    if not members:
        why = _why_empty(await _read_owner(client, owner, namespace, name), kind)
        raise InputError(f"{owner.name} {namespace}/{name} has no pods{why}.")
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


def _owner_name(pod: ObjectMeta, kind: str) -> str | None:
    if kind == "podgroup":
        return pod.labels.get(GROUP_LABEL)
    owner = pod.controller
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
    client: ApiClient, kind: Kind[_Progress], namespace: str, name: str
) -> _Progress:
    what = f"{kind.name} {name} in the namespace {namespace}"
    try:
        return await client.get(kind, namespace, name)
    except DeniedError as error:
        if not kind.optional or await client.serves(kind):
            raise NoOwnerError(
                f"No pod belongs to a {what}. To see whether it exists, and why it has no pods, "
                f"you need the verb 'get' on '{error.call.resource}'."
            ) from error
    except NotFoundError:
        pass
    unlabelled = f", and no pod there has the label {GROUP_LABEL}={name}" if kind.optional else ""
    raise NoOwnerError(f"There is no {what}{unlabelled}.")


def _why_empty(owner: _Progress, kind: str) -> str:
    if kind == "podgroup":
        if owner.status.phase in ("Finished", "Failed"):
            return f": it has {owner.status.phase.lower()}"
        return f": none has the label {GROUP_LABEL}={owner.metadata.name}"
    holding = {each.type: each for each in owner.status.conditions if each.status == "True"}
    if failed := holding.get("Failed"):
        cause = failed.message or failed.reason
        return f": it has failed ({cause})" if cause else ": it has failed"
    if "Complete" in holding:
        return ": it is complete"
    if owner.spec.suspend:
        return ": it is suspended"
    return ". If they cannot be created, `kubectl describe job` says why"
