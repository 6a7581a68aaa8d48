"""Which of a node's resources, and which devices, are GPUs, and of what model."""

import re
from collections.abc import Iterable

from berth.model.devices import Device, DeviceClass
from berth.model.node import Node
from berth.model.quantity import DEVICES_SUFFIX

MODEL_LABEL_SUFFIXES = (".product", ".product-name")
"""NVIDIA's and AMD's node labellers name the label after the resource."""

_MODEL_ATTRIBUTES = ("productName", "model")
_NAMES_GPU_DRIVER = re.compile(r"""["']gpu\.""")


def is_named_gpu(resource: str) -> bool:
    """Such a resource is a GPU on any node. Others are only where a label gives their model."""
    return resource.endswith("/gpu")


def models_of(node: Node | None) -> dict[str, str]:
    """A device whose node has no such label has the empty model."""
    if node is None:
        return {}
    labels, suffixes = node.labels, MODEL_LABEL_SUFFIXES
    return {
        resource: next(filter(None, (labels.get(resource + s) for s in suffixes)), "")
        for resource in node.allocatable
        if is_named_gpu(resource) or any(resource + s in labels for s in suffixes)
    }


def is_gpu_driver(name: str) -> bool:
    """As NVIDIA, AMD and Intel name theirs."""
    return name.startswith("gpu.")


def gpu_classes(classes: Iterable[DeviceClass]) -> set[str]:
    """The resources that count the devices of those classes that are of GPUs."""
    return {
        each.metadata.name + DEVICES_SUFFIX
        for each in classes
        if is_gpu_driver(each.metadata.name)
        or is_named_gpu(each.spec.extended_resource_name)
        or any(_NAMES_GPU_DRIVER.search(one.cel.expression) for one in each.spec.selectors)
    }


def model_of_device(device: Device) -> str:
    """Empty if no attribute gives it. A MIG device has its profile too."""
    texts = {name.rpartition("/")[2]: each.string for name, each in device.attributes.items()}
    model = next(filter(None, map(texts.get, _MODEL_ATTRIBUTES)), "")
    return f"{model} {profile}".strip() if (profile := texts.get("profile")) else model
