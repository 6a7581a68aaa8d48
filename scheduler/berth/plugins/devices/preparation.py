"""Among many devices, a new spec is slow at first. It is prepared while other pods go on."""

from collections.abc import Callable, Hashable

from berth import Context
from berth.plugins.devices.feasibility import Feasibility

_SLICE_SECONDS = 0.004
_REMEMBERED = 4096


class Preparation:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unfinished: dict[Hashable, Feasibility] = {}
        self._finished: set[Hashable] = set()
        """A spec waits only once, even if others have since pushed its results out of a cache."""

    def is_done(self, key: Hashable, find: Callable[[], Feasibility]) -> bool:
        """If not, the plugin's pods are woken once it is. It always is where the clock stands."""
        if key in self._finished or key in self._unfinished:
            return key in self._finished
        feasibility = find()
        if not self._unfinished:
            if self._advance(feasibility):
                return True
            self._context.post(self._resume)
        elif feasibility.is_prepared():
            return True
        self._unfinished[key] = feasibility
        return False

    def _advance(self, feasibility: Feasibility) -> bool:
        until = self._context.clock() + _SLICE_SECONDS
        while not feasibility.is_prepared():
            if self._context.clock() > until:
                return False
            feasibility.prepare()
        return True

    def _resume(self) -> None:
        """They take turns, so that a costly one holds up no other."""
        feasibility = self._unfinished.pop(key := next(iter(self._unfinished)))
        try:
            if self._advance(feasibility):
                if len(self._finished) >= _REMEMBERED:
                    self._finished.clear()
                self._finished.add(key)
                self._context.wake()
            else:
                self._unfinished[key] = feasibility
        finally:
            if self._unfinished:
                self._context.post(self._resume)
