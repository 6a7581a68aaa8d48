"""The likely and the latest start of waiting jobs."""

import pytest

import berth
from berth.model import volcano
from berth.planning.forecast import copy
from berth.planning.forecast.hopeless import GANG_TOO_LARGE
from berth.planning.forecast.run_times import JobKind, RunTimes
from berth.planning.forecast.starts import (
    NO_HISTORY,
    NO_LIMIT,
    NOT_FOR_ROOM,
    TOO_FAR,
    TOO_LARGE,
    forecast,
)
from berth.runtime.usage.record import UsageRecord
from tests.support.engine import Harness
from tests.support.forecasts import NOW, finished, running, starts_of, waiting, waiting_gang
from tests.support.manifests import manifest, timestamp, with_metadata
from tests.support.queues import queue
from tests.support.simulation import owned
from tests.support.views import GPU, gpu_node

ONE_NODE = [gpu_node("n"), queue("a"), queue("b")]
TWO_NODES = [*ONE_NODE, gpu_node("m")]


def of_job(made, limit):
    status = {"startTime": timestamp(NOW - 100)}
    job = manifest("batch/v1", "Job", "j", namespace="default", status=status)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    job = with_metadata(job, uid="j") | {"spec": {"activeDeadlineSeconds": limit}}
    return [job, with_metadata(made, ownerReferences=[owner])]


