"""Runs the engine on a snapshot until it has nothing left to do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from berth.cache.arrays import Ints
from berth.cache.cluster import ClusterCache
from berth.engine.instructions import Bind, Evict, Instruction, Report
from berth.engine.queue.queued_pod import QueuedPod
from berth.framework.settings import Settings
from berth.model.kinds import NODES, PODS
from berth.model.pod import Pod, unmetered_column
from berth.model.pod_object import PodObject
from berth.model.selectors import Selector
from berth.planning.snapshot import OfflineScheduler, Snapshot

_MOST_FUTILE_ATTEMPTS = 20
"""A plugin may ask for a pod to be retried without end."""

_LONG_AGO = datetime.fromtimestamp(1, UTC)

Progress = Callable[[int, int], None]
"""Told how many pods have been tried, and how many there are."""


class Utilisation(NamedTuple):
    requested: int
    allocatable: int


@dataclass
class Simulation:
    """Pods are named as namespace/name."""

    cluster: ClusterCache
    """As it is at the end."""
    placed: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    preempted: list[str] = field(default_factory=list)
    unplaced: int = 0
    """The pods that are pending or preempted, but for those that only one node could take."""

    def utilisation(self) -> dict[str, Utilisation]:
        nodes, offered = self.cluster.nodes, self.cluster.table.resources
        usual = [resource for resource in ("cpu", "memory", "pods") if resource in offered]
        # Summed as Python integers: virtual nodes advertise enough to overflow an int64.
        return {
            each: Utilisation(
                sum(self.requested(each).tolist()), sum(nodes.allocatable(each).tolist())
            )
            for each in dict.fromkeys(usual + sorted(offered))
        }

    def requested(self, resource: str) -> Ints:
        nodes = self.cluster.nodes
        return nodes.requested(resource) + nodes.requested(unmetered_column(resource))

    def nodes_in_use(self) -> int:
        """The nodes with a pod that is not there for the node's own sake."""
        return sum(
            not all(pod.belongs_to_node for pod in self.cluster.pods_on(node.name))
            for node in self.cluster.nodes
        )


def simulate(
    snapshot: Snapshot,
    settings: Settings,
    seed: int,
    progress: Progress,
    pool: Selector | None = None,
) -> Simulation:
    snapshot = snapshot.replacing(PODS, list(map(_daemons_first, snapshot.of(PODS))))

    def run(pods: Iterable[PodObject], among: Selector | None) -> Simulation:
        engine = OfflineScheduler(snapshot.replacing(PODS, pods), settings, seed, among)
        return _Run(engine, progress).finish()

    pods, own = snapshot.of(PODS), {each.scheduler_name for each in settings.profiles}
    foreign = [p for p in pods if not p.spec.node_name and p.spec.scheduler_name not in own]
    if (
        pool is None
        or not foreign
        or all(pool.matches(n.metadata.labels) for n in snapshot.of(NODES))
    ):
        return run(pods, pool)
    # Other schedulers are not kept to Berth's pool, so their pods go first, on every node.
    first = run([*(pod for pod in pods if pod.spec.node_name), *foreign], None)
    second = run(_after(first, pods), pool)
    evicted = set(second.preempted)
    second.placed |= {pod: node for pod, node in first.placed.items() if pod not in evicted}
    second.pending |= first.pending
    second.preempted += first.preempted
    second.unplaced += first.unplaced
    return second


def _after(outcome: Simulation, pods: Iterable[PodObject]) -> Iterator[PodObject]:
    """Those that it placed are bound, and those that it did not want are gone."""
    gone = {*outcome.pending, *outcome.preempted}
    for pod in pods:
        key = f"{pod.metadata.namespace}/{pod.metadata.name}"
        if key in outcome.placed:
            yield replace(pod, spec=replace(pod.spec, node_name=outcome.placed[key]))
        elif key not in gone:
            yield pod


def _daemons_first(pod: PodObject) -> PodObject:
    """They reach a new node before other pods can, and have nowhere else to go."""
    owner = pod.metadata.controller
    if owner is None or owner.kind != "DaemonSet":
        return pod
    return replace(pod, metadata=replace(pod.metadata, creation_timestamp=_LONG_AGO))


class _Run:
    """Plays the cluster's part: every binding succeeds, and every victim goes at once."""

    def __init__(self, scheduler: OfflineScheduler, progress: Progress) -> None:
        self._scheduler = scheduler
        self._progress = progress
        self._total = len(scheduler.pending)
        self._outcome = Simulation(scheduler.cluster)
        self._messages: dict[str, str] = {}
        self._refusals: Counter[str] = Counter()
        """By UID, since a pod was last placed."""

    def finish(self) -> Simulation:
        scheduler = self._scheduler
        self._work()
        # Time moves only to end waits at permit, and only for those that have begun by now.
        waits = [min(each.waits.values()) for each in scheduler.placements.deadlines]
        if waits:
            scheduler.now = max(waits)
            self._work()
        for uid, entry in scheduler.queue.entries.items():
            self._leave_pending(entry.pod, self._messages.get(uid) or why_untried(entry))
        for placement in list(scheduler.placements.assumed.values()):
            scheduler.handlers.remove_pod(placement.entry.pod.uid)
        return self._outcome

    def _leave_pending(self, pod: Pod, why: str) -> None:
        self._outcome.pending[pod.key] = why
        self._outcome.unplaced += not pod.belongs_to_node

    def _work(self) -> None:
        busy = True
        while busy:
            busy = self._scheduler.step()
            for instruction in self._scheduler.drain():
                self._carry_out(instruction)
                busy = True
            self._progress(len(self._outcome.placed) + len(self._messages), self._total)

    def _carry_out(self, instruction: Instruction) -> None:
        handlers, outcome = self._scheduler.handlers, self._outcome
        match instruction:
            case Bind(pod=pod, node_name=node) if self._scheduler.still_fits(pod):
                handlers.set_pod(replace(pod, node_name=node, nominated_node=""))
                self._scheduler.bind_ended(pod)
                outcome.placed[pod.key] = node
                self._messages.pop(pod.uid, None)
                self._refusals.clear()
            case Evict(victims=victims):
                for victim in victims:
                    handlers.remove_pod(victim.uid)
                    outcome.placed.pop(victim.key, None)
                    outcome.preempted.append(victim.key)
                    outcome.unplaced += not victim.belongs_to_node
            case Report(pod=pod, message=message, nominated_node=node):
                self._messages[pod.uid] = message
                for leaving in [p for p in outcome.cluster.pods_on(node) if p.leaving]:
                    handlers.remove_pod(leaving.uid)
                self._refusals[pod.uid] += 1
                if self._refusals[pod.uid] == _MOST_FUTILE_ATTEMPTS:
                    self._leave_pending(pod, message)
                    handlers.remove_pod(pod.uid)


def why_untried(entry: QueuedPod) -> str:
    for plugin in entry.rejectors if entry.state == "gated" else ():
        if refusal := entry.profile.call("preEnqueue", plugin, plugin.pre_enqueue, entry.pod):
            return refusal.message
    return "waiting for a plugin's permit"
