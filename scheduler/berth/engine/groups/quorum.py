"""Counts members towards a gang's minimum, and towards the minimum of each role within it."""

import copy
from collections.abc import Iterable
from typing import Self

from berth.framework.groups import Group


class Quorum:
    """Make it before any member is placed in the trial. `extra` pods have no role."""

    def __init__(self, group: Group, extra: int = 0) -> None:
        self._role_of = group.role_of
        self._roles = group.missing_roles
        self._needed = group.missing + extra

    @property
    def short_by(self) -> int:
        return max(self._needed, self._roles.total(), 0)

    def wants(self, uid: str) -> bool:
        """Whether this member would bring the gang nearer to its minimum."""
        return self._needed > self._roles.total() or self._roles[self._role_of.get(uid, "")] > 0

    def add(self, uid: str) -> None:
        self._needed -= 1
        if self._roles[role := self._role_of.get(uid, "")]:
            self._roles[role] -= 1

    def copy(self) -> Self:
        other = copy.copy(self)
        other._roles = self._roles.copy()
        return other

    def first_wanted(self, uids: Iterable[str]) -> list[str]:
        """Add the first members that make up what is missing, and return them."""
        chosen = []
        for uid in uids:
            if self.wants(uid):
                self.add(uid)
                chosen.append(uid)
        return chosen
