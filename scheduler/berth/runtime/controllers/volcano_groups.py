"""What the status of a Volcano PodGroup should say."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from berth.engine.groups.decision import WAITING_FOR_GANG
from berth.engine.scheduler import Scheduler
from berth.framework.groups import Group
from berth.model import volcano
from berth.model.custom import CustomObject, read_spec
from berth.model.pod import Pod
from berth.model.quantity import format_amount, to_amount
from berth.plugins.queues.capacity import QUEUE_UNAVAILABLE
from berth.plugins.queues.teams import QueueRequest, QueueTeams
from berth.runtime.controllers.custom_status import Status

_NO_ROOM = "NotEnoughResources"
_REASONS = {WAITING_FOR_GANG: "NotEnoughTasks", QUEUE_UNAVAILABLE: QUEUE_UNAVAILABLE}


class GroupReport(NamedTuple):
    queue: str
    phase: str
    changes: Status
    """A merge patch of its status. Empty for none."""


class _GroupCondition(NamedTuple):
    type: str
    reason: str
    message: str


_SCHEDULED = _GroupCondition("Scheduled", "MinimumPlaced", "")


def group_report(scheduler: Scheduler, group: CustomObject) -> GroupReport:
    meta, status = group.metadata, group.status
    gang = scheduler.groups.by_key.get((meta.namespace, meta.name))
    members = _members(gang, meta.name)
    teams: QueueTeams | None = scheduler.cluster.shared.get(QueueTeams)
    queue = ""
    if teams is not None:
        request = QueueRequest(meta.namespace, meta.name)
        queue = teams.name_for(teams.request_of(members[0]) if members else request)
    shown = str(status.get("phase") or "Pending")
    is_foreign = members and not any(pod.scheduler_name in scheduler.profiles for pod in members)
    if is_foreign or (shown == "Completed" and not members):
        return GroupReport(queue, shown, {})

    phase = _progress(group, gang, members) if gang and members else ""
    condition: _GroupCondition | None = _SCHEDULED
    if not phase and (condition := _objection(teams, queue, group)):
        phase = "Pending"
    elif phase in ("", "Unknown"):
        phase, condition = phase or "Inqueue", _why_waiting(scheduler, members)
    pods = Counter(pod.phase for pod in members)
    counts = {each.lower(): pods[each] for each in ("Running", "Succeeded", "Failed")}
    changes: dict[str, Any] = {}
    # Other writers omit zeros.
    if status.get("phase") != phase or any(status.get(k, 0) != n for k, n in counts.items()):
        changes = {"phase": phase, **counts}
    return GroupReport(queue, phase, changes | _condition_changes(status, condition))


def _members(gang: Group | None, name: str) -> list[Pod]:
    """A gang of that name may belong to another kind of PodGroup."""
    pods = gang.members.values() if gang else ()
    return [pod for pod in pods if pod.annotations.get(volcano.GROUP_NAME) == name]


def _progress(group: CustomObject, gang: Group, members: Sequence[Pod]) -> str:
    """The phase of a group that has begun. Empty if it has not."""
    asked = group.spec.get("minMember")
    minimum = max(asked, 1) if isinstance(asked, int) else 1
    unfinished = [pod for pod in members if not pod.finished]
    if not unfinished and (len(members) >= minimum or group.status.get("phase") == "Completed"):
        return "Completed"
    placed = sum(bool(pod.node_name) for pod in unfinished)
    if not placed:
        return ""
    has_minimum = gang.missing <= 0 if gang.minimum else placed >= minimum
    # With no member waiting, its controller has scaled it down, or is about to replace one.
    carries_on = placed == len(unfinished) and group.status.get("phase") == "Running"
    return "Running" if has_minimum or carries_on else "Unknown"


def _objection(teams: QueueTeams | None, queue: str, group: CustomObject) -> _GroupCondition | None:
    """Use is not counted: a waiting gang occupies nothing, and reclaim needs its pods to exist."""
    try:
        spec = read_spec(group, volcano.VolcanoGroupSpec)
        asked = {r: to_amount(r, quantity) for r, quantity in spec.min_requests.items()}
    except ValueError as error:
        return _held("UnsupportedSpec", f"The PodGroup cannot be used: {error}")
    if teams is None:
        return None
    if objection := teams.objection(queue, group.metadata.namespace):
        return _held(QUEUE_UNAVAILABLE, objection)
    for each in teams.tree.queues[queue].chain:
        if each.settings.state != "Open":
            return _held(QUEUE_UNAVAILABLE, f"Queue {each.name} is {each.settings.state[:40]}")
        for resource, most in each.settings.capability.items():
            if (amount := asked.get(resource, 0)) > most:
                return _held(
                    _NO_ROOM,
                    f"minResources has {resource} {format_amount(resource, amount)}, and the "
                    f"capability of Queue {each.name} is {format_amount(resource, most)}",
                )
    return None


def _why_waiting(scheduler: Scheduler, members: Sequence[Pod]) -> _GroupCondition | None:
    for pod in members:
        if (entry := scheduler.queue.entries.get(pod.uid)) and entry.reported:
            reason, message, _ = entry.reported
            return _held(_REASONS.get(reason, _NO_ROOM), message)
    return None


def _held(reason: str, message: str) -> _GroupCondition:
    return _GroupCondition("Unschedulable", reason, message)


def _condition_changes(status: Status, wanted: _GroupCondition | None) -> dict[str, Any]:
    shown = status.get("conditions") or []
    if wanted is None:
        return {"conditions": None} if shown else {}
    same: Status = next((each for each in shown if each.get("type") == wanted.type), {})
    if len(shown) == 1 and tuple(same.get(field, "") for field in wanted._fields) == wanted:
        return {}
    since = same.get("lastTransitionTime") or f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return {"conditions": [wanted._asdict() | {"status": "True", "lastTransitionTime": since}]}
