"""Turns a pod as sent into a `Pod`. Replicas are parsed once and share the result."""

import sys
from collections.abc import Hashable
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from berth.model.features import required_features
from berth.model.meta import ApiObject, Labels, Wire
from berth.model.pod import ANY_ADDRESS, HostPort, Pod, PodClaim, TimeLimits
from berth.model.pod_object import ContainerState, ContainerStatus, PodObject, PodSpec, PodStatus
from berth.model.requests import pod_requests
from berth.model.selectors import narrowed
from berth.model.taints import TOLERATION_OPERATORS

T = TypeVar("T")

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_TOKEN_VOLUME = "kube-api-access-"
"""The service account's volume. Its name is random, so it is left out to save memory."""

_templates: LRUCache[bytes, Pod] = LRUCache(8192)
_shared: LRUCache[Hashable, Any] = LRUCache(32768)


def parse_pod(wire: PodObject) -> Pod:
    """Never raises: a pod with a bad value comes back marked `unreadable`."""
    meta, status = wire.metadata, wire.status
    conditions = {condition.type: condition for condition in status.conditions}
    scheduled = conditions.get("PodScheduled")
    ready = conditions.get("Ready")
    resize = conditions.get("PodResizePending")
    target = conditions.get("DisruptionTarget")
    preempted = target and (target.status, target.reason) == ("True", "PreemptionByScheduler")
    owner = meta.controller
    volumes = tuple(each for each in wire.spec.volumes if not each.name.startswith(_TOKEN_VOLUME))
    pod_status = None
    if wire.spec.resources:
        pod_status = ContainerStatus("", status.resources, status.allocated_resources)
    return replace(
        _template(
            meta.namespace,
            replace(wire.spec, node_name="", volumes=()),
            tuple(map(_shareable, status.container_statuses + status.init_container_statuses)),
            resize is not None and resize.reason == "Infeasible",
            pod_status,
        ),
        uid=meta.uid,
        name=meta.name,
        labels=_shared_labels(meta.labels),
        annotations=_shared_labels(
            {key: value for key, value in meta.annotations.items() if key != _LAST_APPLIED}
        ),
        owner=owner and _share(owner, owner),
        created=meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
        terminating=meta.deletion_timestamp is not None,
        deletion_due=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        disruption=target.message if target and preempted else "",
        volumes=volumes and _share(msgspec.json.encode(volumes), volumes),
        storage=volumes and tuple(volume for volume in volumes if volume.affects_placement),
        resource_claims=_claims(wire),
        node_name=sys.intern(wire.spec.node_name),
        nominated_node=status.nominated_node_name,
        phase=sys.intern(status.phase),
        ready=ready is not None and ready.status == "True",
        started=status.start_time.timestamp() if status.start_time else None,
        ended=_ended(status) if status.phase in ("Succeeded", "Failed") else None,
        unscheduled=scheduled if scheduled and scheduled.status == "False" else None,
    )


def _claims(wire: PodObject) -> tuple[PodClaim, ...]:
    extended = wire.status.extended_resource_claim_status if wire.spec.node_name else None
    if not (wire.spec.resource_claims or extended):
        return ()
    made = {each.name: each.resource_claim_name for each in wire.status.resource_claim_statuses}
    claims = tuple(
        PodClaim(
            each.name,
            each.resource_claim_name or made.get(each.name, ""),
            each.resource_claim_template_name,
        )
        for each in wire.spec.resource_claims
        # A status with no name says that the pod needs no claim after all.
        if each.resource_claim_name or made.get(each.name) != ""
    )
    return (*claims, PodClaim("", extended.resource_claim_name)) if extended else claims


def _shareable(status: ContainerStatus) -> ContainerStatus:
    return replace(status, state=ContainerState()) if status.state.terminated else status


def _ended(status: PodStatus) -> float | None:
    ends = (each.state.terminated for each in status.container_statuses)
    return max((e.finished_at.timestamp() for e in ends if e and e.finished_at), default=None)


class _OutlineSpec(Wire, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    priority: int = 0


class _OutlineStatus(Wire, frozen=True):
    phase: str = "Pending"


class _Outline(ApiObject, frozen=True):
    spec: _OutlineSpec = _OutlineSpec()
    status: _OutlineStatus = _OutlineStatus()


def parse_unreadable_pod(raw: bytes, problem: str) -> Pod:
    """Who and where a pod is, when the rest of it could not be decoded."""
    outline = msgspec.json.decode(raw, type=_Outline)
    spec = PodSpec(**msgspec.structs.asdict(outline.spec))
    pod = parse_pod(PodObject(outline.metadata, spec))
    return replace(pod, phase=outline.status.phase, unreadable=problem)


def _share(key: Hashable, value: T) -> T:
    shared: T = _shared.setdefault(key, value)
    return shared


def _shared_labels(labels: Labels) -> Labels:
    return _share(msgspec.json.encode(labels), labels)


def _template(
    namespace: str,
    spec: PodSpec,
    statuses: tuple[ContainerStatus, ...],
    resize_infeasible: bool,
    pod_status: ContainerStatus | None,
) -> Pod:
    key = msgspec.json.encode((namespace, spec, statuses, resize_infeasible, pod_status))
    template = _templates.get(key)
    if template is None:
        template = _parse_rules(namespace, spec)
        try:
            real, for_scoring, footprint = pod_requests(
                spec, statuses, resize_infeasible, pod_status
            )
            template = replace(
                template,
                requests=real,
                scoring_requests=for_scoring,
                footprint=footprint,
                container_specs=(spec.containers, spec.init_containers),
            )
        except ValueError as error:
            template = replace(template, unreadable=str(error))
        _templates[key] = template
    return template


def _parse_rules(namespace: str, spec: PodSpec) -> Pod:
    long_lived = spec.containers + tuple(each for each in spec.init_containers if each.is_sidecar)
    return Pod(
        namespace=sys.intern(namespace),
        scheduler_name=sys.intern(spec.scheduler_name),
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        gates=tuple(gate.name for gate in spec.scheduling_gates),
        images=tuple(container.image for container in spec.init_containers + spec.containers),
        host_ports=tuple(
            HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ANY_ADDRESS)
            for container in long_lived
            for port in container.ports
            if port.host_port > 0
        ),
        tolerations=_share(spec.tolerations, spec.tolerations),
        node_selector=spec.node_selector,
        node_affinity=spec.affinity.node_affinity,
        required_nodes=narrowed(spec.affinity.node_affinity.required, spec.node_selector),
        affinity=spec.affinity.pod_affinity.parse(namespace),
        anti_affinity=spec.affinity.pod_anti_affinity.parse(namespace),
        spread=tuple(constraint.parse() for constraint in spec.topology_spread_constraints),
        required_features=required_features(spec),
        native_group=spec.scheduling_group.pod_group_name if spec.scheduling_group else "",
        time_limits=TimeLimits(spec.active_deadline_seconds, spec.termination_grace_period_seconds),
        unsupported=_unsupported(spec),
    )


def _unsupported(spec: PodSpec) -> str:
    if spec.scheduling_group is not None and not spec.scheduling_group.pod_group_name:
        return "a schedulingGroup without podGroupName"
    if spec.workload_ref is not None:
        return "workloadRef"
    if unknown := spec.affinity.node_affinity.unknown_operators():
        return f"the node affinity operator {min(unknown)}"
    if unknown := {toleration.operator for toleration in spec.tolerations} - TOLERATION_OPERATORS:
        return f"the toleration operator {min(unknown)}"
    return ""
