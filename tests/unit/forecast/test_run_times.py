"""Which runs are recorded, and how they are stored."""

import json

import pytest

from berth.planning.forecast.run_times import MOST_KINDS, RUNS_PER_KIND, JobKind, RunTimes
from berth.runtime.usage.run_times_record import (
    MOST_RUN_TIMES_BYTES,
    decode_run_times,
    encode_run_times,
)
from tests.support.engine import Harness
from tests.support.forecasts import running, waiting_gang
from tests.support.queues import queue
from tests.support.rules import with_status
from tests.support.simulation import owned
from tests.support.views import gpu_node, having_run

PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
GANG = [
    having_run(each | {"spec": each["spec"] | {"nodeName": "n"}}, 400)
    for each in waiting_gang("a-g", 2)
]

DELETED = {
    "a GPU job": ([running("a-r", "n", 2, 900, 400)], {("a", 900, 2, 1): (600,)}),
    "in no queue": ([running("r", "n", since=400)], {("default/", 0, 8, 1): (600,)}),
    "a gang counts once": (GANG, {("a", 0, 8, 2): (600,)}),
    "a service": ([owned(running("a-r", "n", since=400), "StatefulSet", "db")], {}),
    "a bare pod that may have been one": ([running("a-r", "n", 0, since=400)], {}),
    "a victim": (
        [with_status(running("a-r", "n", since=400), conditions=[PREEMPTED | {"message": "m"}])],
        {},
    ),
}


@pytest.mark.parametrize(("pods", "expected"), DELETED.values(), ids=DELETED)
def test_what_a_deleted_pod_records(pods, expected):
    harness, runs = Harness(gpu_node("n", 16), queue("a"), *pods), RunTimes()
    assert all(pod.started for pod in harness.cluster.pods.values())
    harness.scheduler.handlers.on_end = lambda pod, _: runs.record(harness.scheduler, pod, 1000)
    harness.delete(*pods)
    assert runs.by_kind == expected


def test_the_latest_runs_of_the_latest_kinds_are_kept_and_stored():
    kinds = [JobKind(f"{n:0>250}", 60, 8, 1) for n in range(MOST_KINDS + 5)]
    runs = RunTimes((kind, range(100)) for kind in kinds)
    assert list(runs.by_kind) == kinds[5:]
    assert runs.by_kind[kinds[-1]] == tuple(range(100))[-RUNS_PER_KIND:]
    text = encode_run_times(runs, 5.0)
    stored, at = decode_run_times(text)
    assert MOST_RUN_TIMES_BYTES - 500 < len(text) < MOST_RUN_TIMES_BYTES + 100
    assert (at, list(stored.by_kind)) == (5.0, kinds[-len(stored.by_kind) :])


def test_format_1_opens():
    runs, at = decode_run_times('{"format":1,"at":7.5,"runs":[["nlp",3600,8,2,[40,50]]]}')
    assert (runs.by_kind, at) == ({JobKind("nlp", 3600, 8, 2): (40, 50)}, 7.5)


@pytest.mark.parametrize(
    "stored",
    [
        {},
        {"format": 2, "at": 0, "runs": []},
        {"format": 1, "at": 0, "runs": [["q", 0, 0, 1, [-1]]]},
    ],
)
def test_anything_else_is_refused(stored):
    with pytest.raises(ValueError, match=r"format|>= 0"):
        decode_run_times(json.dumps(stored))
