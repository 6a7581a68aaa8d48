"""GPU-seconds by account, in buckets of time that widen with age."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from berth.cache.arrays import Floats
from berth.planning.usage.accounts import Account, Span

HOUR = 3600
DAY = 24 * HOUR
KEPT_SECONDS = 400 * DAY
MOST_PERIODS = 100
_WIDTHS = ((8 * DAY, DAY), (70 * DAY, 7 * DAY))
"""Past each age, the width into which buckets are merged."""

Period = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Ledger:
    """It is never changed, so another thread can work on it."""

    covered: Sequence[Period] = ()
    """The periods in which a leader counted, in order."""
    starts: Floats = field(default_factory=lambda: np.zeros(0))
    """Of the buckets. Each ends where the next starts, and the last at `until`."""
    accounts: Sequence[Account] = ()
    seconds: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """A row for each account and a column for each bucket."""

    @property
    def until(self) -> float:
        return self.covered[-1][1] if self.covered else -math.inf

    @property
    def ends(self) -> Floats:
        return np.append(self.starts, self.until)[1:]

    def extended(self, spans: Sequence[Span], start: float, end: float) -> "Ledger":
        """Count the spans from `start` to `end`, but for any time before `until`."""
        start = max(start, self.until)
        if end <= start:
            return self
        hours = np.arange(start // HOUR * HOUR, end, HOUR, dtype=np.float64)
        starts = np.append(self.starts, hours[hours >= self.until])
        accounts = dict.fromkeys((*self.accounts, *(span.account for span in spans)))
        row_of = {account: row for row, account in enumerate(accounts)}
        seconds = np.zeros((len(accounts), len(starts)))
        seconds[: len(self.accounts), : len(self.starts)] = self.seconds
        rows = np.array([row_of[span.account] for span in spans], dtype=np.int64)
        gpus, began, ended = np.array([span[1:] for span in spans], np.float64).reshape(-1, 3).T
        edges = np.append(starts, end).clip(start, end)
        for column in np.flatnonzero(np.diff(edges)):
            held = _overlap(began, ended, edges[column], edges[column + 1])
            np.add.at(seconds[:, column], rows, gpus * held)
        return Ledger(_with_period(self.covered, start, end), starts, [*accounts], seconds)._aged()

    def between(self, start: float, end: float) -> dict[Account, float]:
        """A bucket that is partly within counts by the part of its covered time that is."""
        whole = self._covered_seconds(-math.inf, math.inf)
        shares = self._covered_seconds(start, end) / np.where(whole > 0, whole, 1)
        return dict(zip(self.accounts, (self.seconds * shares).sum(axis=1).tolist(), strict=True))

    def bucket_cut_by(self, time: float) -> Period | None:
        """The covered part of the bucket that has counted time on both sides of `time`."""
        before = self._covered_seconds(-math.inf, time)
        after = self._covered_seconds(time, math.inf)
        for column in np.flatnonzero((before > 0) & (after > 0)):
            return max(self.starts[column], self.covered[0][0]), self.ends[column]
        return None

    def merged(self, firsts: Sequence[int]) -> "Ledger":
        """Each bucket whose column is not among `firsts` joins the one before it."""
        seconds = np.add.reduceat(self.seconds, firsts, axis=1)
        return replace(self, starts=self.starts[firsts], seconds=seconds)

    def _covered_seconds(self, start: float, end: float) -> Floats:
        seconds, starts, ends = np.zeros(len(self.starts)), self.starts, self.ends
        for first, last in self.covered:
            seconds += _overlap(starts, ends, max(first, start), min(last, end))
        return seconds

    def _aged(self) -> "Ledger":
        groups = self.starts
        for age, width in _WIDTHS:
            wider = self.starts // width * width
            groups = np.where(wider + width <= self.until - age, wider, groups)
        wide = self.merged(np.unique(groups, return_index=True)[1].tolist())
        kept = wide.ends > self.until - KEPT_SECONDS
        starts, seconds = wide.starts[kept], wide.seconds[:, kept]
        oldest, used = float(starts[0]), np.flatnonzero(seconds.any(axis=1)).tolist()
        covered = [(max(start, oldest), end) for start, end in self.covered if end > oldest]
        return Ledger(covered, starts, [self.accounts[row] for row in used], seconds[used])


def _overlap(starts: Floats, ends: Floats, start: float, end: float) -> Floats:
    seconds: Floats = (np.minimum(ends, end) - np.maximum(starts, start)).clip(min=0)
    return seconds


def _with_period(covered: Sequence[Period], start: float, end: float) -> list[Period]:
    if covered and covered[-1][1] == start:
        return [*covered[:-1], (covered[-1][0], end)]
    periods = [*covered, (start, end)]
    if len(periods) > MOST_PERIODS:  # The pods of the oldest gap are the likeliest to be gone.
        periods[:2] = [(periods[0][0], periods[1][1])]
    return periods
