"""All that the histories know of the engine's insides."""

from typing import NamedTuple
from unittest import mock

from tests.support.device_clusters import GPUS
from tests.support.quotas import GPU


class Hold(NamedTuple):
    node: str
    team: str
    pod_name: str
    reserved_for: str
    """The name of a gang or a waiting pod. Empty if the room is a nominee's."""
    priority: int
    cpu: int
    gpus: int


def without_safety_retry():
    """Trying every pod each five minutes would hide a missed wake-up."""
    return mock.patch("berth.engine.queue.scheduling_queue._OVERDUE_SECONDS", 1e9)


def retry(harness, pod_names):
    """What the safety retry would do."""
    queue = harness.scheduler.queue
    for entry in list(queue.entries.values()):
        if entry.pod.name in pod_names:
            queue.wake(entry, "UnschedulableTimeout")


def queued(harness):
    """The names of the pods that something will bring up again."""
    entries = harness.scheduler.queue.entries.values()
    return {entry.pod.name for entry in entries if entry.state != "in flight"}


def holds(harness):
    return [
        Hold(
            pod.node_name,
            pod.namespace,
            pod.name,
            "" if reason == "nomination" else owner.partition("/")[2],
            pod.priority,
            pod.requests.get("cpu", 0) // 1000,
            pod.requests.get(GPU, 0) + pod.requests.get(GPUS, 0) // 1000,
        )
        for pod, reason, owner in harness.cluster.holds.by_uid.values()
    ]


async def pre_bind(scheduler, order, api):
    """Returns whether the binding may go ahead."""
    for plugin in order.profile.at["preBind"]:
        await plugin.pre_bind(order.pod, order.node_name, api)
    await api.until(
        lambda: not scheduler.is_current(order) or scheduler.may_bind(order.pod) is not None, None
    )
    return scheduler.is_current(order)


async def clean_up(scheduler, report, api):
    for plugin in scheduler.profiles[report.pod.scheduler_name].at["cleanUp"]:
        if report.pod.uid not in scheduler.cluster.pods:
            await plugin.clean_up(report.pod, report.reason, api)


def is_release(order):
    """Whether an Evict frees the rest of a gang that cannot run, and makes room for no pod."""
    return order.preemptor is None
