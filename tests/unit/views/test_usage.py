import asyncio

import pytest

from berth.cli.usage import read_since
from berth.cli.usage_output import lines
from berth.model.meta import InputError
from berth.model.volcano import QUEUE_NAME
from berth.planning.usage.accounts import NO_QUEUE, Account, Span
from berth.planning.usage.ledger import HOUR, Ledger
from berth.planning.usage.statement import draw_up
from berth.runtime.usage.meter import GpuMeter
from tests.support.engine import Harness
from tests.support.manifests import pod, timestamp
from tests.support.queues import queue
from tests.support.simulation import SETTINGS
from tests.support.views import GPU, gpu_node, gpu_pod, having_run, snapshot_of

NOW = 100 * HOUR
DEFAULT, TEAM = Account("default", GPU, "H100"), Account("team", GPU, "H100")
IN_TEAM = {"annotations": {QUEUE_NAME: "team"}}
EMPTY = Ledger()


def ran(start, end=None, on="a", name="p", **fields):
    """A pod of two GPUs. The times are in hours."""
    return having_run(gpu_pod(name, 2, on, **fields), start * HOUR, end and end * HOUR)


def with_conditions(phase, **hours):
    conditions = [{"type": k, "lastTransitionTime": timestamp(h * HOUR)} for k, h in hours.items()]
    return gpu_pod("p", 2, "a") | {"status": {"phase": phase, "conditions": conditions}}


def statement(*manifests, ledger=EMPTY, since=90 * HOUR):
    return draw_up(snapshot_of(gpu_node("a"), *manifests, now=NOW), SETTINGS, ledger, since)


def hours(found):
    return {account: n for by_model in found.hours.values() for account, n in by_model.items()}


POD_CASES = {
    "running": ([ran(97)], {DEFAULT: 6}),
    "finished": ([ran(95, 96)], {DEFAULT: 2}),
    "begun earlier": ([ran(50, 91)], {DEFAULT: 2}),
    "ended earlier": ([ran(50, 60)], {}),
    "waiting": ([gpu_pod("p", 2)], {}),
    "without GPUs": ([having_run(pod("p", requests={"a.io/nic": 1}, nodeName="a"), 0)], {}),
    "bound and not started": ([with_conditions("Pending", PodScheduled=99)], {DEFAULT: 2}),
    "lost with its node": ([with_conditions("Failed", PodScheduled=95, Ready=98)], {DEFAULT: 6}),
    "its node is gone": ([ran(95, 96, "gone")], {Account("default", GPU, ""): 2}),
    "in a queue": ([queue("team"), ran(95, 96, **IN_TEAM)], {TEAM: 2}),
    "naming a queue where there is none": ([ran(99, **IN_TEAM)], {DEFAULT: 2}),
    "another scheduler's": ([ran(99, schedulerName="other")], {DEFAULT: 2}),
    "another scheduler's, beside queues": (
        [queue("team"), ran(99, schedulerName="other"), gpu_pod("q", 1, schedulerName="other")],
        {Account(NO_QUEUE, GPU, "H100"): 2},
    ),
}


@pytest.mark.parametrize(("manifests", "expected"), POD_CASES.values(), ids=POD_CASES)
def test_hours_from_pods(manifests, expected):
    assert hours(statement(*manifests)) == expected


def test_pods_count_only_where_the_ledger_does_not_reach():
    spans = [Span(DEFAULT, 2, 0, NOW), Span(TEAM, 8, 0, NOW)]
    ledger = EMPTY.extended(spans, 90 * HOUR, 94 * HOUR).extended(spans, 96 * HOUR, 99 * HOUR)
    assert lines(statement(ran(0), ledger=ledger, since=90.5 * HOUR), []) == [
        "GPU-hours since 1970-01-04 18:30:00 UTC",
        "",
        "QUEUE AND MODEL  GPU-HOURS  SHARE",
        "team                  52.0    73%",
        "  H100                52.0",
        "default               19.0    27%",
        "  H100                19.0",
        "All queues            71.0   100%",
        "  H100                71.0",
        "",
        "Counted from",
        "  1970-01-04 18:30:00 to 1970-01-04 22:00:00  the ledger",
        "  1970-01-04 22:00:00 to 1970-01-05 00:00:00  the pods that still exist",
        "  1970-01-05 00:00:00 to 1970-01-05 03:00:00  the ledger",
        "  1970-01-05 03:00:00 to 1970-01-05 04:00:00  the pods that still exist",
        "Outside the ledger's periods, pods that have been deleted are missing.",
        "The ledger has one sum for 1970-01-04 18:00:00 to 1970-01-04 19:00:00 UTC. It is",
        "  prorated.",
    ]


def test_names_from_the_ledger_stay_text_within_80_columns():
    odd = Account("\x1b[2J" + "q" * 250, GPU, "M" * 99)
    shown = lines(statement(ledger=EMPTY.extended([Span(odd, 1, 0, NOW)], 0, NOW)), [])
    assert all(len(line) <= 80 and line.isprintable() for line in shown)
    assert shown[3].startswith("\\x1b[2Jq")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("7d", 604_800), ("36h", 129_600), ("90m", 5400), ("1d12h", 129_600), (".5d", 43_200)],
)
def test_durations(text, seconds):
    assert read_since(text) == seconds


@pytest.mark.parametrize("text", ["", "7", "d", "0d", "-1h", "1d-1h", "1h1d", "week", "1e3d"])
def test_bad_durations(text):
    with pytest.raises(InputError, match="Write it like 7d"):
        read_since(text)


def metered(*manifests):
    """The harness's clock begins at 1000."""
    harness = Harness()
    meter = GpuMeter(harness.scheduler)
    harness.apply(*manifests)
    asyncio.run(meter.start())
    return harness, meter


def test_the_meter_counts_a_pod_from_its_binding_to_its_end():
    harness, meter = metered(gpu_node("a"), gpu_pod("p", 2))
    assert harness.binds() == {"p": "a"}
    harness.now = 1010
    harness.apply(gpu_pod("p", 2, "a"))
    harness.now = 1030
    harness.delete(gpu_node("a"))
    assert asyncio.run(meter.spans(0, 1020)) == [Span(DEFAULT, 2, 1010, 1020)]
    harness.delete(gpu_pod("p", 2))
    assert asyncio.run(meter.spans(1020, 2000)) == [Span(DEFAULT, 2, 1020, 1030)]
    meter.forget_before(1031)
    assert (asyncio.run(meter.spans(0, 2000)), meter.complete_since) == ([], 1031)


def test_the_meter_charges_pods_that_were_listed_before_their_node_and_queue():
    pods = [having_run(gpu_pod(f"p{i}", 1, "a", **IN_TEAM), 900) for i in range(600)]
    harness, meter = metered(*pods, gpu_node("a", 600), queue("team"))
    harness.delete(pods[0])
    assert set(asyncio.run(meter.spans(0, 1100))) == {
        Span(TEAM, 1, 900, 1000),
        Span(TEAM, 599, 900, 1100),
    }
