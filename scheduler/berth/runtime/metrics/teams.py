"""Each queue's use, share and waits, with those of the queues under it. The leader reports them."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import islice
from weakref import WeakSet

from prometheus_client import Metric

from berth.engine.scheduler import Scheduler
from berth.framework.groups import Group
from berth.model.gpus import gpu_classes
from berth.model.kinds import DEVICE_CLASSES
from berth.model.pod import Pod
from berth.model.quotas import MODEL_SIGN
from berth.model.wording import in_units
from berth.plugins.queues.fair_share import QueueFairShare
from berth.plugins.queues.tree import Queue
from berth.runtime.metrics.series import Deferred, Tally, gauge

MOST_QUEUES = 2000
MOST_RESOURCES = 12
_MOST_RESERVATIONS = 50
_WAIT_BOUNDS = (2, 15, 60, 300, 1800, 7200, 28_800, 86_400, math.inf)
_NO_WAITS = Tally((0,) * len(_WAIT_BOUNDS), 0.0)

_Figures = dict[tuple[str, ...], float]


class TeamCollector:
    def __init__(self, scheduler: Scheduler, term: Callable[[], int]) -> None:
        self._scheduler = scheduler
        self._term = term
        policies = (p for each in scheduler.profiles.values() for p in each.at["queuePolicy"])
        self._policy = next((p for p in policies if isinstance(p, QueueFairShare)), None)
        self._waits: dict[str, Tally] = {}
        self._started: WeakSet[Group] = WeakSet()
        self._counted_term = 0
        self._seconds_before: _Figures = {}
        """A standby counts GPU-seconds too, and those were another replica's to report."""

    def bound(self, pod: Pod, now: float) -> None:
        queue = self._policy.teams.queue_of(pod) if self._policy else None
        if queue is None or (created := self._creation_of_job_started_by(pod)) is None:
            return
        # The API server's clock may be ahead of ours.
        at = bisect_left(_WAIT_BOUNDS, wait := max(now - created, 0))
        for name in queue.path:
            counts, total = self._waits.get(name, _NO_WAITS)
            self._waits[name] = Tally(counts[:at] + tuple(n + 1 for n in counts[at:]), total + wait)

    def collect(self) -> Iterator[Metric]:
        if not self._term():
            return
        queues = self._queues()
        yield Deferred.gauge(
            "berth_queue_resource",
            "What a queue uses, its share of the pool, what it deserves and its capability.",
            ["queue", "resource", "type"],
            self._resources(queues),
        )
        yield Deferred.counter(
            "berth_queue_gpu_seconds",
            "GPUs that a queue's pods have held, times the seconds for which they held them.",
            ["queue", "resource", "model"],
            self._gpu_seconds(queues),
        )
        yield from self._waiting(queues)
        yield Deferred.histogram(
            "berth_queue_job_wait_seconds",
            "Time from a job's creation to its start.",
            ["queue"],
            _WAIT_BOUNDS,
            {(name,): self._waits.get(name, _NO_WAITS) for name in queues},
        )
        yield self._reservations()

    def _queues(self) -> dict[str, Queue]:
        """Those to report, the highest in the tree first, each with its history up to date."""
        if self._policy is None or not self._policy.teams.settings:
            self._waits.clear()
            return {}
        self._policy.record_all()
        known = self._policy.teams.tree.queues
        self._waits = {name: waits for name, waits in self._waits.items() if name in known}
        ordered = sorted((len(each.path), name) for name, each in known.items() if each.path)
        return {name: known[name] for _, name in ordered[:MOST_QUEUES]}

    def _resources(self, queues: Mapping[str, Queue]) -> _Figures:
        figures: _Figures = {}
        if not (self._policy and queues):
            return figures
        shares, history = self._policy.shares, self._policy.history.by_queue
        for name, queue in queues.items():
            deserved, capability = queue.settings.deserved, queue.settings.capability
            # What it once used stays, so that its line falls to 0 instead of ending.
            used = {**history[name].seconds, **queue.used}
            plain = [r for r in used if r != "pods" and MODEL_SIGN not in r]
            named = dict.fromkeys(("cpu", "memory", *deserved, *capability, *plain))
            for r in islice(named, MOST_RESOURCES):
                figures[name, r, "used"] = in_units(r, queue.used.get(r, 0))
                figures[name, r, "share"] = in_units(r, shares.of(queue, r))
                if r in deserved:
                    figures[name, r, "deserved"] = in_units(r, deserved[r])
                if r in capability:
                    figures[name, r, "capability"] = in_units(r, capability[r])
        return figures

    def _gpu_seconds(self, queues: Mapping[str, Queue]) -> _Figures:
        figures: _Figures = {}
        history = self._policy.history.by_queue if self._policy else {}
        classes = gpu_classes(self._scheduler.cluster.objects(DEVICE_CLASSES).all())
        for name in queues:
            past = history[name]
            held = {**past.seconds, **past.current}
            for key in [k for k in held if MODEL_SIGN in k or k in classes][:MOST_RESOURCES]:
                resource, _, model = key.partition(MODEL_SIGN)
                figures[name, resource, model] = in_units(resource, past.seconds.get(key, 0.0))
        if self._counted_term != self._term():
            self._counted_term, self._seconds_before = self._term(), figures
        # A queue that was deleted and made again may have begun at 0.
        before = {key: n for key, n in self._seconds_before.items() if figures.get(key, -1) >= n}
        self._seconds_before = before
        return {key: seconds - before.get(key, 0.0) for key, seconds in figures.items()}

    def _waiting(self, queues: Mapping[str, Queue]) -> Iterator[Metric]:
        now, groups = self._scheduler.clock(), self._scheduler.groups.by_member
        created: dict[tuple[int | str, ...], list[float]] = defaultdict(list)
        seen: set[Group] = set()
        for entry in self._scheduler.pending if queues else ():
            if entry.state in ("gated", "in flight"):
                continue
            if (group := groups.get(entry.pod.uid)) is None:
                created[entry.subqueue_key].append(entry.pod.created)
            elif group not in seen:
                seen.add(group)
                if group.missing > 0 or not group.placed_count:
                    created[entry.subqueue_key].append(_creation_of(group))
        jobs, ages = Counter[Hashable](), defaultdict[Hashable, float](float)
        for key, times in created.items():
            age = now - min(times)
            for name in key[1:]:
                jobs[name], ages[name] = jobs[name] + len(times), max(ages[name], age)
        yield Deferred.gauge(
            "berth_queue_waiting_jobs",
            "Jobs that wait in a queue. A gang is one job.",
            ["queue"],
            {(name,): jobs[name] for name in queues},
        )
        yield Deferred.gauge(
            "berth_queue_oldest_waiting_job_age_seconds",
            "Time since the creation of the oldest of them.",
            ["queue"],
            {(name,): ages[name] for name in queues},
        )

    def _reservations(self) -> Metric:
        scheduler, figures = self._scheduler, dict[tuple[str, ...], float]()
        for job in scheduler.reservations.holders[:_MOST_RESERVATIONS]:
            owner = entry.pod.key if (entry := scheduler.queue.entries.get(job.key)) else job.key
            figures[job.queue, owner] = max(job.room.free_at - scheduler.clock(), 0)
        text = "Time until a job's reserved room must be free. Infinite if no limit says."
        return gauge("berth_reservation_remaining_seconds", text, ["queue", "owner"], figures)

    def _creation_of_job_started_by(self, pod: Pod) -> float | None:
        """None for a member of a gang that has started already, perhaps under another leader."""
        if (group := self._scheduler.groups.by_member.get(pod.uid)) is None:
            return pod.created
        if group in self._started:
            return None
        self._started.add(group)
        has_run = any(each.phase != "Pending" for each in group.members.values())
        return None if has_run else _creation_of(group)


def _creation_of(group: Group) -> float:
    return min(pod.created for pod in group.members.values())
