"""Replays of small traces, whose every start can be worked out by hand."""

import json
from collections import Counter
from functools import partial
from random import Random

import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.config.presets import settings_from
from berth.model.meta import InputError
from berth.planning.replay import replay as module
from berth.planning.replay.replay import replay
from berth.planning.replay.sample import Sample
from berth.planning.replay.trace import TraceJob
from berth.planning.snapshot import OfflineScheduler
from tests.support.devices import device_class, resource_slice
from tests.support.manifests import node
from tests.support.queues import queue
from tests.support.quotas import quota
from tests.support.simulation import applied, simulated
from tests.support.views import GPU, gpu_node, gpu_pod

ONE = [gpu_node("n")]
TWO = [*ONE, gpu_node("m")]


def played(manifests, jobs, forecasts=0):
    """A job's team is the first letter of its name."""
    trace = [TraceJob(name, name[0], *figures) for name, *figures in jobs]
    settings = settings_from({}, "binpack")
    return replay(applied(*manifests), trace, settings, lambda *_: None, forecasts=forecasts)


CASES = {
    "one after another": (ONE, [("a1", 5, 100, 8), ("a2", 6.5, 10, 8)], [(5, 105), (105, 115)]),
    "small jobs share a node": (ONE, [("a1", 0, 9, 4), ("a2", 0, 0, 4)], [(0, 9), (0, 0)]),
    "a gang takes whole nodes": (TWO, [("a1", 0, 50, 9), ("a2", 1, 5, 1)], [(0, 50), (50, 55)]),
    "a limit ends a job": (ONE, [("a1", 0, 500, 8, 60), ("a2", 0, 1, 8)], [(0, 60), (60, 61)]),
    "too large": (ONE, [("a1", 0, 5, 16), ("a2", 100, 5, 8)], [(None, None), (100, 105)]),
    "the team that has had less is next": (
        ONE,
        [("a1", 0, 50, 8), ("a2", 1, 50, 8), ("b1", 2, 50, 8)],
        [(0, 50), (100, 150), (50, 100)],
    ),
    "only a job whose limit ends in time passes a reservation": (
        TWO,
        [
            ("a1", 0, 900, 8, 1000),
            ("b-gang", 1, 50, 16),
            ("c-unknown", 100, 5, 8),
            ("c-late", 101, 5, 8, 2000),
            ("c-short", 102, 5, 8, 600),
        ],
        [(0, 900), (900, 950), (950, 955), (950, 955), (102, 107)],
    ),
    "a reclaimed job starts afresh": (
        [*ONE, queue("a", deserved={GPU: 8}), queue("b")],
        [("b1", 0, 100, 8), ("a1", 30, 10, 8)],
        [(40, 140), (30, 40)],
    ),
    "a team can be an ElasticQuota": (
        [*TWO, quota("a", {}, {GPU: 8})],
        [("a1", 0, 10, 8), ("a2", 0, 10, 8)],
        [(0, 10), (10, 20)],
    ),
    "a team with capitals has its Queue": (
        [*TWO, queue("a", capability={GPU: 8}, annotations={"berth.scheduler/namespaces": "x"})],
        [("A1", 0, 10, 8), ("A2", 0, 10, 8)],
        [(0, 10), (10, 20)],
    ),
    "the cluster's own pods stay until their limits": (
        [*ONE, gpu_pod("old", 8, "n", activeDeadlineSeconds=70)],
        [("a1", 0, 10, 8)],
        [(100, 110)],
    ),
    "tainted nodes of another maker": (
        [node("n", resources={"amd.com/gpu": 8}, taints=["amd.com/gpu:NoSchedule"])],
        [("a1", 0, 10, 8)],
        [(0, 10)],
    ),
}


@pytest.mark.parametrize(("manifests", "jobs", "expected"), CASES.values(), ids=CASES)
def test_starts_and_ends(manifests, jobs, expected):
    assert [(each.start, each.end) for each in played(manifests, jobs).jobs] == expected


def test_a_forecast_knows_no_duration_before_the_job_has_ended():
    def forecast_for_last(duration):
        jobs = [("a1", 0, 100, 8, 900), ("a2", 200, duration, 8, 900), ("b1", 210, 5, 8, 60)]
        last = played(ONE, jobs, forecasts=9).jobs[-1]
        return last.likely_start, last.latest_start, last.start

    assert forecast_for_last(50) == (300, 1100, 250)
    assert forecast_for_last(800) == (300, 1100, 1000)


def test_jobs_may_use_a_tainted_pool_but_no_node_that_is_out_of_service():
    pool, fault = "pool=batch:NoSchedule", "node.kubernetes.io/not-ready:NoSchedule"
    nodes = [gpu_node("n", taints=[pool]), gpu_node("m", taints=[pool, fault])]
    done = played([*nodes, queue("a")], [("a1", 0, 10, 8), ("a2", 0, 10, 8)])
    assert ([each.start for each in done.jobs], done.gpus) == ([0, 10], 8)
    assert done.notes == [f"The jobs are taken to tolerate {pool}."]


@pytest.mark.parametrize(("team", "starts"), [("root", [0, 0]), ("lab", [0, 10])])
def test_a_team_that_is_no_leaf_gets_one_below_it(team, starts):
    cluster = applied(*TWO, queue("lab", capability={GPU: 8}), queue("a", parent="lab"))
    trace = [TraceJob(name, team, 0, 10, 8) for name in "xy"]
    done = replay(cluster, trace, settings_from({}), lambda *_: None)
    assert [each.start for each in done.jobs] == starts


