"""The answer of `berth usage`: the ledger where it covers the time, and the pods elsewhere."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from berth.framework.settings import Settings
from berth.model.kinds import PODS
from berth.model.pod_parsing import parse_pod
from berth.planning.gpu_devices import GpuDevices
from berth.planning.snapshot import OfflineScheduler, Snapshot
from berth.planning.usage.accounts import Account, Span, charges
from berth.planning.usage.ledger import HOUR, Ledger, Period
from berth.planning.usage.pod_times import POD_TIMES


class Stretch(NamedTuple):
    start: float
    end: float
    source: Literal["ledger", "pods"]


@dataclass(frozen=True)
class Statement:
    hours: dict[str, dict[Account, float]]
    """By queue, the largest first at both levels."""
    stretches: list[Stretch]
    """They follow each other, from the start of the time asked for until now."""
    prorated: Period | None
    """The ledger's bucket in which that time starts."""


def draw_up(snapshot: Snapshot, settings: Settings, ledger: Ledger, since: float) -> Statement:
    """The snapshot must hold `POD_TIMES`."""
    stretches = list(_stretches(ledger, since, snapshot.now))
    gaps = [each for each in stretches if each.source == "pods"]
    seconds = defaultdict(float, ledger.between(since, snapshot.now))
    for span in _visible_spans(snapshot, settings):
        held = (min(span.end, gap.end) - max(span.start, gap.start) for gap in gaps)
        seconds[span.account] += span.gpus * sum(each for each in held if each > 0)
    hours: dict[str, dict[Account, float]] = defaultdict(dict)
    for account in sorted(seconds, key=lambda account: (-seconds[account], account)):
        if seconds[account] > 0:
            hours[account.queue][account] = seconds[account] / HOUR
    ranked = sorted(hours.items(), key=lambda queue: -sum(queue[1].values()))
    return Statement(dict(ranked), stretches, ledger.bucket_cut_by(since))


def _stretches(ledger: Ledger, since: float, now: float) -> Iterator[Stretch]:
    reached = since
    for start, end in ledger.covered:
        if (start := max(start, since)) < (end := min(end, now)):
            if reached < start:
                yield Stretch(reached, start, "pods")
            yield Stretch(start, end, "ledger")
            reached = end
    if reached < now:
        yield Stretch(reached, now, "pods")


def _visible_spans(snapshot: Snapshot, settings: Settings) -> Iterator[Span]:
    # Given no waiting pod, the engine does not take other schedulers' names for its own.
    engine = OfflineScheduler(snapshot.replacing(PODS, ()), settings)
    devices = GpuDevices(engine.cluster)
    times = {each.metadata.uid: each for each in snapshot.of(POD_TIMES)}
    for wire in snapshot.of(PODS):
        if wire.spec.node_name and (timed := times.get(wire.metadata.uid)):
            for account, gpus in charges(engine, devices, parse_pod(wire)).items():
                yield Span(account, gpus, timed.start, timed.end)
