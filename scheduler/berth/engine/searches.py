"""Attempts that outlast a slice, whose turn it is among them, and the room that they claim."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from greenlet import GreenletExit, greenlet

from berth.cache.holds import Hold
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.queue.turns import Rank
from berth.engine.queue.unschedulable import passes
from berth.engine.state import State
from berth.framework.plugin import Plugin, Wakes
from berth.framework.slicer import Slicer
from berth.framework.verdicts import Change
from berth.model.pod import Pod

_MOST_CLAIMANTS = 8


@dataclass(eq=False, slots=True)
class Search:
    """One attempt. Most end within their first slice, and need none of these fields."""

    entry: QueuedPod
    ranks: tuple[Rank, ...]
    """Its queue's, when it began."""
    sort_key: Any
    ahead: list["Search"]
    """Unfinished searches that come earlier in the queue. Their claims bind this one."""
    work: greenlet | None = None
    has_paused: bool = False
    listeners: Sequence[Plugin] = ()
    pods: Sequence[Pod] = ()
    """With `listeners`, what tells whether a change during a pause could have helped."""
    find_claims: Callable[[], list[Hold]] = list
    claims: tuple[int, list[Hold]] = field(default_factory=lambda: (-1, []))
    _representatives: dict[Plugin, list[Pod]] = field(default_factory=dict)

    def precedes(self, other: "Search") -> bool:
        if self.entry.subqueue_key == other.entry.subqueue_key:
            return bool(self.sort_key < other.sort_key)
        return self.ranks < other.ranks

    def listen_for(self, pods: Sequence[Pod]) -> None:
        self.pods, self._representatives = pods, {}

    def representatives(self, plugin: Plugin) -> list[Pod]:
        """One of each set of `pods` that the plugin cannot tell apart."""
        if plugin not in self._representatives:
            self._representatives[plugin] = [*{plugin.likeness(p): p for p in self.pods}.values()]
        return self._representatives[plugin]


class Searches:
    """One search advances at a time, and has half of the scheduler while other pods wait."""

    def __init__(self, state: State, slicer: Slicer, attempt: Callable[[Search], None]) -> None:
        self._state = state
        self._slicer = slicer
        self._attempt = attempt
        self._line: list[Search] = []
        self._paused: list[Search] = []
        """Those of the line that have begun. The others were deferred, and will start afresh."""
        self._turn_at = 0.0
        self._went_last = False
        self._version = 0
        """It changes whenever the cluster does in a way that might move claims."""
        state.listeners.append(self._notice)

    def __bool__(self) -> bool:
        return bool(self._line)

    @property
    def is_due(self) -> bool:
        return bool(self._line) and not self._went_last and self._state.clock() >= self._turn_at

    def begin(self, entry: QueuedPod) -> None:
        """Give a pod that has just left the queue its first slice."""
        self._went_last = False
        search = Search(entry, self._state.queue.subqueues.ranks_of(entry), entry.sort_key, [])
        if self._line:
            # Of two queues that are level, the one that began first keeps its turn.
            earlier = (s for s in self._line if not search.precedes(s) and _is_live(s))
            search.ahead = list(islice(earlier, _MOST_CLAIMANTS))
        if not self._run(search):
            self._line.insert(self._place_in_line(search), search)

    def advance(self) -> None:
        search, began = self._line[0], self._state.clock()
        search.ahead = []
        if not _is_live(search):
            self._stop(search)
        if not _is_live(search) or self._run(search):
            del self._line[0]
        now = self._state.clock()
        self._turn_at, self._went_last = now + (now - began), True

    def pass_turn(self) -> None:
        self._went_last = False

    def stop_all(self) -> None:
        line, self._line = self._line, []
        for search in line:
            self._stop(search)
            if _is_live(search):
                self._state.queue.retry(search.entry, error=False)

    def defer(self) -> None:
        """End the running attempt, to start it afresh once the searches ahead of it have ended."""
        raise GreenletExit

    def claims(self, searches: Iterable[Search]) -> list[Hold]:
        """Call it outside any trial."""
        holds = []
        for search in searches:
            if search.claims[0] != self._version:
                began = self._state.clock()
                with self._slicer.uninterrupted():
                    search.claims = (self._version, search.find_claims())
                # That was the search's time, so other pods are owed as much again.
                self._turn_at += 2 * (self._state.clock() - began)
            holds += search.claims[1]
        return holds

    def announce(self, plugin: Plugin, wakes: Wakes) -> None:
        for search in self._paused:
            if wakes and plugin in search.listeners:
                search.entry.woken |= not callable(wakes) or any(
                    passes(wakes, p) for p in search.representatives(plugin)
                )

    def _run(self, search: Search) -> bool:
        """Returns whether the attempt has ended."""
        entry = search.entry
        entry.state, entry.search = "in flight", search
        if search.work is None:
            entry.woken = False
            search.work = self._slicer.start(partial(self._attempt, search))
        else:
            self._paused.remove(search)
            search.work = self._slicer.resume(search.work)
        if search.work is None:
            self._finish(search)
            return True
        entry.state, search.claims = "searching", (-1, [])
        if search.work and not search.ahead:
            search.has_paused = True
            self._paused.append(search)
        else:
            self._stop(search)
        return False

    def _finish(self, search: Search) -> None:
        entry = search.entry
        if entry.search is search:
            entry.search = None
        entry.searched_in_vain = search.has_paused and entry.state == "unschedulable"
        entry.searched_in_vain &= not self._state.cluster.holds.node_of(entry.pod.uid)
        if entry.woken and entry.state == "unschedulable":
            self._state.queue.wake(entry, "ClusterEvent")

    def _stop(self, search: Search) -> None:
        if search in self._paused:
            self._paused.remove(search)
        if work := search.work:
            work.throw()
        search.work = None

    def _place_in_line(self, search: Search) -> int:
        """By the queue's order. One that failed last time goes last, or it could starve all."""
        place = len(self._line)
        if not search.entry.searched_in_vain:
            while place and search.precedes(self._line[place - 1]):
                place -= 1
        return place

    def _notice(self, change: Change) -> None:
        self._version += bool(self._line) and not (
            change.old is None and isinstance(change.new, Pod)
        )
        for search in self._paused:
            for plugin in () if search.entry.woken else search.listeners:
                try:
                    self.announce(plugin, plugin.wakes(change))
                except Exception:
                    self.announce(plugin, True)


def _is_live(search: Search) -> bool:
    """False once its pod has been deleted, bound or sent back to the queue."""
    return search.entry.state == "searching" and search.entry.search is search
