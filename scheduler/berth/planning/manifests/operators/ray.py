"""KubeRay's RayCluster and RayJob."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from berth.model import volcano
from berth.model.meta import Labels, ObjectMeta, Wire
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import (
    Count,
    OperatorObject,
    Raw,
    Strict,
    refuse_namesakes,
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
from berth.planning.manifests.schema import (
    Template,
    WrittenContainer,
    WrittenResources,
    WrittenSpec,
)
from berth.planning.manifests.validation import check_one_of, check_resources

_CLUSTER = "ray.io/cluster"
_GROUP = "ray.io/group"
_SUBMITTER_OF = "ray.io/originated-from-cr-name"
_CLUSTER_IDENTITY = by_labels(_CLUSTER, _GROUP)
_RANDOM_SUFFIX = re.compile(r"(-raycluster)?-[b-df-hj-np-tv-xz24-9]{5}$")
_SUBMITTER = templates.container("ray-job-submitter", {"cpu": "500m", "memory": "200Mi"})
_SUBMISSION_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")


class _HeadGroup(Strict, frozen=True):
    template: Raw
    labels: dict[str, str] = {}
    resources: Any = None
    """What Ray's own scheduler is told. The pod's requests are in the template."""


class _WorkerGroup(_HeadGroup, frozen=True, kw_only=True):
    group_name: str
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False

    def pods(self, replicas: int) -> int:
        bounded = max(self.min_replicas, min(replicas, self.max_replicas))
        return 0 if self.suspend else bounded * self.num_of_hosts


class _AutoscalerOptions(Wire, frozen=True):
    resources: WrittenResources = WrittenResources({"cpu": "500m", "memory": "512Mi"})


class _RayClusterSpec(Strict, frozen=True):
    head_group_spec: _HeadGroup
    worker_group_specs: tuple[_WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _AutoscalerOptions = _AutoscalerOptions()
    suspend: bool = False


class RayCluster(OperatorObject, frozen=True, kw_only=True):
    spec: _RayClusterSpec


class _RayJobSpec(Strict, frozen=True):
    ray_cluster_spec: _RayClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: Raw | None = None
    suspend: bool = False


class _RayJobStatus(Wire, frozen=True):
    job_deployment_status: str = ""


class RayJob(OperatorObject, frozen=True, kw_only=True):
    spec: _RayJobSpec
    status: _RayJobStatus = _RayJobStatus()


def ray_cluster(cluster: RayCluster) -> Recipe:
    return _cluster(cluster.metadata, cluster.metadata.name, cluster.spec, "spec")


def ray_job(job: RayJob) -> Recipe:
    meta, spec = job.metadata, job.spec
    check_one_of("spec.submissionMode", spec.submission_mode, _SUBMISSION_MODES)
    recipe = Recipe([], None)
    if not spec.cluster_selector:
        if spec.ray_cluster_spec is None:
            raise ManifestError("spec.rayClusterSpec", "missing, and so is spec.clusterSelector")
        sidecars = (_SUBMITTER,) if spec.submission_mode == "SidecarMode" else ()
        name = f"{meta.name}-xxxxx"  # KubeRay draws five characters.
        recipe = _cluster(meta, name, spec.ray_cluster_spec, "spec.rayClusterSpec", sidecars)
    submitters = [_submitter(job, recipe)] if spec.submission_mode == "K8sJobMode" else []
    return replace(
        recipe,
        pod_sets=[*recipe.pod_sets, *submitters],
        identity=_job_identity,
        suspended=spec.suspend or recipe.suspended,
        finished=job.status.job_deployment_status in ("Complete", "Failed"),
    )


def _job_identity(labels: Labels) -> Hashable:
    if _CLUSTER not in labels:
        return labels.get(_SUBMITTER_OF)
    return _RANDOM_SUFFIX.sub("", labels[_CLUSTER]), labels.get(_GROUP)


def _submitter(job: RayJob, cluster: Recipe) -> PodSet:
    """It comes once the cluster is ready, so it cannot help to make up the gang's minimum."""
    name, path = job.metadata.name, "spec.submitterPodTemplate"
    template = Template(spec=WrittenSpec(containers=(_SUBMITTER,)))
    if job.spec.submitter_pod_template is not None:
        template = templates.read_template(job.spec.submitter_pod_template, path)
    if cluster.group:
        template = templates.with_scheduler(
            template, cluster.pod_sets[0].template.spec.scheduler_name
        )
        if queue := cluster.group.spec.get("queue"):
            template = templates.with_marks(template, annotations={volcano.QUEUE_NAME: queue})
    labels = {_SUBMITTER_OF: name, "ray.io/originated-from-crd": "RayJob"}
    return PodSet(template, path, 1, path, lambda _: Replica(f"{name}-0", labels, job=name))


