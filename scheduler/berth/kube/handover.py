"""What a leader that releases the Lease tells its successor, which spares it listing again."""

import asyncio
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from berth.kube.decoding import DECODE_ERRORS, decode_identity
from berth.kube.errors import ApiError
from berth.model.meta import Kind

ANNOTATION = "berth.scheduler/handover"
_FORMAT = 1
# Longer than a write can take to land, plus the longest that a watch can be silent.
_DOUBT_SECONDS = 60.0

Versions = Mapping[str, int]
"""By the path of a kind, the resource version of the last change that a leader made or saw."""


class _Handover(msgspec.Struct, rename="camel"):
    format: int
    released_at: str
    """The Lease's renewTime. Other programs carry the annotation along into their own releases."""
    versions: dict[str, int]


def encode_handover(versions: Versions, released_at: str) -> str:
    return msgspec.json.encode(_Handover(_FORMAT, released_at, dict(versions))).decode()


def decode_handover(text: str, released_at: str | None) -> Versions:
    """Empty unless it is in a known format, and was written with this very release."""
    try:
        handover = msgspec.json.decode(text, type=_Handover)
    except DECODE_ERRORS:
        return {}
    current = (handover.format, handover.released_at) == (_FORMAT, released_at)
    return handover.versions if current else {}


class OwnWrites:
    """How far this process's writes go, as their replies tell."""

    def __init__(self) -> None:
        self._newest: dict[str, int] = {}
        self._doubted_at: dict[str, float] = {}

    def newest(self, kind: Kind[Any]) -> int | None:
        """None if a recent write may have landed without a reply."""
        if time.monotonic() - self._doubted_at.get(kind.path(), -math.inf) < _DOUBT_SECONDS:
            return None
        return self._newest.get(kind.path(), 0)

    def note(self, kind: Kind[Any], reply: bytes) -> None:
        with suppress(ValueError, *DECODE_ERRORS):  # The reply is not the object.
            version = int(decode_identity(reply).resource_version)
            self._newest[kind.path()] = max(version, self._newest.get(kind.path(), 0))

    @contextmanager
    def doubting_failures(self, kind: Kind[Any]) -> Iterator[None]:
        try:
            yield
        except (ApiError, asyncio.CancelledError) as error:
            if not isinstance(error, ApiError) or error.outcome_unknown:
                self._doubted_at[kind.path()] = time.monotonic()
            raise
