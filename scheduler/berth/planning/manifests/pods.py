"""Making pods from a workload's template, and telling whose pods are whose."""

from collections import defaultdict
from collections.abc import Iterable

from berth.model.kinds import PODS, REPLICA_SETS
from berth.model.meta import Labels, ObjectMeta, OwnerReference
from berth.model.pod import HASH_LABEL, WorkloadKey
from berth.model.pod_object import PodObject
from berth.planning.manifests.claims import add_ephemeral_claims
from berth.planning.manifests.defaults import with_label_keys
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.reading import ManifestError
from berth.planning.manifests.schema import OperatedPod, Workload, WrittenPod, WrittenSpec

MAX_PODS = 300_000
"""Twice what Kubernetes supports in one cluster."""


def add_pod(
    draft: Draft,
    workload: Workload,
    owner: OwnerReference,
    name: str,
    spec: WrittenSpec,
    labels: Labels,
) -> None:
    """`spec` has been admitted, and `labels` are those that the controller adds."""
    template = workload.spec.template.metadata
    meta = draft.new_metadata(
        name,
        workload.metadata.namespace,
        {**template.labels, **labels},
        template.annotations,
        owner,
    )
    pod = WrittenPod(meta, with_label_keys(spec, meta.labels))
    draft.put(PODS, pod)
    add_ephemeral_claims(draft, pod)


def job_labels(job: ObjectMeta) -> dict[str, str]:
    own = {"job-name": job.name, "controller-uid": job.uid}
    return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}


def check_room(pods_after: int, field: str) -> None:
    if pods_after > MAX_PODS:
        raise ManifestError(field, f"that makes {pods_after:,} pods, and the limit is {MAX_PODS:,}")


def workload_of(draft: Draft, pod: PodObject) -> WorkloadKey | None:
    """The topmost controller that is known: a Deployment rather than its ReplicaSet."""
    if isinstance(pod, OperatedPod):
        return pod.maker
    meta, owner = pod.metadata, pod.metadata.controller
    if owner is None:
        return None
    if owner.kind == "ReplicaSet":
        replica_set = draft.get(REPLICA_SETS, owner.name, meta.namespace)
        parent = replica_set.metadata.controller if replica_set else None
        if parent is not None and parent.kind == "Deployment":
            return parent.kind, meta.namespace, parent.name
        suffix = f"-{meta.labels.get(HASH_LABEL)}"
        if replica_set is None and owner.name.endswith(suffix):
            return "Deployment", meta.namespace, owner.name.removesuffix(suffix)
    return owner.kind, meta.namespace, owner.name


def pods_by_workload(draft: Draft) -> dict[WorkloadKey | None, list[PodObject]]:
    grouped = defaultdict(list)
    for pod in draft.of(PODS):
        grouped[workload_of(draft, pod)].append(pod)
    return grouped


def is_finished(pod: PodObject) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def active(pods: Iterable[PodObject]) -> list[PodObject]:
    return [pod for pod in pods if not is_finished(pod) and not pod.metadata.deletion_timestamp]
