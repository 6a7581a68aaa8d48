"""A replay, reduced to as many numbers as a chart can show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.planning.replay.player import PlayedJob
from berth.planning.replay.replay import Replay, Waits

STEPS = 240
MOST_TEAMS = 8
_SHARE_SHOWN = 0.97

Series = NDArray[np.float64]
_Span = tuple[float, float, int]
"""A start, an end and a number of GPUs."""


class UseOverTime(NamedTuple):
    """Each series has the mean number of GPUs in each of STEPS equal parts of `seconds`."""

    seconds: float
    seconds_left_out: float
    by_team: dict[str, Series]
    """Those that used the most, the first first."""
    other_teams: int
    others: Series
    waiting: Series


def use_over_time(replay: Replay) -> UseOverTime | None:
    """From the first submission on. None if all happens in one instant."""
    spans: dict[str, list[_Span]] = defaultdict(list)
    first, last = replay.jobs[0].job.submit, replay.jobs[-1].job.submit
    for start, end, job in replay.runs():
        last = max(last, end)
        if end > start and job.gpus:
            spans[job.team].append((start, end, job.gpus_taken))
    if last <= first:
        return None
    until = _end_of_interest(replay, [span for each in spans.values() for span in each], last)
    edges = np.linspace(first, until, STEPS + 1)
    teams = sorted(spans, key=lambda team: -sum((b - a) * gpus for a, b, gpus in spans[team]))
    rest = teams[MOST_TEAMS:]
    return UseOverTime(
        until - first,
        last - until,
        {team: _means(spans[team], edges) for team in teams[:MOST_TEAMS]},
        len(rest),
        _means([span for team in rest for span in spans[team]], edges),
        _means([span for each in replay.jobs for span in _waits(each, last)], edges),
    )


def size_classes(replay: Replay) -> dict[int, str]:
    """For each size, smallest first, the title of its class. Classes end at the powers of two."""
    titles: dict[int, str] = {}
    sizes = sorted({each.job.gpus for each in replay.jobs})
    for _, alike in groupby(sizes, lambda gpus: gpus and (gpus - 1).bit_length() + 1):
        least, *more = alike
        title = f"{least:,} to {more[-1]:,}" if more else f"{least:,}"
        titles |= dict.fromkeys((least, *more), title)
    return titles


def waits_by_size(replay: Replay, classes: Mapping[int, str]) -> dict[str, Waits]:
    jobs: dict[str, list[PlayedJob]] = {title: [] for title in classes.values()}
    for each in replay.jobs:
        jobs[classes[each.job.gpus]].append(each)
    return {title: Waits.of(alike) for title, alike in jobs.items()}


def _end_of_interest(replay: Replay, spans: Sequence[_Span], last: float) -> float:
    """A few long jobs can outlast the rest by weeks, which would take most of the chart."""
    first, last_start = replay.busy_period
    edges = np.linspace(first, last, STEPS + 1)
    done = np.cumsum(_means(spans, edges))
    mostly_done = float(edges[np.searchsorted(done, _SHARE_SHOWN * done[-1]) + 1])
    until = max(mostly_done, last_start, replay.jobs[-1].job.submit)
    return until if until - first < 0.8 * (last - first) else last


def _waits(played: PlayedJob, last: float) -> Iterator[_Span]:
    """An evicted job waits again."""
    since, final = played.job.submit, last if played.start is None else played.start
    for start, end in (*played.evicted_runs, (final, final)):
        if start > since:
            yield since, start, played.job.gpus_taken
        since = end


def _means(spans: Sequence[_Span], edges: Series) -> Series:
    if not spans:
        return np.zeros(STEPS)
    starts, ends, gpus = np.array(spans, dtype=float).T
    times, changes = np.concatenate([starts, ends]), np.concatenate([gpus, -gpus])
    order = np.argsort(times)
    times, levels = times[order], np.cumsum(changes[order])
    gpu_seconds = np.concatenate([[0], np.cumsum(levels[:-1] * np.diff(times))])
    step = (edges[-1] - edges[0]) / STEPS
    return np.asarray(np.diff(np.interp(edges, times, gpu_seconds)) / step)
