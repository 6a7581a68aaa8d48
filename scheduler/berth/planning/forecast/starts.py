"""The likely and the latest start of waiting pods."""

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from berth.engine.backfill.terms import latest_end
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.scheduler import Scheduler
from berth.framework.profile import Profile
from berth.framework.verdicts import PluginError
from berth.planning.forecast.backlog import WaitingLines
from berth.planning.forecast.copy import MOST_PODS, EngineCopy, Moment, Pause, is_too_large
from berth.planning.forecast.future import Future, waits_for_room
from berth.planning.forecast.hopeless import why_hopeless
from berth.planning.forecast.run_times import Estimates, RunTimes, kind_of

MOST_STARTS = 1_000

NO_HISTORY = "no job like those in its way has finished"
NO_LIMIT = "no time limit frees enough room for it"
NOT_FOR_ROOM = "it is not waiting for room"
NOT_ASKED = "it waits on an extender or async filter, which a forecast cannot ask"
NOT_MEASURED = "it waits on measured load, which a forecast cannot foresee"
TOO_FAR = "too many jobs are ahead of it"
TOO_LARGE = f"the cluster has more than {MOST_PODS:,} pods"


class Start(NamedTuple):
    time: float | None
    why_none: str = ""


class Forecast(NamedTuple):
    likely: Start
    latest: Start

    @classmethod
    def none(cls, why: str) -> "Forecast":
        return cls(Start(None, why), Start(None, why))


UNSUPPORTED = Forecast(Start(None, NO_HISTORY), Start(None, NO_LIMIT))


def forecast(
    engine: Scheduler,
    run_times: RunTimes,
    uids: Collection[str],
    pause: Pause | None = None,
    most_starts: int = MOST_STARTS,
) -> dict[str, Forecast]:
    """For these waiting pods, were no other to arrive. It changes nothing in `engine`."""
    if is_too_large(engine):
        return dict.fromkeys(uids, Forecast.none(TOO_LARGE))
    moment, estimates = Moment(engine), Estimates(run_times)
    futures = []
    for each in (None, estimates) if estimates else (None,):
        copy, backlog = EngineCopy(moment, pause), WaitingLines(moment, uids, most_starts, pause)
        futures.append(Future(copy, backlog, each, uids).play(most_starts))
        copy.discard()
    left = (entry for entry in moment.waiting if entry.pod.uid in futures[0].left)
    hopeless = why_hopeless(moment, _with_gangs(moment, left, uids), pause)
    forecasts = {}
    for uid in uids:
        if pause:
            pause()
        why = hopeless.get(uid) or _unforeseen(engine, uid, futures[0])
        forecasts[uid] = Forecast.none(why) if why else _read(futures[-1], futures[0], uid)
    return forecasts


def forecast_without_ends(
    engine: Scheduler, uids: Collection[str], pause: Pause
) -> dict[str, Forecast]:
    """Where no pod is known to end, all there is to say is which could never start."""
    moment = Moment(engine)
    front = WaitingLines(moment, uids, MOST_STARTS, pause).front
    entries = _with_gangs(moment, filter(waits_for_room, front), uids)
    return {uid: Forecast.none(why) for uid, why in why_hopeless(moment, entries, pause).items()}


def will_any_pod_end(engine: Scheduler, run_times: RunTimes, pause: Pause) -> bool:
    """If none is known to, a scheduler that has tried all its pods has nothing to forecast."""
    estimates, first = Estimates(run_times), next(iter(engine.profiles.values()))
    for pod in list(engine.cluster.pods.values()):
        pause()
        if not pod.terminating:
            kind = kind_of(engine, pod) if estimates else None
            if latest_end(first, pod) < math.inf or (
                kind and estimates.seconds(kind, -1) is not None
            ):
                return True
    return False


def _with_gangs(
    moment: Moment, entries: Iterable[QueuedPod], uids: Collection[str]
) -> list[QueuedPod]:
    """Those of the entries that were asked about, or whose gangs were."""
    groups = moment.engine.groups.by_member
    asked = {groups.get(uid) or uid for uid in uids}
    return [each for each in entries if (groups.get(each.pod.uid) or each.pod.uid) in asked]


def _unforeseen(engine: Scheduler, uid: str, future: Future) -> str:
    """Why the copy's start means nothing, if the pod waits on something that it cannot ask."""
    if (entry := engine.queue.entries.get(uid)) is None:
        return ""
    pod, profile = entry.pod, entry.profile
    is_unexplained = pod.unscheduled is not None and future.starts.get(uid) == future.began
    with suppress(PluginError):
        if profile.to_ask("filter", pod):
            is_uncounted = not pod.metered_demand.keys() <= profile.needs(pod).keys()
            return NOT_ASKED if is_unexplained or is_uncounted else ""
    return NOT_MEASURED if is_unexplained and filters_by_readings(profile) else ""


def filters_by_readings(profile: Profile) -> bool:
    return any(plugin in profile.at["filter"] for plugin in profile.at["poll"])


def _read(likely: Future, latest: Future, uid: str) -> Forecast:
    if uid in latest.not_for_room:
        return Forecast.none(NOT_FOR_ROOM)
    first, last = likely.starts.get(uid), latest.starts.get(uid)
    if first is not None and likely.began < first < likely.first_estimated_end:
        return Forecast(UNSUPPORTED.likely, _start(latest, last, uid, NO_LIMIT))
    # Jobs that end early can let another in first, so limits do not always give the later start.
    last = max(first, last) if first and last else last
    return Forecast(_start(likely, first, uid, NO_HISTORY), _start(latest, last, uid, NO_LIMIT))


def _start(future: Future, time: float | None, uid: str, why: str) -> Start:
    return (
        Start(time) if time is not None else Start(None, TOO_FAR if uid in future.beyond else why)
    )
