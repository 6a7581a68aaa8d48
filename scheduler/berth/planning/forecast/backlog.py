"""The waiting pods of a forecast. Only the front of each queue is worth having in the copy."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator

from berth.engine.queue.queued_pod import QueuedPod
from berth.planning.forecast.copy import Moment, Pause

_MOST_AT_FIRST = 3_000
_LEAST_OF_A_QUEUE = 3

_Job = list[QueuedPod]
"""A gang's members, or one pod."""


class WaitingLines:
    """Each pod that starts brings up more of its queue."""

    def __init__(
        self, moment: Moment, awaited: Collection[str], most_starts: int, pause: Pause | None
    ) -> None:
        self.front: list[QueuedPod] = []
        self._lines: dict[Hashable, deque[_Job]] = defaultdict(deque)
        self._line_of: dict[str, Hashable] = {}
        self._owed: dict[Hashable, int] = {}
        jobs: dict[Hashable, _Job] = {}
        for entry in moment.waiting:
            if pause:
                pause()
            key = moment.engine.groups.by_member.get(entry.pod.uid) or entry
            if key not in jobs:
                self._lines[entry.subqueue_key, entry.pod.priority].append(jobs.setdefault(key, []))
            jobs[key].append(entry)
        self.width = len(self._lines)
        """How many lines there are, by queue and priority."""
        depth = max(min(most_starts, _MOST_AT_FIRST // (self.width or 1)), _LEAST_OF_A_QUEUE)
        for name, line in self._lines.items():
            if pause:
                pause()
            self.front += self._bring_up(name, depth)
            # The few jobs of a replay's forecast may be able to backfill from far behind.
            for job in list(line) if len(awaited) < most_starts else ():
                if job[0].pod.uid in awaited:
                    line.remove(job)
                    self.front += job

    def __iter__(self) -> Iterator[QueuedPod]:
        """Those that have not been brought up."""
        return (entry for line in self._lines.values() for job in line for entry in job)

    def after(self, uid: str) -> list[QueuedPod]:
        """Those to add now that this pod has started."""
        return self._bring_up(self._line_of[uid], 1) if uid in self._line_of else []

    def _bring_up(self, key: Hashable, count: int) -> list[QueuedPod]:
        line, entries = self._lines[key], []
        self._owed[key] = self._owed.get(key, 0) + count
        while line and self._owed[key] > 0:
            entries += (job := line.popleft())
            self._owed[key] -= len(job)
        self._line_of |= {entry.pod.uid: key for entry in entries}
        return entries
