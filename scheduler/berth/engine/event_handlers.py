"""Applies what the API server says to the cache and the queue."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from berth.engine.evictions import Evictions
from berth.engine.groups.tracker import Gangs
from berth.engine.placements import Placements
from berth.engine.queue.queued_pod import QueuedPod, first_version
from berth.engine.recounts import Recounts
from berth.engine.state import State
from berth.framework.profile import Profile
from berth.framework.verdicts import Change
from berth.model.kinds import NODES, PODS
from berth.model.meta import ApiObject, Kind
from berth.model.node import Node, NodeObject, parse_node
from berth.model.pod import Pod, is_same_request
from berth.model.pod_object import PodObject
from berth.model.pod_parsing import parse_pod, parse_unreadable_pod

log = logging.getLogger(__name__)


class EventHandlers:
    def __init__(
        self,
        state: State,
        placements: Placements,
        evictions: Evictions,
        profiles: dict[str, Profile],
        gangs: Gangs,
        recounts: Recounts,
    ) -> None:
        self.on_end: Callable[[Pod, bool], object] = lambda pod, was_placed: None
        """Told of a placed pod that finishes or goes, and of any other that is seen finished."""
        self._state = state
        self._cluster = state.cluster
        self._placements = placements
        self._evictions = evictions
        self._profiles = profiles
        self._gangs = gangs
        self._recounts = recounts
        gangs.set_pod = recounts.set_pod = self.set_pod

    def upsert(self, kind: Kind[Any], item: ApiObject) -> None:
        if isinstance(item, PodObject):
            pod = parse_pod(item)
            self.set_pod(pod, first_version(pod, item.metadata.resource_version))
        elif isinstance(item, NodeObject):
            try:
                node = parse_node(item)
            except ValueError as error:
                self._ignore(kind, item, str(error))
            else:
                self.set_node(node)
        else:
            self._object_changed(Change(kind, self._cluster.set_object(kind, item), item))

    def remove(self, kind: Kind[Any], uid: str) -> None:
        if kind is PODS:
            self.remove_pod(uid)
        elif kind is NODES:
            if name := self._cluster.node_name(uid):
                self.remove_node(name)
        elif old := self._cluster.remove_object(kind, uid):
            self._object_changed(Change(kind, old, None))

    def unreadable(self, kind: Kind[Any], raw: bytes, problem: str) -> None:
        """Such a pod still closes its node or gets an error. Anything else counts as absent."""
        try:
            pod = parse_unreadable_pod(raw, problem) if kind is PODS else None
            item = msgspec.json.decode(raw, type=ApiObject)
        except msgspec.DecodeError as error:
            log.error("Cannot even identify a %s: %s", kind.name, error)
            return
        if pod is None:
            self._ignore(kind, item, problem)
        else:
            self.set_pod(pod)

    def set_node(self, node: Node) -> None:
        self._node_changed(node.name, self._cluster.set_node(node), node)

    def remove_node(self, name: str) -> None:
        self._node_changed(name, self._cluster.remove_node(name), None)

    def set_pod(self, pod: Pod, version: int = 0) -> None:
        pod = self._gangs.observe(self._recounts.follow(pod))
        if pod.finished:
            self.on_end(pod, pod.uid in self._cluster.pods)
            self._drop(pod.uid)
        elif pod.node_name:
            self._set_bound(pod)
        elif pod.terminating:
            self._drop(pod.uid)
        elif placement := self._placements.assumed.get(pod.uid):
            self._placements.outside_changes += pod.labels != placement.entry.pod.labels
            placement.entry.pod = pod
            assumed = replace(pod, node_name=placement.node_name)
            self._state.place(self._evictions.as_cached(assumed))
        elif pod.scheduler_name in self._profiles:
            self._set_pending(pod, version)
        elif pod.nominated_node or pod.uid in self._cluster.holds.by_uid:
            self._placements.outside_changes += 1
            self._state.hold(pod, pod.nominated_node)
            self._state.wake_nominees(pod.nominated_node)

    def remove_pod(self, uid: str) -> None:
        if pod := self._cluster.pods.get(uid):
            self.on_end(pod, True)
        self._drop(uid)
        self._gangs.forget(uid)
        self._recounts.forget(uid)

    def _drop(self, uid: str) -> None:
        state = self._state
        if placement := self._placements.assumed.get(uid):
            self._placements.undo(placement)
        state.queue.remove(uid)
        state.release(uid)
        state.unplace(uid)
        self._cluster.set_attempt_state(uid, None)
        self._evictions.forget(uid)

    def _set_bound(self, pod: Pod) -> None:
        state = self._state
        self._placements.confirm(pod)
        state.queue.remove(pod.uid)
        old = state.place(pod := self._evictions.as_cached(pod))
        if pod.unreadable and not (old and old.unreadable):
            log.warning(
                "Node %s is closed while it holds pod %s, which cannot be read: %s",
                pod.node_name,
                pod.key,
                pod.unreadable,
            )
        self._placements.outside_changes += old is not None and old.labels != pod.labels
        if pod.stuck:
            state.wake_nominees(pod.node_name)
        if old is None or (old.footprint, old.unreadable) != (pod.footprint, pod.unreadable):
            self._placements.outside_changes += 1
            for nominee in state.nominees_on(pod.node_name):
                nominee.room_taken |= old is None and nominee.attempts > 0
                state.queue.wake(nominee, "NominatedNodeChange")
            state.wake_nominees_in(pod.namespace)

    def _set_pending(self, pod: Pod, version: int) -> None:
        state = self._state
        entry = state.queue.entries.get(pod.uid)
        if entry is None:
            now = state.clock()
            state.hold(pod, pod.nominated_node)
            profile = self._profiles[pod.scheduler_name]
            state.queue.add(QueuedPod(pod, profile, now, pod.created or now, version))
            return
        old, entry.pod = entry.pod, pod
        follow_status = entry.follows_status and pod.nominated_node != old.nominated_node
        held = self._cluster.holds.node_of(pod.uid)
        state.hold(pod, pod.nominated_node if follow_status else held)
        if not is_same_request(old, pod):
            state.queue.wake(entry, "UnscheduledPodUpdate")

    def _object_changed(self, change: Change) -> None:
        self._placements.outside_changes += change.kind in self._placements.rechecked_kinds
        self._state.notify(change)

    def _node_changed(self, name: str, old: Node | None, new: Node | None) -> None:
        if old == new:
            return
        state = self._state
        self._placements.outside_changes += 1
        pool = self._cluster.table.pool
        if old and new and pool.matches(new.labels) and not pool.matches(old.labels):
            old = None  # To the plugins, a node that joins the pool is a new one.
        state.notify(Change(NODES, old, new))
        state.wake_nominees(name)

    def _ignore(self, kind: Kind[Any], item: ApiObject, problem: str) -> None:
        log.warning(
            "Ignoring %s %s, which cannot be read: %s", kind.name, item.metadata.name, problem
        )
        self.remove(kind, item.metadata.uid)
