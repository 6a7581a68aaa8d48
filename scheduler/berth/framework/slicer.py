"""Runs long work in slices, so that other pods are scheduled between them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from greenlet import getcurrent, greenlet

from berth.cache.cluster import ClusterCache
from berth.framework.groups import Groups

_RETURNED = object()


class Slicer:
    """Work gets a greenlet, a stack of its own, so that it can pause deep inside a plugin's call.

    While it is paused its trials are taken back, and the cluster may change in any way.
    """

    def __init__(self, cluster: ClusterCache, groups: Groups, clock: Callable[[], float]) -> None:
        self.seconds = 0.01
        """The length of a slice."""
        self.pauses = 0
        self.seconds_paused = 0.0
        """It grows by the length of each pause of the running work, for stopwatches to subtract."""
        self._cluster = cluster
        self._groups = groups
        self._clock = clock
        self._deadline = math.inf

    def start(self, call: Callable[[], object]) -> greenlet | None:
        """Run it for one slice. Returns what `resume` takes, or None if the call has returned."""
        # A new greenlet costs a tenth of a decision, so each caller's keeps an idle one.
        worker = vars(getcurrent()).pop("idle_worker", None) or greenlet(_serve)
        return self.resume(worker, [call])

    def resume(self, worker: greenlet, *args: object) -> greenlet | None:
        self._deadline = self._clock() + self.seconds
        try:
            if worker.switch(*args) is not _RETURNED:
                return worker
        finally:
            self._deadline = math.inf
        vars(getcurrent())["idle_worker"] = worker
        return None

    def checkpoint(self) -> bool:
        """Pause if the slice is over, and return whether it was. Outside a slice it never is."""
        if is_over := self._deadline != math.inf and self._clock() >= self._deadline:
            self.pause()
        return is_over

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        deadline, self._deadline = self._deadline, math.inf
        try:
            yield
        finally:
            self._deadline = deadline

    def pause(self) -> None:
        began, paused_before = self._clock(), self.seconds_paused
        expendable, self._groups.expendable = self._groups.expendable, None
        try:
            with self._cluster.outside_trials():
                undoing = self._clock() - began
                getcurrent().parent.switch()
        finally:
            self._groups.expendable = expendable
        now = self._clock()
        self.pauses += 1
        self.seconds_paused = paused_before + now - began
        # A large trial is slow to take back and make again, and the work must still get on.
        self._deadline = max(self._deadline, now + 2 * undoing)


def _serve(calls: list[Callable[[], object]]) -> None:
    """It keeps no call, since nothing that an idle greenlet refers to can be collected."""
    while True:
        calls.pop()()
        calls = getcurrent().parent.switch(_RETURNED)
