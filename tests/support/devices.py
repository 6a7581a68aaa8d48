"""Terse builders of manifests for dynamic resource allocation."""

from tests.support.manifests import manifest, pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"
_PLACES = {"nodeSelector", "allNodes", "perDeviceNodeSelection"}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *selectors, **spec):
    """Without selectors, it takes every device of DRIVER."""
    selectors = selectors or (f'device.driver == "{DRIVER}"',)
    return manifest(API, "DeviceClass", name, spec={"selectors": cel(*selectors), **spec})


def device(name, attributes=None, capacity=None, **fields):
    """An attribute is a bool, int or str, and a capacity a quantity. A dict stays as it is."""
    types = {bool: "bool", int: "int", str: "string"}
    if attributes:
        fields["attributes"] = {
            key: value if isinstance(value, dict) else {types[type(value)]: value}
            for key, value in attributes.items()
        }
    if capacity:
        fields["capacity"] = {
            key: value if isinstance(value, dict) else {"value": str(value)}
            for key, value in capacity.items()
        }
    return {"name": name, **fields}


def resource_slice(
    node, devices=1, *, name=None, driver=DRIVER, pool=None, generation=1, slices=1, **spec
):
    """A number of devices makes gpu-0, gpu-1…. With `allNodes` or the like, `node` is the pool."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{index}") for index in range(devices)]
    if not _PLACES & spec.keys():
        spec["nodeName"] = node
    spec["pool"] = {"name": pool or node, "generation": generation, "resourceSliceCount": slices}
    spec |= {"driver": driver, "devices": list(devices)}
    return manifest(API, "ResourceSlice", name or f"{pool or node}-{driver}", spec=spec)


def alternative(name="gpu", *selectors, of="gpu", count=1, capacity=None, **fields):
    """One entry of `first_available`. `count` may be "All"."""
    if count == "All":
        fields["allocationMode"] = "All"
    else:
        fields |= {"allocationMode": "ExactCount", "count": count}
    if selectors:
        fields["selectors"] = cel(*selectors)
    if capacity:
        fields["capacity"] = {"requests": {key: str(value) for key, value in capacity.items()}}
    return {"name": name, "deviceClassName": of, **fields}


def request(name="gpu", *selectors, **fields):
    """An `exactly` request, with the keywords of `alternative`."""
    exactly = alternative(name, *selectors, **fields)
    return {"name": exactly.pop("name"), "exactly": exactly}


def first_available(name, *alternatives):
    return {"name": name, "firstAvailable": list(alternatives)}


def claim(name, *requests, namespace="default", **devices):
    """Without requests, it asks for one device of the class gpu. Keywords join `spec.devices`."""
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return manifest(API, "ResourceClaim", name, namespace=namespace, spec=spec)


def template(name, *requests, namespace="default", **devices):
    spec = {"spec": claim(name, *requests, **devices)["spec"]}
    return manifest(API, "ResourceClaimTemplate", name, namespace=namespace, spec=spec)


def allocated(unallocated, node, *devices, pods=(), driver=DRIVER, pool=None, **result):
    """The claim with these devices for its first request, reserved for `pods` (with UIDs)."""
    name = unallocated["spec"]["devices"]["requests"][0]["name"]
    results = [
        {"request": name, "driver": driver, "pool": pool or node, "device": each, **result}
        for each in devices
    ]
    status = {"allocation": {"devices": {"results": results}}}
    if node:
        here = {"key": "metadata.name", "operator": "In", "values": [node]}
        status["allocation"]["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [here]}]}
    if pods:
        status["reservedFor"] = [
            {"resource": "pods", "name": each["metadata"]["name"], "uid": each["metadata"]["uid"]}
            for each in pods
        ]
    metadata = unallocated["metadata"] | {"finalizers": [FINALIZER]}
    return unallocated | {"metadata": metadata, "status": status}


def claiming(name, *claims, templates=(), **fields):
    """A pod with these claims and templates, by name. Keywords are those of `pod`."""
    entries = [{"name": each, "resourceClaimName": each} for each in claims]
    entries += [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    return pod(name, resourceClaims=entries, **fields)


def devices_of(stored_claim):
    """Each allocated device as `pool/device`, in the order of the results."""
    allocation = stored_claim.get("status", {}).get("allocation", {})
    results = allocation.get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]
