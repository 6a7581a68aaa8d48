"""Writes that can wait: merged by key, bounded, and retried."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from berth.kube.backoff import Backoff
from berth.kube.errors import ApiError, NotLeadingError

log = logging.getLogger(__name__)

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """Sends items oldest first, and never two with the same key at once.

    `merge(older, newer)` combines two that wait under one key. Past `limit` the oldest is dropped.
    """

    def __init__(
        self,
        send: Callable[[Item], Awaitable[None]],
        merge: Callable[[Item, Item], Item],
        workers: int,
        limit: int,
    ) -> None:
        self._send = send
        self._merge = merge
        self._workers = workers
        self._limit = limit
        self._waiting: OrderedDict[Hashable, Item] = OrderedDict()
        self._sending: set[Hashable] = set()
        self._cancelled: set[Hashable] = set()
        self._work = asyncio.Event()
        self.idle = asyncio.Event()
        self.idle.set()

    def add(self, key: Hashable, item: Item) -> None:
        older = self._waiting.get(key)
        self._waiting[key] = item if older is None else self._merge(older, item)
        if len(self._waiting) > self._limit:
            self._waiting.popitem(last=False)
            log.warning("The API server is behind: dropping old writes", extra={"topic": "drop"})
        self.idle.clear()
        self._work.set()

    def discard(self, key: Hashable) -> None:
        self._waiting.pop(key, None)
        if key in self._sending:
            self._cancelled.add(key)

    def retain(self, is_wanted: Callable[[Item], bool]) -> None:
        """Drop the other items that wait."""
        for key in [key for key, item in self._waiting.items() if not is_wanted(item)]:
            del self._waiting[key]

    async def run(self) -> None:
        await asyncio.gather(*(self._serve() for _ in range(self._workers)))

    async def _serve(self) -> None:
        backoff = Backoff()
        while True:
            key = next((key for key in self._waiting if key not in self._sending), None)
            if key is None:
                if not self._sending:
                    self.idle.set()
                self._work.clear()
                await self._work.wait()
            elif (error := await self._attempt(key)) is not None:
                await backoff.wait(error.retry_after)
            else:
                backoff.reset()

    async def _attempt(self, key: Hashable) -> ApiError | None:
        """Send one item. Return the error if it has to be sent again."""
        item = self._waiting.pop(key)
        self._sending.add(key)
        try:
            await self._send(item)
        except NotLeadingError:
            pass
        except ApiError as error:
            error.report(log)
            if error.transient and key not in self._cancelled:
                newer = self._waiting.pop(key, None)
                self.add(key, item if newer is None else self._merge(item, newer))
                return error
        finally:
            self._sending.discard(key)
            self._cancelled.discard(key)
        return None
