"""A simulation's answer, for people and for scripts."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from berth.cli.text import aligned, console, plain
from berth.model.quantity import DEVICES_SUFFIX, is_in_thousandths
from berth.model.wording import counted, is_bytes
from berth.planning.explain.choice import Choice
from berth.planning.simulation.outcome import Progress, Simulation, Utilisation
from berth.planning.simulation.scenario import Answer

_MOST_ROWS = 20
_MOST_NODES_NAMED = 4
_BAR_WIDTH = 20


@contextmanager
def progress_bar(title: str = "Scheduling") -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with ProgressBar(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def as_json(answers: Mapping[str, Answer], installed: Choice | None = None) -> dict[str, Any]:
    """The first answer, with all of them under `presets` if there are several."""
    bodies = {preset: _body(answer) for preset, answer in answers.items()}
    first = next(iter(answers))
    whole = {**bodies[first], "notes": answers[first].notes()}
    whole["leftOut"] = [each._asdict() for each in answers[first].snapshot.left_out]
    if installed is not None:
        whole["configuration"] = installed.description
        whole["notEvaluated"] = msgspec.to_builtins(installed.skipped)
    return whole | ({"presets": bodies} if len(bodies) > 1 else {})


def _body(answer: Answer) -> dict[str, Any]:
    outcome = answer.outcome
    needed = {} if answer.nodes_needed is None else {"nodesNeeded": answer.nodes_needed}
    return {
        "placed": outcome.placed,
        "pending": outcome.pending,
        "preempted": outcome.preempted,
        "nodes": len(outcome.cluster.nodes),
        "nodesInUse": outcome.nodes_in_use(),
        **needed,
        "utilisation": {name: usage._asdict() for name, usage in outcome.utilisation().items()},
    }


def show(
    answers: Mapping[str, Answer], copied_node: str | None, installed: Choice | None = None
) -> None:
    answer = next(iter(answers.values()))
    outcome, workloads = answer.outcome, answer.workloads()
    sections = {
        "Placed": _limited(_placed(outcome, workloads)),
        "Pending": _pending(outcome, workloads),
        "Preempted": _limited(outcome.preempted),
        "Requested": _totals(outcome),
        "Fullest nodes" if len(outcome.cluster.nodes) > _MOST_ROWS else "Nodes": _nodes(outcome),
        "Presets": _comparison(answers) if len(answers) > 1 else [],
        "Notes": _limited(_notes(answer)),
    }
    for title, lines in sections.items():
        if lines:
            print(title, *(f"  {plain(line)}" for line in lines), "", sep="\n")
    for line in installed.lines() if installed else ():
        print(plain(line))
    if copied_node is not None:
        futile = " More would not help the rest." if outcome.pending else ""
        print(f"Copies of {plain(copied_node)} needed: {answer.nodes_needed}.{futile}")
    left_out = len(answer.snapshot.left_out)
    print(
        f"{len(outcome.placed):,} placed, {len(outcome.pending):,} pending, "
        f"{len(outcome.preempted):,} preempted. "
        f"Nodes in use: {outcome.nodes_in_use():,} of {len(outcome.cluster.nodes):,}."
        + (f" Left out: {counted(left_out, 'object')}." if left_out else "")
    )


def _notes(answer: Answer) -> list[str]:
    """A chart's many custom resources must not push the other notes off the end."""
    endings = tuple({f": {each.why}." for each in answer.snapshot.left_out})
    return sorted(answer.notes(), key=lambda note: note.endswith(endings))


def _placed(outcome: Simulation, workloads: Mapping[str, str]) -> list[str]:
    spread: dict[str, Counter[str]] = {}
    for pod, node in outcome.placed.items():
        spread.setdefault(workloads[pod], Counter())[node] += 1
    return aligned([[name, counted(on.total(), "pod"), _where(on)] for name, on in spread.items()])


