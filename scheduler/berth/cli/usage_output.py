"""The answer of `berth usage`, for people and for scripts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from berth.cli.tables import figure_table, model_title, wrapped
from berth.model.wording import rfc3339
from berth.planning.usage.accounts import Account
from berth.planning.usage.statement import Statement

_MOST_STRETCHES = 6
_SOURCES = {"ledger": "the ledger", "pods": "the pods that still exist"}


def as_json(statement: Statement, notes: Sequence[str]) -> dict[str, Any]:
    queues = [
        {
            "name": name,
            "gpuHours": round(sum(hours.values()), 6),
            "models": [
                {"resource": each.resource, "model": each.model, "gpuHours": round(amount, 6)}
                for each, amount in hours.items()
            ],
        }
        for name, hours in statement.hours.items()
    ]
    periods = [
        {"from": rfc3339(start), "to": rfc3339(end), "source": source}
        for start, end, source in statement.stretches
    ]
    return {"queues": queues, "periods": periods, "notes": [*_caveats(statement), *notes]}


def lines(statement: Statement, notes: Sequence[str]) -> list[str]:
    stretches = statement.stretches
    table = _table(statement.hours) if statement.hours else ["No use of GPUs is known."]
    sources = [f"  {_time(a)} to {_time(b)}  {_SOURCES[source]}" for a, b, source in stretches]
    if (hidden := len(sources) - _MOST_STRETCHES) > 1:
        sources[1 : hidden + 1] = [f"  {hidden} more periods; -o json lists all"]
    return [
        f"GPU-hours since {_time(stretches[0].start)} UTC",
        "",
        *table,
        "",
        "Counted from",
        *sources,
        *wrapped([*_caveats(statement), *notes]),
    ]


def _table(by_queue: Mapping[str, Mapping[Account, float]]) -> list[str]:
    everyone: dict[Account, float] = defaultdict(float)
    for hours in by_queue.values():
        for account, amount in hours.items():
            everyone[account._replace(queue="")] += amount
    total, rows = sum(everyone.values()), [["QUEUE AND MODEL", "GPU-HOURS", "SHARE"]]
    ranked = dict(Counter(everyone).most_common())
    for name, hours in (*by_queue.items(), *([("All queues", ranked)] * (len(by_queue) > 1))):
        own = sum(hours.values())
        rows.append([name, _hours(own), f"{own / total:.0%}"])
        for (_, resource, model), amount in hours.items():
            rows.append([f"  {model_title(resource, model) or 'any model'}", _hours(amount), ""])
    return [line.rstrip() for line in figure_table(rows)]


def _caveats(statement: Statement) -> Iterator[str]:
    if any(each.source == "pods" for each in statement.stretches):
        yield "Outside the ledger's periods, pods that have been deleted are missing."
    if statement.prorated:
        start, end = map(_time, statement.prorated)
        yield f"The ledger has one sum for {start} to {end} UTC. It is prorated."


def _hours(amount: float) -> str:
    return f"{amount:,.1f}" if amount >= 0.05 else "<0.1"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
