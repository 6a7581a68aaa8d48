"""How many pods match a selector, on each node."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from berth.cache.counts import BaseCounts
from berth.cache.node_counts import NodeCounts
from berth.cache.selector_index import SelectorIndex, Trait, anchors_of, traits_of
from berth.model.pod import Pod
from berth.model.topology import PodSelector

if TYPE_CHECKING:
    from berth.cache.cluster import ClusterCache

_TRACKED_SELECTORS = 2048


class SelectorCounts(BaseCounts[PodSelector]):
    """A selector is counted once, through an index of labels, and then kept current."""

    def __init__(self, cluster: "ClusterCache", pod_of: Callable[[str], Pod]) -> None:
        super().__init__(cluster)
        self._pod_of = pod_of
        self._uids: dict[Trait, set[str]] = {}
        self._tracked: OrderedDict[PodSelector, NodeCounts] = OrderedDict()
        self._index: SelectorIndex[PodSelector] = SelectorIndex()

    def by_row(self, key: PodSelector) -> NodeCounts:
        if (known := self._tracked.get(key)) is not None:
            self._tracked.move_to_end(key)
            return known
        counts = NodeCounts()
        for pod in self.members(key):
            counts.add(self._cluster.table.row_of[pod.node_name], 1)
        if len(self._tracked) == _TRACKED_SELECTORS:
            self._untrack(next(iter(self._tracked)))
        self._tracked[key] = counts
        self._index.add(key, key.matchers[0])
        return counts

    def members(self, key: PodSelector) -> Iterator[Pod]:
        narrowest = min(
            (anchor for matcher in key.matchers for anchor in anchors_of(matcher)),
            key=lambda anchor: sum(len(self._uids.get(trait, ())) for trait in anchor),
        )
        for trait in narrowest:
            for uid in self._uids.get(trait, ()):
                if key.selects(pod := self._pod_of(uid), self._cluster.namespace_labels):
                    yield pod

    def has(self, key: PodSelector, pod: Pod) -> bool:
        return key.selects(pod, self._cluster.namespace_labels)

    def count_pod(self, pod: Pod, row: int, sign: int) -> None:
        for trait in traits_of(pod):
            if sign > 0:
                self._uids.setdefault(trait, set()).add(pod.uid)
            else:
                self._uids[trait].remove(pod.uid)
                if not self._uids[trait]:
                    del self._uids[trait]
        for selector in self._index.candidates(pod):
            if selector.selects(pod, self._cluster.namespace_labels):
                self._tracked[selector].add(row, sign)

    def namespaces_relabelled(self) -> None:
        for selector in list(self._tracked):
            if any(matcher.namespace_selector is not None for matcher in selector.matchers):
                self._untrack(selector)
        if self.held is not None:
            self.held.namespaces_relabelled()

    def _untrack(self, selector: PodSelector) -> None:
        del self._tracked[selector]
        self._index.remove(selector)
