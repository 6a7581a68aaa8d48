"""Brings each workload's pods to what its controller would settle on."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from itertools import count, islice
from typing import Any

import msgspec
from msgspec.structs import replace

from berth.model.kinds import NODES, PODS, REPLICA_SETS
from berth.model.meta import Kind, ObjectMeta, OwnerReference
from berth.model.pod import HASH_LABEL
from berth.model.pod_object import PodObject
from berth.model.pod_parsing import parse_pod
from berth.model.selectors import LabelSelector
from berth.model.workloads import SetSelecting, SetSpec
from berth.planning.manifests.admission import Admission
from berth.planning.manifests.claims import with_stateful_claims
from berth.planning.manifests.daemons import DaemonController
from berth.planning.manifests.defaults import with_defaults
from berth.planning.manifests.draft import Draft, owned_by
from berth.planning.manifests.pods import active, add_pod, check_room, job_labels, pods_by_workload
from berth.planning.manifests.reading import within
from berth.planning.manifests.schema import (
    DAEMON_SETS,
    DEPLOYMENTS,
    WHOLE_JOBS,
    WHOLE_REPLICA_SETS,
    WHOLE_STATEFUL_SETS,
    Template,
    Workload,
    WrittenSpec,
)

INDEX_KEY = "batch.kubernetes.io/job-completion-index"


def wanted_count(kind: Kind[Any], workload: Workload) -> int:
    """How many pods run at once. A DaemonSet's number depends on the nodes, and is left out."""
    spec, status = workload.spec, workload.status
    if kind is DAEMON_SETS:
        return 0
    if kind is not WHOLE_JOBS:
        return 1 if spec.replicas is None else spec.replicas
    met = {condition.type for condition in status.conditions if condition.status == "True"}
    if spec.suspend or met & {"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"}:
        return 0
    if spec.completions is None:
        return 0 if status.succeeded else spec.parallelism
    return max(min(spec.parallelism, spec.completions - status.succeeded), 0)


def count_field(kind: Kind[Any]) -> str:
    return "spec.parallelism" if kind is WHOLE_JOBS else "spec.replicas"


