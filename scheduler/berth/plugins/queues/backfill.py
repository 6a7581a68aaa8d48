from collections.abc import Collection, Hashable, Mapping
from typing import Any

from berth import Arguments, Change, Context, Plugin, Pod, Wakes
from berth.model.kinds import DISRUPTION_BUDGETS, JOBS
from berth.model.meta import Kind
from berth.model.volcano import preemptable
from berth.model.workloads import Job
from berth.plugins.lifecycle.default_preemption import preemption_limits
from berth.plugins.queues.teams import WATCHES, QueueTeams
from berth.plugins.quotas.namespaces import NamespaceTeams

_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_OVERDUE_SECONDS = 60
"""A pod that has outlived its limit by this much shows that nothing enforces it."""


class QueueBackfill(Plugin):
    """Read the time limits that are enforced, and who has agreed to be evicted."""

    watches = (JOBS, DISRUPTION_BUDGETS, *WATCHES)

    def __init__(self, args: Arguments, context: Context) -> None:
        super().__init__(args, context)
        self._teams = (context.shared(QueueTeams), context.shared(NamespaceTeams))

    def latest_end(self, pod: Pod) -> float | None:
        limits, job = pod.time_limits, self._job_of(pod)
        own = [limits.active_seconds, _kueue_limit(pod.labels)]
        if own == [None, None] and job is None:
            return None
        now = self.context.clock()
        ends = [(pod.started or now) + seconds for seconds in own if seconds is not None]
        if job is not None:
            began = job.status.start_time.timestamp() if job.status.start_time else now
            ends += (began + seconds for seconds in _job_limits(job) if seconds is not None)
        if not ends or (pod.node_name and now > min(ends) + _OVERDUE_SECONDS):
            return None
        return max(min(ends), now) + limits.grace_seconds

    def yields_room(self, pod: Pod) -> bool:
        """Not if anything could then forbid the eviction."""
        if not preemptable(pod) or any(teams.protects(pod) for teams in self._teams):
            return False
        limits = preemption_limits(self.context)
        if limits.only_evict_own_pods and not self.context.is_ours(pod):
            return False
        return not limits.never_break_disruption_budgets or not any(
            budget.metadata.namespace == pod.namespace and budget.selector.matches(pod.labels)
            for budget in self.context.objects(DISRUPTION_BUDGETS)
        )

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        has_job = pod.owner is not None and pod.owner.kind == "Job"
        return "its Job's time limit in backfill" if has_job and JOBS in kinds else True

    def wakes(self, change: Change) -> Wakes:
        if change.kind is not JOBS or change.new is None:
            return False
        limits, uid = _job_limits(change.new), change.new.metadata.uid
        return limits != (_job_limits(change.old) if change.old else (None, None)) and (
            lambda pod: pod.owner is not None and pod.owner.uid == uid
        )

    def likeness(self, pod: Pod) -> Hashable:
        job = self._job_of(pod)
        limited = job.metadata.uid if job and _job_limits(job) != (None, None) else None
        # Only a pod that is younger than the reserved job can yield to it.
        return pod.time_limits, _kueue_limit(pod.labels), limited, preemptable(pod) and pod.created

    def _job_of(self, pod: Pod) -> Job | None:
        if (owner := pod.owner) is None or (owner.api_version, owner.kind) != ("batch/v1", "Job"):
            return None
        job = self.context.get(JOBS, owner.name, pod.namespace)
        return job if job and job.metadata.uid == owner.uid else None


def _job_limits(job: Job) -> tuple[int | None, int | None]:
    return job.spec.active_deadline_seconds, _kueue_limit(job.metadata.labels)


def _kueue_limit(labels: Mapping[str, str]) -> int | None:
    """Kueue enforces it only on what is in one of its queues."""
    text = labels.get(_KUEUE_LIMIT, "") if _KUEUE_QUEUE in labels else ""
    return int(text) if text.isdecimal() and int(text) else None
