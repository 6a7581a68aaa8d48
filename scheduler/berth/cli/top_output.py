"""The picture that `berth top` draws. Colour only repeats what the characters say."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec
from rich.text import Text

from berth.cli.options import Output
from berth.cli.tables import WIDTH, figure_table, model_title, shortened, wrapped
from berth.cli.text import console, padded, plain, print_json, width_of
from berth.model.wording import counted, duration_text, resource_name, rfc3339, some
from berth.planning.top.overview import STATES, ModelGpus, NodeGpus, NodeOverview, Overview

_PARTLY = "partly used"
_DRAWN = (STATES[0], _PARTLY, *STATES[1:])
_SIGNS = dict(zip(_DRAWN, "#/+.!x", strict=True))
_COLOURS = dict(zip(_DRAWN, ("blue", "cyan", "yellow", "green", "red", "dim"), strict=True))
_MOST_CELLS = 16
_MOST_ROWS = 24
_MOST_LOAD_ROWS = 8
_NAME_WIDTH = 26

_Cells = tuple[int, ...]
"""How many cells of a picture are of each sign."""


class Frame(NamedTuple):
    overview: Overview
    at: float
    notes: list[str]


class _Drawn(NamedTuple):
    node: NodeOverview
    cells: _Cells
    remark: str


def show(frame: Frame, output: Output) -> None:
    if output is Output.JSON:
        print_json(as_json(frame))
    else:
        console().print(drawn(frame), soft_wrap=True)


def as_json(frame: Frame) -> dict[str, Any]:
    return {"at": rfc3339(frame.at), **msgspec.to_builtins(frame.overview), "notes": frame.notes}


def drawn(frame: Frame) -> Text:
    nodes, models = frame.overview.nodes, frame.overview.models
    sections: list[Sequence[Text | str]] = [[] if nodes else ["There are no nodes."]]
    if models:
        sections += [_totals(models), _largest_jobs(models)]
    elif nodes:
        sections.append(["No node offers GPUs."])
    by_model: dict[tuple[str, str], list[_Drawn]] = defaultdict(list)
    for node in nodes:
        for gpus in node.gpus:
            by_model[gpus.resource, gpus.model].append(_by_gpu(node, gpus))
    for model in models:
        if model.nodes:
            sections.append(_picture(_title(model), by_model[model.resource, model.model]))
    if others := [_by_cpu(node) for node in nodes if not node.gpus]:
        sections.append(_picture("Without GPUs, by CPU", others))
    sections.append(_measured_load(nodes))
    states = _DRAWN if any(model.partly_used for model in models) else STATES
    legend = (Text.assemble((_SIGNS[state], _COLOURS[state]), f" {state}") for state in states)
    sections.append([*([Text("  ").join(legend)] if nodes else []), *wrapped(frame.notes)])
    lines = [line for section in sections if section for line in (*section, "")]
    return Text("\n").join(Text(line) if isinstance(line, str) else line for line in lines[:-1])


def _title(model: ModelGpus) -> str:
    return model_title(model.resource, model.model)


def _totals(models: Sequence[ModelGpus]) -> list[str]:
    figures = [[getattr(each, name) for name in ("total", *STATES)] for each in models]
    titles = list(map(_title, models))
    if len(models) > 1:
        titles.append("All")
        figures.append([sum(column) for column in zip(*figures, strict=True)])
    rows = ([title, *map(_figure, row)] for title, row in zip(titles, figures, strict=True))
    return figure_table([["MODEL", "GPUS", *map(str.upper, STATES)], *rows])


def _figure(gpus: float) -> str:
    return f"{gpus:,.2f}".rstrip("0").removesuffix(".")


def _largest_jobs(models: Sequence[ModelGpus]) -> list[str]:
    ranked = sorted(models, key=lambda model: -model.largest_job.gpus)
    lines = []
    for model in ranked:
        if (job := model.largest_job).gpus:
            shape = f"{job.pods:,} pods of {job.gpus_per_pod:,}" if job.pods > 1 else "one pod"
            offer = f": {counted(job.gpus, 'GPU')} as {shape}"
            if job.gpus_in_any_pods > job.gpus:
                offer += f", or {job.gpus_in_any_pods:,} in smaller pods"
            lines.append(f"  {shortened(_title(model), WIDTH - 2 - len(offer))}{offer}")
    if not lines:
        return ["No job that needs a GPU could start now."]
    return ["Largest job that could start now", *lines]


def _measured_load(nodes: Sequence[NodeOverview]) -> list[str]:
    loads = {node.name: node.load for node in nodes if node.load}
    fresh = {name: load for name, load in loads.items() if load.percent}
    hottest = sorted(fresh, key=lambda name: -max(fresh[name].percent.values()))[:_MOST_LOAD_ROWS]
    resources = list(dict.fromkeys(r for name in hottest for r in fresh[name].percent))
    rows = [["MEASURED LOAD", *(resource_name(each).upper() for each in resources), "AGE"]]
    for name in hottest:
        percent, over = fresh[name].percent, fresh[name].over_threshold
        cells = (
            f"{'*' * (r in over)}{percent[r]:.0f}%" if r in percent else "-" for r in resources
        )
        rows.append([plain(name), *cells, duration_text(fresh[name].age_seconds or 0)])
    remarks = [f"These are the hottest of {len(fresh):,}."] * (len(fresh) > len(hottest))
    if hot := sum(bool(load.over_threshold) for load in fresh.values()):
        remarks.append(f"* Over the threshold: {counted(hot, 'node')}.")
    if unread := [name for name in loads if name not in fresh]:
        remarks.append(f"No fresh reading of load: {some(unread)}.")
    return [*(figure_table(rows) if hottest else ()), *wrapped(remarks)]


def _by_gpu(node: NodeOverview, gpus: NodeGpus) -> _Drawn:
    counts, remarks = _whole_gpus(gpus), [gpus.closed_by, _holders(node)]
    if (is_scaled := sum(counts) > _MOST_CELLS) or gpus.partly_used:
        remarks.insert(0, f"{_figure(gpus.used)} of {gpus.total:,} used")
    cells = _scaled(counts) if is_scaled else tuple(counts)
    return _Drawn(node, cells, "; ".join(filter(None, remarks)))


def _whole_gpus(gpus: NodeGpus) -> list[int]:
    """A count for each sign. What is left of the partly used GPUs is not drawn."""
    unused = gpus.total - gpus.fully_used - gpus.partly_used
    return [gpus.fully_used, gpus.partly_used, *_apportioned(gpus, unused)]


def _apportioned(gpus: NodeGpus, unused: int) -> list[int]:
    """To the idle states, by their amounts."""
    amounts = [getattr(gpus, state) for state in STATES[1:]]
    if not sum(amounts):
        return [0] * len(amounts)
    ends = (round(unused * each / sum(amounts)) for each in accumulate(amounts, initial=0))
    return [end - start for start, end in pairwise(ends)]


def _by_cpu(node: NodeOverview) -> _Drawn:
    used = node.requested.get("cpu", 0)
    idle = max(node.allocatable.get("cpu", 0) - used, 0)
    held = min(node.held.get("cpu", 0), idle)
    closed = (idle - held) * node.cordoned
    remark = "; ".join(filter(None, ("cordoned" * node.cordoned, _holders(node))))
    return _Drawn(node, _scaled([used, 0, held, idle - held - closed, 0, closed]), remark)


def _holders(node: NodeOverview) -> str:
    more = f" and {len(node.held_for) - 1:,} more" if len(node.held_for) > 1 else ""
    return f"held for {node.held_for[0]}{more}" if node.held_for else ""


def _scaled(amounts: Sequence[int]) -> _Cells:
    """Any amount above 0 gets a cell, so that a node never looks full or empty when it is not."""
    spare = _MOST_CELLS - sum(map(bool, amounts))
    ends = (round(spare * each / (sum(amounts) or 1)) for each in accumulate(amounts, initial=0))
    spans = zip(amounts, pairwise(ends), strict=True)
    return tuple(bool(amount) + end - start for amount, (start, end) in spans)


def _picture(title: str, nodes: Sequence[_Drawn]) -> list[Text | str]:
    """Where there are too many to list, the nodes that look alike share a row."""
    groups = [[each] for each in nodes]
    if is_grouped := len(nodes) > _MOST_ROWS:
        alike: dict[tuple[_Cells, str], list[_Drawn]] = defaultdict(list)
        for each in nodes:
            alike[each.cells, each.remark].append(each)
        groups = sorted(alike.values(), key=len, reverse=True)
    shown = groups[:_MOST_ROWS]
    if is_grouped:
        shown.sort(key=lambda group: group[0].cells, reverse=True)
    lines = [shortened(title, WIDTH - 16) + f": {counted(len(nodes), 'node')}", *_rows(shown)]
    if rest := sum(map(len, groups[_MOST_ROWS:])):
        lines.append(f"  and {rest:,} more; -o json lists all")
    return lines


def _rows(groups: Sequence[Sequence[_Drawn]]) -> Iterator[Text | str]:
    names = [_names(group) for group in groups]
    name_width = max(map(width_of, names))
    most_cells = max(sum(group[0].cells) for group in groups)
    for name, group in zip(names, groups, strict=True):
        _, cells, remark = group[0]
        row = Text(f"  {padded(name, name_width)}  ")
        for state, count in zip(_DRAWN, cells, strict=True):
            row.append(_SIGNS[state] * count, _COLOURS[state])
        row.append(" " * (most_cells - sum(cells)))
        row.append(f"  cpu {_share(group, 'cpu'):>4}  mem {_share(group, 'memory'):>4}")
        if row.cell_len + 2 + width_of(remark := plain(remark)) <= WIDTH:
            yield row.append(f"  {remark}".rstrip())
        else:
            yield from (row, f"    {shortened(remark, WIDTH - 4)}")


def _names(group: Sequence[_Drawn]) -> str:
    more = f" +{len(group) - 1:,}" if len(group) > 1 else ""
    return shortened(group[0].node.name, _NAME_WIDTH) + more


def _share(group: Sequence[_Drawn], resource: str) -> str:
    offered = sum(each.node.allocatable.get(resource, 0) for each in group)
    asked = sum(each.node.requested.get(resource, 0) for each in group)
    return f"{asked / offered:.0%}" if offered else "-"
