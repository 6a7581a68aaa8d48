"""Claims, PersistentVolumes, and the objects that say where volumes can be made and attached."""

from berth.model.meta import ApiObject, Labels, Wire
from berth.model.quantity import Quantity, to_amount
from berth.model.selectors import LabelSelector, NodeSelector, Requirement, Selector, parse_selector
from berth.model.volumes import Disk, InTreeSources

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_MAX_BYTES = 2**63 - 1

Topology = tuple[Selector, ...]
"""The nodes whose labels match any one of these."""

EVERYWHERE: Topology = (Selector(),)


def covers(topology: Topology, labels: Labels) -> bool:
    return any(selector.matches(labels) for selector in topology)


def _bytes(quantity: Quantity) -> int:
    return min(to_amount("storage", quantity), _MAX_BYTES)


class _StorageAmount(Wire, frozen=True):
    storage: Quantity = 0

    def __post_init__(self) -> None:
        _bytes(self.storage)


class _Phase(Wire, frozen=True):
    phase: str = ""


class _ClaimResources(Wire, frozen=True):
    requests: _StorageAmount = _StorageAmount()


class ClaimSpec(Wire, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: _ClaimResources = _ClaimResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class Claim(ApiObject, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_CLASS_ANNOTATION, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return _bytes(self.spec.resources.requests.storage)

    @property
    def mode_and_attributes(self) -> tuple[str, str]:
        """What a volume must equal, beside the class."""
        return self.spec.volume_mode, self.spec.volume_attributes_class_name or ""

    @property
    def is_bound(self) -> bool:
        """The phase is written later, and is not the test."""
        return bool(self.spec.volume_name) and _BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        """The node that a provisioner has been asked to make a volume for."""
        return self.metadata.annotations.get(SELECTED_NODE)


class _ClaimReference(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _CsiSource(Wire, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(InTreeSources, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: _StorageAmount = _StorageAmount()
    claim_ref: _ClaimReference | None = None
    csi: _CsiSource | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"


class PersistentVolume(ApiObject, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()
    status: _Phase = _Phase("Available")
    """A manifest in a file has none, and would become Available."""

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_CLASS_ANNOTATION, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return _bytes(self.spec.capacity.storage)

    @property
    def mode_and_attributes(self) -> tuple[str, str]:
        return self.spec.volume_mode, self.spec.volume_attributes_class_name or ""

    @property
    def topology(self) -> Topology:
        """As in kube-scheduler and the kubelet, `matchFields` restricts nothing."""
        required = self.spec.node_affinity.required
        if required is None:
            return EVERYWHERE
        terms = (term for term in required.terms if term.match_expressions or term.match_fields)
        return tuple(Selector(term.match_expressions) for term in terms)

    @property
    def disk(self) -> Disk | None:
        csi = self.spec.csi
        return Disk(csi.driver, csi.volume_handle) if csi else self.spec.migrated_disk

    @property
    def is_free(self) -> bool:
        unclaimed = self.spec.claim_ref is None and self.status.phase == "Available"
        return unclaimed and self.metadata.deletion_timestamp is None

    def is_promised_to(self, claim: Claim) -> bool:
        ref, meta = self.spec.claim_ref, claim.metadata
        if ref is None or ref.uid not in ("", meta.uid):
            return False
        return (ref.namespace, ref.name) == (meta.namespace, meta.name)


class _TopologyLabel(Wire, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class _TopologyTerm(Wire, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(ApiObject, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def topology(self) -> Topology:
        """Where new volumes can be made."""
        if self.provisioner in ("", _NO_PROVISIONER):
            return ()
        if not self.allowed_topologies:
            return EVERYWHERE
        return tuple(
            Selector(tuple(Requirement(label.key, "In", label.values) for label in labels))
            for term in self.allowed_topologies
            if (labels := term.match_label_expressions)
        )


class StorageCapacity(ApiObject, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def __post_init__(self) -> None:
        _bytes(self.capacity or 0)
        _bytes(self.maximum_volume_size or 0)

    @property
    def size(self) -> int:
        """The largest volume that can be made."""
        largest = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return _bytes(largest or 0)

    @property
    def topology(self) -> Topology:
        return (parse_selector(self.node_topology),)


class _DriverSpec(Wire, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(ApiObject, frozen=True):
    spec: _DriverSpec = _DriverSpec()


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _NodeDriver(Wire, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Wire, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class CsiNode(ApiObject, frozen=True):
    spec: _CsiNodeSpec = _CsiNodeSpec()

    @property
    def installed(self) -> set[str]:
        return {driver.name for driver in self.spec.drivers or ()}

    @property
    def limits(self) -> dict[str, int]:
        """By driver, how many of its volumes the node can attach."""
        counts = ((driver.name, driver.allocatable.count) for driver in self.spec.drivers or ())
        return {name: count for name, count in counts if count is not None}


class _AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class VolumeAttachment(ApiObject, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()
