"""Which of a node's resources are GPUs, and of what model."""

from berth.model.node import Node

MODEL_LABEL_SUFFIXES = (".product", ".product-name")
"""NVIDIA's and AMD's node labellers name the label after the resource."""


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
