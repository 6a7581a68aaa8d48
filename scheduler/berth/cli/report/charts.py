"""The charts, drawn by pygal and styled by the page. No name from the trace goes into one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pygal
from pygal.etree import etree
from pygal.style import Style

from berth.cli.report.series import Series
from berth.model.wording import duration_text
from berth.planning.replay.replay import CLOSE_FACTOR, CLOSE_SECONDS

Point = tuple[float, float]

_DAY = 86_400
_TIME_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, _DAY, 2 * _DAY, 7 * _DAY)
_WAIT_TICKS = (60, 600, 3600, 21_600, _DAY, *(10**power * _DAY for power in range(1, 9)))
_MOST_DOTS = 1_000
_FONT_SIZES = {f"{each}_font_size": 12 for each in ("label", "major_label", "title")}


def areas(layers: Mapping[str, Series], seconds: float, width: int, limit: int = 0) -> Element:
    """Stacked from the first up, each under its CSS class. A `limit` is drawn as a line."""
    tops = np.cumsum([*layers.values()], axis=0)
    highest = max(tops.max(), limit, 1)
    step = _round_step(highest / 5)
    ticks = width // 75
    tick = next((each for each in _TIME_STEPS if each * ticks >= seconds), None)
    tick = tick or _round_step(seconds / ticks / _DAY) * _DAY
    chart = _chart(
        (width, min(width * 2 // 3, 300 if limit else 200)),
        {at: duration_text(at) if at else "0" for at in range(0, int(seconds) + 1, tick)},
        # Labels of one length keep the time axes of two charts in line.
        {at: f"{at:6,}" for at in range(0, round(highest) + 1, step)},
        (seconds, highest),
        x_title="Time since the first submission",
    )
    times = np.linspace(0, seconds, tops.shape[1] + 1).repeat(2)[1:-1].tolist()
    series = {
        f"area {name}": ([*zip(times, top.repeat(2).tolist(), strict=True)], {"fill": True})
        for name, top in zip([*layers][::-1], tops[::-1], strict=True)
    }
    return _svg(chart, series | ({"limit": ([(0, limit), (seconds, limit)], {})} if limit else {}))


def scatter(hits: Sequence[Point], misses: Sequence[Point], *, band: bool) -> Element:
    """Forecast and real waits, in seconds. `band` shows what counts as close."""
    longest = max(_WAIT_TICKS[2], *map(max, (*hits, *misses)))
    side = _scaled(longest) * 1.03
    ticks = {_scaled(each): duration_text(each) for each in _WAIT_TICKS if each <= longest}
    titles = {"x_title": "Forecast wait", "y_title": "Real wait"}
    chart = _chart((380, 360), ticks, ticks, (side, side), **titles)
    series: dict[str, Any] = {"exact": ([(0, 0), (side, side)], {})}
    if band:
        waits = (_WAIT_TICKS[0], *np.geomspace(100, CLOSE_SECONDS, 6), longest / CLOSE_FACTOR)
        edge = [(_scaled(w), _scaled(max(w + CLOSE_SECONDS, w * CLOSE_FACTOR))) for w in waits]
        series |= {"limit above": (edge, {}), "limit below": ([(y, x) for x, y in edge], {})}
    stride = math.ceil((len(hits) + len(misses)) / _MOST_DOTS)
    for name, points in {"hit": hits, "miss": misses}.items():
        dots = [(_scaled(x), _scaled(y)) for x, y in points[::stride]]
        series[name] = dots, {"stroke": False, "show_dots": True, "dots_size": 3}
    return _svg(chart, series)


def _scaled(seconds: float) -> float:
    """Logarithmic, with all that is shorter than the first tick drawn at it."""
    return math.log10(max(seconds / _WAIT_TICKS[0], 1))


def _round_step(least: float) -> int:
    power = int(10 ** math.floor(math.log10(max(least, 1))))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= least)


def _chart(
    size: tuple[int, int],
    x_ticks: Mapping[Any, str],
    y_ticks: Mapping[Any, str],
    most: Point,
    **titles: str,
) -> pygal.XY:
    etree.to_etree()  # It would prefer lxml, whose elements the page cannot hold.
    return pygal.XY(
        width=size[0],
        height=size[1],
        xrange=(0, most[0]),
        range=(0, most[1]),
        x_labels=[{"value": at, "label": label} for at, label in x_ticks.items()],
        y_labels=[{"value": at, "label": label} for at, label in y_ticks.items()],
        style=Style(**_FONT_SIZES),
        margin=6,
        margin_right=16,
        show_dots=False,
        show_legend=False,
        show_x_guides=True,
        truncate_label=-1,
        **titles,
    )


def _svg(chart: pygal.XY, series: Mapping[str, tuple[Sequence[Point], Any]]) -> Element:
    """Only the drawing, without pygal's scripts, its styles and the data for its tooltips."""
    for points, options in series.values():
        chart.add("", points, **options)
    svg = Element("svg", viewBox=f"0 0 {chart.config.width} {chart.config.height}", role="img")
    svg.extend(chart.render_tree().findall("g"))
    names = {f"serie-{number}": name for number, name in enumerate(series)}
    for element in [*svg.iter()]:
        element[:] = [each for each in element if each.tag not in ("desc", "title")]
        for own in names.keys() & element.get("class", "").split():
            element.set("class", names[own])
    return svg
