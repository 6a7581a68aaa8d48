"""A column of interned values, such as one label of every node."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from berth.cache.arrays import Ints, Mask, grown

V = TypeVar("V", bound=Hashable)

MISSING = 0
"""The id of rows that have no value."""


class Categories(Generic[V]):
    """A question is asked once of each distinct value, and the answers are spread by `ids`."""

    def __init__(self, length: int) -> None:
        self.ids: Ints = np.zeros(length, dtype=np.int64)
        self.values: list[V | None] = [None]
        """By id. Unused ids hold None, and no row has them."""
        self._id_of: dict[V, int] = {}
        self._users = [0]
        self._unused: list[int] = []

    def set(self, row: int, value: V | None) -> None:
        old = int(self.ids[row])
        if self.values[old] == value:
            return
        self.ids[row] = MISSING if value is None else self._acquire(value)
        if (old_value := self.values[old]) is not None:
            self._users[old] -= 1
            if not self._users[old]:
                del self._id_of[old_value]
                self.values[old] = None
                self._unused.append(old)

    def grow(self, length: int) -> None:
        self.ids = grown(self.ids, length)

    def among(self, values: Iterable[V]) -> Mask:
        """The rows that have one of `values`."""
        wanted = np.zeros(len(self.values), dtype=np.bool_)
        wanted[[self._id_of[value] for value in values if value in self._id_of]] = True
        return wanted[self.ids]

    def map(self, measure: Callable[[V | None], int]) -> Ints:
        return np.array([measure(value) for value in self.values], dtype=np.int64)[self.ids]

    def sums(self, rows: Ints, amounts: Ints) -> Ints:
        """By id, the sum of the amounts on the rows that have that value."""
        sums = np.zeros(len(self.values), dtype=np.int64)
        np.add.at(sums, self.ids[rows], amounts)
        sums[MISSING] = 0
        return sums

    def _acquire(self, value: V) -> int:
        if value not in self._id_of:
            if not self._unused:
                self._unused.append(len(self.values))
                self.values.append(None)
                self._users.append(0)
            self._id_of[value] = self._unused.pop()
            self.values[self._id_of[value]] = value
        self._users[self._id_of[value]] += 1
        return self._id_of[value]
