"""What plugins ask of the engine from outside an attempt."""

import logging
from collections import deque
from collections.abc import Callable

from berth.engine.queue.heap import Heap
from berth.framework.context import Clock
from berth.framework.plugin import Plugin

log = logging.getLogger(__name__)


class Callbacks:
    def __init__(self, clock: Clock, announce: Callable[[Plugin], None]) -> None:
        self.on_post: Callable[[], object] = lambda: None
        self._clock = clock
        self._announce = announce
        self._callbacks: deque[Callable[[], object]] = deque()
        self._alarms: Heap[tuple[Plugin, int]] = Heap()

    def __bool__(self) -> bool:
        return bool(self._callbacks)

    def post(self, callback: Callable[[], object]) -> None:
        """The one method of the engine that any thread may call."""
        self._callbacks.append(callback)
        self.on_post()

    def wake(self, plugin: Plugin, after: float) -> None:
        if after <= 0:
            self._announce(plugin)
        else:
            # A filter asks once for every pod. Whole seconds make those requests one alarm.
            second = int(self._clock() + after) + 1
            self._alarms.push((plugin, second), second)

    def deliver(self) -> None:
        for _ in range(len(self._callbacks)):
            try:
                self._callbacks.popleft()()
            except Exception:
                log.exception("A plugin's callback failed")
        while self._alarms and self._alarms.due(self._clock()):
            plugin, _ = alarm = self._alarms.first()
            self._alarms.discard(alarm)
            self._announce(plugin)

    def next_due(self) -> float | None:
        if self._callbacks:
            return self._clock()
        return self._alarms.first_key() if self._alarms else None
