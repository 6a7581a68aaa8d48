"""The calls in flight to each async plugin, and the line of attempts that wait to make one."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from berth.engine.backfill.reservations import is_holder_uid
from berth.engine.instructions import Ask
from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.answers import Answers
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Change


@dataclass(eq=False, slots=True)
class PausedAttempt:
    entry: QueuedPod
    answers: dict[str, Answers] = field(default_factory=dict)
    """By UID, for its pod or its gang's members."""
    error: str = ""
    """Why the last call failed."""
    woken: bool = False
    """Whether something has happened since it paused that could change an answer."""
    rounds: int = 0
    """How often it has had to start over."""


class Calls:
    """Plugins go by name, since each profile has its own instance of an extender."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._in_flight: dict[Ask, PausedAttempt] = {}
        self._counts: Counter[str] = Counter()
        self._limits: dict[str, int] = {}
        self._lines: dict[str, dict[Hashable, Heap[PausedAttempt]]] = {}
        """By plugin, and then by subqueue, since the order of queues changes while pods wait."""
        self._ready: deque[PausedAttempt] = deque()
        self._has_turn: PausedAttempt | None = None
        self._line_went_last = False
        state.listeners.append(self._notice)

    @property
    def has_work(self) -> bool:
        return bool(self._ready) or any(map(self._has_room, self._lines))

    def is_open(self, plugin: Plugin, attempt: PausedAttempt) -> bool:
        """Whether the attempt may call the plugin now."""
        self._limits[plugin.name] = plugin.concurrent_calls
        is_next = attempt is self._has_turn or plugin.name not in self._lines
        return is_next and self._has_room(plugin.name)

    def send(self, ask: Ask, attempt: PausedAttempt) -> None:
        self._in_flight[ask] = attempt
        self._counts[ask.plugin.name] += 1
        self._state.outbox.append(ask)

    def wait(self, plugin: Plugin, attempt: PausedAttempt, *, is_under_way: bool) -> None:
        """Within a priority they go by arrival, or old pods' retries could keep new ones out."""
        entry, lines = attempt.entry, self._lines.setdefault(plugin.name, defaultdict(Heap))
        lines[None if is_under_way else entry.subqueue_key].push(attempt, -entry.pod.priority)

    def answered(self, ask: Ask, error: str) -> None:
        attempt = self._in_flight.pop(ask)
        self._counts[ask.plugin.name] -= 1
        attempt.error = error
        self.resume(attempt)

    def resume(self, attempt: PausedAttempt) -> None:
        self._ready.append(attempt)

    def pop(self) -> PausedAttempt | None:
        """The next to go on. Lines get every other turn, so that they hold up no other pod."""
        went_last, self._line_went_last, self._has_turn = self._line_went_last, False, None
        if self._ready:
            self._has_turn = self._ready.popleft()
        elif not went_last and (name := next(filter(self._has_room, self._lines), None)):
            self._has_turn, self._line_went_last = self._first_in_line(name), True
        return self._has_turn

    def announce(self, plugin: Plugin) -> None:
        for ask, attempt in self._in_flight.items():
            attempt.woken |= ask.plugin is plugin

    def _has_room(self, name: str) -> bool:
        return self._counts[name] < self._limits[name]

    def _first_in_line(self, name: str) -> PausedAttempt:
        lines, ranks_of = self._lines.pop(name), self._state.queue.subqueues.ranks_of
        key = None if None in lines else min(lines, key=lambda k: ranks_of(lines[k].first().entry))
        line = lines.pop(key)
        line.discard(first := line.first())
        # Both go to the back, so that queues which are level take turns, and so do plugins.
        if line:
            lines[key] = line
        if lines:
            self._lines[name] = lines
        return first

    def _notice(self, change: Change) -> None:
        if not self._in_flight or (change.vacated_node and is_holder_uid(change.old.uid)):
            return
        for plugin in {ask.plugin for ask, each in self._in_flight.items() if not each.woken}:
            try:
                if plugin.wakes(change):
                    self.announce(plugin)
            except Exception:
                self.announce(plugin)
