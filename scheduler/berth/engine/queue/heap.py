"""A priority queue whose items can be moved or taken out."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_tickets = count()


class Heap(Generic[T]):
    """Items with equal keys leave in the order they came."""

    __slots__ = ("_heap", "_ticket_of")

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, T]] = []
        self._ticket_of: dict[T, int] = {}

    def __len__(self) -> int:
        return len(self._ticket_of)

    def __contains__(self, item: T) -> bool:
        return item in self._ticket_of

    def __iter__(self) -> Iterator[T]:
        return iter(self._ticket_of)

    def push(self, item: T, key: Any) -> None:
        ticket = self._ticket_of[item] = next(_tickets)
        heapq.heappush(self._heap, (key, ticket, item))
        self._tidy()

    def discard(self, item: T) -> None:
        if self._ticket_of.pop(item, None) is not None:
            self._tidy()

    def first(self) -> T:
        return self._heap[0][2]

    def first_key(self) -> Any:
        return self._heap[0][0]

    def due(self, now: float) -> bool:
        """For a heap keyed by time."""
        return bool(self._heap) and self._heap[0][0] <= now

    def _tidy(self) -> None:
        """Replaced slots stay in place until they reach the top or outnumber the rest."""
        heap, ticket_of = self._heap, self._ticket_of
        while heap and ticket_of.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        if len(heap) > 2 * len(ticket_of) + 16:
            heap[:] = [slot for slot in heap if ticket_of.get(slot[2]) == slot[1]]
            heapq.heapify(heap)
