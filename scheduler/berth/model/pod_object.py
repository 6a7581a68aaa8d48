"""A pod as the API server sends it."""

from datetime import datetime
from typing import Any

import msgspec

from berth.model.meta import ApiObject, Wire
from berth.model.quantity import Quantity
from berth.model.selectors import NodeAffinityRules
from berth.model.taints import Toleration
from berth.model.topology import PodAffinity, TopologySpreadConstraint
from berth.model.volumes import Volume


class Resources(Wire, frozen=True):
    requests: dict[str, Quantity] = {}


class ContainerPort(Wire, frozen=True):
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class RestartRule(Wire, frozen=True):
    action: str = ""


class VolumeMount(Wire, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] | None = None
    volume_mounts: tuple[VolumeMount, ...] | None = None

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an init container only."""
        return self.restart_policy == "Always"


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinityRules = NodeAffinityRules()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Named(Wire, frozen=True):
    name: str = ""


class PodResourceClaim(Wire, frozen=True):
    """An entry of `spec.resourceClaims` or `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire, frozen=True):
    pod_group_name: str = ""


class PodSpec(Wire, frozen=True):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    preemption_policy: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    host_users: bool | None = None
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Named | None = None
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30


class _Termination(Wire, frozen=True):
    finished_at: datetime | None = None


class ContainerState(Wire, frozen=True):
    terminated: _Termination | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}
    state: ContainerState = ContainerState()


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _ExtendedResourceClaim(Wire, frozen=True):
    resource_claim_name: str = ""


class PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    extended_resource_claim_status: _ExtendedResourceClaim | None = None


class PodObject(ApiObject, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


def containers_of(spec: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of a spec as it stands in a manifest, where any value can be null."""
    both = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    return [each for each in both if each is not None]
