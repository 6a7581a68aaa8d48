"""Volcano's own Job, which is always a gang."""

from typing import Any

from berth.model import volcano
from berth.model.meta import ObjectMeta, Wire
from berth.model.storage import Claim, ClaimSpec
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import (
    Count,
    OperatorObject,
    Raw,
    Strict,
    refuse_namesakes,
)
from berth.planning.manifests.operators.recipe import PodSet, Recipe, Replica, by_labels, pod_group
from berth.planning.manifests.reading import ManifestError

_JOB_NAME = "volcano.sh/job-name"
_IDENTITY = by_labels(_JOB_NAME, volcano.ROLE)
_ENDED = ("Completing", "Completed", "Terminating", "Terminated", "Failed")


class _VolcanoTask(Strict, frozen=True):
    template: Raw
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    partition_policy: Any = None

    @property
    def minimum(self) -> int:
        return self.replicas if self.min_available is None else self.min_available


class _JobVolume(Wire, frozen=True):
    volume_claim_name: str = ""
    volume_claim: ClaimSpec = ClaimSpec()


class _VolcanoJobSpec(Strict, frozen=True):
    tasks: tuple[_VolcanoTask, ...]
    min_available: Count = 0
    queue: str = ""
    scheduler_name: str = ""
    priority_class_name: str = ""
    volumes: tuple[_JobVolume, ...] = ()
    network_topology: Any = None


class _JobPhase(Wire, frozen=True):
    phase: str = ""


class _VolcanoJobStatus(Wire, frozen=True):
    state: _JobPhase = _JobPhase()


class VolcanoJob(OperatorObject, frozen=True, kw_only=True):
    spec: _VolcanoJobSpec
    status: _VolcanoJobStatus = _VolcanoJobStatus()


def volcano_job(job: VolcanoJob) -> Recipe:
    meta, spec = job.metadata, job.spec
    names = [task.name or f"default{number}" for number, task in enumerate(spec.tasks)]
    refuse_namesakes(names, "spec.tasks[{}].name")
    if spec.min_available > (total := sum(task.replicas for task in spec.tasks)):
        raise ManifestError("spec.minAvailable", f"the tasks have only {total:,} replicas")
    mounted, claims = [], []
    for number, volume in enumerate(spec.volumes):
        mounted.append(volume.volume_claim_name or f"{meta.name}-pvc-{number}")
        if not volume.volume_claim_name:
            claims.append(Claim(ObjectMeta(mounted[-1]), volume.volume_claim))
    minimums = {name: task.minimum for name, task in zip(names, spec.tasks, strict=True)}
    group = pod_group(
        True,
        meta.annotations,
        spec.min_available or sum(minimums.values()),
        minTaskMember=minimums,
        queue=spec.queue or volcano.DEFAULT_QUEUE,
        priorityClassName=spec.priority_class_name,
        # Berth holds a gang that has one of these, and says so.
        networkTopology=spec.network_topology,
        subGroupPolicy=[task.partition_policy for task in spec.tasks if task.partition_policy],
    )
    return Recipe(
        [_task(job, number, name, mounted) for number, name in enumerate(names)],
        _IDENTITY,
        group,
        claims=claims,
        suspended=job.status.state.phase in ("Aborting", "Aborted"),
        finished=job.status.state.phase in _ENDED,
    )


def _task(job: VolcanoJob, number: int, name: str, claims: list[str]) -> PodSet:
    meta, spec = job.metadata, job.spec
    task, path = spec.tasks[number], f"spec.tasks[{number}]"
    if task.minimum > task.replicas:
        raise ManifestError(f"{path}.minAvailable", f"the task has only {task.replicas:,} replicas")
    template = templates.read_template(task.template, f"{path}.template")
    template = templates.with_scheduler(template, spec.scheduler_name or volcano.SCHEDULER_NAME)
    priority_class = template.spec.priority_class_name or spec.priority_class_name
    template = templates.with_spec(template, priority_class_name=priority_class)
    queue = spec.queue or volcano.DEFAULT_QUEUE
    marks = {_JOB_NAME: meta.name, volcano.ROLE: name, "volcano.sh/queue-name": queue}
    labels, annotations = (
        marks | {key: value for key, value in own.items() if key == volcano.PREEMPTABLE}
        for own in (meta.labels, meta.annotations)
    )
    labels["volcano.sh/job-namespace"] = meta.namespace

    def replica(index: int) -> Replica:
        own = {"volcano.sh/task-index": str(index)}
        return Replica(f"{meta.name}-{name}-{index}", own, gang=meta.name)

    template = templates.with_claims(templates.with_marks(template, labels, annotations), claims)
    return PodSet(template, f"{path}.template", task.replicas, f"{path}.replicas", replica)