class Controllers:
    def __init__(self, draft: Draft, admission: Admission) -> None:
        self._draft = draft
        self._admission = admission
        self._pods = pods_by_workload(draft)
        self._revisions: dict[tuple[str, str], list[Template]] = defaultdict(list)
        for each in draft.of(WHOLE_REPLICA_SETS):
            if parent := each.metadata.controller:
                self._revisions[each.metadata.namespace, parent.name].append(each.spec.template)

    def settle(self, kind: Kind[Any], workload: Workload, previous: Workload | None) -> None:
        """`previous` is the version that the existing pods were made from, if it is known."""
        meta = workload.metadata
        pods = active(self._pods.get((kind.name, meta.namespace, meta.name), ()))
        if pods and self._rolls_out(kind, workload, previous):
            self._remove(pods)
            self._draft.notes.append(
                f"The template of {kind.name} {meta.namespace}/{meta.name} changed, "
                "so its pods are replaced."
            )
            pods = []
        if kind is DAEMON_SETS:
            self._daemons.fill(workload, pods)
            return
        wanted = wanted_count(kind, workload)
        check_room(len(self._draft.of(PODS)) + wanted - len(pods), count_field(kind))
        if kind is WHOLE_STATEFUL_SETS:
            self._settle_stateful_set(workload, pods, wanted)
        elif wanted > len(pods):
            self._add_replicas(kind, workload, pods, wanted - len(pods))
        elif kind is not WHOLE_JOBS or wanted or workload.spec.suspend:
            self._remove(sorted(pods, key=_keep_first)[wanted:])

    @cached_property
    def _daemons(self) -> DaemonController:
        return DaemonController(self._draft, self._admission, self._draft.of(NODES))

    def _rolls_out(self, kind: Kind[Any], workload: Workload, previous: Workload | None) -> bool:
        if kind not in (DEPLOYMENTS, DAEMON_SETS, WHOLE_STATEFUL_SETS):
            return False
        meta = workload.metadata
        known = [previous.spec.template] if previous else []
        if kind is DEPLOYMENTS and not known:
            known = self._revisions[meta.namespace, meta.name]
        return bool(known) and _essence(workload.spec.template) not in map(_essence, known)

    def _add_replicas(
        self, kind: Kind[Any], workload: Workload, pods: list[PodObject], number: int
    ) -> None:
        draft, meta, spec = self._draft, workload.metadata, self._admitted(workload)
        owner, labels = owned_by(kind, meta), dict[str, str]()
        if kind is DEPLOYMENTS:
            owner, labels = self._replica_set(workload, pods)
        elif kind is WHOLE_JOBS:
            labels = job_labels(meta)
        prefix = f"{meta.name}-"
        if draft.get(WHOLE_STATEFUL_SETS, meta.name, meta.namespace):
            prefix += f"{kind.name.lower()}-"  # Avoid the pod names of a StatefulSet so named.
        for own_labels in islice(_indexes(workload, pods), number):
            name = draft.unused_name(PODS, prefix, meta.namespace)
            add_pod(draft, workload, owner, name, spec, labels | own_labels)

    def _replica_set(
        self, deployment: Workload, pods: list[PodObject]
    ) -> tuple[OwnerReference, dict[str, str]]:
        """The ReplicaSet of the newest pod, or a new one, and the label that it selects by."""
        draft, meta, template = self._draft, deployment.metadata, deployment.spec.template
        revision = _revision(template)
        if pods:
            revision = max(pods, key=_created).metadata.labels.get(HASH_LABEL, revision)
        name, labels = f"{meta.name}-{revision}", {HASH_LABEL: revision}
        replica_set = draft.get(REPLICA_SETS, name, meta.namespace)
        if replica_set is None:
            selector = deployment.spec.selector or LabelSelector(template.metadata.labels)
            selector = replace(selector, match_labels=selector.match_labels | labels)
            set_meta = draft.new_metadata(name, meta.namespace, owner=owned_by(DEPLOYMENTS, meta))
            replica_set = SetSelecting(set_meta, SetSpec(selector))
            draft.put(REPLICA_SETS, replica_set)
        return owned_by(REPLICA_SETS, replica_set.metadata), labels

    def _settle_stateful_set(self, workload: Workload, pods: list[PodObject], wanted: int) -> None:
        draft, meta, first = self._draft, workload.metadata, workload.spec.ordinals.start
        ordinals = {f"{meta.name}-{each}": each for each in range(first, first + wanted)}
        self._remove([pod for pod in pods if pod.metadata.name not in ordinals])
        present = (draft.get(PODS, name, meta.namespace) for name in ordinals)
        for pod in active(filter(None, present)):
            del ordinals[pod.metadata.name]
        if not ordinals:
            return
        spec, owner = self._admitted(workload), owned_by(WHOLE_STATEFUL_SETS, meta)
        revision = f"{meta.name}-{_revision(workload.spec.template)}"
        for pod in pods:
            revision = pod.metadata.labels.get("controller-revision-hash", revision)
        claims = workload.spec.volume_claim_templates
        for name, ordinal in ordinals.items():
            labels = {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(ordinal),
                "controller-revision-hash": revision,
            }
            own_spec = with_stateful_claims(draft, claims, name, meta.namespace, spec)
            add_pod(draft, workload, owner, name, own_spec, labels)

    def _admitted(self, workload: Workload) -> WrittenSpec:
        with within("spec.template.spec"):
            return self._admission.admit(workload.spec.template.spec, workload.metadata.namespace)

    def _remove(self, pods: list[PodObject]) -> None:
        for pod in pods:
            self._draft.remove(PODS, pod)


def _indexes(workload: Workload, pods: list[PodObject]) -> Iterator[dict[str, str]]:
    """Labels for each new pod: a free completion index for an indexed Job, or else none."""
    taken = {pod.metadata.labels.get(INDEX_KEY) for pod in pods}
    indexed = workload.spec.completion_mode == "Indexed"
    return ({INDEX_KEY: i} if indexed else {} for i in map(str, count()) if i not in taken)


def _created(pod: PodObject) -> float:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else 0.0


def _keep_first(pod: PodObject) -> tuple[bool, float]:
    return not pod.spec.node_name, _created(pod)


def _revision(template: Template) -> str:
    return sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]


def _essence(template: Template) -> object:
    """What matters to placement, the same whether or not the API server has filled in defaults."""
    spec = template.spec
    labels = {k: v for k, v in template.metadata.labels.items() if k != HASH_LABEL}
    pod = parse_pod(PodObject(ObjectMeta(labels=labels), with_defaults(spec)))
    has_local_storage, footprint = (
        any(v.is_local for v in pod.volumes),
        tuple(sorted(pod.footprint)),
    )
    pod = replace(pod, footprint=footprint, container_specs=((), ()), volumes=())
    return pod, has_local_storage, spec.priority_class_name, spec.runtime_class_name
