"""The waiting jobs, in the order in which they have their turns."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.queue.turns import Key, Turns
from berth.engine.scheduler import Scheduler
from berth.model.pod import workload_key
from berth.planning.forecast.copy import EngineCopy, Moment, Pause, is_too_large


@dataclass(eq=False, slots=True)
class PendingJob:
    """A gang, the waiting pods of one owner, or a bare pod."""

    name: str
    """As namespace/name."""
    key: Key
    """Its priority against other queues and its queue's path, or empty if it is in none."""
    is_gang: bool
    entries: list[QueuedPod] = field(default_factory=list)
    order: tuple[bool, bool, object] = (True, True, ())
    """Within its queue."""
    created: float = 0.0
    is_reserved: bool = False

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(map(str, self.key[1:]))


def pending_jobs(engine: Scheduler, pause: Pause | None = None) -> list[PendingJob]:
    """As if each started in its turn, and so raised its queue's use. The reserved job leads."""
    lines: dict[Key, Heap[PendingJob]] = defaultdict(Heap)
    ordered, reserved = [], []
    for job in _jobs(engine, pause):
        if pause:
            pause()
        lines[job.key].push(job, job.order)
        reserved += [job] if job.is_reserved and job.key else []
    unqueued = lines.pop((), Heap())
    while unqueued:
        ordered.append(_pop(unqueued, pause))
    copy = None
    if len(lines) > 1 and not is_too_large(engine):
        copy = EngineCopy(Moment(engine), pause)
    turns = Turns((copy or engine).queues.rank)
    for key, line in lines.items():
        if pause:
            pause()
        turns.add(key, line.first().created)
    reserved.sort(key=lambda job: job.key[0])
    while lines:
        key = turns.first()
        if reserved and reserved[-1].key[0] == key[0]:
            key = reserved.pop().key
        ordered.append(job := _pop(lines[key], pause))
        turns.discard(key)
        if copy:
            copy.count_as_started(entry.pod for entry in job.entries)
            turns.outdate(job.path)
        if lines[key]:
            turns.add(key, lines[key].first().created)
        else:
            del lines[key]
    if copy:
        copy.discard()
    return ordered


def _pop(line: Heap[PendingJob], pause: Pause | None) -> PendingJob:
    if pause:
        pause()
    line.discard(job := line.first())
    return job


def _jobs(engine: Scheduler, pause: Pause | None) -> Iterator[PendingJob]:
    jobs: dict[Hashable, PendingJob] = {}
    for entry in list(engine.pending):
        if pause:
            pause()
        if (pod := entry.pod).uid in engine.cluster.pods:
            continue
        group, owner = engine.groups.by_member.get(pod.uid), workload_key(pod)
        name = group.name if group else "/".join(owner[1:]) if owner else pod.key
        queue = engine.queues.of(pod)
        key: Key = (queue.priority, *queue.path) if queue.path else ()
        is_reserved = any(map(engine.reservations.is_holder, (pod.uid, name if group else "")))
        order = (not (key and is_reserved), not entry.sort_key, entry.sort_key)
        job = jobs.setdefault((group or owner or pod.uid, key), PendingJob(name, key, bool(group)))
        job.order = min(job.order, order) if job.entries else order
        job.created = min(job.created or entry.arrival[0], entry.arrival[0])
        job.is_reserved |= is_reserved
        job.entries.append(entry)
    yield from jobs.values()
