"""What a plugin can reach of the scheduler that runs it."""

import inspect
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from berth.cache.arrays import Ints, Mask
from berth.cache.cluster import ClusterCache
from berth.cache.holds import Hold
from berth.cache.index import Counts, Index
from berth.cache.nodes import Nodes, all_of
from berth.cache.row_scores import RowScores
from berth.framework.groups import Group, Groups
from berth.framework.queues import QueuePolicy
from berth.framework.slicer import Slicer
from berth.framework.verdicts import Change
from berth.model.kinds import NODES, PODS
from berth.model.meta import Kind, T
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.topology import PodSelector

if TYPE_CHECKING:
    from berth.framework.answers import Answers
    from berth.framework.plugin import Plugin
    from berth.framework.profile import Profile

S = TypeVar("S")
P = TypeVar("P", bound="Plugin")
K = TypeVar("K", bound=Hashable)

Clock = Callable[[], float]


class Host(Protocol):
    """The scheduler, as profiles see it."""

    cluster: ClusterCache
    groups: Groups
    queues: QueuePolicy
    slicer: Slicer
    clock: Clock
    random: Random
    profiles: dict[str, "Profile"]
    answers: dict[str, "Answers"]

    def post(self, callback: Callable[[], object]) -> None: ...

    def wake(self, plugin: "Plugin", after: float) -> None: ...

    def recount(self, key: Hashable) -> None: ...

    def offer(self, node_name: str, amounts: Amounts) -> None: ...

    def allow(self, plugin: "Plugin", uid: str) -> None: ...

    def reject(self, plugin: "Plugin", uid: str, message: str) -> None: ...


