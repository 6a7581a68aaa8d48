"""The model of each node's GPUs, so that a share can be of one model."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from berth import Mask, Node, Nodes, Pod
from berth.model.gpus import MODEL_LABEL_SUFFIXES, is_named_gpu, models_of
from berth.model.quotas import MODEL_SIGN


class GpuModels:
    """It remembers each node's models, so that a pod is taken out as it was put in."""

    def __init__(self) -> None:
        self.present: dict[str, Counter[str]] = defaultdict(Counter)
        """For each resource, how many nodes have each model."""
        self._of_node: dict[str, dict[str, str]] = {}

    def would_change(self, name: str, node: Node | None) -> bool:
        return models_of(node) != self._of_node.get(name, {})

    def set(self, name: str, node: Node | None) -> bool:
        """Returns whether a model has come to the cluster, or left it."""
        before = {
            (resource, model) for resource, models in self.present.items() for model in models
        }
        for resource, model in self._of_node.pop(name, {}).items():
            self.present[resource] -= Counter([model])
        if models := models_of(node):
            self._of_node[name] = models
        for resource, model in models.items():
            self.present[resource][model] += 1
        return before != {(r, model) for r, models in self.present.items() for model in models}

    def on_node(self, pod: Pod, node_name: str) -> Pod:
        """A GPU that the node does not report, as when its plugin is down, has no model."""
        models = self._of_node.get(node_name)
        if models is None and node_name and not pod.extra:
            models = dict.fromkeys(filter(is_named_gpu, pod.requests), "")
        return _with_models(pod, models) if models else pod

    def variants(self, pod: Pod) -> Sequence[Pod]:
        """The pod as it would count on each model that it could use."""
        pairs = ((r, model) for r in pod.requests for model in self.present.get(r, ()))
        return [_with_models(pod, {resource: model}) for resource, model in pairs] or [pod]


def nodes_of_model(nodes: Nodes, name: str) -> Mask:
    """`name` is a resource as in a queue's share. Without a model, it is on any node."""
    resource, sign, model = name.partition(MODEL_SIGN)
    if not sign:
        return nodes.mask(True)
    first, second = (nodes.matching({resource + suffix: model}) for suffix in MODEL_LABEL_SUFFIXES)
    return first | second


def _with_models(pod: Pod, models: dict[str, str]) -> Pod:
    extra = {f"{r}{MODEL_SIGN}{m}": pod.requests[r] for r, m in models.items() if r in pod.requests}
    if not extra:
        return pod
    return replace(
        pod, requests={**pod.requests, **extra}, footprint=(*pod.footprint, *extra.items())
    )
