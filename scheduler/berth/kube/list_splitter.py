"""Takes the items out of a list as its bytes arrive, so that it is never in memory whole."""

from collections.abc import Iterator

import msgspec
import numpy as np

_QUOTE = 2
_CODES = dict(zip(b'[{]}"', (1, 1, -1, -1, _QUOTE), strict=True))
_TRANSLATION = bytes(_CODES.get(byte, 0) % 256 for byte in range(256))
_ITEM_LEVEL = 3


class ListSplitter:
    def __init__(self) -> None:
        self.envelope = bytearray()
        """The list's own fields, with a 0 for each item and whatever else lies as deep."""
        self._open = b""
        self._rest = b""

    def feed(self, chunk: bytes) -> list[msgspec.Raw]:
        data, items, done, start = self._rest + chunk, [], 0, 0
        for position, level in _shallow_brackets(data, len(self._open)):
            bracket = data[position : position + 1]
            if level < _ITEM_LEVEL:
                self._open = self._open + bracket if bracket in b"[{" else self._open[:-1]
                self.envelope += data[done : position + 1]
            elif bracket in b"[{":
                start = position
                continue
            else:
                self.envelope += data[done:start] + b"0"
                if self._open == b"{[":
                    items.append(msgspec.Raw(data[start : position + 1]))
            done = position + 1
        self._rest = data[done:]
        return items


def _shallow_brackets(data: bytes, depth: int) -> Iterator[tuple[int, int]]:
    """The position and level of each, down to the items' own. `data` begins outside a string.

    A regular expression would be too slow: the server ends a list after a minute.
    """
    unescaped = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    codes = np.frombuffer(unescaped.translate(_TRANSLATION), np.int8)
    positions = np.flatnonzero(codes != 0)
    quotes = codes[positions] == _QUOTE
    positions = positions[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = codes[positions]
    levels = depth + steps.cumsum() + (steps < 0)
    shallow = levels <= _ITEM_LEVEL
    return zip(positions[shallow].tolist(), levels[shallow].tolist(), strict=True)
