"""A sparse column of counts."""

from array import array

import numpy as np

from berth.cache.arrays import Ints

NO_ROW = -1
"""For something that is on no node. It counts only towards the total."""


class NodeCounts:
    """Counts by row. Memory and reading time follow the rows in use, not the cluster's size."""

    __slots__ = ("_counts", "_rows", "_slots", "total")

    def __init__(self) -> None:
        self.total = 0
        self._slots: dict[int, int] = {}
        self._rows = array("q")
        self._counts = array("q")

    def __bool__(self) -> bool:
        return bool(self._slots)

    def __getitem__(self, row: int) -> int:
        slot = self._slots.get(row)
        return 0 if slot is None else self._counts[slot]

    def add(self, row: int, amount: int) -> None:
        self.total += amount
        slot = self._slots.get(row)
        if slot is None:
            if amount and row != NO_ROW:
                self._slots[row] = len(self._rows)
                self._rows.append(row)
                self._counts.append(amount)
            return
        self._counts[slot] += amount
        if not self._counts[slot]:
            self._rows[slot], self._counts[slot] = self._rows[-1], self._counts[-1]
            self._slots[self._rows[slot]] = slot
            del self._slots[row], self._rows[-1], self._counts[-1]

    @property
    def rows(self) -> Ints:
        return np.array(self._rows, dtype=np.int64)

    @property
    def counts(self) -> Ints:
        """In the order of `rows`."""
        return np.array(self._counts, dtype=np.int64)

    def column(self, length: int) -> Ints:
        column = np.zeros(length, dtype=np.int64)
        column[self.rows] = self.counts
        return column