def _cluster(
    meta: ObjectMeta,
    name: str,
    spec: _RayClusterSpec,
    path: str,
    sidecars: tuple[WrittenContainer, ...] = (),
) -> Recipe:
    groups, labels = spec.worker_group_specs, meta.labels
    refuse_namesakes((g.group_name for g in groups), f"{path}.workerGroupSpecs[{{}}].groupName")
    head_path = f"{path}.headGroupSpec.template"
    head = _template(spec.head_group_spec, head_path, name, "head", "headgroup")
    if spec.enable_in_tree_autoscaling:
        with within(f"{path}.autoscalerOptions"):
            check_resources(resources := spec.autoscaler_options.resources)
        sidecars += (WrittenContainer(name="autoscaler", resources=resources),)
    head = templates.with_spec(head, containers=head.spec.containers + sidecars)
    queue = labels.get("volcano.sh/queue-name")
    for_volcano = bool(queue) or names_volcano([head])
    for_volcano |= labels.get("ray.io/scheduler-name") == volcano.SCHEDULER_NAME
    gang = f"ray-{meta.name}-pg" if for_volcano else meta.name
    pod_sets = [PodSet(head, head_path, 1, head_path, lambda _: Replica(f"{name}-head", {}, gang))]
    for number, each in enumerate(groups):
        pod_sets.append(_workers(each, f"{path}.workerGroupSpecs[{number}]", name, gang))
    recipe = Recipe(pod_sets, _CLUSTER_IDENTITY, suspended=spec.suspend)
    minimum = sum(each.count for each in pod_sets)
    if for_volcano:
        if spec.enable_in_tree_autoscaling:
            minimum = 1 + sum(each.pods(0) for each in groups)
        priority = labels.get("ray.io/priority-class-name")
        group = pod_group(True, meta.annotations, minimum, queue=queue, priorityClassName=priority)
        scheduler = volcano.SCHEDULER_NAME
    elif "ray.io/gang-scheduling-enabled" in labels:
        group, scheduler = pod_group(False, {}, minimum), "scheduler-plugins-scheduler"
    else:
        return recipe
    members = [
        replace(s, template=templates.with_scheduler(s.template, scheduler)) for s in pod_sets
    ]
    return replace(recipe, pod_sets=members, group=group)


def _workers(group: _WorkerGroup, path: str, cluster: str, gang: str) -> PodSet:
    if group.min_replicas > group.max_replicas:
        raise ManifestError(f"{path}.minReplicas", f"{group.min_replicas} is above maxReplicas")
    template = _template(group, f"{path}.template", cluster, "worker", group.group_name)

    def replica(number: int) -> Replica:
        index, host = divmod(number, group.num_of_hosts)
        labels = {"ray.io/worker-group-replica-index": str(index)}
        if group.num_of_hosts > 1:
            labels["ray.io/worker-group-replica-name"] = f"{group.group_name}-{index}"
            labels["ray.io/replica-host-index"] = str(host)
        return Replica(f"{cluster}-{group.group_name}-worker-{number}".lower(), labels, gang)

    counts = {
        "replicas": group.replicas,
        "minReplicas": group.min_replicas,
        "numOfHosts": group.num_of_hosts,
    }
    largest = f"{path}.{max(counts, key=counts.__getitem__)}"
    return PodSet(template, f"{path}.template", group.pods(group.replicas), largest, replica)


def _template(group: _HeadGroup, path: str, cluster: str, node_type: str, name: str) -> Template:
    template = templates.read_template(group.template, path)
    defaults = {
        "ray.io/is-ray-node": "yes",
        "ray.io/identifier": f"{cluster}-{node_type}",
        "app.kubernetes.io/name": "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
    }
    fixed = {_CLUSTER: cluster, _GROUP: name, "ray.io/node-type": node_type}
    return templates.with_marks(
        template, defaults | template.metadata.labels | group.labels | fixed
    )
