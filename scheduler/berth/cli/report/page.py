"""The sections of the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from berth.cli.report import charts
from berth.cli.report.markup import Content, legend, table, tag
from berth.cli.report.series import Series, size_classes, use_over_time, waits_by_size
from berth.cli.simulate_trace import Replays
from berth.cli.simulate_trace_output import forecast_sentences, headline_figures
from berth.model.wording import counted, duration_text
from berth.planning.replay.replay import Replay, Waits, is_close

_OPEN_ROWS = 20
_MOST_ROWS = 500
_WIDTHS = {"wide": 920, "narrow": 360}
"""A chart over time is drawn twice, since its labels would shrink with it."""
_DEFINITIONS = (
    "Waits are of the jobs that started. GPUs in use is the mean until the last start, or until "
    "the last end if all start at once."
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render_page(replays: Replays, source: str, more_notes: Sequence[str] = ()) -> str:
    """`source` names the trace."""
    columns, main = replays.columns(), replays.main
    by_team = {title: each.waits_by_team() for title, each in columns.items()}
    classes = size_classes(main)
    by_size = {title: waits_by_size(each, classes) for title, each in columns.items()}
    shown = next(title for title, each in columns.items() if each is main)
    which = f" ({shown})" if len(columns) > 1 else ""
    teams = Counter(each.job.team for each in main.jobs)
    sizes = Counter(classes[each.job.gpus] for each in main.jobs)
    style = Element("style")
    style.text = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("title", f"Replay of {source}"),
        style,
    )
    started = len(main.jobs) - len(main.never_started)
    summary = f"{started:,} of {counted(len(main.jobs), 'job')} started{which}"
    body = tag(
        "body",
        tag("h1", "Replay of ", tag("bdi", source)),
        tag("p", f"{summary}, from {counted(len(teams), 'team')}."),
        _headline(columns),
        tag("p.aside", _DEFINITIONS),
        *(tag("p.note", each) for each in (*replays.notes, *more_notes)),
        tag("section", tag("h2", f"GPU use over time{which}"), *_use(main)),
        tag("section", tag("h2", "Waits by team"), *_waits("Team", by_team, shown, teams)),
        tag("section", tag("h2", "Waits by job size"), *_waits("GPUs", by_size, shown, sizes)),
        tag("section", tag("h2", f"Forecast against outcome{which}"), *_forecasts(main)),
    )
    html = tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!DOCTYPE html>\n{html}\n"


def _headline(columns: Mapping[str, Replay]) -> Element:
    figures = [headline_figures(each) for each in columns.values()]
    if len(figures) > 1:
        return table(["", *columns], ((name, [f[name] for f in figures]) for name in figures[0]))
    return tag("dl", *(tag("div", tag("dt", k), tag("dd", v)) for k, v in figures[0].items()))


def _use(replay: Replay) -> Iterator[Element]:
    use = use_over_time(replay)
    if use is None or not use.by_team:
        yield tag("p", "No job held a GPU for any length of time.")
    else:
        layers = {f"team-{n}": series for n, series in enumerate(use.by_team.values())}
        titles = [*zip(layers, use.by_team, strict=True)]
        if use.other_teams:
            layers["others"] = use.others
            titles.append(("others", counted(use.other_teams, "other team")))
        key = legend([*titles, ("limit", f"The cluster's {counted(replay.gpus, 'GPU')}")])
        yield _over_time("GPUs in use, by team", layers, use.seconds, replay.gpus, key)
    if use is not None and use.waiting.any():
        yield _over_time("GPUs that waiting jobs ask for", {"waiting": use.waiting}, use.seconds)
    elif not replay.never_started:
        yield tag("p", "No job waited for a GPU.")
    if use is not None and use.seconds_left_out:
        tail = duration_text(use.seconds_left_out)
        yield tag("p.aside", f"Not drawn: the last {tail}, in which no job arrives or starts.")


def _over_time(
    title: str, layers: Mapping[str, Series], seconds: float, limit: int = 0, key: Content = ""
) -> Element:
    drawings = (
        tag(f"div.{name}", _described(charts.areas(layers, seconds, width, limit), title))
        for name, width in _WIDTHS.items()
    )
    return tag("figure", tag("figcaption", title), *drawings, key)


def _waits(
    title: str, runs: Mapping[str, Mapping[str, Waits]], main: str, submitted: Mapping[str, int]
) -> Iterator[Element]:
    """One run in full, or the means of several. All bars have one scale."""
    names = [*runs[main]]
    longest = max(waits.mean for run in runs.values() for waits in run.values())

    def mean(waits: Waits) -> Element:
        bar = tag("i", style=f"width:{waits.mean / (longest or 1):.1%}")
        return tag("div.bar", tag("span", _wait(waits, waits.mean)), tag("div", bar))

    def row(name: str) -> tuple[str, Sequence[Content]]:
        waits, *others = (run[name] for run in runs.values())
        if others:
            return name, [*map(mean, (waits, *others))]
        of = f" of {submitted[name]:,}" if waits.jobs < submitted[name] else ""
        times = (_wait(waits, waits.p95), _wait(waits, waits.worst))
        return name, [f"{waits.jobs:,}{of}", mean(waits), *times]

    header = [title, "Started", "Mean wait", "95% within", "Worst"]
    if len(runs) > 1:
        header = [title, *runs]
        yield tag("p.aside", "The mean wait in each run.")
    yield table(header, map(row, names[:_OPEN_ROWS]))
    if folded := names[_OPEN_ROWS:_MOST_ROWS]:
        yield tag("details", tag("summary", f"{len(folded)} more"), table(header, map(row, folded)))
    if (rest := len(names) - _MOST_ROWS) > 0:
        yield tag("p.aside", f"And {rest:,} more; -o json lists all.")


def _wait(waits: Waits, seconds: float) -> str:
    return duration_text(seconds) if waits.jobs else "-"


def _forecasts(replay: Replay) -> Iterator[Element]:
    if not (sentences := forecast_sentences(replay)):
        why = "Only jobs that have to wait get one, and none does with --forecasts 0."
        yield tag("p", f"There is no forecast to compare. {why}")
        return
    yield from (tag("p", each) for each in sentences)
    likely: dict[bool, list[charts.Point]] = {True: [], False: []}
    latest: dict[bool, list[charts.Point]] = {True: [], False: []}
    for each in replay.jobs:
        submit, start = each.job.submit, each.start
        if start is not None and each.likely_start is not None:
            likely[is_close(each)].append((each.likely_start - submit, start - submit))
        if start is not None and (promise := each.latest_start) is not None:
            latest[start <= promise].append((promise - submit, start - submit))
    figures = [
        *_scatter("Likely start", likely, ("Close", "Not close"), band=True),
        *_scatter("Latest start", latest, ("Held", "Started later"), band=False),
    ]
    if figures:
        yield tag("div.pair", *figures)
        scale = "The scales are logarithmic, and begin at a minute or less."
        yield tag(
            "p.aside",
            f"A dot above the diagonal is a job that waited longer than forecast. {scale}",
        )
    if without := replay.accuracy().sampled - sum(map(len, likely.values())):
        yield tag("p.aside", f"{counted(without, 'job')} got no likely start, which is a miss.")


def _scatter(
    title: str, points: Mapping[bool, Sequence[charts.Point]], words: tuple[str, str], *, band: bool
) -> Iterator[Element]:
    hits, misses = points[True], points[False]
    if hits or misses:
        chart = _described(charts.scatter(hits, misses, band=band), f"{title} against the real one")
        key = [("hit", f"{words[0]}: {len(hits):,}"), ("miss", f"{words[1]}: {len(misses):,}")]
        key += [("limit", "10m or a factor of two")] if band else []
        yield tag("figure", tag("figcaption", title), chart, legend(key))


def _described(chart: Element, text: str) -> Element:
    chart.set("aria-label", text)
    return chart
