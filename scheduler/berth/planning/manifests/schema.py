"""The fields that the API server and the controllers read, and the scheduler does not."""

import msgspec

from berth.model.meta import ApiObject, Kind, ObjectMeta, Wire
from berth.model.node import NodeObject, NodeStatus
from berth.model.pod_object import (
    Affinity,
    Condition,
    Container,
    ContainerPort,
    Named,
    PodObject,
    PodSpec,
    Resources,
)
from berth.model.quantity import Quantity
from berth.model.selectors import LabelSelector
from berth.model.storage import Claim
from berth.model.taints import Toleration
from berth.model.topology import PodAffinity, PodAffinityTerm, WeightedPodAffinityTerm
from berth.model.volumes import Present, Volume


class WrittenResources(Resources, frozen=True, forbid_unknown_fields=True):
    limits: dict[str, Quantity] = {}
    claims: tuple[Named, ...] = ()


class WrittenPort(ContainerPort, frozen=True):
    container_port: int = 0


class WrittenContainer(Container, frozen=True):
    resources: WrittenResources = WrittenResources()
    ports: tuple[WrittenPort, ...] = ()


class WrittenTerm(PodAffinityTerm, frozen=True, forbid_unknown_fields=True):
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WrittenPreference(WeightedPodAffinityTerm, frozen=True):
    pod_affinity_term: WrittenTerm


class WrittenPodAffinity(PodAffinity, frozen=True, forbid_unknown_fields=True):
    required: tuple[WrittenTerm, ...] = msgspec.field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[WrittenPreference, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class WrittenAffinity(Affinity, frozen=True, forbid_unknown_fields=True):
    pod_affinity: WrittenPodAffinity = WrittenPodAffinity()
    pod_anti_affinity: WrittenPodAffinity = WrittenPodAffinity()


class WrittenEphemeral(Present, frozen=True):
    volume_claim_template: Claim


class WrittenVolume(Volume, frozen=True):
    ephemeral: WrittenEphemeral | None = None


class WrittenSpec(PodSpec, frozen=True):
    containers: tuple[WrittenContainer, ...] = ()
    init_containers: tuple[WrittenContainer, ...] = ()
    resources: WrittenResources | None = None
    affinity: WrittenAffinity = WrittenAffinity()
    volumes: tuple[WrittenVolume, ...] = ()
    priority_class_name: str = ""
    runtime_class_name: str = ""


class WrittenPod(PodObject, frozen=True):
    spec: WrittenSpec = WrittenSpec()


class OperatedPod(WrittenPod, frozen=True, kw_only=True):
    """One that is made here for an operator."""

    maker: tuple[str, str, str]
    """The kind, namespace and name of the resource."""
    template_path: str
    """Empty if the resource has no template for it."""


class WrittenNodeStatus(NodeStatus, frozen=True):
    capacity: dict[str, Quantity] = {}


class WrittenNode(NodeObject, frozen=True):
    status: WrittenNodeStatus = WrittenNodeStatus()


class Overhead(Wire, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(ApiObject, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class Limit(Wire, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}


class Limits(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(ApiObject, frozen=True):
    spec: Limits = Limits()


class Template(Wire, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: WrittenSpec = WrittenSpec()


class Ordinals(Wire, frozen=True):
    start: int = 0


class WorkloadSpec(Wire, frozen=True):
    """The fields of every kind of workload. Each kind uses a few."""

    template: Template = Template()
    selector: LabelSelector | None = None
    replicas: int | None = None
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[Claim, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    suspend: bool = False


class WorkloadStatus(Wire, frozen=True):
    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()


class Workload(ApiObject, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


RUNTIME_CLASSES = Kind(
    "RuntimeClass", "node.k8s.io/v1", "runtimeclasses", RuntimeClass, namespaced=False
)
LIMIT_RANGES = Kind("LimitRange", "v1", "limitranges", LimitRange)

DEPLOYMENTS = Kind("Deployment", "apps/v1", "deployments", Workload)
DAEMON_SETS = Kind("DaemonSet", "apps/v1", "daemonsets", Workload)
# The scheduler reads these four too, but only their selectors or time limits.
WHOLE_JOBS = Kind("Job", "batch/v1", "jobs", Workload)
WHOLE_STATEFUL_SETS = Kind("StatefulSet", "apps/v1", "statefulsets", Workload)
WHOLE_REPLICA_SETS = Kind("ReplicaSet", "apps/v1", "replicasets", Workload)
WHOLE_CONTROLLERS = Kind("ReplicationController", "v1", "replicationcontrollers", Workload)
WORKLOADS = (
    DEPLOYMENTS,
    DAEMON_SETS,
    WHOLE_JOBS,
    WHOLE_STATEFUL_SETS,
    WHOLE_REPLICA_SETS,
    WHOLE_CONTROLLERS,
)
