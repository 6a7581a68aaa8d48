"""Amounts by resource and row."""

from collections.abc import Iterable

import numpy as np

from berth.cache.arrays import Ints, grown


class ResourceColumns:
    """A column exists only while something counts in it, since resource names come and go."""

    def __init__(self) -> None:
        self.columns: dict[str, Ints] = {}
        self._users: dict[str, int] = {}
        self._length = 0

    def __call__(self, resource: str) -> Ints:
        column = self.columns.get(resource)
        return np.zeros(self._length, dtype=np.int64) if column is None else column

    def add(self, amounts: Iterable[tuple[str, int]], row: int, sign: int) -> None:
        for resource, amount in amounts:
            if users := self._users.get(resource, 0) + sign:
                self._users[resource] = users
                if resource not in self.columns:
                    self.columns[resource] = self(resource)
                self.columns[resource][row] += sign * amount
            else:
                del self._users[resource], self.columns[resource]

    def grow(self, length: int) -> None:
        self._length = length
        self.columns = {name: grown(column, length) for name, column in self.columns.items()}
