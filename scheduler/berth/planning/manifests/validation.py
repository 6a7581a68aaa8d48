"""Refuses the values that the API server would, where they bear on placement."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from berth.config.strict import unknown
from berth.model.groups import PodGroup
from berth.model.quantity import MAX_AMOUNT, Quantity, round_up, to_nanos
from berth.model.quotas import ElasticQuota
from berth.model.requests import is_scalar
from berth.model.selectors import NODE_OPERATORS, parse_selector
from berth.model.workloads import PriorityClass
from berth.planning.manifests.reading import ManifestError, within
from berth.planning.manifests.schema import (
    LimitRange,
    RuntimeClass,
    Workload,
    WrittenContainer,
    WrittenNode,
    WrittenPod,
    WrittenResources,
    WrittenSpec,
)

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# Lt and Gt are valid in newer clusters. The engine then says that it does not implement them.
_TOLERATION_OPERATORS = ("Equal", "Exists", "Lt", "Gt")
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")

_POD_FIELDS = WrittenSpec.__struct_encode_fields__
_CONTAINER_FIELDS = WrittenContainer.__struct_encode_fields__
_WORKLOAD_FIELDS = ("replicas", "parallelism", "completions", "volumeClaimTemplates")
_PLACEMENT_FIELDS = frozenset(
    {"affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName"}
    | {"nodeAffinity", "podAffinity", "podAntiAffinity", "resources", "requests", "limits"}
)


def validate(item: object, content: Mapping[str, Any]) -> None:
    """`item` was decoded from `content`. Raises ManifestError."""
    if isinstance(item, WrittenPod):
        with within("spec"):
            check_pod_spec(item.spec, content.get("spec") or {})
    elif isinstance(item, Workload):
        with within("spec"):
            _workload(item, content.get("spec") or {})
    elif isinstance(item, WrittenNode):
        check_quantities("status.capacity", item.status.capacity)
        check_quantities("status.allocatable", item.status.allocatable)
        for number, taint in enumerate(item.spec.taints):
            check_one_of(f"spec.taints[{number}].effect", taint.effect, _EFFECTS)
    elif isinstance(item, PriorityClass):
        _int32("value", item.value)
    elif isinstance(item, RuntimeClass):
        check_quantities("overhead.podFixed", item.overhead.pod_fixed)
    elif isinstance(item, PodGroup):
        check_quantities("spec.minResources", item.spec.min_resources)
    elif isinstance(item, ElasticQuota):
        check_quantities("spec.min", item.spec.min)
        check_quantities("spec.max", item.spec.max)
    elif isinstance(item, LimitRange):
        for number, limit in enumerate(item.spec.limits):
            with within(f"spec.limits[{number}]"):
                check_quantities("min", limit.min)
                check_quantities("max", limit.max)
                check_quantities("default", limit.default)
                check_quantities("defaultRequest", limit.default_request)


def check_quantities(field: str, written: Mapping[str, Quantity]) -> None:
    for resource, quantity in written.items():
        try:
            to_nanos(quantity)
        except ValueError as error:
            raise ManifestError(f"{field}.{resource}", str(error)) from error


def _workload(workload: Workload, content: Mapping[str, Any]) -> None:
    spec = workload.spec
    check_field_names(content, _WORKLOAD_FIELDS)
    counts = {
        "replicas": spec.replicas,
        "parallelism": spec.parallelism,
        "completions": spec.completions,
        "ordinals.start": spec.ordinals.start,
    }
    for field, count in counts.items():
        if count is not None and count < 0:
            raise ManifestError(field, f"{count} is negative")
    if spec.selector and not parse_selector(spec.selector).matches(spec.template.metadata.labels):
        raise ManifestError("selector", "does not match the labels in spec.template.metadata")
    with within("template.spec"):
        check_pod_spec(spec.template.spec, (content.get("template") or {}).get("spec") or {})


def check_pod_spec(spec: WrittenSpec, content: Mapping[str, Any] | None = None) -> None:
    """`content` is what it was decoded from, if it was."""
    content = content or {}
    check_field_names(content, _POD_FIELDS)
    if not spec.containers:
        raise ManifestError("containers", "a pod needs at least one container")
    for field, containers in (
        ("containers", spec.containers),
        ("initContainers", spec.init_containers),
    ):
        written = (each for each in content.get(field) or () if each is not None)
        for number, container in enumerate(containers):
            with within(f"{field}[{number}]"):
                check_field_names(next(written, ()), _CONTAINER_FIELDS)
                check_resources(container.resources)
    if spec.resources:
        check_resources(spec.resources)
    check_quantities("overhead", spec.overhead)
    _int32("priority", spec.priority)
    if spec.preemption_policy:
        check_one_of("preemptionPolicy", spec.preemption_policy, ("PreemptLowerPriority", "Never"))
    _rules(spec)
    _claim_entries(spec)


def _claim_entries(spec: WrittenSpec) -> None:
    names: list[str] = []
    for number, entry in enumerate(spec.resource_claims):
        field = f"resourceClaims[{number}]"
        if bool(entry.resource_claim_name) == bool(entry.resource_claim_template_name):
            raise ManifestError(
                field, "needs either resourceClaimName or resourceClaimTemplateName"
            )
        if not entry.name or entry.name in names:
            raise ManifestError(f"{field}.name", "is used twice" if entry.name else "missing")
        names.append(entry.name)
    for container in spec.containers + spec.init_containers:
        for claim in container.resources.claims:
            if claim.name not in names:
                problem = f"no entry is named {claim.name!r}, which container {container.name} uses"
                raise ManifestError("resourceClaims", problem)


def check_resources(resources: WrittenResources) -> None:
    for name, written in (("requests", resources.requests), ("limits", resources.limits)):
        check_quantities(f"resources.{name}", written)
        for resource, quantity in written.items():
            field = f"resources.{name}.{resource}"
            if resource not in _NATIVE_RESOURCES and not is_scalar(resource):
                raise ManifestError(
                    field, "not cpu, memory, ephemeral-storage or a name such as nvidia.com/gpu"
                )
            is_request = name == "requests" or resource not in resources.requests
            if is_request and round_up(resource, to_nanos(quantity)) > MAX_AMOUNT:
                raise ManifestError(field, f"{quantity} is too large: the limit is 2^53 units")
    for resource, request in resources.requests.items():
        limit = resources.limits.get(resource, request)
        if to_nanos(request) > to_nanos(limit):
            raise ManifestError(
                f"resources.requests.{resource}", f"{request} is more than the limit of {limit}"
            )


def _rules(spec: WrittenSpec) -> None:
    for number, toleration in enumerate(spec.tolerations):
        field = f"tolerations[{number}]"
        check_one_of(f"{field}.operator", toleration.operator or "Equal", _TOLERATION_OPERATORS)
        check_one_of(f"{field}.effect", toleration.effect or "NoSchedule", _EFFECTS)
    for operator in sorted(spec.affinity.node_affinity.unknown_operators()):
        check_one_of("affinity.nodeAffinity", operator, sorted(NODE_OPERATORS))
    for number, constraint in enumerate(spec.topology_spread_constraints):
        with within(f"topologySpreadConstraints[{number}]"):
            _int32("maxSkew", constraint.max_skew, least=1)
            _int32("minDomains", constraint.min_domains, least=1)
    for field, preferences in (
        ("nodeAffinity", spec.affinity.node_affinity.preferred),
        ("podAffinity", spec.affinity.pod_affinity.preferred),
        ("podAntiAffinity", spec.affinity.pod_anti_affinity.preferred),
    ):
        if any(not 1 <= each.weight <= 100 for each in preferences):
            raise ManifestError(f"affinity.{field}", "a weight must be from 1 to 100")


def _int32(field: str, value: int, least: int = -(2**31)) -> None:
    if not least <= value < 2**31:
        raise ManifestError(field, f"must be from {least:,} to {2**31 - 1:,}")


def check_one_of(field: str, value: str, valid: Collection[str]) -> None:
    if value not in valid:
        raise ManifestError(field, unknown("value", value, valid).rstrip("."))


def check_field_names(written: Iterable[str], read: tuple[str, ...]) -> None:
    """Fields that Berth does not read are let through, unless they look like typos."""
    for name in written:
        if name not in read and (problem := _slip(name, read)):
            raise ManifestError(name, problem)


@lru_cache(maxsize=1024)
def _slip(name: str, read: tuple[str, ...]) -> str:
    if name in _PLACEMENT_FIELDS:
        return "this field does not belong at this level. Check its indentation"
    close = get_close_matches(name, read, n=1, cutoff=0.9)
    return f"unknown field, perhaps a slip for {close[0]}" if close else ""