class Context:
    """`post`, `wake`, `allow` and `reject` are safe on any thread, and act between two attempts."""

    def __init__(self, host: Host, profile: "Profile", plugin_name: str) -> None:
        self.clock = host.clock
        """Returns the seconds since 1970."""
        self.random = host.random
        self.selected = host.cluster.selected
        """The placed pods, as an index whose keys are `PodSelector`s."""
        self._cluster = host.cluster
        self._profile = profile
        self._host = host
        self._plugin_name = plugin_name
        self._owners: dict[object, list[Index[Any]]] = {}
        """The plugin's class and the shared classes that it uses, each with its indexes."""
        self._row_scores = RowScores(host.cluster.table)

    @property
    def all_nodes(self) -> Nodes:
        """Those outside the scheduler's pool too, whose pods count for affinity and spread."""
        return all_of(self._cluster.table)

    def node(self, name: str) -> Node | None:
        return self._cluster.node(name)

    def pods_on(self, node_name: str) -> list[Pod]:
        """The pods that are bound to a node or about to be."""
        return list(self._cluster.pods_on(node_name))

    def holds(self, node_name: str | None = None) -> list[Hold]:
        """The room that is kept for pods not yet placed, on one node or on any."""
        if node_name is None:
            return list(self._cluster.holds.by_uid.values())
        return self._cluster.holds_on(node_name)

    def hold_for(self, pod: Pod) -> Hold | None:
        """The pod's nomination."""
        return self._cluster.holds.by_uid.get(pod.uid)

    def objects(self, kind: Kind[T]) -> list[T]:
        """Every object of a kind that the plugin `watches`."""
        return list(self._cluster.objects(self._watched(kind)).all())

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        return self._cluster.objects(self._watched(kind)).get(name, namespace)

    def selects(self, selector: PodSelector, pod: Pod) -> bool:
        return selector.selects(pod, self._cluster.namespace_labels)

    def group(self, pod: Pod) -> Group | None:
        return self._host.groups.of(pod)

    def plugin(self, kind: type[P]) -> P | None:
        """The instance of another plugin in this profile, if it is enabled."""
        plugin = self._profile.plugins.get(kind.name)
        return plugin if isinstance(plugin, kind) else None

    def fitting(self, pod: Pod, nodes: Nodes, beside: Iterable[Pod] = ()) -> Mask:
        """Which nodes the profile's other filters pass, once the pods `beside` have arrived."""
        return self._profile.fitting_for_others(self._plugin, pod, nodes, beside)

    def state(self, pod: Pod, kind: Callable[[], S]) -> S:
        """This plugin's `kind()` for the pod's attempt, which lasts from preFilter to postBind."""
        attempts, key = self._cluster.attempt_states, (self._plugin_name, kind)
        if key not in (old := attempts.get(pod.uid, {})):
            self._cluster.set_attempt_state(pod.uid, {**old, key: kind()})
        return cast(S, attempts[pod.uid][key])

    def shared(self, kind: Callable[["Context"], S]) -> S:
        """The one `kind(context)` that all plugins and profiles have."""
        if kind not in self._cluster.shared:
            self._cluster.shared[kind] = kind(self)
        if kind not in self._owners:
            self._start_indexes(self._cluster.shared[kind])
        return cast(S, self._cluster.shared[kind])

    def subscribe(self, kind: Kind[Any], handler: Callable[[Any, Any], object]) -> None:
        """Call `handler(old, new)` for each placed pod, node or watched object, and each change."""
        self._cluster.subscribe(kind if kind in (PODS, NODES) else self._watched(kind), handler)

    def on_undo(self, callback: Callable[[], object]) -> None:
        """Call back if the current trial, or the placement being reserved, is taken back."""
        self._cluster.on_undo(callback)

    def memo(self, key: Hashable, compute: Callable[[], S]) -> S:
        """Remember, until any node changes, something that does not depend on placed pods."""
        return self._cluster.table.memo((self, key), compute)

    def memo_scores(
        self, key: Hashable, nodes: Nodes, score: Callable[[Nodes], Ints | int]
    ) -> Ints | int:
        """`score(nodes)`, computed again only where a node or its pods have changed."""
        return self._row_scores.get(key, nodes, score)

    def recount(self, key: Hashable = None) -> None:
        """Ask `extra_requests` again of the pods that gave this key, or of every waiting pod."""
        self._host.recount(key)

    def offer(self, node_name: str, amounts: Amounts) -> None:
        """Set what a node has beyond the resources that it reports. Not for use in a trial."""
        self._host.offer(node_name, amounts)

    def offered(self, node_name: str) -> Amounts:
        return self._cluster.table.offers.get(node_name, {})

    def is_ours(self, pod: Pod) -> bool:
        """Whether any profile of this scheduler is the pod's."""
        return pod.scheduler_name in self._host.profiles

    def post(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the scheduler's thread."""
        self._host.post(callback)

    def wake(self, after: float = 0) -> None:
        """Try again the pods that this plugin rejected, now or in so many seconds."""
        self.post(lambda: self._host.wake(self._plugin, after))

    def allow(self, pod: Pod) -> None:
        """End this plugin's wait at permit."""
        self.post(lambda: self._host.allow(self._plugin, pod.uid))

    def reject(self, pod: Pod, message: str) -> None:
        """Send a pod that waits at permit back to the queue."""
        self.post(lambda: self._host.reject(self._plugin, pod.uid, message))

    @property
    def _plugin(self) -> "Plugin":
        return self._profile.plugins[self._plugin_name]

    def _watched(self, kind: Kind[T]) -> Kind[T]:
        if kind not in self._profile.watches[self._plugin_name]:
            raise LookupError(f"name {kind.name} in the plugin's `watches` to read its objects")
        return kind

    def _counts(self, index: Index[K]) -> Counts[K]:
        return self._cluster.counts(index)

    def _start_indexes(self, owner: object) -> None:
        """Have the cache keep the owner's indexes from start-up, when there is little to count."""
        indexes = inspect.getmembers(type(owner), lambda each: isinstance(each, Index))
        self._owners[type(owner)] = [index for _, index in indexes]
        for name, index in indexes:
            for kind in {*index.kinds, *index.reads} - {PODS, NODES}:
                self._watched(kind)
            if not index.lazy:
                setattr(owner, name, self._counts(index))

    def _refiled(self, change: Change) -> bool:
        """Whether an update to a placed pod has just changed its keys in one of the indexes."""
        indexes = chain.from_iterable(self._owners.values()) if change.old else ()
        kept = filter(None, map(self._cluster.indexes.get, indexes))
        return any(counts.last_refiled is change.new for counts in kept)


def profile_of(context: Context) -> "Profile":
    return context._profile
