"""Placement by measured load. Nodes have 10 cores, so a core is ten percent."""

import asyncio
import json
import math
from collections import Counter

import pytest

from berth.cli.readings import loads_by_node
from berth.model.meta import InputError
from berth.model.quantity import approximately, to_nanos
from tests.support.engine import Harness
from tests.support.gangs import gang
from tests.support.load import NAME, load_aware, read
from tests.support.manifests import node, pod, timestamp
from tests.support.metrics import followed, values
from tests.support.rebalancing import replicas, successor
from tests.support.rules import with_status
from tests.support.views import GPU


def cluster(names="ab", *others, **args):
    return Harness(*(node(name, cpu=10) for name in names), *others, profile=load_aware(**args))


def test_it_is_off_by_default():
    assert NAME not in Harness().profile.plugins


FILTERS = {
    "over the threshold": ({"a": 8.1, "b": 8}, 0, {}, ["b"]),
    "a threshold of one's own": ({"a": 5.1, "b": 4}, 0, {"usageThresholds": {"cpu": 50}}, ["b"]),
    "100 rules out none": ({"a": 11, "b": 4}, 0, {"usageThresholds": {"cpu": 100}}, ["a", "b"]),
    "a missing reading": ({"b": 9}, 0, {}, ["a"]),
    "no readings": ({}, 0, {}, ["a", "b"]),
    "stale readings": ({"a": 9, "b": 9}, 181, {}, ["a", "b"]),
    "a reading of an unknown node": ({"z": 9}, 0, {}, ["a", "b"]),
}


@pytest.mark.parametrize(("cores", "age", "args", "fitting"), FILTERS.values(), ids=FILTERS)
def test_hot_nodes_are_ruled_out(cores, age, args, fitting):
    assert read(cluster(**args), cores, age=age).fitting(pod("p", cpu=9)) == fitting


def test_load_outweighs_requests_but_requests_stay_a_limit():
    engine = read(cluster("ab", pod("idle", cpu=8, nodeName="a")), {"a": 1, "b": 5})
    assert engine.apply(pod("small", cpu=1), pod("large", cpu=3)).binds() == {
        "small": "a",
        "large": "b",
    }


def test_a_node_with_no_reading_does_not_pass_for_the_coolest():
    scores = read(cluster("abc"), {"a": 2, "b": 6}).scores(pod("p"), NAME)
    assert scores["a"] > scores["c"] > scores["b"]


@pytest.mark.parametrize("cpu", ["500m", None], ids=["with requests", "without"])
def test_a_burst_does_not_herd(cpu):
    engine = read(cluster("abc"), {"a": 0.8, "b": 1.5, "c": 1.5})
    placed = Counter(engine.apply(*(pod(f"p{i}", cpu=cpu) for i in range(30))).binds().values())
    assert placed.total() == 30
    assert 7 <= placed["b"] < placed["a"] <= 16


def test_a_replica_is_expected_to_use_what_the_others_do():
    running = replicas("web", "bb", cpu="10m")
    engine = read(cluster("ab", *running), {"a": 0, "b": 9}, {"web-0": 4, "web-1": 5})
    new = [
        successor(each) for each in (*running, successor(running[0]) | {"spec": running[0]["spec"]})
    ]
    assert list(engine.apply(*new).binds().values()) == ["a", "a"]
    assert "2 node(s) had cpu load over 80%" in engine.why_pending("web-0xx")


def test_an_estimate_lasts_until_a_reading_can_have_seen_the_pod():
    engine = read(cluster("a"), {"a": 0})
    assert engine.apply(pod("idle", cpu=9), pod("next")).binds() == {"idle": "a"}
    engine.run(15)
    assert read(engine, {"a": 0}).binds() == {}
    engine.run(16)
    assert read(engine, {"a": 0}, age=10).binds() == {}
    assert read(engine, {"a": 0}).binds() == {"next": "a"}


def test_a_gang_can_fill_idle_nodes():
    assert len(read(cluster("a"), {"a": 0}).apply(*gang("g", 10)).binds()) == 10


