"""The waiting jobs and the queues, for people and for scripts."""

import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rich.cells import set_cell_size

from berth.cli.queue_tree import QueueRow
from berth.cli.queue_view import QueueView
from berth.cli.tables import WIDTH, shortened, wrapped
from berth.cli.text import aligned, plain, width_of
from berth.model.gpus import is_named_gpu
from berth.model.volcano import DEFAULT_QUEUE, ROOT_QUEUE
from berth.model.wording import counted, duration_text, in_units, rfc3339
from berth.planning.forecast.overview import JobOverview
from berth.planning.forecast.starts import Start

_MOST_JOBS = 40
_MOST_QUEUES = 60
_QUEUE_WIDTH = 14
_BAR_WIDTH = 10
_INDENT = "    "


def as_json(view: QueueView) -> dict[str, Any]:
    jobs = [
        {
            "name": job.name,
            "queue": _queue_of(job),
            "position": job.position,
            "pods": job.pods,
            "requests": job.requests,
            "waitingSeconds": max(round(view.now - job.created), 0),
            "reason": job.reason,
            "message": job.message,
            "reserved": job.is_reserved,
            "likelyStart": _time(job.forecast.likely),
            "latestStart": _time(job.forecast.latest),
            "whyNoLikelyStart": job.forecast.likely.why_none or None,
            "whyNoLatestStart": job.forecast.latest.why_none or None,
        }
        for job in view.jobs
    ]
    queues = [
        {
            "name": row.name,
            "parent": (ROOT_QUEUE, *row.path)[-2],
            "used": row.used,
            "deserved": row.deserved,
            "limit": row.limit,
            "share": row.share,
            "pastUse": row.past_use,
            "usedBy": row.users,
            "problem": row.problem or None,
        }
        for row in view.queues
    ]
    return {"jobs": jobs, "queues": queues, "notes": view.notes}


def lines(view: QueueView) -> list[str]:
    shown = view.jobs[:_MOST_JOBS]
    jobs = [*_jobs(shown, view), *_more(len(view.jobs) - len(shown))] if shown else []
    sections = (
        jobs or wrapped([f"No job is waiting{view.scope}."]),
        wrapped(_gaps(shown)),
        _queues(view.queues, view.gpu_classes),
        wrapped(view.notes),
    )
    return [line for each in sections if each for line in ("", *each)][1:]


def _jobs(jobs: list[JobOverview], view: QueueView) -> Iterator[str]:
    """A job's reason is under its row, unless it is that of the row above."""
    now, rows = view.now, [["#", "JOB", "QUEUE", "SIZE", "WAITED", "LIKELY", "LATEST"]]
    for job in jobs:
        figures = (_size(job, view.gpu_classes), duration_text(now - job.created))
        queue, starts = shortened(_queue_of(job), _QUEUE_WIDTH), (_in(s, now) for s in job.forecast)
        rows.append([str(job.position), job.name, queue, *figures, *starts])
    others = sum(
        max(width_of(row[at]) for row in rows) + 2 for at in range(len(rows[0])) if at != 1
    )
    for row in rows:
        row[1] = shortened(row[1], max(WIDTH - others, 8))
    header, *table = aligned(rows)
    yield header
    wrapper = textwrap.TextWrapper(
        WIDTH, _INDENT, _INDENT, max_lines=3, placeholder=" ...", break_on_hyphens=False
    )
    previous = ""
    for job, line in zip(jobs, table, strict=True):
        reason = ("Room is reserved for it. " if job.is_reserved else "") + job.reason
        yield line
        yield from wrapper.wrap("The same." if reason == previous else plain(reason))
        previous = reason


def _gaps(jobs: list[JobOverview]) -> Iterator[str]:
    positions: dict[tuple[str, str], list[int]] = {}
    for job in jobs:
        likely, latest = (start.why_none for start in job.forecast)
        gaps = [("", likely)] if likely == latest else [("likely ", likely), ("latest ", latest)]
        for gap in gaps:
            if gap[1]:
                positions.setdefault(gap, []).append(job.position)
    for (which, why), each in positions.items():
        whose = (
            ", ".join(f"#{n}" for n in each)
            if len(each) < len(jobs) or len(jobs) == 1
            else "any job"
        )
        yield f"No {which}start for {whose}: {why}."


