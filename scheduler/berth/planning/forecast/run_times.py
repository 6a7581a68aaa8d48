"""How long finished jobs ran, and so how long one that is like them will."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

from berth.engine.backfill.waiting_for_room import LASTING_OWNERS
from berth.engine.scheduler import Scheduler
from berth.model.kinds import JOBS
from berth.model.pod import Pod
from berth.model.quantity import DEVICES_SUFFIX
from berth.model.requests import is_extended
from berth.model.volcano import DEFAULT_QUEUE

MOST_KINDS = 512
RUNS_PER_KIND = 32


class JobKind(NamedTuple):
    """What like jobs have in common."""

    queue: str
    """For a pod that is in none, or in `default`, its namespace and a slash."""
    limit: int
    """Its activeDeadlineSeconds, or 0."""
    devices: int
    """The GPUs and other extended resources of each pod, or else the devices of its claims."""
    pods: int
    """Its gang's minimum."""


def kind_of(engine: Scheduler, pod: Pod) -> JobKind | None:
    """None for the pod of a service, which runs until somebody stops it."""
    owner, limit = pod.owner, pod.time_limits.active_seconds
    if owner is not None and owner.kind in LASTING_OWNERS[0]:
        return None
    if owner is not None and (job := engine.cluster.get(JOBS, owner.name, pod.namespace)):
        limit = limit or (owner.uid == job.metadata.uid and job.spec.active_deadline_seconds)
    path, group = engine.queues.of(pod).path, engine.groups.by_member.get(pod.uid)
    return JobKind(
        path[-1] if path and path[-1] != DEFAULT_QUEUE else f"{pod.namespace}/",
        limit or 0,
        _devices(pod),
        max(group.minimum, 1) if group else 1,
    )


def _devices(pod: Pod) -> int:
    """The same whether a device plugin or a DeviceClass comes to serve the pod."""
    asked = [(r.endswith(DEVICES_SUFFIX), n) for r, n in pod.requests.items() if is_extended(r)]
    named = sum(amount for is_class, amount in asked if not is_class)
    return named or math.ceil(sum(amount for _, amount in asked) / 1000)


class RunTimes:
    """The latest runs of the latest kinds, in seconds."""

    def __init__(self, runs: Iterable[tuple[JobKind, Sequence[int]]] = ()) -> None:
        self.by_kind: dict[JobKind, tuple[int, ...]] = {}
        """The kind that finished last is last."""
        self.count = 0
        """How many runs it has recorded."""
        self._gangs: LRUCache[Hashable, float] = LRUCache(1024)
        for kind, seconds in runs:
            self._add(kind, seconds)

    def record(self, engine: Scheduler, pod: Pod, end: float) -> None:
        """A gang counts once. A pod that was preempted says nothing of how long it needed."""
        if pod.started is None or pod.disruption or (kind := kind_of(engine, pod)) is None:
            return
        # Operators delete the pods of a job that has ended, but a bare pod may have been anything.
        if not (pod.finished or pod.owner or kind.devices or kind.limit or kind.pods > 1):
            return
        if gang := engine.groups.key_of(pod):
            if pod.started <= self._gangs.get(gang, -math.inf):
                return
            self._gangs[gang] = end
        self.count += 1
        self._add(kind, [max(round(end - pod.started), 0)])

    def prepend(self, earlier: "RunTimes") -> None:
        self.by_kind = RunTimes([*earlier.by_kind.items(), *self.by_kind.items()]).by_kind

    def _add(self, kind: JobKind, seconds: Sequence[int]) -> None:
        self.by_kind[kind] = (*self.by_kind.pop(kind, ()), *seconds)[-RUNS_PER_KIND:]
        if len(self.by_kind) > MOST_KINDS:
            del self.by_kind[next(iter(self.by_kind))]


def ended_since(pods: Iterable[Pod], time: float) -> list[tuple[Pod, float]]:
    """The finished pods that a record made at that time does not have, each with its end."""
    recent = ((pod, pod.ended) for pod in pods if pod.ended and pod.ended > time)
    return sorted(recent, key=itemgetter(1))


class Estimates:
    """From the run times as they are when it is made."""

    def __init__(self, run_times: RunTimes) -> None:
        self._runs: dict[Hashable, list[int]] = defaultdict(list)
        for kind, seconds in run_times.by_kind.items():
            for key in _likenesses(kind):
                self._runs[key] += seconds
        self._sorted: dict[Hashable, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def seconds(self, kind: JobKind, so_far: float) -> int | None:
        """The median of the likest runs that lasted longer than this one has."""
        for key in _likenesses(kind):
            if (runs := self._sorted.get(key)) is None:
                runs = self._sorted[key] = sorted(self._runs.get(key, ()))
            if (shorter := bisect_right(runs, so_far)) < len(runs):
                return runs[(shorter + len(runs)) // 2]
        return None


def _likenesses(kind: JobKind) -> tuple[Hashable, ...]:
    """The closest first. A limit says more about a job's length than its size does."""
    return kind, (kind.queue, kind.limit), (kind.queue, kind.devices, kind.pods)
