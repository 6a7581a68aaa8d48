"""A reservation is on the room that is free soonest, and knows when that is."""

from functools import partial

import pytest

from berth import testing
from berth.engine.scheduler import Scheduler
from tests.support.engine import Harness
from tests.support.forecasts import running, waiting, waiting_gang
from tests.support.manifests import manifest
from tests.support.queues import queue
from tests.support.views import gpu_node

RACK = {"berth.scheduler/topology-key": "rack"}
HOSTNAME = "kubernetes.io/hostname"
APART = {"labelSelector": {"matchLabels": {"k": "v"}}, "topologyKey": HOSTNAME}
ANTI_AFFINITY = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
pod_or_gang = pytest.mark.parametrize(
    "big",
    [
        lambda **fields: [waiting("b-big", since=100, **fields)],
        partial(waiting_gang, "b-big", 1, since=100),
    ],
    ids=["pod", "gang"],
)


def until(end, name, node, gpus=8, **fields):
    return running(name, node, gpus, end and end - 500, since=500, **fields)


def started(nodes, *manifests):
    nodes = (gpu_node(name, labels={"rack": name[0]}) for name in nodes.split())
    harness = Harness(*map(queue, "abc"), *nodes, *manifests)
    harness.run()
    return harness


def reserved(harness):
    [job] = harness.scheduler.reservations.holders
    return " ".join(sorted(pod.node_name for pod in job.room.pods)), job.room.free_at


def test_a_job_takes_no_freed_room_that_a_teammate_would_evict_it_from():
    pods = {node: until(None, f"b-{node}", node, priority=1000) for node in "nmo"}
    harness = started("n m o", *pods.values(), waiting("b-low", since=100))
    harness.apply(waiting("b-high", since=1000, priority=100), waiting("c-new", since=1000)).run()
    del pods[reserved(harness)[0]]
    assert "b-low" not in harness.delete(pods.popitem()[1]).binds(1)
    assert harness.evicted() == []


@pod_or_gang
def test_backfill_is_evicted_once_it_is_all_that_is_left_on_a_node_that_was_held(big):
    first, second = until(5000, "a-x", "n", 4), until(9000, "a-y", "m", 4)
    harness = started("n m", first, second, until(4000, "a-z", "m", 4), *big())
    opted_in = waiting("c-opt", 4, since=1000, annotations={"volcano.sh/preemptable": "true"})
    assert harness.apply(opted_in).binds(1) == {"c-opt": "n"}
    harness.delete(second).run(1)
    assert reserved(harness) == ("m", 4000)
    harness.apply(running("a-w", "m", 4, 2000, since=1002)).delete(first).run(1)
    assert harness.evicted() == ["c-opt"]


def test_a_gang_waits_for_the_domain_that_is_free_soonest_and_not_the_emptiest():
    racks = "abcdefghijkl"
    slow = [until(900_000, f"a-{rack}", f"{rack}1") for rack in racks]
    quick = until(1100, "a-x1", "x1"), until(1200, "a-x2", "x2")
    nodes = " ".join(f"{rack}1 {rack}2" for rack in racks + "x")
    harness = started(nodes, *slow, *quick, *waiting_gang("b-big", 2, since=100, annotations=RACK))
    assert reserved(harness) == ("x1 x2", 1200)


def test_backfill_does_not_drive_a_gang_to_a_later_domain():
    early = until(1200, "a-y2", "y2")
    others = until(2000, "a-x1", "x1"), until(900_000, "a-y1", "y1")
    big = waiting_gang("b-big", 2, since=100, annotations=RACK)
    harness = started("x1 x2 y1 y2", early, *others, *big)
    assert harness.apply(waiting("c-short", limit=500, since=1000)).binds(1) == {"c-short": "x2"}
    harness.delete(early).run(301)
    assert reserved(harness) == ("x1 x2", 2000)


def job_limit(seconds):
    status = {"startTime": "1970-01-01T00:08:20Z"}
    job = manifest("batch/v1", "Job", "j", spec={"activeDeadlineSeconds": seconds}, status=status)
    job["metadata"] |= {"uid": "j", "namespace": "default"}
    pod = until(None, "a-y", "m")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return job, pod


@pytest.mark.parametrize(
    "limited", [lambda seconds: [until(500 + seconds, "a-y", "m")], job_limit], ids=["pod", "Job"]
)
def test_a_lowered_limit_brings_the_start_forward(limited):
    harness = started("n m", *limited(8500), *waiting_gang("b-big", 2, since=100))
    assert reserved(harness) == ("m n", 9000)
    assert harness.apply(*limited(600), waiting("c-long", limit=7000, since=1000)).binds(1) == {}
    assert reserved(harness) == ("m n", 1100)


@pod_or_gang
@pytest.mark.parametrize(
    ("own", "other"),
    [({"host_port": 80}, {"host_port": 80}), ({"affinity": ANTI_AFFINITY}, {"labels": {"k": "v"}})],
    ids=["port", "anti-affinity"],
)
@pytest.mark.parametrize(("clash_ends", "expected"), [(90_000, ("m", 5000)), (3000, ("n", 3000))])
def test_a_pod_that_clashes_counts_until_its_own_end(big, own, other, clash_ends, expected):
    on_n = until(2000, "a-x", "n"), until(clash_ends, "a-p", "n", 0, **other)
    bystander = until(800_000, "a-q", "n", 0)
    assert (
        reserved(started("n m", *on_n, bystander, until(5000, "a-y", "m"), *big(**own))) == expected
    )


@pytest.mark.parametrize("explains", [True, False])
def test_a_gang_whose_member_is_replaced_starves_later(explains, monkeypatch):
    monkeypatch.setattr(testing, "Scheduler", partial(Scheduler, explains=explains))
    members = waiting_gang("b-big", 2, since=990)
    harness = started("n m", until(9000, "a-x", "n"), until(9000, "a-y", "m"), *members)
    harness.run(40)
    replacement = waiting_gang("b-big", 3, since=1040)[2]
    replacement["metadata"]["annotations"] = members[1]["metadata"]["annotations"]
    replacement["metadata"]["labels"] = members[1]["metadata"]["labels"]
    harness.apply(replacement).delete(members[1]).run()
    harness.run(15)
    harness.run(60)
    assert reserved(harness) == ("m n", 9000)
