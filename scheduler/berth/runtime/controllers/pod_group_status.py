"""What a PodGroup's status should say."""

from collections import Counter

from berth.engine.scheduler import Scheduler
from berth.model.groups import PodGroup
from berth.runtime.controllers.custom_status import Status


def pod_group_status(scheduler: Scheduler, group: PodGroup, status: Status) -> Status:
    meta = group.metadata
    gang = scheduler.groups.by_key.get((meta.namespace, meta.name))
    members = gang.members.values() if gang else ()
    if not members and status.get("phase") in ("Finished", "Failed"):
        return {}  # Keep the final phase after the pods are deleted.
    if members and not any(pod.scheduler_name in scheduler.profiles for pod in members):
        return {}
    phases = Counter(pod.phase for pod in members)
    counts = {phase.lower(): phases[phase] for phase in ("Running", "Succeeded", "Failed")}
    phase = _phase(phases, max(group.spec.min_member, 1))
    # Other controllers omit zeros. Treat missing as 0, or we would overwrite each other for ever.
    same = all(status.get(field, 0) == count for field, count in counts.items())
    return {} if same and status.get("phase") == phase else {"phase": phase, **counts}


def _phase(pods: Counter[str], minimum: int) -> str:
    if pods["Succeeded"] >= minimum and not pods["Running"]:
        return "Finished"
    if pods["Succeeded"] + pods["Running"] >= minimum:
        return "Running"
    if pods.total() - pods["Failed"] >= minimum:
        return "Scheduling"
    return "Failed" if pods["Failed"] else "Pending"
