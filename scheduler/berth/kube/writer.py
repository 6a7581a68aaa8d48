"""Sends writes in order of urgency, and refuses those decided in an earlier term as leader."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from enum import IntEnum
from typing import Any

from berth.kube.client import ApiClient
from berth.kube.errors import NotLeadingError
from berth.kube.handover import OwnWrites
from berth.model.meta import Kind

MOST_IN_FLIGHT = 32


class Rank(IntEnum):
    BINDING = 0
    """Also what a binding waits for: evictions and volume writes."""
    STATUS = 1
    EVENT = 2


# Weighted round robin, so no rank starves. An idle rank's turn goes to the most urgent one waiting.
_TURNS = (*[Rank.BINDING] * 7, Rank.STATUS, *[Rank.BINDING] * 6, Rank.STATUS, Rank.EVENT)


class Writer:
    """Caps the writes in flight and, if `qps` is positive, their rate.

    `term` gives the number of the current term of leadership, or 0 when not leading.
    """

    def __init__(
        self, client: ApiClient, term: Callable[[], int], qps: float = 0.0, burst: int = 1
    ) -> None:
        self.client = client
        self.term = term
        self.written = OwnWrites()
        """Without events, or bindings, whose replies have no version."""
        self.events_need_term = True
        self._free = MOST_IN_FLIGHT
        self._bucket = _TokenBucket(qps, burst) if qps > 0 else None
        self._waiting: tuple[deque[asyncio.Future[None]], ...] = tuple(deque() for _ in Rank)
        self._turn = 0
        self._refill: asyncio.TimerHandle | None = None

    def require(self, term: int) -> None:
        if not term or self.term() != term:
            raise NotLeadingError

    def waiting(self, rank: Rank) -> int:
        return len(self._waiting[rank])

    async def send(
        self,
        rank: Rank,
        term: int,
        verb: str,
        kind: Kind[Any],
        namespace: str,
        name: str,
        body: object,
        *,
        subresource: str = "",
        guard: Callable[[], None] | None = None,
    ) -> bytes:
        """Wait for a place, then write. Raises NotLeadingError if `term` is over by then."""

        def check() -> None:
            if rank is not Rank.EVENT or self.events_need_term:
                self.require(term)
            if guard is not None:
                guard()

        if self._free and self._bucket is None:
            self._free -= 1
        else:
            await self._wait_for_place(rank)
        noted = rank is not Rank.EVENT and subresource != "binding"
        try:
            with self.written.doubting_failures(kind) if noted else nullcontext():
                reply = await self.client.write(
                    verb, kind, namespace, name, body, subresource=subresource, guard=check
                )
        finally:
            self._release()
        if noted:
            self.written.note(kind, reply)
        return reply

    async def _wait_for_place(self, rank: Rank) -> None:
        place = asyncio.get_running_loop().create_future()
        self._waiting[rank].append(place)
        self._admit()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self._release()
            raise

    def _release(self) -> None:
        self._free += 1
        self._admit()

    def _admit(self) -> None:
        while self._free and self._refill is None and any(self._waiting):
            if self._bucket is not None and (pause := self._bucket.take()):
                self._refill = asyncio.get_running_loop().call_later(pause, self._refilled)
                return
            self._turn = (self._turn + 1) % len(_TURNS)
            queue = self._waiting[_TURNS[self._turn]] or next(filter(None, self._waiting))
            place = queue.popleft()
            if not place.cancelled():
                self._free -= 1
                place.set_result(None)

    def _refilled(self) -> None:
        self._refill = None
        self._admit()


class _TokenBucket:
    def __init__(self, rate: float, burst: int) -> None:
        self._rate = rate
        self._tokens = self._burst = float(max(burst, 1))
        self._counted_at = time.monotonic()

    def take(self) -> float:
        """Take a token and return 0, or return the seconds until there is one."""
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._counted_at) * self._rate, self._burst)
        self._counted_at = now
        if self._tokens < 1:
            return max((1 - self._tokens) / self._rate, 0.001)
        self._tokens -= 1
        return 0.0
