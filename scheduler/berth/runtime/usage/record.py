"""The stored form of the queues' past use."""

from collections import Counter
from typing import Annotated, TypeVar

import msgspec

from berth.plugins.queues.history import Averages

KEY = "fair-share.json"
MOST_BYTES = 512 * 1024
"""Half of what a ConfigMap holds, which leaves room for other keys."""
_FORMAT = 1

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class Versioned(msgspec.Struct):
    format: int


V = TypeVar("V", bound=Versioned)


class NewerFormatError(ValueError):
    """A later release wrote the record, and may want it back."""


class UsageRecord(Versioned):
    at: Annotated[float, msgspec.Meta(ge=0)]
    averages: dict[str, dict[str, _Amount]]


def encode_usage(averages: Averages, at: float) -> str:
    text = msgspec.json.encode(UsageRecord(_FORMAT, at, averages))
    if len(text) > MOST_BYTES:
        kept = _without_smallest(averages, len(text) - MOST_BYTES)
        text = msgspec.json.encode(UsageRecord(_FORMAT, at, kept))
    return text.decode()


def decode_usage(text: str) -> UsageRecord:
    """Raises ValueError."""
    return decode_versioned(text, UsageRecord, _FORMAT)


def decode_versioned(text: str, kind: type[V], known_format: int) -> V:
    """Raises ValueError."""
    try:
        if (version := msgspec.json.decode(text, type=Versioned).format) != known_format:
            fault = NewerFormatError if version > known_format else ValueError
            raise fault(f"it has format {version}, and this Berth reads {known_format}")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _without_smallest(averages: Averages, excess_bytes: int) -> Averages:
    """A queue's size is its largest part of what all have used of any resource."""
    totals: Counter[str] = Counter()
    for amounts in averages.values():
        totals.update(amounts)
    kept = dict(averages)
    for name in sorted(kept, key=lambda name: max(n / totals[r] for r, n in kept[name].items())):
        if excess_bytes <= 0:
            break
        excess_bytes -= len(name) + len(msgspec.json.encode(kept.pop(name)))
    return kept
