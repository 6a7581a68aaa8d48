"""Whom a pod's GPUs are charged to."""

from typing import NamedTuple

from berth.engine.scheduler import Scheduler
from berth.model.gpus import is_named_gpu, models_of
from berth.model.kinds import ELASTIC_QUOTAS, QUEUES
from berth.model.pod import Pod
from berth.model.volcano import DEFAULT_QUEUE

NO_QUEUE = "(no queue)"


class Account(NamedTuple):
    queue: str
    resource: str
    model: str
    """Empty if the node has no label for it, or is gone."""


class Span(NamedTuple):
    """GPUs that were held from one time to another, in seconds since 1970."""

    account: Account
    gpus: int
    start: float
    end: float


def charges(engine: Scheduler, pod: Pod) -> dict[Account, int]:
    """The GPUs of a pod that has or had a node."""
    models = models_of(engine.cluster.node(pod.node_name))
    gpus = {r: n for r, n in pod.requests.items() if r in models or is_named_gpu(r)}
    queue = _queue_of(engine, pod) if gpus else ""
    return {Account(queue, r, models.get(r, "")): n for r, n in gpus.items()}


def _queue_of(engine: Scheduler, pod: Pod) -> str:
    """Where there are queues, `default` is one of them, and other schedulers' pods are in none."""
    if path := engine.queues.of(pod).path:
        return path[-1]
    objects = engine.cluster.objects
    has_queues = objects(QUEUES).all() or objects(ELASTIC_QUOTAS).all()
    return NO_QUEUE if has_queues else DEFAULT_QUEUE