def _where(nodes: Counter[str]) -> str:
    if len(nodes) > _MOST_NODES_NAMED:
        return f"on {len(nodes):,} nodes"
    named = (name if pods == 1 else f"{name} ({pods})" for name, pods in sorted(nodes.items()))
    return f"on {', '.join(named)}"


def _pending(outcome: Simulation, workloads: Mapping[str, str]) -> list[str]:
    alike = Counter((workloads[pod], why) for pod, why in outcome.pending.items())
    lines = []
    for (workload, why), pods in list(alike.items())[:_MOST_ROWS]:
        lines += [f"{workload}  {counted(pods, 'pod')}", f"  {why}"]
    return lines + _rest(len(alike))


def _totals(outcome: Simulation) -> list[str]:
    return aligned(
        [
            [_title(name), _bar(usage), f"{_amount(name, usage[0])} of {_amount(name, usage[1])}"]
            for name, usage in outcome.utilisation().items()
        ]
    )


def _nodes(outcome: Simulation) -> list[str]:
    nodes = outcome.cluster.nodes
    if not nodes:
        return []
    extended = [
        name for name in outcome.utilisation() if "/" in name and outcome.requested(name).any()
    ]
    columns = {
        name: (outcome.requested(name), nodes.allocatable(name))
        for name in ("cpu", "memory", *extended[:1])
    }
    shown = list(range(len(nodes)))
    if len(nodes) > _MOST_ROWS:
        shares = [asked / np.maximum(offered, 1) for asked, offered in columns.values()]
        shown = np.argsort(-np.max(shares, axis=0), kind="stable")[: _MOST_ROWS // 2].tolist()
    rows = [["", *map(_title, columns), "pods"]]
    for at in shown:
        usages = (
            Utilisation(int(asked[at]), int(offered[at])) for asked, offered in columns.values()
        )
        bars = (_bar(usage, _BAR_WIDTH // 2) for usage in usages)
        rows.append([nodes[at].name, *bars, str(nodes.requested("pods")[at])])
    return aligned(rows)


def _comparison(answers: Mapping[str, Answer]) -> list[str]:
    columns = []
    for answer in answers.values():
        outcome = answer.outcome
        figures = {
            "placed": len(outcome.placed),
            "pending": len(outcome.pending),
            "preempted": len(outcome.preempted),
            "nodes in use": outcome.nodes_in_use(),
            "copies needed": answer.nodes_needed,
        }
        columns.append(
            {name: f"{figure:,}" for name, figure in figures.items() if figure is not None}
            | {_title(r): _share(usage) for r, usage in outcome.utilisation().items()}
        )
    rows = ([name, *(column.get(name, "-") for column in columns)] for name in columns[0])
    return aligned([["", *answers], *rows])


def _title(resource: str) -> str:
    name = resource.removesuffix(DEVICES_SUFFIX)
    return resource if name == resource else f"{name} devices"


def _bar(usage: Utilisation, width: int = _BAR_WIDTH) -> str:
    if not usage.allocatable:
        return "-"
    filled = min(round(width * usage.requested / usage.allocatable), width)
    return f"[{'#' * filled:.<{width}}] {_share(usage):>4}"


def _share(usage: Utilisation) -> str:
    return f"{usage.requested / usage.allocatable:.0%}"


def _amount(resource: str, amount: int) -> str:
    if is_in_thousandths(resource):
        return f"{amount / 1000:,.2f}".rstrip("0").rstrip(".")
    if is_bytes(resource):
        return f"{amount / 2**30:,.2f}".rstrip("0").rstrip(".") + "Gi"
    return f"{amount:,}"


def _limited(lines: list[str]) -> list[str]:
    return lines[:_MOST_ROWS] + _rest(len(lines))


def _rest(rows: int) -> list[str]:
    return [f"and {rows - _MOST_ROWS:,} more; -o json lists all"] if rows > _MOST_ROWS else []