CASES = {
    "it fits now": ([*ONE_NODE, waiting("a-w")], {"a-w": (0, 0)}),
    "nothing is known": (
        [*ONE_NODE, running("a-r", "n"), waiting("a-w")],
        {"a-w": (NO_HISTORY, NO_LIMIT)},
    ),
    "a limit alone gives no likely start": (
        [*ONE_NODE, running("a-r", "n", limit=600), waiting("a-w")],
        {"a-w": (NO_HISTORY, 500)},
    ),
    "the grace period counts": (
        [*ONE_NODE, running("a-r", "n", limit=600, terminationGracePeriodSeconds=30), waiting("w")],
        {"w": (NO_HISTORY, 530)},
    ),
    "a Job's limit counts": (
        [*ONE_NODE, *of_job(running("a-r", "n"), 700), waiting("a-w")],
        {"a-w": (NO_HISTORY, 600)},
    ),
    "with no queues": (
        [gpu_node("n"), finished("old", 400), running("r", "n", limit=900), waiting("w")],
        {"w": (300, 800)},
    ),
    "history alone gives no latest start": (
        [*ONE_NODE, finished("a-old", 400), running("a-r", "n"), waiting("b-w")],
        {"b-w": (300, NO_LIMIT)},
    ),
    "another queue's history says nothing": (
        [*ONE_NODE, finished("b-old", 400), running("a-r", "n", limit=600), waiting("b-w")],
        {"b-w": (NO_HISTORY, 500)},
    ),
    "only runs longer than this one so far count": (
        [
            *ONE_NODE,
            *(finished(f"a-{n}", n) for n in (10, 20, 30, 40, 200, 300, 5000)),
            running("a-r", "n"),
            waiting("a-w"),
        ],
        {"a-w": (200, NO_LIMIT)},
    ),
    "no run outlasts its limit": (
        [*ONE_NODE, finished("a-old", 5000), running("a-r", "n", limit=600), waiting("a-w")],
        {"a-w": (500, 500)},
    ),
    "a service never ends": (
        [
            *ONE_NODE,
            finished("a-old", 400),
            owned(running("a-r", "n"), "ReplicaSet", "web"),
            waiting("a-w"),
        ],
        {"a-w": (NO_HISTORY, NO_LIMIT)},
    ),
    "jobs follow each other": (
        [
            *ONE_NODE,
            finished("a-old", 200, limit=600),
            running("a-r", "n", limit=600),
            waiting("a-first", limit=600, since=NOW - 20),
            waiting("a-second"),
            waiting("a-third", since=NOW - 5),
        ],
        {"a-first": (100, 500), "a-second": (300, 1100), "a-third": (500, NO_LIMIT)},
    ),
    "a gang waits for all its nodes, and a short job passes it": (
        [
            *TWO_NODES,
            running("r", "n", limit=300),
            running("s", "m", limit=1100),
            *waiting_gang("a-big", 2, limit=50, since=NOW - 500),
            waiting("b-long", limit=5000, since=NOW - 20),
            waiting("b-short", limit=600),
        ],
        {
            "a-big": (NO_HISTORY, 1000),
            "b-long": (NO_HISTORY, 1050),
            "b-short": (NO_HISTORY, 200),
        },
    ),
    "a capability makes it wait beside idle nodes": (
        [
            *TWO_NODES,
            queue("c", capability={GPU: 8}),
            running("c-r", "n", limit=600),
            waiting("c-w"),
        ],
        {"c-w": (NO_HISTORY, 500)},
    ),
    "a preemptor waits for its victim's grace period": (
        [
            gpu_node("n"),
            running("r", "n", terminationGracePeriodSeconds=45),
            waiting("w", priority=9),
        ],
        {"w": (NO_HISTORY, 45)},
    ),
    "not for room": (
        [
            *ONE_NODE,
            running("a-r", "n", limit=600),
            waiting("a-gated", schedulingGates=[{"name": "x"}]),
            waiting("missing-queue"),
            waiting_gang("a-part", 2)[0],
        ],
        dict.fromkeys(("a-gated", "missing-queue", "a-part"), (NOT_FOR_ROOM, NOT_FOR_ROOM)),
    ),
    "a gang larger than the cluster": (
        [*TWO_NODES, running("a-r", "n"), *waiting_gang("a-big", 3), *waiting_gang("b-pair", 2)],
        {"a-big": (GANG_TOO_LARGE, GANG_TOO_LARGE), "b-pair": (NO_HISTORY, NO_LIMIT)},
    ),
    "jobs of one second go by their versions, not their names": (
        [
            *ONE_NODE,
            running("r", "n", limit=600),
            with_metadata(waiting("a-1", limit=100), resourceVersion="9"),
            with_metadata(waiting("a-2", limit=100), resourceVersion="8"),
        ],
        {"a-2": (NO_HISTORY, 500), "a-1": (NO_HISTORY, 600)},
    ),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_starts(manifests, expected):
    assert starts_of(*manifests) == expected


@pytest.mark.parametrize(("heavy", "light"), ["ab", "ba"])
def test_stored_past_use_decides_who_is_first(heavy, light):
    jobs = [waiting(f"{heavy}-w", limit=1000, since=NOW - 20), waiting(f"{light}-w", limit=1000)]
    past = UsageRecord(1, NOW, {heavy: {GPU: 8.0}})
    found = starts_of(*ONE_NODE, running("r", "n", limit=110), *jobs, past=past)
    assert [(name, each[1]) for name, each in found.items()] == [
        (f"{light}-w", 10),
        (f"{heavy}-w", 1010),
    ]


def test_stored_run_times_count_once_beside_the_pods_that_ended_since():
    stored = RunTimes([(JobKind("a", 0, 8, 1), [300, 900])])
    pods = [finished("a-known", 300), finished("a-new", 2000), running("a-r", "n"), waiting("a-w")]
    assert starts_of(*ONE_NODE, *pods, runs=(stored, 2000))["a-w"][0] == 800


def test_a_forecast_books_nothing_with_a_plugin():
    booked = []

    class Licences(berth.Plugin):
        def reserve(self, pod, node_name):
            booked.append(pod.name)

    pods = [running("a-r", "n", limit=600), waiting("a-w")]
    assert starts_of(*ONE_NODE, *pods, plugins=[Licences])["a-w"][1] == 500
    assert booked == []


def line_of(count):
    jobs = [waiting(f"a-{n}", limit=100, since=900 + n) for n in range(count)]
    harness = Harness(*ONE_NODE, running("a-r", "n", limit=200, since=900), *jobs)
    harness.run()
    return harness, [entry.pod.uid for entry in harness.scheduler.pending]


def test_a_forecast_leaves_the_scheduler_as_it_was():
    harness, uids = line_of(3)
    before = dict(harness.cluster.pods), dict(harness.cluster.holds.by_uid)
    found = forecast(harness.scheduler, RunTimes(), uids, pause=lambda: None)
    assert [found[uid].latest.time for uid in uids] == [1100, 1200, 1300]
    assert (harness.cluster.pods, harness.cluster.holds.by_uid) == before
    assert harness.run() == []


def test_the_back_of_a_long_line_starts_at_the_pace_of_its_front():
    harness, uids = line_of(30)
    found = forecast(harness.scheduler, RunTimes(), uids, most_starts=10)
    assert [found[uid].latest.time for uid in uids] == [1100 + 100 * n for n in range(30)]


def test_pods_behind_too_many_that_never_start_get_no_figure():
    hopeless = [waiting(f"a-{n}", 9, since=900) for n in range(3)]
    harness = Harness(*ONE_NODE, running("a-r", "n", limit=200, since=900), *hopeless)
    harness.apply(waiting("a-last", since=990)).run()
    uids = [entry.pod.uid for entry in harness.scheduler.pending]
    found = forecast(harness.scheduler, RunTimes(), uids, most_starts=3)
    assert found[uids[-1]].latest == (None, TOO_FAR)


def test_a_cluster_past_the_limit_is_not_copied(monkeypatch):
    monkeypatch.setattr(copy, "MOST_PODS", 1)
    evictable = {volcano.PREEMPTABLE: "true"}
    pods = [running("a-r", "n", limit=600), waiting("a-w"), waiting("b-w", annotations=evictable)]
    assert set(starts_of(*ONE_NODE, *pods).values()) == {(TOO_LARGE, TOO_LARGE)}
