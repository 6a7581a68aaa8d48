import numpy as np

from berth import MAX_SCORE, NODES, Arguments, Context, Index, Ints, Node, Nodes, Plugin, Pod

MIB = 1024 * 1024
_WORTHLESS_BELOW = 23 * MIB
_FULL_SCORE_PER_CONTAINER = 1000 * MIB


class Images:
    holders: Index[str] = Index(lambda node: node.images.keys(), kinds=(NODES,))

    def __init__(self, context: Context) -> None:
        self.context = context
        self.sizes: dict[str, int] = {}
        """As reported by the first node seen with the image, which is kube-scheduler's rule."""
        context.subscribe(NODES, self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        images = new.images if new else {}
        for name in old.images if old else ():
            if self.holders.total(name) == (name in images):  # No other node has it.
                del self.sizes[name]
        for name, size in images.items():
            self.sizes.setdefault(name, size)

    def present(self, pod: Pod) -> tuple[str, ...]:
        """The pod's images that some node has, named as nodes name them."""
        names = (
            image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
            for image in pod.images
        )
        return tuple(name for name in names if name in self.sizes)


class ImageLocality(Plugin):
    """Prefer the nodes that have already pulled the pod's images."""

    def __init__(self, args: Arguments, context: Context) -> None:
        super().__init__(args, context)
        self._images = context.shared(Images)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        if not (names := self._images.present(pod)):
            return 0
        key = (names, len(pod.images))
        return nodes.take(self.context.memo(key, lambda: self._scores(*key)))

    def _scores(self, names: tuple[str, ...], containers: int) -> Ints:
        nodes = self.context.all_nodes
        sizes = np.zeros(len(nodes), dtype=np.int64)
        for name in names:
            # A rare image counts for less, or its few nodes would draw every replica.
            share = self._images.holders.total(name) / len(nodes)
            sizes += int(self._images.sizes[name] * share) * self._images.holders.count(name, nodes)
        low, high = _WORTHLESS_BELOW, _FULL_SCORE_PER_CONTAINER * containers
        counted: Ints = sizes.clip(low, high) - low
        return MAX_SCORE * counted // (high - low)
