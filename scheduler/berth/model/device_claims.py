"""ResourceClaims: what they ask for, and what they have been given."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Literal

import msgspec

from berth.model.devices import DeviceSelector
from berth.model.meta import ApiObject, ObjectMeta, Wire
from berth.model.quantity import Quantity, to_nanos
from berth.model.selectors import NodeSelector
from berth.model.taints import Toleration

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""The annotation of a claim that a scheduler made for a pod's extended resources."""
MAX_DEVICES = 32
MAX_CONSUMERS = 256


class _Closed(Wire, frozen=True, forbid_unknown_fields=True):
    """A field that is not known may change what is asked for, so it is refused."""


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class _CapacityRequests(_Closed, frozen=True):
    requests: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        for quantity in self.requests.values():
            to_nanos(quantity)


class ExactRequest(_Closed, frozen=True):
    """A request's `exactly`, or one of its alternatives, which alone have a name."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _CapacityRequests = _CapacityRequests()

    def __post_init__(self) -> None:
        if self.count < 1 and self.allocation_mode == "ExactCount":
            raise ValueError("count must be at least 1")


class DeviceRequest(_Closed, frozen=True):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.exactly) == bool(self.first_available):
            raise ValueError("a request needs either exactly or firstAvailable")

    @property
    def alternatives(self) -> dict[str, ExactRequest]:
        """In order of preference, by the name that an allocation gives each."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class Constraint(_Closed, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    def __post_init__(self) -> None:
        if bool(self.match_attribute) == bool(self.distinct_attribute):
            raise ValueError("a constraint needs either matchAttribute or distinctAttribute")


class DeviceClaim(_Closed, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


class _DeviceClaimSpec(_Closed, frozen=True):
    devices: DeviceClaim = DeviceClaim()


def is_listed(request: str, listed: tuple[str, ...]) -> bool:
    """An empty list means every request, and a request's name covers its alternatives."""
    return not listed or request in listed or request.partition("/")[0] in listed


@lru_cache(4096)
def parse_spec(spec: bytes) -> DeviceClaim:
    """Raises ValueError, with the name of the field, for what Berth does not implement."""
    try:
        return msgspec.json.decode(spec, type=_DeviceClaimSpec).devices
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


@lru_cache(4096)
def _shared_spec(spec: bytes) -> dict[str, Any]:
    return msgspec.json.decode(spec, type=dict[str, Any])


@lru_cache(32768)
def _first_equal(value: Hashable) -> Any:
    return value


@lru_cache(1024)
def _shared_map(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return dict(items)


def _share(part: Wire, *fields: str) -> None:
    """There is a claim for each device in use, and most of it is the same as in others."""
    for name in fields:
        value = getattr(part, name)
        same = _shared_map((*value.items(),)) if isinstance(value, dict) else _first_equal(value)
        msgspec.structs.force_setattr(part, name, same)


class AllocatedDevice(Wire, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    consumed_capacity: dict[str, Quantity] | None = None
    share_id: str = msgspec.field(default="", name="shareID")

    def __post_init__(self) -> None:
        for quantity in (self.consumed_capacity or {}).values():
            to_nanos(quantity)
        _share(self, "request", "driver", "pool", "device")


class AllocatedDevices(Wire, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Wire, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None

    def __post_init__(self) -> None:
        _share(self, "node_selector")


class Consumer(Wire, frozen=True, omit_defaults=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class ClaimStatus(Wire, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimMeta(ObjectMeta, frozen=True):
    finalizers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _share(self, "namespace", "labels", "annotations", "finalizers")


class ResourceClaim(ApiObject, frozen=True):
    metadata: ClaimMeta = ClaimMeta()
    spec: dict[str, Any] = {}
    """As written: a claim that Berth cannot allocate still holds the devices that it has."""
    status: ClaimStatus = ClaimStatus()

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "spec", _shared_spec(self.spec_key))

    @property
    def spec_key(self) -> bytes:
        """Equal for claims that ask for the same. `parse_spec` reads it."""
        return msgspec.json.encode(self.spec)

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def is_full(self) -> bool:
        return len(self.status.reserved_for) >= MAX_CONSUMERS

    def is_reserved_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.status.reserved_for)


class _TemplateSpec(Wire, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: dict[str, Any] = {}


class ResourceClaimTemplate(ApiObject, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()
