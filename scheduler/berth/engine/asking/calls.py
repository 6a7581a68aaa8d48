"""The calls in flight to each async plugin, and the line of attempts that wait to make one."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from berth.engine.backfill.reservations import is_holder_uid
from berth.engine.instructions import Ask
from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.answers import Answers
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Change
from berth.model.kinds import PODS

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class PausedAttempt:
    entry: QueuedPod
    answers: dict[str, Answers] = field(default_factory=dict)
    """By UID, for its pod or its gang's members."""
    members: Collection[str] = ()
    """The UIDs of the pods that it has assumed."""
    error: str = ""
    """Why the last call failed."""
    woken: bool = False
    """Whether something has happened since its first call that could change an answer."""
    rounds: int = 0
    """How often it has had to start over."""
    is_under_way: bool = False
    """Whether it has had an answer in this round. It then goes before those that have not."""


class Calls:
    """Plugins go by name, since each profile has its own instance of an extender."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._in_flight: dict[Ask, PausedAttempt | None] = {}
        self._turns: dict[PausedAttempt, str] = {}
        """Those that have left a line. Their call is kept for them, however long they take."""
        self._counts: Counter[str] = Counter()
        """Of the calls in flight and the turns."""
        self._limits: dict[str, int] = {}
        self._lines: dict[str, dict[Hashable, Heap[PausedAttempt]]] = {}
        """By plugin, and then by subqueue, since the order of queues changes while pods wait."""
        self._cancellations: dict[str, deque[Ask]] = {}
        self._ready: deque[PausedAttempt] = deque()
        self._asked: dict[PausedAttempt, set[Plugin]] = defaultdict(set)
        self._line_went_last = False
        state.listeners.append(self._notice)

    @property
    def has_work(self) -> bool:
        return bool(self._ready) or any(map(self._has_room, (*self._lines, *self._cancellations)))

    def is_open(self, plugin: Plugin, attempt: PausedAttempt) -> bool:
        """Whether the attempt may call the plugin now."""
        self._limits[name := plugin.name] = plugin.concurrent_calls
        has_turn = self._turns.get(attempt) == name
        if name in self._cancellations or not (has_turn or self._has_room(name)):
            return False
        return has_turn or attempt.is_under_way or name not in self._lines

    def send(self, ask: Ask, attempt: PausedAttempt) -> None:
        self._end_turn(attempt)
        self._asked[attempt].add(ask.plugin)
        self._send(ask, attempt)

    def wait(self, plugin: Plugin, attempt: PausedAttempt) -> None:
        """Within a priority they go by arrival, or old pods' retries could keep new ones out."""
        self._end_turn(attempt)
        entry, lines = attempt.entry, self._lines.setdefault(plugin.name, defaultdict(Heap))
        lines[None if attempt.is_under_way else entry.subqueue_key].push(
            attempt, -entry.pod.priority
        )

    def cancel_booking(self, ask: Ask) -> None:
        """It goes before every other call, so that it cannot cancel the pod's next booking."""
        self._cancellations.setdefault(ask.plugin.name, deque()).append(ask)

    def answered(self, ask: Ask, error: str) -> None:
        self._counts[ask.plugin.name] -= 1
        if (attempt := self._in_flight.pop(ask)) is not None:
            attempt.error, attempt.is_under_way = error, True
            self.resume(attempt)
        elif error:
            log.warning("A booking may be left over: %s", error, extra={"topic": ask.plugin})

    def resume(self, attempt: PausedAttempt) -> None:
        self._ready.append(attempt)

    def forget(self, attempt: PausedAttempt) -> None:
        self._end_turn(attempt)
        self._asked.pop(attempt, None)

    def pop(self) -> PausedAttempt | None:
        """The next to go on. Lines get every other turn, so that they hold up no other pod."""
        went_last, self._line_went_last = self._line_went_last, False
        if self._ready:
            return self._ready.popleft()
        for name in list(filter(self._has_room, self._cancellations)):
            self._send(self._cancellations[name].popleft(), None)
            if not self._cancellations[name]:
                del self._cancellations[name]
        if went_last or (name := next(filter(self._has_room, self._lines), "")) == "":
            return None
        attempt, self._line_went_last = self._first_in_line(name), True
        self._turns[attempt] = name
        self._counts[name] += 1
        return attempt

    def announce(self, plugin: Plugin) -> None:
        for attempt, plugins in self._asked.items():
            attempt.woken |= plugin in plugins

    def _send(self, ask: Ask, attempt: PausedAttempt | None) -> None:
        self._in_flight[ask] = attempt
        self._counts[ask.plugin.name] += 1
        self._state.outbox.append(ask)

    def _end_turn(self, attempt: PausedAttempt) -> None:
        if name := self._turns.pop(attempt, ""):
            self._counts[name] -= 1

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
        uid = (change.new or change.old).uid if self._asked and change.kind is PODS else ""
        if not self._asked or is_holder_uid(uid):
            return
        wakes: dict[Plugin, bool] = {}
        for attempt, plugins in self._asked.items():
            # What it does itself, such as evicting or assuming, is no news to it.
            is_own = (
                uid in attempt.members if attempt.members else attempt.entry.state != "searching"
            )
            for plugin in () if attempt.woken or is_own else plugins:
                if plugin not in wakes:
                    wakes[plugin] = _wakes_any(plugin, change)
                attempt.woken |= wakes[plugin]


def _wakes_any(plugin: Plugin, change: Change) -> bool:
    try:
        return bool(plugin.wakes(change))
    except Exception:
        return True
