"""The objects of `resource.k8s.io` as the API server would convert, default and check them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from berth.model.device_claims import DeviceClaim, ResourceClaim, ResourceClaimTemplate
from berth.model.devices import API_VERSION, Device, DeviceClass, DeviceSelector, ResourceSlice
from berth.model.documents import without_nulls
from berth.model.kinds import (
    DEVICE_CLASSES,
    RESOURCE_CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
)
from berth.model.meta import ApiObject, Kind
from berth.planning.manifests.reading import ManifestError, decode, within
from berth.planning.manifests.validation import check_field_names, check_one_of

DEVICE_KINDS = (DEVICE_CLASSES, RESOURCE_SLICES, RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES)

_VERSIONS = ("v1", "v1beta2", "v1beta1")
_PLACES = ("nodeName", "nodeSelector", "allNodes")


def decode_device_object(kind: Kind[Any], written: dict[str, Any], api_version: str) -> ApiObject:
    """Raises ManifestError."""
    version = api_version.rpartition("/")[2]
    if version not in _VERSIONS:
        raise ManifestError("apiVersion", f"{api_version} is not read. Write it as {API_VERSION}")
    content = without_nulls(written)
    spec = content.get("spec")
    if kind is RESOURCE_SLICES and version == "v1beta1":
        for device in _mappings(spec, "devices"):
            device |= _mapping(device.pop("basic", None))
    claim_spec = _mapping(spec).get("spec") if kind is RESOURCE_CLAIM_TEMPLATES else spec
    for request in _mappings(_mapping(claim_spec).get("devices"), "requests"):
        _update_request(request, version)
    item: ApiObject = decode(content, kind.wire_type)
    # A cluster has checked its own objects, which may have fields that Berth does not know.
    if not item.metadata.resource_version:
        with within("spec"):
            _check(item, spec or {})
    return item


def _mapping(value: object) -> dict[str, Any]:
    """A wrong shape is passed over here, and named when it is decoded."""
    return value if isinstance(value, dict) else {}


def _mappings(parent: object, field: str) -> list[dict[str, Any]]:
    items = _mapping(parent).get(field)
    return list(map(_mapping, items)) if isinstance(items, list) else []


def _update_request(request: dict[str, Any], version: str) -> None:
    if version == "v1beta1" and "deviceClassName" in request and not request.get("firstAvailable"):
        request["exactly"] = {key: request.pop(key) for key in list(request) if key != "name"}
    for each in (_mapping(request.get("exactly")), *_mappings(request, "firstAvailable")):
        for field, unset in (("allocationMode", ""), ("count", 0)):
            if each.get(field) == unset:
                del each[field]


def _check(item: ApiObject, spec: dict[str, Any]) -> None:
    if isinstance(item, ResourceClaim):
        _check_claim(spec)
    elif isinstance(item, ResourceClaimTemplate):
        if "spec" not in spec:
            raise ManifestError("spec", "missing. A template has the claim's spec inside its own")
        with within("spec"):
            _check_claim(item.spec.spec)
    elif isinstance(item, DeviceClass):
        check_field_names(spec, item.spec.__struct_encode_fields__)
        _check_selectors(item.spec.selectors)
    elif isinstance(item, ResourceSlice):
        _check_slice(item, spec)


def _check_claim(spec: Mapping[str, Any]) -> None:
    for field in spec.keys() - {"devices"}:
        raise ManifestError(str(field), "unknown field. A claim's spec has only devices")
    with within("devices"):
        for number, written in enumerate(_mappings(spec.get("devices"), "requests")):
            if "deviceClassName" in written:
                problem = f"in {API_VERSION} this goes under exactly"
                raise ManifestError(f"requests[{number}].deviceClassName", problem)
        claim = decode(spec.get("devices", {}), DeviceClaim)
        _check_names("requests", (each.name for each in claim.requests))
        names = [each.name for each in claim.requests]
        for number, request in enumerate(claim.requests):
            with within(f"requests[{number}]"):
                _check_names("firstAvailable", (each.name for each in request.first_available))
                for at, (name, each) in enumerate(request.alternatives.items()):
                    names.append(name)
                    with within("exactly" if request.exactly else f"firstAvailable[{at}]"):
                        _check_selectors(each.selectors)
        for number, constraint in enumerate(claim.constraints):
            field = f"constraints[{number}]"
            for name in constraint.requests:
                check_one_of(f"{field}.requests", name, list(dict.fromkeys(names)))
            if "/" not in (attribute := constraint.match_attribute + constraint.distinct_attribute):
                raise ManifestError(field, f"give the attribute's domain, as in DRIVER/{attribute}")


def _check_selectors(selectors: Iterable[DeviceSelector]) -> None:
    for number, selector in enumerate(selectors):
        if not selector.cel.expression.strip():
            raise ManifestError(f"selectors[{number}].cel.expression", "missing")


def _check_slice(item: ResourceSlice, written: Mapping[str, Any]) -> None:
    spec = item.spec
    check_field_names(written, spec.__struct_encode_fields__)
    for field, value in (("driver", spec.driver), ("pool.name", spec.pool.name)):
        if not value:
            raise ManifestError(field, "missing")
    _check_place(written, (*_PLACES, "perDeviceNodeSelection"))
    _check_names("devices", (each.name for each in spec.devices))
    for number, device in enumerate(spec.devices):
        with within(f"devices[{number}]"):
            _check_device(device, written["devices"][number], spec.per_device_node_selection)


def _check_device(device: Device, written: Mapping[str, Any], has_place: bool) -> None:
    check_field_names(written, Device.__struct_encode_fields__)
    if "basic" in written:
        raise ManifestError("basic", f"in {API_VERSION} its fields go in the device itself")
    if has_place:
        _check_place(written, _PLACES)
    for name, attribute in device.attributes.items():
        if attribute.value is None:
            raise ManifestError(f"attributes.{name}", "needs one of string, int, bool and version")
    for name in device.capacity:
        if "value" not in written["capacity"][name]:
            raise ManifestError(f"capacity.{name}.value", "missing")


def _check_place(written: Mapping[str, Any], fields: tuple[str, ...]) -> None:
    if sum(bool(written.get(field)) for field in fields) != 1:
        raise ManifestError("", f"needs exactly one of {', '.join(fields[:-1])} and {fields[-1]}")


def _check_names(field: str, names: Iterable[str]) -> None:
    for name, uses in Counter(names).items():
        if not name or uses > 1:
            raise ManifestError(field, f"two are named {name}" if name else "one has no name")
