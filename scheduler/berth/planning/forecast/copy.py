"""A second engine with the first one's cluster, which can be run into the future."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec

from berth.cache.holds import NO_NODE
from berth.cache.nodes import all_of
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.scheduler import Scheduler
from berth.framework.plugin import hook_of
from berth.framework.settings import Settings
from berth.model.device_claims import ClaimStatus, ResourceClaim
from berth.model.kinds import NODES, PODS, RESOURCE_CLAIMS
from berth.model.meta import Kind
from berth.model.pod import Pod
from berth.planning.snapshot import OfflineScheduler, Snapshot

Pause = Callable[[], object]
"""Called often, so that a live scheduler can go on with its own work in between."""

MOST_PODS = 50_000
"""A larger cluster is not copied."""

_SIDE_EFFECTS = ("reserve", "permit")
"""A plugin may book something outside the engine at these points, so a forecast skips them."""


def is_too_large(engine: Scheduler) -> bool:
    return len(engine.cluster.pods) + len(engine.pending) > MOST_PODS


class Moment:
    """All that an engine holds now. Making one only copies references, and so is quick."""

    def __init__(self, engine: Scheduler) -> None:
        cluster = engine.cluster
        self.engine = engine
        self.now = engine.clock()
        self.nodes = list(all_of(cluster.table))
        others = (kind for kind in engine.kinds if kind not in (NODES, PODS))
        self.objects: dict[Kind[Any], Iterable[Any]] = {
            kind: list(cluster.objects(kind).all()) for kind in others
        }
        self.placed = list(cluster.pods.values())
        groups = engine.groups.by_key.values()
        self.succeeded = [group.members[uid] for group in groups for uid in group.succeeded]
        self.waiting = [each for each in engine.pending if each.pod.uid not in cluster.pods]
        self.waiting.sort(key=attrgetter("queued_at"))
        nominations = (hold.pod for hold in cluster.holds.by_uid.values() if hold.is_nomination)
        self.nominations = {pod.uid: pod.node_name for pod in nominations}

    def emptied(self) -> Self:
        """As it would be with no pod running. It is good for one copy."""
        empty = copy(self)
        empty.placed, empty.succeeded = [], []
        claims = (_released(each) for each in self.objects.get(RESOURCE_CLAIMS, ()))
        empty.objects = self.objects | {RESOURCE_CLAIMS: claims}
        return empty


class EngineCopy(OfflineScheduler):
    def __init__(self, moment: Moment, pause: Pause | None) -> None:
        original, self._pause = moment.engine, pause
        settings, pool = _without_side_effects(original.settings), original.cluster.table.pool
        super().__init__(Snapshot(moment.now), settings, 0, pool, explains=False)
        for kind, items in moment.objects.items():
            for item in items:
                self.read_clock()
                self.handlers.upsert(kind, item)
        for node in moment.nodes:
            self.read_clock()
            self.handlers.set_node(node)
        for pod in chain(moment.placed, moment.succeeded):
            self.read_clock()
            self.handlers.set_pod(pod)
        self.finish_recounts()
        for name, profile in self.profiles.items():
            for plugin in profile.plugins.values():
                live = original.profiles[name].plugins[plugin.name]
                profile.call("forecast", plugin, hook_of(plugin, "copy_for_forecast"), live)
        self._nominations = moment.nominations

    def add(self, waiting: Iterable[QueuedPod]) -> None:
        for entry in waiting:
            nominated_node = self._nominations.get(entry.pod.uid, "")
            pod = msgspec.structs.replace(entry.pod, nominated_node=nominated_node)
            self.handlers.set_pod(pod, entry.version)

    def read_clock(self) -> float:
        """The engine reads it all the time. Nothing else touches a copy, so it may pause here."""
        if self._pause:
            self._pause()
        return self.now

    def count_as_started(self, pods: Iterable[Pod]) -> None:
        """For their queues' use, wherever they would go."""
        for pod in pods:
            self.read_clock()
            self.cluster.place_on(pod, NO_NODE)

    def discard(self) -> None:
        """Free its pods bit by bit, or the garbage collector would stop a live loop to do it."""
        if self._pause:
            for uid in [*self.queue.entries, *self.cluster.pods, *self.groups.by_member]:
                self._pause()
                self.handlers.remove_pod(uid)


def _released(claim: ResourceClaim) -> ResourceClaim:
    is_used = bool(claim.status.reserved_for)
    return msgspec.structs.replace(claim, status=ClaimStatus()) if is_used else claim


def _without_side_effects(settings: Settings) -> Settings:
    none = dict.fromkeys(_SIDE_EFFECTS, ())
    profiles = (replace(each, plugins={**each.plugins, **none}) for each in settings.profiles)
    return replace(settings, profiles=tuple(profiles))
