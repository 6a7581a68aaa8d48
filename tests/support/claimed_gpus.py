"""Nodes whose GPUs are devices, and pods that hold or ask for them, as a cluster has them."""

from tests.support.devices import (
    allocated,
    claim,
    claiming,
    device,
    device_class,
    request,
    resource_slice,
)
from tests.support.engine import identified
from tests.support.forecasts import running, waiting
from tests.support.manifests import node

CLASS = device_class()
DEVICES = "gpu.deviceclass.resource.k8s.io/devices"
"""The resource that counts the devices of CLASS."""


def gpu(number, model="H100", **fields):
    fields = {"allowMultipleAllocations": True} | fields
    return device(f"gpu-{number}", {"productName": model}, {"memory": "80Gi"}, **fields)


def machine(name, gpus=4, **spec):
    devices = [gpu(number) for number in range(gpus)] if isinstance(gpus, int) else gpus
    return [node(name, cpu=32), resource_slice(name, devices, **spec)]


def _with_claim(made, count, memory):
    name, namespace = made["metadata"]["name"], made["metadata"].get("namespace", "default")
    made["spec"]["resourceClaims"] = claiming(name, name)["spec"]["resourceClaims"]
    asked = request(count=count, capacity=memory and {"memory": memory})
    return identified(made), claim(name, asked, namespace=namespace)


def asking(name, count=1, memory=None, **fields):
    """A waiting pod and its claim. The keywords are those of `forecasts.waiting`."""
    return list(_with_claim(waiting(name, 0, **fields), count, memory))


def holding(name, on, *numbers, memory="80Gi", **fields):
    """A running pod and its claim, on these GPUs."""
    made, own = _with_claim(running(name, on, 0, **fields), len(numbers), memory)
    share = {"consumedCapacity": {"memory": memory}, "shareID": name}
    return [made, allocated(own, on, *(f"gpu-{n}" for n in numbers), pods=[made], **share)]
