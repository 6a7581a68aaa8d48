"""What the engine's parts share: the cache, the queue, and the instructions not yet taken."""

import math
from collections.abc import Callable

from berth.cache.cluster import ClusterCache
from berth.cache.holds import HoldReason
from berth.engine.instructions import Instruction, Report
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.framework.context import Clock
from berth.framework.queues import QueuePolicy
from berth.framework.settings import Settings
from berth.framework.verdicts import SCHEDULER_ERROR, Change
from berth.model.kinds import PODS
from berth.model.pod import Pod


class State:
    """Changes made through it wake the pods that they could help."""

    def __init__(
        self,
        settings: Settings,
        cluster: ClusterCache,
        policy: QueuePolicy,
        clock: Clock,
        explains: bool,
    ) -> None:
        self.explains = explains
        """False if nobody reads the messages, so that no attempt is made just to update one."""
        self.policy = policy
        self.settings = settings
        self.cluster = cluster
        self.clock = clock
        self.queue = SchedulingQueue(settings, policy, clock, self.fail, explains)
        self.outbox: list[Instruction] = []
        self.changes = 0
        """Counts the changes to the cache, other than those of trials."""
        self.listeners: list[Callable[[Change], None]] = []

    def notify(self, change: Change) -> None:
        self.changes += 1
        self.queue.subqueues.notify(change)
        for listener in self.listeners:
            listener(change)

    def place(self, pod: Pod) -> Pod | None:
        """Returns the version of the pod that was on the same node, if any."""
        cluster = self.cluster
        if cluster.holds.node_of(pod.uid) != pod.node_name:
            self.release(pod.uid)
        if pod.uid in cluster.pods and cluster.pods[pod.uid].node_name != pod.node_name:
            self.unplace(pod.uid)
        old = cluster.place(pod)
        self.notify(Change(PODS, old, pod))
        return old

    def unplace(self, uid: str) -> None:
        if old := self.cluster.remove(uid):
            self.notify(Change(PODS, old, None))

    def hold(
        self, pod: Pod, node_name: str, reason: HoldReason = "nomination", owner: str = ""
    ) -> None:
        """Hold room for the pod on a node, or nowhere if `node_name` is empty."""
        if self.cluster.holds.node_of(pod.uid) != node_name:
            self.release(pod.uid)
        if node_name:
            self.changes += 1
            self.cluster.hold(pod, node_name, reason, owner)

    def release(self, uid: str) -> None:
        if old := self.cluster.release(uid):
            self.notify(Change(PODS, old, None))

    def nominees_on(self, node_name: str) -> list[QueuedPod]:
        entries, uids = self.queue.entries, (h.pod.uid for h in self.cluster.holds_on(node_name))
        return [entries[uid] for uid in uids if uid in entries]

    def wake_nominees(self, node_name: str) -> None:
        """Have them check that the room they wait for is still coming."""
        for nominee in self.nominees_on(node_name):
            self.queue.wake(nominee, "NominatedNodeChange")

    def wake_nominees_in(self, namespace: str, below_priority: float = math.inf) -> None:
        """A pod that is placed elsewhere can still take the quota that they were counting on."""
        for priority, uids in list(self.cluster.holds.nominees.get(namespace, {}).items()):
            for uid in list(uids) if priority < below_priority else ():
                if entry := self.queue.entries.get(uid):
                    self.queue.wake(entry, "NominatedNodeChange")

    def report(self, entry: QueuedPod, reason: str, message: str, nominated_node: str = "") -> None:
        entry.follows_status, entry.reported = False, (reason, message, nominated_node)
        self.hold(entry.pod, nominated_node)
        self.outbox.append(
            Report(entry.pod, reason, message, nominated_node, entry.attempt_started)
        )

    def fail(self, entry: QueuedPod, message: str) -> None:
        """End an attempt in an error. The pod is tried again after its whole backoff."""
        self.report(entry, SCHEDULER_ERROR, message)
        self.queue.retry(entry, error=True)
