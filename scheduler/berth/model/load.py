"""A node's measured load, as `berth explain` and `berth top` give it."""

from typing import Literal

import msgspec


class MeasuredLoad(msgspec.Struct, rename="camel"):
    state: Literal["fresh", "stale", "missing"]
    age_seconds: int | None = None
    percent: dict[str, float] = {}
    """By resource, of the node's allocatable. Only a fresh reading has any."""
    over_threshold: list[str] = []
