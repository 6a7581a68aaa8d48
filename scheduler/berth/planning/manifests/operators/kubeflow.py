"""Kubeflow's PyTorchJob and MPIJob."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec

from berth.config.loading import DEFAULT_SCHEDULER_NAME
from berth.model import volcano
from berth.model.groups import GROUP_LABEL
from berth.model.meta import Labels, ObjectMeta
from berth.model.quantity import Quantity
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import (
    Conditions,
    Count,
    OperatorObject,
    Raw,
    Size,
    Strict,
    read_strictly,
)
from berth.planning.manifests.operators.recipe import (
    PodSet,
    Recipe,
    Replica,
    by_labels,
    names_volcano,
    pod_group,
)
from berth.planning.manifests.reading import ManifestError, within
from berth.planning.manifests.schema import Template
from berth.planning.manifests.validation import check_one_of, check_quantities

_PREFIX = "training.kubeflow.org/"
_KEYS = ("operator-name", "job-name", "job-role", "replica-type", "replica-index")
_IDENTITY = by_labels(*(f"{_PREFIX}{key}" for key in _KEYS))
_WAIT_FOR_MASTER = templates.container("init-pytorch", {"cpu": "50m", "memory": "10Mi"})
_DELIVER_KUBECTL = templates.container(
    "kubectl-delivery", {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
)
_NO_GANG = (
    "its pods are placed one by one. If the operator makes it a gang, say so with "
    "`schedulingPolicy: {}` in spec.runPolicy"
)


class _GangSettings(Strict, frozen=True):
    min_available: Size | None = None
    queue: str = ""
    priority_class: str = ""
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: Count = 0


class _RunPolicy(Strict, frozen=True):
    suspend: bool = False
    scheduling_policy: _GangSettings | None = None


class _ReplicaSpec(Strict, frozen=True):
    template: Raw
    replicas: Count | None = None


class _PyTorchSpec(Strict, frozen=True):
    pytorch_replica_specs: Raw
    run_policy: _RunPolicy = _RunPolicy()


class PyTorchJob(OperatorObject, frozen=True, kw_only=True):
    spec: _PyTorchSpec
    status: Conditions = Conditions()


class _MPISpec(Strict, frozen=True):
    mpi_replica_specs: Raw
    run_policy: _RunPolicy = _RunPolicy()
    run_launcher_as_worker: bool = False


class MPIJob(OperatorObject, frozen=True, kw_only=True):
    spec: _MPISpec
    status: Conditions = Conditions()


class _ReplicaType(NamedTuple):
    name: str
    """In lower case."""
    path: str
    template: Template
    replicas: int | None


def pytorch_job(job: PyTorchJob) -> Recipe:
    types = list(_types(job.spec.pytorch_replica_specs, "spec.pytorchReplicaSpecs", "Master"))
    head = types[0].name

    def pod_set(each: _ReplicaType) -> PodSet:
        def replica(index: int) -> Replica:
            labels = {"replica-type": each.name, "replica-index": str(index)}
            if (each.name, index) == (head, 0):
                labels["job-role"] = "master"
            return _replica(job.metadata, f"{each.name}-{index}", "pytorchjob-controller", labels)

        template = each.template
        if each.name != head:
            inits = (*template.spec.init_containers, _WAIT_FOR_MASTER)
            template = templates.with_spec(template, init_containers=inits)
        return _pod_set(each, template, 1 if each.replicas is None else each.replicas, replica)

    return _recipe(job, types, list(map(pod_set, types)), job.metadata.annotations)


def mpi_job(job: MPIJob) -> Recipe:
    """training-operator serves v1, and mpi-operator serves v2beta1."""
    meta, is_v1 = job.metadata, job.api_version.endswith("/v1")
    types = list(_types(job.spec.mpi_replica_specs, "spec.mpiReplicaSpecs", "Launcher"))
    if types[0].name != "launcher":
        raise ManifestError("spec.mpiReplicaSpecs.Launcher", "missing")
    first_worker = int(job.spec.run_launcher_as_worker)

    def pod_set(each: _ReplicaType) -> PodSet:
        is_worker = each.name == "worker"

        def replica(index: int) -> Replica:
            name = f"worker-{index}" if is_worker else "launcher"
            if is_v1:
                labels = {"replica-type": each.name} | ({} if is_worker else {"job-role": "master"})
                return _replica(meta, name, "mpijob-controller", labels)
            labels = {"job-role": each.name}
            if is_worker or first_worker:
                labels["replica-index"] = str(first_worker + index if is_worker else 0)
            return _replica(meta, name, "mpi-operator", labels)

        template = each.template
        if is_v1 and not is_worker:
            inits = (*template.spec.init_containers, _DELIVER_KUBECTL)
            template = templates.with_spec(template, init_containers=inits)
        return _pod_set(each, template, each.replicas or 0 if is_worker else 1, replica)

    pod_sets = list(map(pod_set, types))
    if is_v1:
        return _recipe(job, types, pod_sets, meta.annotations)
    # mpi-operator copies no annotations to the PodGroup, and has defaults of its own.
    classes = filter(None, (each.template.spec.priority_class_name for each in types))
    queue = meta.annotations.get(volcano.QUEUE_NAME, "")
    return _recipe(job, types, pod_sets, {}, queue, next(classes, ""))


def _types(specs: Raw, path: str, head: str) -> Iterator[_ReplicaType]:
    """The workers come last."""
    if not specs:
        raise ManifestError(path, f"it needs a {head} or a Worker")
    for key in sorted(specs, key=str.lower):
        with within(path):
            check_one_of(key, key.capitalize(), (head, "Worker"))
        with within(f"{path}.{key}"):
            spec = read_strictly(specs[key], _ReplicaSpec)
        template = templates.read_template(spec.template, f"{path}.{key}.template")
        yield _ReplicaType(key.lower(), f"{path}.{key}", template, spec.replicas)


def _replica(meta: ObjectMeta, suffix: str, operator: str, labels: Labels) -> Replica:
    labels = {"operator-name": operator, "job-name": meta.name, **labels}
    prefixed = {f"{_PREFIX}{key}": value for key, value in labels.items()}
    return Replica(f"{meta.name}-{suffix}", prefixed, gang=meta.name)


def _pod_set(
    each: _ReplicaType, template: Template, count: int, replica: Callable[[int], Replica]
) -> PodSet:
    return PodSet(template, f"{each.path}.template", count, f"{each.path}.replicas", replica)


def _recipe(
    job: PyTorchJob | MPIJob,
    types: list[_ReplicaType],
    pod_sets: list[PodSet],
    annotations: Labels,
    queue: str = "",
    priority_class: str = "",
) -> Recipe:
    """Only the operator's flags say for sure if there is a gang, so the job must imply one."""
    run, written = job.spec.run_policy, [each.template for each in types]
    finished = job.status.has("Succeeded", "Failed")
    recipe = Recipe(pod_sets, _IDENTITY, suspended=run.suspend, finished=finished)
    policy = run.scheduling_policy or _GangSettings()
    policy = msgspec.structs.replace(policy, queue=policy.queue or queue)
    for_volcano = bool(policy.queue or policy.priority_class) or names_volcano(written)
    if run.scheduling_policy is None and not for_volcano:
        return recipe if any(map(_names_a_gang, written)) else replace(recipe, note=_NO_GANG)
    check_quantities("spec.runPolicy.schedulingPolicy.minResources", policy.min_resources)
    fields = (
        {"queue": policy.queue, "priorityClassName": policy.priority_class or priority_class}
        if for_volcano
        else {"scheduleTimeoutSeconds": policy.schedule_timeout_seconds}
    )
    minimum = policy.min_available or sum(each.count for each in pod_sets)
    group = pod_group(
        for_volcano, annotations, minimum, minResources=policy.min_resources, **fields
    )
    scheduler = volcano.SCHEDULER_NAME if for_volcano else DEFAULT_SCHEDULER_NAME
    members = [
        replace(s, template=templates.with_scheduler(s.template, scheduler)) for s in pod_sets
    ]
    return replace(recipe, pod_sets=members, group=group)


def _names_a_gang(template: Template) -> bool:
    meta = template.metadata
    named = GROUP_LABEL in meta.labels or volcano.GROUP_NAME in meta.annotations
    return named or template.spec.scheduling_group is not None
