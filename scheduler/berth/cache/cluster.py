"""The scheduler's picture of the cluster, and trials on it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from berth.cache.holds import Hold, HoldReason, Holds
from berth.cache.index import Counts, Index, Name
from berth.cache.journal import Journal, Restore, Reversible, inverted
from berth.cache.node_counts import NO_ROW
from berth.cache.nodes import Nodes, all_of, pool_of
from berth.cache.objects import Objects
from berth.cache.selector_counts import SelectorCounts
from berth.cache.table import NodeTable
from berth.model.kinds import NAMESPACES, NODES, PODS
from berth.model.meta import ApiObject, Kind, Labels
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.selectors import Selector

log = logging.getLogger(__name__)

T = TypeVar("T", bound=ApiObject)
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_core_fields = attrgetter(
    "node_name", "footprint", "requests", "priority", "namespace", "labels", "terminating"
)
"""All that the table and the selector counts read of a pod. An `Index` is told of every change."""


class ClusterCache:
    """Each method that changes something returns what was there before."""

    def __init__(self, pool: Selector | None = None) -> None:
        self.table = NodeTable(pool or Selector())
        self.pods: dict[str, Pod] = {}
        """By UID, every bound or assumed pod that has not finished, of any scheduler."""
        self.terminating: dict[str, None] = {}
        """The UIDs of those that are terminating."""
        self.holds = Holds()
        self.namespace_labels: dict[str, Labels] = {}
        self.selected = SelectorCounts(self, self.pods.__getitem__)
        self.selected.held = self._selected_holders = SelectorCounts(
            self, lambda uid: self.holds.by_uid[uid].pod
        )
        self.contested: set[int] | None = None
        """While it is a set, a read of an index adds the rows whose holders would alter it."""
        self.shared: dict[Callable[..., Any], Any] = {}
        """State that is kept once for all profiles, by its class."""
        self.attempt_states: dict[str, dict[Hashable, Any]] = {}
        """By UID, what plugins keep for a pod's current attempt."""
        self._objects: dict[Kind[Any], Objects[Any]] = defaultdict(Objects)
        self._node_names: dict[str, str] = {}
        self.indexes: dict[Index[Any], Counts[Any]] = {}
        self._counting: dict[Kind[Any], list[Counts[Any]]] = defaultdict(list)
        self._reading: dict[Kind[Any], list[Counts[Any]]] = defaultdict(list)
        self._subscribers: dict[Kind[Any], list[Callable[[Any, Any], object]]] = defaultdict(list)
        self._journal: Journal | None = None
        self._trials: list[Journal] = []
        """Those that are open, the outermost first."""
        self._set_aside = 0
        self._rows_kept: set[int] = set()
        """Unused rows that a trial which is set aside may still refer to."""

    @property
    def nodes(self) -> Nodes:
        """The nodes that pods may be placed on."""
        return pool_of(self.table)

    def node(self, name: str) -> Node | None:
        return self.table.node(name)

    def node_name(self, uid: str) -> str | None:
        return self._node_names.get(uid)

    def pods_on(self, node_name: str) -> Collection[Pod]:
        row = self.table.row_of.get(node_name)
        return () if row is None else self.table.pods[row].values()

    def leaving(
        self, node_names: Iterable[str], elsewhere: Callable[[Pod], bool] | None = None
    ) -> list[Pod]:
        """The pods that are about to free room on these nodes, and others that pass a test."""
        pods = {pod.uid: pod for name in node_names for pod in self.pods_on(name)}
        if elsewhere is not None:
            pods |= {uid: self.pods[uid] for uid in self.terminating if elsewhere(self.pods[uid])}
        return [pod for pod in pods.values() if pod.leaving]

    def holds_on(self, node_name: str) -> list[Hold]:
        return self.holds.on_row(self.table.row_of.get(node_name, NO_ROW))

    def objects(self, kind: Kind[T]) -> Objects[T]:
        return self._objects[kind]

    def get(self, kind: Kind[Any], name: str, namespace: str = "") -> Any:
        return self.node(name) if kind is NODES else self._objects[kind].get(name, namespace)

    def counts(self, index: Index[K]) -> Counts[K]:
        """The first call counts all that is there, and has the index kept from then on."""
        return self.indexes.get(index) or self._start(index)

    def subscribe(self, kind: Kind[Any], handler: Callable[[Any, Any], object]) -> None:
        self._subscribers[kind].append(handler)
        own: dict[Kind[Any], Iterable[Any]] = {PODS: self.pods.values(), NODES: all_of(self.table)}
        for item in own[kind] if kind in own else self._objects[kind].all():
            handler(None, item)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo the block's changes to pods, holds and nodes when it ends. Trials nest."""
        enclosing = self._journal
        journal = self._journal = []
        self._trials.append(journal)
        try:
            yield
        finally:
            self._journal = enclosing
            self.undo(self._trials.pop())

    @contextmanager
    def outside_trials(self) -> Iterator[None]:
        """Take back the open trials for the block, and make their changes again after it.

        A node that the block removes is then out of the pool and offers nothing, but is still
        there, so that every `Nodes` stays valid.
        """
        trials, current, nodes = self._trials, self._journal, list(self.table.nodes)
        self._trials, self._journal = [], None
        self._set_aside += 1
        self._invert(reversed(trials))
        removals = self.table.removals
        try:
            yield
        finally:
            self._invert(trials)
            if trials and self.table.removals != removals:
                for old, new in zip(nodes, self.table.nodes, strict=False):
                    if old is not None and new is None:
                        stand_in = replace(old, removed=True, allocatable={})
                        self.recording(trials[0], self.set_node, stand_in)
            self._trials, self._journal = trials, current
            self._set_aside -= 1
            while self._rows_kept and not self._set_aside:
                self._release_if_unused(self._rows_kept.pop())

    def recording(self, journal: Journal, call: Callable[..., V], *args: Any) -> V:
        """As a trial of `call(*args)`, but the caller decides whether and when to undo."""
        enclosing, self._journal = self._journal, journal
        try:
            return call(*args)
        finally:
            self._journal = enclosing

    def on_undo(self, undo: Callable[[], object], redo: Callable[[], object] | None = None) -> None:
        """With no `redo`, setting the trial aside takes the change back for good."""
        if self._journal is not None:
            self._journal.append(undo if redo is None else Reversible(undo, redo))

    def undo(self, journal: Journal) -> None:
        enclosing, self._journal = self._journal, None
        while journal:
            try:
                journal.pop()()
            except Exception:
                log.exception("Cannot undo a change")  # The other changes must still be undone.
        self._journal = enclosing

    def set_node(self, node: Node) -> Node | None:
        return self._change(self._set_node, node.name, node)

    def remove_node(self, name: str) -> Node | None:
        """Its pods stay until they are removed themselves."""
        return self._change(self._set_node, name, None)

    def place(self, pod: Pod) -> Pod | None:
        """Add or update a pod that has a `node_name`. This ends its hold."""
        old = self._change(self._set_pod, pod.uid, pod)
        if pod.uid in self.holds.by_uid:  # Last, so that subscribers can tell a holder.
            self.release(pod.uid)
        return old

    def place_on(self, pod: Pod, node_name: str) -> Pod | None:
        return self.place(replace(pod, node_name=node_name))

    def remove(self, uid: str) -> Pod | None:
        return self._change(self._set_pod, uid, None)

    def hold(
        self, pod: Pod, node_name: str, reason: HoldReason = "nomination", owner: str = ""
    ) -> None:
        hold = Hold(replace(pod, node_name=node_name), reason, owner or pod.key)
        self._change(self._set_hold, pod.uid, hold)

    def amend_hold(self, uid: str, **changes: Any) -> None:
        """In a trial, change a hold's pod. A hold that goes during a pause does not come back."""
        saved: list[Hold] = []

        def amend() -> None:
            if hold := self.holds.by_uid.get(uid):
                saved.append(hold)
                self._set_hold(uid, hold._replace(pod=replace(hold.pod, **changes)))

        amend()
        self.on_undo(lambda: saved and self._set_hold(uid, saved.pop()), amend)

    def release(self, uid: str) -> Pod | None:
        old = self._change(self._set_hold, uid, None) if uid in self.holds.by_uid else None
        return old.pod if old else None

    def release_unpromised(self, node_name: str) -> None:
        """Release the node's holds that are not nominations."""
        for hold in self.holds_on(node_name):
            if not hold.is_nomination:
                self.release(hold.pod.uid)

    def set_attempt_state(self, uid: str, state: dict[Hashable, Any] | None) -> None:
        if state or uid in self.attempt_states:
            self._change(self._set_attempt_state, uid, state)

    def set_object(self, kind: Kind[T], item: T) -> T | None:
        if kind is NAMESPACES:
            self._label_namespace(item.metadata.name, item.metadata.labels)
        old = self.objects(kind).put(item)
        self._changed((kind, item.metadata.namespace, item.metadata.name), old, item, None)
        return old

    def remove_object(self, kind: Kind[T], uid: str) -> T | None:
        old = self.objects(kind).remove(uid)
        if kind is NAMESPACES and old is not None:
            self._label_namespace(old.metadata.name, {})
        if old is not None:
            self._changed((kind, old.metadata.namespace, old.metadata.name), old, None, None)
        return old

    def _invert(self, journals: Iterable[Journal]) -> None:
        for journal in journals:
            entries, journal[:] = reversed(list(journal)), []
            for entry in entries:
                try:
                    if inverse := inverted(entry):
                        journal.append(inverse)
                except Exception:
                    log.exception("Cannot undo or redo a change")

    def _start(self, index: Index[K]) -> Counts[K]:
        counts = self.indexes[index] = Counts(self, index)
        row_of = self.table.row_of
        for kind in index.kinds:
            self._counting[kind].append(counts)
            if kind is PODS:
                counts.held = Counts(self, index)
                for uid, pod in self.pods.items():
                    counts.update(uid, pod, row_of[pod.node_name])
                for uid, (pod, _, _) in self.holds.by_uid.items():
                    counts.held.update(uid, pod, row_of[pod.node_name])
            elif kind is NODES:
                for node in all_of(self.table):
                    counts.update((kind, "", node.name), node, row_of[node.name])
            else:
                for item in self._objects[kind].all():
                    counts.update((kind, item.metadata.namespace, item.metadata.name), item, None)
        for kind in {*index.reads, *([NODES] if index.node else [])}:
            self._reading[kind] += filter(None, (counts, counts.held))
        return counts

    def _changed(self, name: Name, old: Any, new: Any, row: int | None) -> None:
        kind = name[0]
        for counts in self._counting[kind]:
            counts.update(name, new, row)
        for counts in self._reading[kind]:
            counts.refile_readers(name)
        self._publish(kind, old, new)

    def _publish(self, kind: Kind[Any], old: Any, new: Any) -> None:
        for handler in self._subscribers[kind]:
            try:
                handler(old, new)
            except Exception:
                log.exception("A plugin failed on a change to a %s", kind.name)

    def _label_namespace(self, name: str, labels: Labels) -> None:
        if self.namespace_labels.pop(name, {}) != labels:
            self.selected.namespaces_relabelled()
        if labels:
            self.namespace_labels[name] = labels

    def _change(
        self, setter: Callable[[str, V | None], V | None], key: str, new: V | None
    ) -> V | None:
        old = setter(key, new)
        if self._journal is not None:
            self._journal.append(Restore(setter, key, old))
        return old

    def _set_node(self, name: str, node: Node | None) -> Node | None:
        old = self.table.node(name)
        if old == node:
            return old
        row = self.table.claim_row(name)
        self.table.set_node(row, node)
        if old is not None:
            self._node_names.pop(old.uid, None)
        if node is not None:
            self._node_names[node.uid] = name
        self._changed((NODES, "", name), old, node, row)
        self._release_if_unused(row)
        return old

    def _set_pod(self, uid: str, pod: Pod | None) -> Pod | None:
        table, old = self.table, self.pods.get(uid)
        old_row = NO_ROW if old is None else table.row_of[old.node_name]
        row = NO_ROW if pod is None else table.claim_row(pod.node_name)
        recount = old is None or pod is None or _core_fields(old) != _core_fields(pod)
        if old is not None and recount:
            del self.pods[uid], table.pods[old_row][uid]
            if old.terminating:
                del self.terminating[uid]
            table.count_pod(old, old_row, -1)
            self.selected.count_pod(old, old_row, -1)
        if pod is not None:
            self.pods[uid] = table.pods[row][uid] = pod
            if recount:
                if pod.terminating:
                    self.terminating[uid] = None
                table.count_pod(pod, row, 1)
                self.selected.count_pod(pod, row, 1)
        for counts in self._counting[PODS]:
            counts.update(uid, pod, row)
        if self._subscribers[PODS] and old is not pod:
            self._publish(PODS, old, pod)
        if old_row not in (row, NO_ROW):
            self._release_if_unused(old_row)
        return old

    def _set_hold(self, uid: str, hold: Hold | None) -> Hold | None:
        table, old = self.table, self.holds.by_uid.get(uid)
        old_row = NO_ROW if old is None else table.row_of[old.pod.node_name]
        row = NO_ROW if hold is None else table.claim_row(hold.pod.node_name)
        if old is not None:
            self.holds.remove(uid, old_row)
            table.held.count(old.pod, old_row, -1)
            self._selected_holders.count_pod(old.pod, old_row, -1)
        if hold is not None:
            self.holds.add(hold, row)
            table.held.count(hold.pod, row, 1)
            self._selected_holders.count_pod(hold.pod, row, 1)
        for counts in self._counting[PODS]:
            if counts.held is not None:
                counts.held.update(uid, hold.pod if hold else None, row)
        if old is not None:
            self._release_if_unused(old_row)
        return old

    def _set_attempt_state(
        self, uid: str, state: dict[Hashable, Any] | None
    ) -> dict[Hashable, Any] | None:
        old = self.attempt_states.pop(uid, None)
        if state:
            self.attempt_states[uid] = state
        return old

    def _release_if_unused(self, row: int) -> None:
        if self.table.nodes[row] is None and not (self.table.pods[row] or self.holds.on_row(row)):
            (self._rows_kept.add if self._set_aside else self.table.release_row)(row)
