"""The record of a trial's changes, from which they can be taken back and made again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Journal = list[Callable[[], object]]
"""What to call, last first, to take some changes back."""


class Restore(partial[Any]):
    """A setter with a key and its earlier value. The setter returns the value that it replaces."""


@dataclass(slots=True)
class Reversible:
    undo: Callable[[], object]
    redo: Callable[[], object]

    def __call__(self) -> None:
        self.undo()


def inverted(entry: Callable[[], object]) -> Callable[[], object] | None:
    """Call an entry, and return the one that cancels that call, if there is one."""
    replaced = entry()
    if isinstance(entry, Restore):
        return Restore(entry.func, entry.args[0], replaced)
    return Reversible(entry.redo, entry.undo) if isinstance(entry, Reversible) else None
