"""Whom a pod's GPUs are charged to."""

from collections import defaultdict
from typing import NamedTuple

from berth.engine.scheduler import Scheduler
from berth.model.gpus import is_named_gpu, models_of
from berth.model.kinds import ELASTIC_QUOTAS, QUEUES, RESOURCE_CLAIMS
from berth.model.pod import Pod
from berth.model.volcano import DEFAULT_QUEUE
from berth.planning.gpu_devices import GpuDevices

NO_QUEUE = "(no queue)"


class Account(NamedTuple):
    queue: str
    resource: str
    """For the device of a claim, its driver."""
    model: str
    """Empty if no label or attribute gives it, or the node is gone."""


class Span(NamedTuple):
    """GPUs that were held from one time to another, in seconds since 1970."""

    account: Account
    gpus: float
    start: float
    end: float


def charges(engine: Scheduler, devices: GpuDevices, pod: Pod) -> dict[Account, float]:
    """The GPUs of a pod that has or had a node."""
    gpus = _claimed(engine, devices, pod) if pod.resource_claims else {}
    # The claim with no entry serves its extended resources, which must not count twice.
    if not (gpus and any(not each.entry for each in pod.resource_claims)):
        models = models_of(engine.cluster.node(pod.node_name))
        asked = pod.requests.items()
        gpus |= {(r, models.get(r, "")): n for r, n in asked if r in models or is_named_gpu(r)}
    queue = _queue_of(engine, pod) if gpus else ""
    return {Account(queue, *key): amount for key, amount in gpus.items()}


def _claimed(engine: Scheduler, devices: GpuDevices, pod: Pod) -> dict[tuple[str, str], float]:
    """By driver and model. The pods that share a claim share its cost."""
    gpus: dict[tuple[str, str], float] = defaultdict(float)
    for name in {each.name for each in pod.resource_claims}:
        claim = engine.cluster.get(RESOURCE_CLAIMS, name, pod.namespace)
        if claim and any(each.uid == pod.uid for each in claim.status.reserved_for):
            for gpu, share in devices.held_by(claim):
                gpus[gpu.driver, gpu.model] += share / len(claim.status.reserved_for)
    return gpus


def _queue_of(engine: Scheduler, pod: Pod) -> str:
    """Where there are queues, `default` is one of them, and other schedulers' pods are in none."""
    if path := engine.queues.of(pod).path:
        return path[-1]
    objects = engine.cluster.objects
    has_queues = objects(QUEUES).all() or objects(ELASTIC_QUOTAS).all()
    return NO_QUEUE if has_queues else DEFAULT_QUEUE
