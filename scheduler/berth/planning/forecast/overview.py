"""Every waiting job of a cluster at one moment, with its reason and its starts."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_

from berth.engine.instructions import Bind, Report
from berth.framework.verdicts import PluginError
from berth.model.outlook import split_outlook
from berth.model.quantity import Amounts
from berth.model.wording import counted
from berth.planning.forecast.positions import PendingJob, pending_jobs
from berth.planning.forecast.run_times import RunTimes
from berth.planning.forecast.starts import Forecast, Start, filters_by_readings, forecast
from berth.planning.simulation.outcome import why_untried
from berth.planning.snapshot import OfflineScheduler

_FITS = "It fits now, and has yet to be placed."
_NODE_COUNT = re.compile(r"^0/[0-9]+ nodes are available: ")
_NO_REMEDY = re.compile(r" (preemption|reclaim): (0/|not eligible due to preemptionPolicy).*")
_SHORTAGE = re.compile(r"\b([0-9]+) (Insufficient [\w./-]*\w|Too many pods)")
_GANG = re.compile(r"Gang \S+ cannot start: it(?: is blocked by \S+, and)?")
_MOST_ATTEMPTS_PER_POD = 20


@dataclass(frozen=True)
class JobOverview:
    name: str
    path: tuple[str, ...]
    """Of its queue. Empty if the cluster has none."""
    position: int
    pods: int
    """Those that wait."""
    requests: Amounts
    """Theirs together."""
    largest: Amounts
    """The most of each resource that one of them asks for."""
    created: float
    message: str
    is_reserved: bool
    forecast: Forecast
    """Of the first of them to start."""

    @property
    def reason(self) -> str:
        """The message, without what every waiting pod's has."""
        text = _NO_REMEDY.sub("", _NODE_COUNT.sub("", self.message))
        text = _SHORTAGE.sub(lambda found: f"{found[2]} on {counted(int(found[1]), 'node')}", text)
        return _GANG.sub("The gang", text)


def waiting_jobs(engine: OfflineScheduler, run_times: RunTimes) -> list[JobOverview]:
    """It leaves the engine with the pods that fit assumed."""
    engine.restore_holds()
    jobs = pending_jobs(engine)
    forecasts = forecast(engine, run_times, {entry.pod.uid for entry in engine.pending})
    messages = _try_all(engine)
    return [
        JobOverview(
            job.name,
            job.path,
            position,
            len(job.entries),
            dict(sum((Counter(entry.pod.requests) for entry in job.entries), Counter[str]())),
            dict(reduce(or_, (Counter(entry.pod.requests) for entry in job.entries))),
            job.created,
            _message(job, messages),
            job.is_reserved,
            _soonest([forecasts[entry.pod.uid] for entry in job.entries]),
        )
        for position, job in enumerate(jobs, 1)
    ]


def _try_all(engine: OfflineScheduler) -> dict[str, str]:
    """By UID, what the scheduler would say now. A condition can be minutes old."""
    messages = {}
    for _ in range(_MOST_ATTEMPTS_PER_POD * (len(engine.pending) + 100)):
        busy = engine.step()
        for order in engine.drain():
            if isinstance(order, Bind):
                messages[order.pod.uid] = _why_not_bound(order)
            elif isinstance(order, Report):
                node = order.nominated_node
                nomination = f" Room is being made for it on {node}." if node else ""
                messages[order.pod.uid] = (
                    _NO_REMEDY.sub("", order.message) + nomination if node else order.message
                )
        if not busy:
            break
    return messages


def _why_not_bound(order: Bind) -> str:
    """Only the live scheduler knows what async filters and readings have said."""
    pod, profile = order.pod, order.profile
    with suppress(PluginError):
        if pod.unscheduled and (filters_by_readings(profile) or profile.to_ask("filter", pod)):
            return split_outlook(pod.unscheduled.message)[0]
    return _FITS


def _message(job: PendingJob, messages: dict[str, str]) -> str:
    """The one that most of its pods have."""
    said = Counter(messages.get(entry.pod.uid) or why_untried(entry) for entry in job.entries)
    return said.most_common(1)[0][0]


def _soonest(forecasts: list[Forecast]) -> Forecast:
    def first(starts: Iterable[Start]) -> Start:
        return min(starts, key=lambda start: (start.time is None, start.time or 0))

    return Forecast(*map(first, zip(*forecasts, strict=True)))
