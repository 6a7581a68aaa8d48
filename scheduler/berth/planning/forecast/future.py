"""One run of a copied engine into the future, with no arrivals."""

import math
from collections.abc import Collection, Sequence
from itertools import chain
from operator import attrgetter
from typing import Self

from msgspec.structs import replace

from berth.engine.backfill.terms import latest_end
from berth.engine.queue.queued_pod import QueuedPod
from berth.framework.verdicts import UNSCHEDULABLE
from berth.model.pod import Pod
from berth.model.quotas import QUOTA_EXCEEDED
from berth.planning.forecast.backlog import WaitingLines
from berth.planning.forecast.copy import EngineCopy
from berth.planning.forecast.run_times import Estimates, kind_of
from berth.planning.timeline import Timeline

_MOST_TESTS = 60_000
"""Each time that pods end, the front of every queue is tested for the room."""
_MOST_EXTRAPOLATED = 40
"""For each start that was played."""


def waits_for_room(entry: QueuedPod) -> bool:
    """Not a gated pod, say, or a gang that lacks members."""
    reason = entry.reported[0] if entry.reported else UNSCHEDULABLE
    return entry.state != "gated" and reason in (UNSCHEDULABLE, QUOTA_EXCEEDED)


class Future(Timeline):
    """Pods run for as long as like ones have, or without `estimates` to their limits."""

    def __init__(
        self,
        engine: EngineCopy,
        backlog: WaitingLines,
        estimates: Estimates | None,
        uids: Collection[str],
    ) -> None:
        super().__init__(engine)
        self.began = engine.now
        self.starts: dict[str, float] = {}
        self.first_estimated_end = math.inf
        """A start before it rests on limits alone."""
        self.not_for_room: set[str] = set()
        """The pods that no end of another would help, such as a gated one."""
        self.left: set[str] = set()
        """Those that still waited for room at the end."""
        self.beyond: set[str] = set()
        """Those that the run did not reach."""
        self._estimates = estimates
        self._awaited = set(uids)
        self._copy = engine
        self._backlog = backlog
        self._count = self._most_starts = 0
        self._first_start = math.inf
        for pod in engine.cluster.pods.values():
            self._plan_end(pod)
        engine.add(backlog.front)

    def play(self, most_starts: int) -> Self:
        self._most_starts = most_starts
        self.settle()
        events = _MOST_TESTS // max(self._backlog.width, 1)
        while self._awaited and self._count < most_starts and events > 0:
            if (time := self.next_time()) == math.inf:
                break
            self.move_to(time)
            self.settle()
            events -= 1
        for entry in list(self.engine.pending):
            (self.left if waits_for_room(entry) else self.not_for_room).add(entry.pod.uid)
        if self._awaited and (self._count >= most_starts or not events):
            self._extrapolate()
        else:
            self.beyond = {entry.pod.uid for entry in self._backlog}
        return self

    def started(self, pod: Pod) -> None:
        self._count += 1
        self._first_start = min(self._first_start, self.engine.now)
        if pod.uid in self._awaited:
            self._awaited.remove(pod.uid)
            self.starts[pod.uid] = self.engine.now
        if self._count < self._most_starts:
            self._copy.add(self._backlog.after(pod.uid))
        self._plan_end(pod)

    def evicted(self, victims: Sequence[Pod]) -> None:
        for victim in victims:
            self.ends.push(victim.uid, self.engine.now + victim.time_limits.grace_seconds)

    def ended(self, pod: Pod) -> None:
        self.engine.handlers.set_pod(replace(pod, phase="Succeeded"))

    def _plan_end(self, pod: Pod) -> None:
        engine = self.engine
        end = math.inf if pod.stuck else latest_end(engine.profile_for(pod), pod)
        if self._estimates and not pod.terminating and (kind := kind_of(engine, pod)):
            began = pod.started or engine.now
            if (seconds := self._estimates.seconds(kind, engine.now - began)) is not None:
                end = min(end, began + seconds)
                self.first_estimated_end = min(self.first_estimated_end, end)
        if end < math.inf:
            self.ends.push(pod.uid, end)

    def _extrapolate(self) -> None:
        """The rest start by age, at the pace of those that have."""
        self.beyond, now = self._awaited, self.engine.now
        if now <= self._first_start or self._count < 2:
            return
        seconds_per_pod = (now - self._first_start) / (self._count - 1)
        rest = sorted(chain(self.engine.pending, self._backlog), key=attrgetter("pod.created"))
        for ahead, entry in enumerate(rest[: _MOST_EXTRAPOLATED * self._count], 1):
            self.engine.clock()
            if entry.pod.uid in self._awaited:
                self.starts[entry.pod.uid] = now + math.ceil(ahead * seconds_per_pod)
