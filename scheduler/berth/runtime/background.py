"""Runs long work on the event loop, in slices that take only a set share of its time."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")

_SLICE_SECONDS = 0.004


async def in_background(work: Callable[[Callable[[], None]], T], share: float) -> T:
    """`work` is given a function to call often, from any greenlet. It pauses there when it must."""
    loop, deadline = getcurrent(), 0.0

    def pause() -> None:
        if time.monotonic() >= deadline:
            loop.switch(getcurrent())

    results: list[T] = []
    paused = greenlet(lambda: results.append(work(pause)))
    while not results:
        deadline = (began := time.monotonic()) + _SLICE_SECONDS
        paused = paused.switch()
        await asyncio.sleep((time.monotonic() - began) * (1 / share - 1))
    return results[0]
