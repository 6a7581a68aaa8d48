import asyncio
from types import SimpleNamespace

import aiohttp
import pytest

from berth.kube import pods
from berth.kube.errors import ApiError, NotLeadingError
from berth.kube.events import FAILED_SCHEDULING, PREEMPTED, EventRecorder
from berth.kube.status import StatusWriter
from berth.kube.writer import Rank, Writer
from berth.model.kinds import NODES, PODS
from tests.support.manifests import pod
from tests.support.waiting import wait_for


@pytest.fixture
def writer(client):
    return Writer(client, term=lambda: 1)


@pytest.fixture
async def events(writer, background):
    recorder = EventRecorder(writer)
    background(recorder.backlog.run())
    return recorder


@pytest.fixture
async def status(writer, background):
    statuses = StatusWriter(writer)
    background(statuses.backlog.run())
    return statuses


def create(api, name="p", **spec):
    uid = api.create(pod(name, **spec))["metadata"]["uid"]
    return SimpleNamespace(namespace="default", name=name, uid=uid)


def bind(writer, target, term=1):
    return pods.bind(writer, term, target, "n", guard=lambda in_doubt: None)


def conditions(api):
    return {c["type"]: c for c in api.get("Pod", "p")["status"].get("conditions", ())}


async def test_a_binding_whose_reply_is_lost_counts_as_made(api, proxy, writer):
    proxy.inject("create", "pods/binding", drop_reply=True, times=1)
    await bind(writer, create(api))
    assert api.get("Pod", "p")["spec"]["nodeName"] == "n"


async def test_a_binding_in_doubt_outwaits_a_request_that_lands_late(api, proxy, writer):
    target = create(api)
    proxy.inject("create", "pods/binding", status=504, times=1)
    proxy.inject("create", "pods/binding", status=403, times=1)
    binding = asyncio.create_task(bind(writer, target))
    await asyncio.to_thread(wait_for, lambda: len(proxy.seen("get", "pods")) > 1, "two looks")
    assert not binding.done()
    await bind(writer, target)
    await binding


@pytest.mark.parametrize(("code", "sends"), [(403, 1), (429, 3), (500, 3)])
async def test_a_binding_that_keeps_failing_is_given_up(api, proxy, writer, code, sends):
    fault = proxy.inject("create", "pods/binding", status=code)
    with pytest.raises(ApiError, match=f"create pods/binding.*{code}"):
        await bind(writer, create(api))
    assert len(fault.hits) == sends


async def test_a_write_from_an_earlier_term_is_not_sent(api, proxy, client):
    with pytest.raises(NotLeadingError):
        await bind(Writer(client, term=lambda: 2), create(api), term=1)
    assert not proxy.requests


async def test_no_write_touches_a_namesake(api, writer, status):
    original = create(api)
    api.delete("Pod", "p")
    create(api)
    before = api.get("Pod", "p")
    with pytest.raises(ApiError, match="409"):
        await bind(writer, original)
    assert not await pods.evict(writer, 1, original, "making room")
    status.mark_unscheduled(original, "Unschedulable", "no room")
    await status.backlog.idle.wait()
    assert api.get("Pod", "p") == before


async def test_an_eviction_marks_the_pod_and_deletes_it_gracefully(api, writer):
    assert await pods.evict(writer, 1, create(api, nodeName="n"), "making room")
    assert api.get("Pod", "p")["metadata"]["deletionGracePeriodSeconds"] == 30
    assert conditions(api)["DisruptionTarget"]["reason"] == "PreemptionByScheduler"


async def test_status_updates_merge_into_one_patch(api, proxy, client, status):
    target = create(api)
    status.observe(await client.get(PODS, "default", "p"))
    status.mark_unscheduled(target, "Unschedulable", "first")
    status.nominate(target, "n")
    status.mark_unscheduled(target, "Unschedulable", "second")
    await status.backlog.idle.wait()
    assert conditions(api)["PodScheduled"]["message"] == "second"
    assert api.get("Pod", "p")["status"]["nominatedNodeName"] == "n"

    status.mark_unscheduled(target, "Unschedulable", "second")
    await status.backlog.idle.wait()
    assert len(proxy.seen("patch", "pods/status")) == 1

    status.mark_unscheduled(target, "Unschedulable", "third")
    status.nominate(target, "")
    await status.backlog.idle.wait()
    assert "nominatedNodeName" not in api.get("Pod", "p")["status"]
    assert b"lastTransitionTime" not in proxy.seen("patch", "pods/status")[-1].body
    assert conditions(api)["PodScheduled"]["lastTransitionTime"]


async def test_a_late_status_leaves_a_bound_pod_alone(api, client, writer, status):
    target = create(api)
    status.observe(await client.get(PODS, "default", "p"))
    await bind(writer, target)
    status.mark_unscheduled(target, "Unschedulable", "no room")
    await status.backlog.idle.wait()
    assert conditions(api)["PodScheduled"]["status"] == "True"


async def test_a_status_survives_faults_and_other_writers(api, proxy, client, status):
    target = create(api)
    status.observe(await client.get(PODS, "default", "p"))
    api.patch("Pod", "p", {"metadata": {"labels": {"edited": "yes"}}})
    proxy.inject("patch", status=503, times=2)
    status.mark_unscheduled(target, "Unschedulable", "no room")
    await status.backlog.idle.wait()
    assert conditions(api)["PodScheduled"]["message"] == "no room"


def pod_events(api):
    """The API server now and then writes an event of its own, about its Service."""
    events = api.list("events.k8s.io/v1/Event", "default")
    return [each for each in events if each["regarding"]["kind"] == "Pod"]


async def test_repeated_events_fold_into_a_series(api, events):
    target = create(api)
    for note in ("no room", "no room", "no nodes"):
        events.record("berth", FAILED_SCHEDULING, target, note)
        await events.backlog.idle.wait()
    written = pod_events(api)
    assert {event["note"]: event.get("series", {}).get("count") for event in written} == {
        "no room": 2,
        "no nodes": None,
    }


async def test_an_event_fits_the_limits_of_the_api(api, events):
    victim, preemptor = create(api, "v" * 229 + "." + "v" * 23), create(api)
    events.record("berth", PREEMPTED, victim, "x" + "é" * 2000, related=preemptor)
    await events.backlog.idle.wait()
    (event,) = pod_events(api)
    assert event["note"] == "x" + "é" * 509 + " ..."
    assert (event["reportingController"], event["related"]["name"]) == ("berth", "p")


async def test_a_term_that_ends_while_connecting_stops_the_write(api, proxy, writer, monkeypatch):
    connect = aiohttp.TCPConnector.connect

    async def connect_and_lose_the_lease(*args, **kwargs):
        connection = await connect(*args, **kwargs)
        writer.term = lambda: 0
        return connection

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", connect_and_lose_the_lease)
    with pytest.raises(NotLeadingError):
        await bind(writer, create(api))
    assert not proxy.requests


async def test_a_write_with_no_reply_leaves_its_kind_in_doubt(api, proxy, writer):
    async def label(value):
        changes = {"metadata": {"labels": {"a": value}}}
        await writer.send(Rank.BINDING, 1, "patch", PODS, "default", "p", changes)

    api.create(pod("p"))
    await label("1")
    with pytest.raises(ApiError, match="422"):
        await label("not valid")
    assert writer.written.newest(PODS) == int(api.get("Pod", "p")["metadata"]["resourceVersion"])
    proxy.inject("patch", drop_reply=True)
    with pytest.raises(ApiError, match="no complete reply"):
        await label("2")
    assert (writer.written.newest(PODS), writer.written.newest(NODES)) == (None, 0)
