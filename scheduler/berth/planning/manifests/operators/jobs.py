"""The resources that make Jobs: CronJob and JobSet."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from berth.model.meta import Labels, Wire
from berth.model.selectors import LabelSelector
from berth.model.storage import Claim
from berth.model.taints import Toleration
from berth.model.workloads import Job
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import (
    Conditions,
    Count,
    OperatorObject,
    Raw,
    Strict,
    refuse_namesakes,
)
from berth.planning.manifests.operators.recipe import PodSet, Recipe, Replica, by_labels
from berth.planning.manifests.reading import decode, within
from berth.planning.manifests.schema import WHOLE_JOBS, Template, Workload
from berth.planning.manifests.validation import validate
from berth.planning.manifests.workloads import INDEX_KEY, wanted_count

_SET = "jobset.sigs.k8s.io/"
_ALPHA = "alpha.jobset.sigs.k8s.io/"
_IDENTITY = by_labels(
    f"{_SET}jobset-name", f"{_SET}replicatedjob-name", f"{_SET}job-index", INDEX_KEY
)


class _JobTemplate(NamedTuple):
    whole: Workload
    limits: Job
    pods: int


def _read_job(content: Raw, path: str) -> _JobTemplate:
    with within(path):
        whole = decode(content, Workload)
        validate(whole, content)
        return _JobTemplate(whole, decode(content, Job), wanted_count(WHOLE_JOBS, whole))


class _CronSpec(Strict, frozen=True):
    job_template: Raw
    suspend: bool = False
    concurrency_policy: str = "Allow"


class _CronStatus(Wire, frozen=True):
    active: tuple[Any, ...] = ()


class CronJob(OperatorObject, frozen=True, kw_only=True):
    spec: _CronSpec
    status: _CronStatus = _CronStatus()


def cron_job(cron: CronJob) -> Recipe:
    """Its next run."""
    job, name = _read_job(cron.spec.job_template, "spec.jobTemplate"), f"{cron.metadata.name}-next"
    spec, path = job.whole.spec, "spec.jobTemplate.spec"

    def replica(index: int) -> Replica:
        labels = {INDEX_KEY: str(index)} if spec.completion_mode == "Indexed" else {}
        return Replica(f"{name}-{index}", labels, job=name)

    # Only under Allow does a run take room beside the one that is under way.
    count = job.pods if cron.spec.concurrency_policy == "Allow" or not cron.status.active else 0
    pods = PodSet(
        spec.template, f"{path}.template", count, f"{path}.parallelism", replica, job.limits
    )
    return Recipe([pods], None, suspended=cron.spec.suspend or spec.suspend)


class _Dependency(Wire, frozen=True):
    status: str = ""


class _ReplicatedJob(Strict, frozen=True):
    name: str
    template: Raw
    replicas: Count = 1
    group_name: str = "default"
    depends_on: tuple[_Dependency, ...] = ()


class _ClaimPolicy(Wire, frozen=True):
    templates: tuple[Claim, ...] = ()


class _JobSetSpec(Strict, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...]
    suspend: bool = False
    volume_claim_policies: tuple[_ClaimPolicy, ...] = ()


class JobSet(OperatorObject, frozen=True, kw_only=True):
    spec: _JobSetSpec
    status: Conditions = Conditions()


def job_set(jobs: JobSet) -> Recipe:
    listed = jobs.spec.replicated_jobs
    refuse_namesakes((each.name for each in listed), "spec.replicatedJobs[{}].name")
    before: Counter[str] = Counter()
    pod_sets = []
    for number, each in enumerate(listed):
        firsts = {"job-global-index": before.total(), "job-group-index": before[each.group_name]}
        pod_sets.append(_replicated(jobs, each, f"spec.replicatedJobs[{number}]", firsts))
        before[each.group_name] += each.replicas
    in_turn = any(need.status == "Complete" for each in listed for need in each.depends_on)
    return Recipe(
        pod_sets,
        _IDENTITY,
        claims=[claim for _, claim in _claims(jobs)],
        suspended=jobs.spec.suspend,
        finished=jobs.status.has("Completed", "Failed"),
        note="its Jobs are placed together, though some wait for others to end" if in_turn else "",
    )


def _claims(jobs: JobSet) -> Iterator[tuple[str, Claim]]:
    """Each with the name by which containers mount it."""
    for policy in jobs.spec.volume_claim_policies:
        for claim in policy.templates:
            meta = claim.metadata
            named = replace(meta, name=f"{meta.name}-{jobs.metadata.name}")
            yield meta.name, replace(claim, metadata=named)


def _replicated(jobs: JobSet, each: _ReplicatedJob, path: str, firsts: dict[str, int]) -> PodSet:
    meta, job = jobs.metadata, _read_job(each.template, f"{path}.template")
    spec = job.whole.spec
    # The JobSet's own `suspend` overwrites that of its Jobs.
    pods = wanted_count(WHOLE_JOBS, replace(job.whole, spec=replace(spec, suspend=False)))
    own = job.whole.metadata.annotations
    placement = meta.annotations | own if f"{_ALPHA}exclusive-topology" in own else meta.annotations
    topology_key = placement.get(f"{_ALPHA}exclusive-topology")
    labelled_nodes = bool(topology_key) and f"{_ALPHA}node-selector" in placement
    template = templates.with_marks(spec.template, _shared_labels(jobs, each))
    template = _placed(template, topology_key, labelled_nodes)
    mounted = _mounted(each.template["spec"]["template"]["spec"])
    claims = (claim.metadata.name for volume, claim in _claims(jobs) if volume in mounted)

    def replica(number: int) -> Replica:
        job_index, index = divmod(number, pods)
        name = f"{meta.name}-{each.name}-{job_index}"
        labels = {f"{_SET}{key}": str(first + job_index) for key, first in firsts.items()}
        labels |= {
            f"{_SET}job-index": str(job_index),
            f"{_SET}job-key": templates.domain_key(meta.namespace, name),
        }
        if spec.completion_mode != "NonIndexed":
            labels[INDEX_KEY] = str(index)
        nodes = {f"{_ALPHA}namespaced-job": f"{meta.namespace}_{name}"} if labelled_nodes else {}
        return Replica(f"{name}-{index}", labels, job=name, node_selector=nodes)

    return PodSet(
        templates.with_claims(template, claims),
        f"{path}.template.spec.template",
        each.replicas * pods,
        f"{path}.{'replicas' if each.replicas >= pods else 'template.spec.parallelism'}",
        replica,
        job.limits,
        priority_label="" if labelled_nodes else f"{_SET}priority",
    )


def _shared_labels(jobs: JobSet, each: _ReplicatedJob) -> Labels:
    listed = jobs.spec.replicated_jobs
    values = {
        "jobset-name": jobs.metadata.name,
        "jobset-uid": jobs.metadata.uid,
        "replicatedjob-name": each.name,
        "replicatedjob-replicas": each.replicas,
        "restart-attempt": 0,
        "global-replicas": sum(other.replicas for other in listed),
        "group-name": each.group_name,
        "group-replicas": sum(o.replicas for o in listed if o.group_name == each.group_name),
    }
    return {f"{_SET}{key}": str(value) for key, value in values.items()}


def _placed(template: Template, topology_key: str | None, labelled_nodes: bool) -> Template:
    if labelled_nodes:
        toleration = Toleration(f"{_ALPHA}no-schedule", "Exists", effect="NoSchedule")
        return templates.with_spec(template, tolerations=(*template.spec.tolerations, toleration))
    if not topology_key:
        return template
    return templates.with_own_domain(
        template, topology_key, f"{_SET}job-key", (f"{_SET}priority",), LabelSelector()
    )


def _mounted(pod: Raw) -> list[Any]:
    containers = filter(None, [*pod["containers"], *(pod.get("initContainers") or ())])
    return [m.get("name") for each in containers for m in each.get("volumeMounts") or () if m]
