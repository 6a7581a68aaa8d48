"""The devices that drivers publish, and the classes that name them."""

import sys
from functools import lru_cache
from typing import Any

from berth.model.meta import ApiObject, Wire
from berth.model.quantity import Quantity, to_nanos
from berth.model.selectors import NodeSelector, Value
from berth.model.taints import Taint

API_VERSION = "resource.k8s.io/v1"
IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, an extended resource that every class serves."""


class Version(Value, frozen=True):
    text: str


AttributeValue = str | int | bool | Version


class Traits(Value, frozen=True):
    """All that a selector can read of a device. Names have their domain, and are sorted."""

    driver: str
    attributes: tuple[tuple[str, AttributeValue], ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()
    """In billionths of a unit."""
    shareable: bool = False


def qualified(name: str, driver: str) -> str:
    return sys.intern(name if "/" in name else f"{driver}/{name}")


class _Attribute(Wire, frozen=True, rename={"integer": "int", "boolean": "bool"}):
    string: str | None = None
    integer: int | None = None
    boolean: bool | None = None
    version: str | None = None

    @property
    def value(self) -> AttributeValue | None:
        if self.version is not None:
            return Version(self.version)
        return next((v for v in (self.string, self.integer, self.boolean) if v is not None), None)


class _Range(Wire, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class _RequestPolicy(Wire, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range | None = None

    def __post_init__(self) -> None:
        span = self.valid_range or _Range()
        for quantity in (self.default, *self.valid_values, span.min, span.max, span.step):
            to_nanos(quantity or 0)


class Capacity(Wire, frozen=True):
    value: Quantity = 0
    request_policy: _RequestPolicy | None = None

    def __post_init__(self) -> None:
        to_nanos(self.value)

    def consumed_by(self, asked: int | None) -> int | None:
        """What a request takes of a shared device, or None if the policy allows no such amount."""
        policy = self.request_policy or _RequestPolicy()
        if asked is None:
            return to_nanos(self.value if policy.default is None else policy.default)
        if span := policy.valid_range:
            least, step = to_nanos(span.min), to_nanos(span.step or 0) or 1
            amount = least + max(0, -((least - asked) // step)) * step
            return None if span.max is not None and amount > to_nanos(span.max) else amount
        if policy.valid_values:
            return min((v for v in map(to_nanos, policy.valid_values) if v >= asked), default=None)
        return asked


class _Counter(Wire, frozen=True):
    value: Quantity = 0

    def __post_init__(self) -> None:
        to_nanos(self.value)


class _CounterSet(Wire, frozen=True):
    name: str = ""
    counters: dict[str, _Counter] = {}


class _CounterUse(Wire, frozen=True):
    counter_set: str = ""
    counters: dict[str, _Counter] = {}
    compatibility_groups: Any = None


class Device(Wire, frozen=True):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[_CounterUse, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    node_allocatable_resource_mappings: Any = None
    node_allocatable_resources: Any = None

    def __post_init__(self) -> None:
        # Devices differ in an attribute or two, so sharing the rest saves most of their memory.
        for name, attribute in self.attributes.items():
            self.attributes[name] = _shared(attribute)

    @property
    def unsupported(self) -> str:
        """A field that the device has and Berth does not implement."""
        fields = {
            "bindingConditions": self.binding_conditions,
            "nodeAllocatableResourceMappings": self.node_allocatable_resource_mappings,
            "nodeAllocatableResources": self.node_allocatable_resources,
            "compatibilityGroups": any(use.compatibility_groups for use in self.consumes_counters),
        }
        return next((name for name, value in fields.items() if value), "")

    def traits(self, driver: str) -> Traits:
        attributes = dict(_entry(driver, *item) for item in self.attributes.items())
        capacity = {qualified(name, driver): to_nanos(c.value) for name, c in self.capacity.items()}
        return Traits(
            driver,
            tuple((name, v) for name in sorted(attributes) if (v := attributes[name]) is not None),
            tuple(sorted(capacity.items())),
            self.allow_multiple_allocations,
        )


@lru_cache(4096)
def _shared(attribute: _Attribute) -> _Attribute:
    return attribute


def _entry(driver: str, name: str, attribute: _Attribute) -> tuple[str, AttributeValue | None]:
    return qualified(name, driver), attribute.value


class _Pool(Wire, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Wire, frozen=True):
    driver: str = ""
    pool: _Pool = _Pool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[_CounterSet, ...] = ()


class ResourceSlice(ApiObject, frozen=True):
    spec: _SliceSpec = _SliceSpec()


class _Cel(Wire, frozen=True):
    expression: str = ""


class DeviceSelector(Wire, frozen=True, forbid_unknown_fields=True):
    cel: _Cel = _Cel()


class _ClassSpec(Wire, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[dict[str, Any], ...] = ()
    extended_resource_name: str = ""


class DeviceClass(ApiObject, frozen=True):
    spec: _ClassSpec = _ClassSpec()


class _TaintSelector(Wire, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""


class _TaintRuleSpec(Wire, frozen=True):
    device_selector: _TaintSelector | None = None
    taint: Taint = Taint()


class DeviceTaintRule(ApiObject, frozen=True):
    spec: _TaintRuleSpec = _TaintRuleSpec()

    def selects(self, driver: str, pool: str, device: str) -> bool:
        wanted = self.spec.device_selector
        return wanted is not None and (
            wanted.driver in ("", driver)
            and wanted.pool in ("", pool)
            and wanted.device in ("", device)
        )