def _queues(queues: list[QueueRow], classes: Collection[str]) -> list[str]:
    if not queues:
        return []
    offered = queues[0].share
    gpus = (each for each in offered if is_named_gpu(each) or each in classes)

    def weight(resource: str) -> tuple[float, bool]:
        """A class may serve a named resource, and then pods ask for either."""
        return in_units(resource, offered[resource]), any(row.used.get(resource) for row in queues)

    resource = max(gpus, key=weight, default="cpu")
    unit = "CPUS" if resource == "cpu" else "GPUS"
    rows = [["QUEUE", unit, "SHARE", "", "PAST", "LIMIT", "USED BY"]]
    for row in queues[:_MOST_QUEUES]:
        used, share = row.used.get(resource, 0), row.share.get(resource, 0)
        users = sorted(row.users.items(), key=lambda user: -user[1][resource])
        rows.append(
            [
                "  " * (len(row.path) - 1) + shortened(row.name, _QUEUE_WIDTH + 4),
                _amount(resource, used),
                _amount(resource, share),
                _bar(used, share),
                _amount(resource, row.past_use[resource]) if resource in row.past_use else "-",
                _amount(resource, row.limit[resource]) if resource in row.limit else "-",
                ", ".join(f"{n} {_amount(resource, a[resource])}" for n, a in users if a[resource]),
            ]
        )
    table = [_cut(plain(line)) for line in aligned(rows)]
    problems = (f"{row.name}: {row.problem}." for row in queues[:_MOST_QUEUES] if row.problem)
    return [*table, *_more(len(queues) - _MOST_QUEUES), *wrapped(problems)]


def _bar(used: float, share: float) -> str:
    """Full at its share, with a plus beyond."""
    filled = min(round(_BAR_WIDTH * used / share), _BAR_WIDTH) if share else _BAR_WIDTH * bool(used)
    return f"[{'#' * filled:.<{_BAR_WIDTH}}]{'+' if used > share + 0.5 else ''}"


def _size(job: JobOverview, classes: Collection[str]) -> str:
    """A launcher or a driver is unlike the workers, and then only the total is true."""
    if total := _gpus(job.requests, classes):
        each, unit = _gpus(job.largest, classes), "GPU"
    elif total := job.requests.get("cpu", 0):
        each, unit = job.largest["cpu"], "CPU"
    else:
        return counted(job.pods, "pod")
    is_even = job.pods > 1 and each * job.pods == total
    return f"{job.pods}x{each / 1000:g} {unit}" if is_even else f"{total / 1000:g} {unit}"


def _gpus(requests: Mapping[str, int], classes: Collection[str]) -> int:
    """In thousandths. A class may serve a named resource, so the two are not added."""
    named = sum(amount for resource, amount in requests.items() if is_named_gpu(resource))
    return max(1000 * named, sum(requests.get(each, 0) for each in classes))


def _amount(resource: str, amount: float) -> str:
    return f"{in_units(resource, amount):,.1f}".removesuffix(".0")


def _in(start: Start, now: float) -> str:
    if start.time is None:
        return "-"
    if (seconds := start.time - now) < 1:
        return "now"
    return f"in {duration_text(seconds if seconds < 300 else round(seconds / 60) * 60)}"


def _time(start: Start) -> str | None:
    return None if start.time is None else rfc3339(start.time)


def _queue_of(job: JobOverview) -> str:
    return job.path[-1] if job.path else DEFAULT_QUEUE


def _cut(line: str) -> str:
    return line if width_of(line) <= WIDTH else f"{set_cell_size(line, WIDTH - 4)} ..."


def _more(count: int) -> list[str]:
    return [f"and {count:,} more; -o json lists all"] if count > 0 else []