@pytest.mark.parametrize("relief", ["cooler", "stale", "a pod ends"])
def test_a_pod_is_woken_when_a_node_opens_and_not_before(relief):
    hog = pod("hog", nodeName="a")
    engine = read(cluster("a", hog, pod("p")), {"a": 9}, {"hog": 5})
    engine.run()
    engine.run(15)
    assert read(engine, {"a": 9.5}, {"hog": 5}).run() == []
    if relief == "a pod ends":
        engine.delete(hog)
    else:
        engine.now += 181 * (relief == "stale")
        read(engine, {"a": 2} if relief == "cooler" else {})
    assert engine.binds() == {"p": "a"}


def test_load_is_no_reason_to_preempt():
    engine = read(cluster("a", pod("hog", nodeName="a")), {"a": 9}, {"hog": 9})
    assert (engine.apply(pod("urgent", priority=9)).binds(), engine.evicted()) == ({}, [])


@pytest.mark.parametrize("pods", [{"busy": 9}, {}], ids=["pods measured", "only nodes"])
def test_a_node_that_is_hot_because_it_is_full_can_be_preempted_on(pods):
    engine = read(cluster("a", pod("busy", cpu=9, nodeName="a")), {"a": 9}, pods)
    engine.apply(pod("urgent", cpu=5, priority=9)).run()
    assert engine.evicted() == ["busy"]


def test_a_gang_has_room_reserved_on_hot_nodes_and_starts_as_they_empty():
    jobs = [pod(f"job-{n}", cpu=10, nodeName=n, activeDeadlineSeconds=600) for n in "ab"]
    engine = read(cluster("ab", *jobs, *gang("g", 20)), {"a": 9.5, "b": 9.5})
    engine.run()
    engine.run(61)
    assert engine.delete(jobs[0]).apply(pod("later", cpu=1)).binds() == {}
    assert len(engine.delete(jobs[1]).binds(11)) == 20


def test_idle_replicas_do_not_let_a_burst_herd():
    running = replicas("web", "bc", cpu="1")
    engine = read(cluster("abc", *running), {"a": 0.5, "b": 1, "c": 1}, {"web-0": 0, "web-1": 0})
    new = [successor(each) for each in replicas("web", "a" * 21, cpu="10m")]
    assert max(Counter(engine.apply(*new).binds().values()).values()) <= 12


def test_an_estimate_outlasts_a_long_image_pull():
    engine, slow = read(cluster("a"), {"a": 0}), pod("slow", cpu=9, nodeName="a")
    engine.apply(slow, with_status(slow, phase="Pending", startTime=timestamp(engine.now)))
    engine.now += 100
    assert read(engine, {"a": 0}).fitting(pod("p")) == []
    engine.apply(with_status(slow, phase="Running")).now += 15
    assert read(engine, {"a": 0}).fitting(pod("p")) == []
    engine.now += 16
    assert read(engine, {"a": 0}).fitting(pod("p")) == ["a"]


def test_a_node_that_estimates_closed_opens_when_its_reading_goes_stale():
    engine = read(cluster("a"), {"a": 0}, age=170)
    assert engine.apply(pod("large", cpu=9), pod("p")).binds() == {"large": "a"}
    engine.now += 15
    assert read(engine, {}).binds() == {"p": "a"}


def test_a_new_machine_does_not_inherit_the_reading_of_its_name():
    engine = read(cluster("a"), {"a": 9})
    assert engine.delete(node("a")).apply(node("a")).fitting(pod("p")) == ["a"]


def test_trials_leave_the_load_as_it_was():
    engine = read(cluster("ab", pod("old", cpu=1, nodeName="a")), {"a": 5, "b": 1}, {"old": 3})
    engine.apply(pod("new", cpu=2, nodeName="b"))
    loads, cache = engine.profile.plugins[NAME].loads, engine.cluster
    with cache.trial():
        cache.place_on(cache.remove("Pod/default/old"), "b")
        cache.remove("Pod/default/new")
        assert loads.shares(cache.nodes, "cpu").tolist() == [0.2, 0.4]
    assert loads.shares(cache.nodes, "cpu").tolist() == [0.5, 0.3]
    engine.apply(node("c"))
    assert loads.shares(cache.nodes, "cpu").tolist()[:2] == [0.5, 0.3]


