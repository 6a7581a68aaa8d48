"""A replayed trace, for people and for scripts."""

from typing import Any

import msgspec

from berth.cli.simulate_trace import Replays
from berth.cli.tables import figure_table, wrapped
from berth.model.wording import counted, duration_text
from berth.planning.explain.choice import Choice
from berth.planning.replay.replay import Replay, Waits

_MOST_TEAMS = 20


def as_json(replays: Replays, installed: Choice | None) -> dict[str, Any]:
    whole = _body(replays.main) | {"notes": replays.notes}
    if installed is not None:
        whole["configuration"] = installed.description
        whole["notEvaluated"] = msgspec.to_builtins(installed.skipped)
    if replays.baseline is not None:
        whole["baseline"] = _body(replays.baseline)
    if len(replays.by_preset) > 1:
        whole["presets"] = {name: _body(each) for name, each in replays.by_preset.items()}
    return whole


def lines(replays: Replays, installed: Choice | None) -> list[str]:
    columns, main = replays.columns(), replays.main
    figures = [headline_figures(each) for each in columns.values()]
    rows = [[name, *(each[name] for each in figures)] for name in figures[0]]
    totals = figure_table([["", *columns], *rows] if len(columns) > 1 else rows)
    notes = wrapped([*replays.notes, *(installed.lines() if installed else ())])
    sections = (totals, _teams(replays), wrapped(forecast_sentences(main)), notes)
    started = len(main.jobs) - len(main.never_started)
    summary = f"{started:,} of {counted(len(main.jobs), 'job')} started."
    return [*(line for each in sections if each for line in (*each, "")), summary]


def headline_figures(replay: Replay) -> dict[str, str]:
    waits = Waits.of(replay.jobs)
    return {
        "Nodes": f"{replay.nodes:,}",
        "GPUs": f"{replay.gpus:,}",
        "GPUs in use": f"{replay.utilisation(*replay.busy_period):.1%}",
        "Jobs started": f"{waits.jobs:,}",
        "Mean wait": _wait(waits, waits.mean),
        "Median wait": _wait(waits, waits.median),
        "95% start within": _wait(waits, waits.p95),
        "Worst wait": _wait(waits, waits.worst),
    }


def forecast_sentences(replay: Replay) -> list[str]:
    sampled, close, given, held = replay.accuracy()
    if not sampled:
        return []
    latest = (
        f"The latest start held for {held / given:.0%} of the {given:,} that had one."
        if given
        else ""
    )
    return [
        f"Of {counted(sampled, 'waiting job')} that got a forecast at submission, "
        f"{close / sampled:.0%} had a likely start within ten minutes or a factor of two. "
        + (latest or "None had a latest start, which needs limit_s.")
    ]


def _teams(replays: Replays) -> list[str]:
    by_team = replays.main.waits_by_team()
    columns = {title: each.waits_by_team() for title, each in replays.columns().items()}
    if len(columns) > 1:
        rows = [["Mean wait of team", *columns]]
        rows += ([t, *(_wait(c[t], c[t].mean) for c in columns.values())] for t in by_team)
    else:
        rows = [["Team", "Jobs", "Mean wait", "95% within", "Worst"]]
        for team, waits in by_team.items():
            times = (_wait(waits, each) for each in (waits.mean, waits.p95, waits.worst))
            rows.append([team, f"{waits.jobs:,}", *times])
    rest = len(by_team) - _MOST_TEAMS
    more = [f"and {rest:,} more; -o json lists all"] if rest > 0 else []
    return figure_table(rows[: _MOST_TEAMS + 1]) + more


def _wait(waits: Waits, seconds: float) -> str:
    return duration_text(seconds) if waits.jobs else "-"


def _body(replay: Replay) -> dict[str, Any]:
    jobs = {
        each.job.name: {
            "team": each.job.team,
            "gpus": each.job.gpus,
            "submit": each.job.submit,
            "start": each.start,
            "end": each.end,
            "nodes": each.nodes,
            "evictions": len(each.evicted_runs),
            "likelyStart": each.likely_start,
            "latestStart": each.latest_start,
        }
        for each in replay.jobs
    }
    sampled, close, given, held = replay.accuracy()
    summary = {
        "jobs": len(jobs),
        "neverStarted": len(replay.never_started),
        "nodes": replay.nodes,
        "gpus": replay.gpus,
        "gpuUtilisation": replay.utilisation(*replay.busy_period),
        "waitSeconds": Waits.of(replay.jobs)._asdict(),
        "teams": {team: waits._asdict() for team, waits in replay.waits_by_team().items()},
        "forecasts": {
            "sampled": sampled,
            "likelyClose": close,
            "latestGiven": given,
            "latestHeld": held,
        },
    }
    return {"jobs": jobs, "summary": summary}
