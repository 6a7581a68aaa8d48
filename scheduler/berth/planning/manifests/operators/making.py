"""Makes the pods that a resource lacks, and their PodGroups, Jobs and claims."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from msgspec.structs import replace

from berth.model import volcano
from berth.model.groups import GROUP_LABEL
from berth.model.kinds import CLAIMS, JOBS, PODS, VOLCANO_GROUPS
from berth.model.meta import Kind, Labels, ObjectMeta, OwnerReference
from berth.model.pod_object import PodObject
from berth.planning.manifests.admission import Admission
from berth.planning.manifests.claims import add_claim, add_ephemeral_claims, with_stateful_claims
from berth.planning.manifests.defaults import with_label_keys
from berth.planning.manifests.draft import Draft, owned_by
from berth.planning.manifests.operators.recipe import GroupRecipe, Identity, PodSet, Recipe, Replica
from berth.planning.manifests.pods import active, check_room, job_labels
from berth.planning.manifests.reading import decode, within
from berth.planning.manifests.schema import OperatedPod, WrittenSpec

_Marks = tuple[Labels, Labels]
"""The labels and the annotations by which a pod joins its gang."""


class Operators:
    def __init__(self, draft: Draft, admission: Admission) -> None:
        self._draft = draft
        self._admission = admission
        # One that succeeded has done its part. One that failed or is leaving is made again.
        done = (pod for pod in draft.of(PODS) if pod.status.phase == "Succeeded")
        self._pods = [*active(draft.of(PODS)), *done]
        self._indexes: dict[Identity, dict[Hashable, list[PodObject]]] = {}

    def settle(self, kind: Kind[Any], meta: ObjectMeta, recipe: Recipe) -> None:
        draft, owner = self._draft, owned_by(kind, meta)
        gangs: dict[str, _Marks] = {}
        missing = [
            (each, list(self._missing(meta, recipe, each, gangs))) for each in recipe.pod_sets
        ]
        for claim in recipe.claims:
            if draft.get(CLAIMS, claim.metadata.name, meta.namespace) is None:
                add_claim(draft, claim, claim.metadata.name, meta.namespace, None)
        for pod_set, replicas in missing:
            if not replicas:
                continue
            check_room(len(draft.of(PODS)) + len(replicas), pod_set.count_field)
            with within(f"{pod_set.path}.spec" if pod_set.is_written else pod_set.path):
                spec = self._admission.admit(pod_set.template.spec, meta.namespace)
            for replica in replicas:
                if recipe.group and replica.gang and replica.gang not in gangs:
                    gangs[replica.gang] = self._add_group(recipe.group, replica.gang, meta, owner)
                marks = gangs.get(replica.gang, ({}, {}))
                self._add_pod(meta.namespace, owner, pod_set, spec, replica, marks)

    def _missing(
        self, meta: ObjectMeta, recipe: Recipe, pod_set: PodSet, gangs: dict[str, _Marks]
    ) -> Iterator[Replica]:
        """Notes in `gangs` those that the other replicas are already in."""
        identity, shared = recipe.identity, pod_set.template.metadata.labels
        for replica in map(pod_set.replica, range(pod_set.count)):
            present = identity and self._index(identity).get(
                (meta.namespace, identity({**shared, **replica.labels}))
            )
            if not present:
                yield replica
                continue
            found = present.pop().metadata
            marks = _only(found.labels, GROUP_LABEL), _only(found.annotations, volcano.GROUP_NAME)
            if replica.gang:
                gangs[replica.gang] = marks

    def _index(self, identity: Identity) -> dict[Hashable, list[PodObject]]:
        if identity not in self._indexes:
            index = self._indexes[identity] = defaultdict(list)
            for pod in self._pods:
                index[pod.metadata.namespace, identity(pod.metadata.labels)].append(pod)
        return self._indexes[identity]

    def _add_group(
        self, group: GroupRecipe, name: str, meta: ObjectMeta, owner: OwnerReference
    ) -> _Marks:
        draft = self._draft
        old = draft.get(group.kind, name, meta.namespace)
        other = old.metadata.controller if old else None
        if other and (other.kind, other.name) != (owner.kind, owner.name):
            name = draft.unused_name(group.kind, f"{name}-", meta.namespace)
        made = decode({"spec": group.spec}, group.kind.wire_type)
        own = draft.new_metadata(name, meta.namespace, annotations=group.annotations, owner=owner)
        draft.put(group.kind, replace(made, metadata=own))
        if group.kind is VOLCANO_GROUPS:
            return {}, {volcano.GROUP_NAME: name}
        return {GROUP_LABEL: name}, {}

    def _add_pod(
        self,
        namespace: str,
        owner: OwnerReference,
        pod_set: PodSet,
        spec: WrittenSpec,
        replica: Replica,
        marks: _Marks,
    ) -> None:
        draft, name, template = self._draft, replica.name, pod_set.template.metadata
        maker = owner.kind, namespace, owner.name
        if (namesake := draft.get(PODS, name, namespace)) and active([namesake]):
            name = draft.unused_name(PODS, f"{name}-", namespace)
        labels = {**template.labels, **replica.labels, **marks[0]}
        if pod_set.priority_label:
            labels[pod_set.priority_label] = str(spec.priority)
        if replica.job:
            job = self._job(pod_set, replica.job, namespace, owner)
            owner, labels = owned_by(JOBS, job), labels | job_labels(job)
        if replica.node_selector:
            spec = replace(spec, node_selector={**spec.node_selector, **replica.node_selector})
        spec = with_stateful_claims(draft, pod_set.claim_templates, name, namespace, spec)
        meta = draft.new_metadata(
            name, namespace, labels, {**template.annotations, **marks[1]}, owner
        )
        path = pod_set.path if pod_set.is_written else ""
        pod = OperatedPod(meta, with_label_keys(spec, labels), maker=maker, template_path=path)
        draft.put(PODS, pod)
        add_ephemeral_claims(draft, pod)

    def _job(self, pod_set: PodSet, name: str, namespace: str, owner: OwnerReference) -> ObjectMeta:
        if (job := self._draft.get(JOBS, name, namespace)) is None:
            meta = self._draft.new_metadata(
                name, namespace, pod_set.job.metadata.labels, None, owner
            )
            self._draft.put(JOBS, job := replace(pod_set.job, metadata=meta))
        return job.metadata


def _only(marks: Labels, key: str) -> Labels:
    return {key: marks[key]} if key in marks else {}