def test_the_metrics_show_missing_and_stale_readings():
    engine = read(read(cluster("abcd"), {"a": 1}, age=999), {"b": 9, "c": 1})
    metrics = followed(engine)
    states = values(metrics, "berth_load_readings", "resource", "state")
    assert [states[f"cpu {each}"] for each in ("fresh", "stale", "missing")] == [2, 1, 1]
    assert values(metrics, "berth_load_hot_nodes", "resource") == {"cpu": 1, "memory": 0}
    assert values(metrics, "berth_load_highest_ratio", "resource")["cpu"] == 0.9


class Answering:
    def __init__(self, *series):
        result = [{"metric": labels, "value": [1, value]} for labels, value in series]
        self.reply = json.dumps({"data": {"result": result}}).encode()

    async def call(self, *_, query):
        return self.reply if query["query"] == "busy" else b"<html>"

    async def pause(self):
        pass


def polled(api):
    source = {"url": "http://127.0.0.1:1", "queries": {GPU: {"nodes": "busy"}}}
    nodes = [node(name, resources={GPU: 8}) for name in "abc"]
    engine = Harness(*nodes, profile=load_aware(prometheus=source))
    asyncio.run(engine.profile.plugins[NAME].poll(api))
    return engine


def test_busy_gpus_keep_out_only_the_pods_that_ask_for_one():
    engine = polled(Answering(({"node": "a"}, "95"), ({"node": "b"}, "NaN"), ({"node": "c"}, "5")))
    assert engine.fitting(pod("p", requests={GPU: 1})) == ["b", "c"]
    assert engine.fitting(pod("p")) == ["a", "b", "c"]


def test_claimed_gpus_are_measured_and_one_bad_query_spoils_no_other():
    resource = "gpu.example.com.deviceclass.resource.k8s.io/devices"
    queries = {"cpu": {"nodes": "wrong"}, resource: {"nodes": "busy"}}
    engine = cluster("a", prometheus={"url": "http://127.0.0.1:1", "queries": queries})
    plugin = engine.profile.plugins[NAME]
    plugin.context.offer("a", {resource: 8000})
    with pytest.raises(ValueError, match="the queries for cpu: the reply is no instant vector"):
        asyncio.run(plugin.poll(Answering(({"node": "a"}, "99"))))
    assert loads_by_node(plugin)["a"].percent == {resource: 99}


@pytest.mark.parametrize(
    ("series", "advice"),
    [
        ([({"node": "a"}, "1")] * 2, "avg by"),
        ([({"instance": "a"}, "1")], "nodeLabel"),
        ([], "Check the query"),
    ],
)
def test_a_query_that_cannot_be_meant_says_why(series, advice):
    with pytest.raises(ValueError, match=advice):
        polled(Answering(*series))


BAD_ARGUMENTS = {
    "is not measured": {"usageThresholds": {GPU: 50}},
    "cpu needs a number from 1": {"usageThresholds": {"cpu": 0.8}},
    "as 80 for 80%": {"usageThresholds": {"cpu": "80%"}},
    "'CPU' is not a resource": {"usageThresholds": {"CPU": 70}},
    "maxAge: '3' is not a duration": {"maxAge": "3"},
    "less than maxAge": {"pollInterval": "5m"},
    "the URL must be like": {
        "prometheus": {"url": "prometheus:9090", "queries": {"cpu": {"nodes": "x"}}}
    },
    "not a resource": {"prometheus": {"url": "http://p", "queries": {"gpu": {"nodes": "x"}}}},
}


@pytest.mark.parametrize(("cause", "args"), BAD_ARGUMENTS.items(), ids=BAD_ARGUMENTS)
def test_bad_arguments_are_refused(cause, args):
    with pytest.raises(InputError, match=cause):
        cluster(**args)


@pytest.mark.parametrize("text", ["0", "123456789n", "7u", "250m", "1.5", "2e3", "100Ki", "3G"])
def test_measurements_are_read_as_quantities_are(text):
    assert math.isclose(approximately(text), to_nanos(text) / 1e9)
