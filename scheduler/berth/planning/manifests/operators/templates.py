"""Reads the pod templates in a resource, and makes the edits that operators have in common."""

from collections.abc import Iterable, Mapping
from hashlib import sha1
from typing import Any

from msgspec.structs import replace

from berth.model.meta import Labels
from berth.model.quantity import Quantity
from berth.model.selectors import LabelSelector, Requirement
from berth.model.volumes import ClaimSource
from berth.planning.manifests.operators.fields import Raw
from berth.planning.manifests.reading import decode, within
from berth.planning.manifests.schema import (
    Template,
    WrittenContainer,
    WrittenResources,
    WrittenTerm,
    WrittenVolume,
)
from berth.planning.manifests.validation import check_pod_spec


def read_template(content: Raw, path: str) -> Template:
    with within(path):
        template = decode(content, Template)
        with within("spec"):
            check_pod_spec(template.spec, content.get("spec") or {})
    return template


def with_spec(template: Template, **fields: Any) -> Template:
    return replace(template, spec=replace(template.spec, **fields))


def with_marks(
    template: Template, labels: Labels | None = None, annotations: Labels | None = None
) -> Template:
    meta = template.metadata
    meta = replace(meta, labels={**meta.labels, **(labels or {})})
    meta = replace(meta, annotations={**meta.annotations, **(annotations or {})})
    return replace(template, metadata=meta)


def with_scheduler(template: Template, name: str) -> Template:
    """Unless the template names one."""
    unset = template.spec.scheduler_name in ("", "default-scheduler")
    return with_spec(template, scheduler_name=name) if unset else template


def container(name: str, requests: Mapping[str, Quantity]) -> WrittenContainer:
    return WrittenContainer(name=name, resources=WrittenResources(dict(requests)))


def with_claims(template: Template, names: Iterable[str]) -> Template:
    added = (WrittenVolume(name=each, persistent_volume_claim=ClaimSource(each)) for each in names)
    return with_spec(template, volumes=(*template.spec.volumes, *added))


def with_own_domain(
    template: Template,
    topology_key: str,
    label: str,
    rivals_share: tuple[str, ...] = (),
    namespaces: LabelSelector | None = None,
) -> Template:
    """The pods with one value of `label` get one domain, and keep those with another out.

    Operators give these rules to a leader, and then send the others to its domain. Here all the
    pods are made at once, so each has the rules.
    """
    labelled = LabelSelector(match_expressions=(Requirement(label, "Exists"),))
    term = WrittenTerm(
        label_selector=labelled, topology_key=topology_key, namespace_selector=namespaces
    )
    affinity = template.spec.affinity
    near, far = affinity.pod_affinity, affinity.pod_anti_affinity
    rivals = replace(term, match_label_keys=rivals_share, mismatch_label_keys=(label,))
    near = replace(near, required=(*near.required, replace(term, match_label_keys=(label,))))
    far = replace(far, required=(*far.required, rivals))
    return with_spec(template, affinity=replace(affinity, pod_affinity=near, pod_anti_affinity=far))


def domain_key(scope: str, name: str) -> str:
    """The value that JobSet and LeaderWorkerSet both give to that label."""
    return sha1(f"{scope}/{name}".encode(), usedforsecurity=False).hexdigest()
