"""Starts of jobs that wait for the devices of claims."""

import pytest

from berth.model.groups import GROUP_LABEL, MIN_MEMBER
from berth.planning.forecast.hopeless import GANG_TOO_LARGE, NO_NODE_FITS, OVER_LIMIT
from berth.planning.forecast.run_times import RunTimes, kind_of
from berth.planning.forecast.starts import NO_LIMIT, forecast
from tests.support.claimed_gpus import CLASS, DEVICES, asking, holding, machine
from tests.support.device_clusters import gpu_pod
from tests.support.devices import device_class, request
from tests.support.engine import Harness
from tests.support.forecasts import NOW, starts_of, waiting
from tests.support.queues import queue
from tests.support.views import GPU

CLUSTER = [CLASS, *machine("n", 2), queue("a"), queue("small", capability={DEVICES: 1})]

CASES = {
    "devices are free when their pod ends, and taken by the next": (
        [
            *holding("a-r", "n", 0, 1, limit=600),
            *asking("a-1", 2, limit=100, since=NOW - 20),
            *asking("a-2", 1, limit=100),
        ],
        {"a-1": 500, "a-2": 600},
    ),
    "a share is freed as a share": (
        [
            *holding("a-r", "n", 0),
            *holding("a-s", "n", 1, memory="40Gi", limit=200),
            *holding("a-t", "n", 1, memory="40Gi", limit=900),
            *asking("a-1", memory="40Gi", limit=2000, since=NOW - 20),
            *asking("a-2", memory="40Gi"),
        ],
        {"a-1": 100, "a-2": 800},
    ),
    "held for good": ([*holding("a-r", "n", 0), *asking("a-w", 2)], {"a-w": NO_LIMIT}),
    "more than a node has": ([*holding("a-r", "n", 0), *asking("a-w", 3)], {"a-w": NO_NODE_FITS}),
    "more than its queue may have": (asking("small-w", 2), {"small-w": OVER_LIMIT}),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_latest_starts(manifests, expected):
    found = starts_of(*CLUSTER, *manifests)
    assert {name: latest for name, (_, latest) in found.items()} == expected


def test_a_pod_whose_claim_is_yet_to_be_written_holds_its_devices():
    harness = Harness(*CLUSTER, *asking("a-1", 2, limit=100, since=900))
    assert harness.binds() == {"a-1": "n"}
    user, own = asking("a-2", since=950)
    harness.apply(own, user)
    harness.run()
    [found] = forecast(harness.scheduler, RunTimes(), [user["metadata"]["uid"]]).values()
    assert found.latest.time >= harness.now + 100


@pytest.mark.parametrize(("size", "why"), [(2, NO_LIMIT), (3, GANG_TOO_LARGE)])
def test_a_gang_may_need_more_whole_nodes_than_there_are(size, why):
    marks = {"labels": {GROUP_LABEL: "g"}, "annotations": {MIN_MEMBER: str(size)}}
    members = (each for n in range(size) for each in gpu_pod(f"g{n}", request(count=2), **marks))
    manifests = [*CLUSTER, *machine("m", 3), *holding("a-r", "n", 0), *members]
    assert starts_of(*manifests)["g"][1] == why


@pytest.mark.parametrize("job", [asking("a-w", 2), [waiting("a-w", 2)]], ids=["claim", "served"])
def test_a_job_is_like_one_that_had_as_many_gpus_from_a_device_plugin(job):
    harness = Harness(device_class(extendedResourceName=GPU), *machine("n"), *job[::-1])
    [entry] = harness.scheduler.pending
    assert kind_of(harness.scheduler, entry.pod).devices == 2
