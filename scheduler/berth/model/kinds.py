"""The kinds of object that the scheduler reads."""

from berth.model import devices, volcano
from berth.model.custom import CustomObject, custom_resource
from berth.model.device_claims import ResourceClaim, ResourceClaimTemplate
from berth.model.devices import DeviceClass, DeviceTaintRule, ResourceSlice
from berth.model.groups import PodGroup
from berth.model.meta import ApiObject, Kind
from berth.model.node import NodeObject
from berth.model.pod_object import PodObject
from berth.model.quotas import ElasticQuota
from berth.model.storage import (
    Claim,
    CsiDriver,
    CsiNode,
    PersistentVolume,
    StorageCapacity,
    StorageClass,
    VolumeAttachment,
)
from berth.model.workloads import (
    DisruptionBudget,
    EqualitySelecting,
    Job,
    PriorityClass,
    SetSelecting,
)

PODS = Kind("Pod", "v1", "pods", PodObject)
NODES = Kind("Node", "v1", "nodes", NodeObject, namespaced=False)
NAMESPACES = Kind("Namespace", "v1", "namespaces", ApiObject, namespaced=False)
SERVICES = Kind("Service", "v1", "services", EqualitySelecting)
REPLICATION_CONTROLLERS = Kind(
    "ReplicationController", "v1", "replicationcontrollers", EqualitySelecting
)
REPLICA_SETS = Kind("ReplicaSet", "apps/v1", "replicasets", SetSelecting)
STATEFUL_SETS = Kind("StatefulSet", "apps/v1", "statefulsets", SetSelecting)
DISRUPTION_BUDGETS = Kind(
    "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", DisruptionBudget
)
POD_GROUPS = Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", PodGroup, optional=True)
ELASTIC_QUOTAS = Kind(
    "ElasticQuota", POD_GROUPS.api_version, "elasticquotas", ElasticQuota, optional=True
)
VOLCANO_GROUPS = custom_resource(volcano.API_VERSION, "PodGroup", "podgroups")
QUEUES = custom_resource(volcano.API_VERSION, "Queue", "queues", namespaced=False)
NATIVE_GROUPS = Kind(
    "PodGroup",
    "scheduling.k8s.io/v1",
    "podgroups",
    CustomObject,
    optional=True,
    other_versions=("v1beta1", "v1alpha3", "v1alpha2"),
)
JOBS = Kind("Job", "batch/v1", "jobs", Job)
PRIORITY_CLASSES = Kind(
    "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", PriorityClass, namespaced=False
)

_STORAGE = "storage.k8s.io/v1"
CLAIMS = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", Claim)
VOLUMES = Kind("PersistentVolume", "v1", "persistentvolumes", PersistentVolume, namespaced=False)
STORAGE_CLASSES = Kind("StorageClass", _STORAGE, "storageclasses", StorageClass, namespaced=False)
STORAGE_CAPACITIES = Kind("CSIStorageCapacity", _STORAGE, "csistoragecapacities", StorageCapacity)
CSI_DRIVERS = Kind("CSIDriver", _STORAGE, "csidrivers", CsiDriver, namespaced=False)
CSI_NODES = Kind("CSINode", _STORAGE, "csinodes", CsiNode, namespaced=False)
VOLUME_ATTACHMENTS = Kind(
    "VolumeAttachment", _STORAGE, "volumeattachments", VolumeAttachment, namespaced=False
)

_DRA = devices.API_VERSION
RESOURCE_SLICES = Kind(
    "ResourceSlice", _DRA, "resourceslices", ResourceSlice, namespaced=False, optional=True
)
DEVICE_CLASSES = Kind(
    "DeviceClass", _DRA, "deviceclasses", DeviceClass, namespaced=False, optional=True
)
RESOURCE_CLAIMS = Kind("ResourceClaim", _DRA, "resourceclaims", ResourceClaim, optional=True)
RESOURCE_CLAIM_TEMPLATES = Kind(
    "ResourceClaimTemplate", _DRA, "resourceclaimtemplates", ResourceClaimTemplate, optional=True
)
DEVICE_TAINT_RULES = Kind(
    "DeviceTaintRule",
    _DRA,
    "devicetaintrules",
    DeviceTaintRule,
    namespaced=False,
    optional=True,
    other_versions=("v1beta2", "v1alpha3"),
)