def test_a_configuration_that_counts_no_gpus_is_refused():
    managed = {"managedResources": [{"name": GPU, "ignoredByScheduler": True}]}
    jobs, settings = [TraceJob("a1", "a", 0, 1, 1)], settings_from({"extenders": [managed]})
    with pytest.raises(InputError, match=f"does not count {GPU}"):
        replay(applied(*ONE), jobs, settings, lambda *_: None)


def test_a_cluster_without_gpus_is_refused():
    with pytest.raises(InputError, match="needs nodes with GPUs"):
        played([node("n")], [("a1", 0, 1, 1)])


@pytest.mark.parametrize("share_waiting", [0.2, 0.5, 1])
def test_the_sample_has_its_size_and_is_spread_over_the_trace(share_waiting):
    sample, dice = Sample(300, 10_000, 0), Random(1)
    taken = [n for n in range(10_000) if sample.takes(1, dice.random() < share_waiting)]
    assert 295 <= len(taken) <= 300
    assert 100 < sum(n < 5000 for n in taken) < 200


def random_trace(seed):
    dice, time, jobs = Random(seed), 0, []
    limits = dice.choice([[None], [None, 600, 4000], [600, 1500, 4000]])
    for number in range(40):
        time += dice.choice([0, 3, 40, 200])
        size, limit = dice.choice([1, 2, 4, 8, 8, 16, 24]), dice.choice(limits)
        jobs.append((f"{dice.choice('abc')}{number}", time, dice.randint(1, 600), size, limit))
    rules = dice.choice([{}, {}, {"deserved": {GPU: 16}}, {"capability": {GPU: 24}}])
    return [*(gpu_node(f"n{n}") for n in range(4)), queue("a", weight=2, **rules)], jobs


@pytest.mark.parametrize("seed", range(8))
def test_no_node_is_ever_overfull_and_every_job_runs_its_time(seed):
    jobs = played(*random_trace(seed)).jobs
    for each in jobs:
        assert each.job.submit <= each.start == each.end - each.job.duration
        assert len(each.nodes) == each.job.pods
        used = Counter()
        for other in (other for other in jobs if other.start <= each.start < other.end):
            for name in other.nodes:
                used[name] += min(other.job.gpus, 8)
        assert max(used.values()) <= 8


@pytest.mark.parametrize("seed", range(8))
def test_the_shortcuts_of_a_replay_change_no_start(seed, monkeypatch):
    def live(*args, explains):
        return OfflineScheduler(*args)

    outcome = partial(played, *random_trace(seed))
    # Attempts that fail draw random numbers too, so ties must not depend on them.
    monkeypatch.setattr(Random, "randrange", lambda self, stop: 0)
    quick = [(each.start, each.nodes) for each in outcome().jobs]
    monkeypatch.setattr(module, "OfflineScheduler", live)
    monkeypatch.setattr("berth.engine.queue.scheduling_queue._OVERDUE_SECONDS", 1e9)
    assert [(each.start, each.nodes) for each in outcome().jobs] == quick


@pytest.fixture
def trace(tmp_path):
    rows = ["job,team,submit_s,duration_s,gpus,limit_s", "x,\x1b[2J,0,100,8,300", "y,ops,10,50,8,"]
    (path := tmp_path / "jobs.csv").write_text("\n".join(rows))
    return path


def test_the_json_has_each_job_and_the_cluster_before_the_change(trace):
    flags = ("--trace", trace, "--add-node", "n", "--compare", "gpu")
    answer = simulated(*flags, stdin=ONE)
    assert answer["baseline"]["jobs"]["y"] == {
        "team": "ops",
        "gpus": 8,
        "submit": 10,
        "start": 100,
        "end": 150,
        "nodes": ["n"],
        "evictions": 0,
        "likelyStart": None,
        "latestStart": None,
    }
    summaries = (each["summary"] for each in (answer["baseline"], answer, answer["presets"]["gpu"]))
    assert [(s["nodes"], s["waitSeconds"]["mean"]) for s in summaries] == [(1, 45), (2, 0), (2, 0)]
    assert simulated("--trace", trace, stdin=ONE)["jobs"]["y"]["latestStart"] == 300


def test_the_text_compares_and_keeps_names_as_text(trace, tmp_path):
    (nodes := tmp_path / "nodes.json").write_text(json.dumps(ONE))
    arguments = ["simulate", "-f", str(nodes), "--trace", str(trace), "--add-node", "n"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    lines = done.stdout.splitlines()
    assert ["Worst", "wait", "1m30s", "0s"] in map(str.split, lines)
    assert all(line.isprintable() and len(line) <= 80 for line in lines)
    assert (done.exit_code, lines[-1]) == (0, "2 of 2 jobs started.")


@pytest.mark.parametrize("served", [{}, {"extendedResourceName": GPU}], ids=["plain", "serving"])
def test_jobs_take_the_devices_of_a_class(served):
    cluster = [device_class(**served), node("n"), resource_slice("n", 4)]
    result = played(cluster, [("a1", 0, 50, 3), ("a2", 1, 5, 2), ("a3", 2, 5, 1)])
    assert (result.gpus, [each.start for each in result.jobs]) == (4, [0, 50, 2])


def test_a_starvation_wait_may_last_for_ever():
    args = {"name": "Coscheduling", "args": {"starvationWaitSeconds": float("inf")}}
    settings = settings_from({"profiles": [{"pluginConfig": [args]}]})
    trace = [TraceJob("small", "a", 0, 10, 8), TraceJob("gang", "a", 1, 10, 16)]
    done = replay(applied(*TWO), trace, settings, lambda *_: None)
    assert [each.start for each in done.jobs] == [0, 10]
