import asyncio
import time
from dataclasses import replace

import msgspec
import pytest

from berth.cli.inputs import take_snapshot
from berth.kube import client as client_module
from berth.kube import informer as informer_module
from berth.kube.informer import Informer
from berth.model.kinds import NATIVE_GROUPS, PODS
from berth.model.meta import ApiObject, InputError, Kind, Wire
from tests.support.manifests import manifest, pod
from tests.support.waiting import wait_for


class Recorder:
    def __init__(self):
        self.changes = []
        self.uids = {}

    def update(self, kind, item):
        self.changes.append(("update", item.metadata.name))
        self.uids[item.metadata.name] = item.metadata.uid

    def delete(self, kind, meta):
        self.changes.append(("delete", meta.name))
        assert self.uids.pop(meta.name) == meta.uid

    def unreadable(self, kind, meta, raw, error):
        assert meta.uid.encode() in raw
        self.changes.append(("unreadable", meta.name))


def until(condition):
    return asyncio.to_thread(wait_for, condition, "the informer")


@pytest.fixture
def sink():
    return Recorder()


@pytest.fixture
def follow(client, background, sink):
    async def start(kind=PODS):
        informer = Informer(client, kind, sink)
        background(informer.run())
        await until(informer.synced.is_set)
        return informer

    return start


async def test_lists_in_pages_and_then_watches(api, proxy, follow, sink, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    api.create_all(pod(name) for name in "abcde")
    await follow()
    assert sorted(sink.uids) == list("abcde")
    assert len(proxy.seen("list", "pods")) == 3

    api.create(pod("f"))
    api.delete("Pod", "a")
    await until(lambda: sorted(sink.uids) == list("bcdef"))


async def test_a_broken_watch_resumes_without_a_list(api, proxy, follow, sink):
    informer = await follow()
    outage = proxy.cut_off()
    await until(lambda: not informer.fresh.is_set())
    api.create(pod("missed"))
    assert informer.alive
    outage.lift()
    await until(lambda: informer.fresh.is_set() and sink.changes)
    assert sink.changes == [("update", "missed")]
    assert len(proxy.seen("list", "pods")) == 1


@pytest.mark.parametrize("in_stream", [False, True])
async def test_a_relist_delivers_only_what_changed(api, proxy, follow, sink, in_stream):
    api.create_all(pod(name) for name in ("gone", "replaced", "same"))
    informer = await follow()
    sink.changes.clear()
    outage = proxy.cut_off()
    await until(lambda: not informer.fresh.is_set())
    api.delete("Pod", "gone")
    api.delete("Pod", "replaced")
    replacement = api.create(pod("replaced"))
    proxy.inject("watch", status=410, in_stream=in_stream, times=1)
    outage.lift()
    await until(informer.fresh.is_set)
    assert sink.changes == [("delete", "replaced"), ("update", "replaced"), ("delete", "gone")]
    assert sink.uids["replaced"] == replacement["metadata"]["uid"]


def continues(request):
    return "continue" in request.query


@pytest.mark.parametrize("fault", [{"status": 429}, {"status": 503}, {"cut": True}], ids=str)
async def test_only_the_refused_page_is_asked_for_again(
    api, proxy, follow, sink, monkeypatch, fault
):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 1)
    api.create_all(pod(name) for name in "abc")
    proxy.inject("list", times=2, when=continues, **fault)
    await follow()
    assert sorted(sink.uids) == list("abc")
    assert [continues(each) for each in proxy.seen("list", "pods")] == [False, *[True] * 4]


async def test_a_list_whose_continuation_expires_is_read_in_one_go(
    api, proxy, client, background, sink, monkeypatch
):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 1)
    api.create_all(pod(name, annotations={"long": '}]\\"' * 30_000}) for name in "abc")
    expiry = proxy.inject("list", status=410, hold=True, when=continues)
    background((informer := Informer(client, PODS, sink)).run())
    await until(lambda: expiry.hits)
    assert list(sink.uids) == ["a"]
    api.delete("Pod", "a")
    proxy.inject("list", status=410, when=continues)
    expiry.lift()
    await until(informer.synced.is_set)
    api.create(pod("d"))
    await until(lambda: "d" in sink.uids)
    assert sorted(sink.uids) == list("bcd")
    assert [each.query for each in proxy.seen("list", "pods")[2:]] == [{}]


async def test_a_list_that_keeps_starting_over_shows(
    api, proxy, client, background, sink, monkeypatch, caplog
):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 1)
    monkeypatch.setattr(client_module, "_PAGE_RETRIES", 0)
    monkeypatch.setattr(informer_module, "_SLOW_SYNC_SECONDS", 0.2)
    api.create_all(pod(name) for name in "ab")
    refusals = proxy.inject("list", status=429, when=continues)
    background((informer := Informer(client, PODS, sink)).run())
    await until(lambda: len(refusals.hits) > 1 and "Still not synced with pods" in caplog.text)
    assert time.monotonic() - refusals.hits[0].at < informer.seconds_behind
    refusals.lift()
    await until(lambda: informer.seconds_behind == 0)


async def test_a_silent_watch_is_replaced(api, proxy, follow, sink, monkeypatch):
    monkeypatch.setattr(informer_module, "SILENCE_SECONDS", 1)
    await follow()
    proxy.silence_watches()
    api.create(pod("new"))
    await until(lambda: "new" in sink.uids)
    assert len(proxy.seen("watch", "pods")) > 1


@pytest.mark.parametrize("in_stream", [False, True])
async def test_endless_expiry_is_not_retried_in_a_tight_loop(proxy, follow, in_stream):
    fault = proxy.inject("watch", status=410, in_stream=in_stream, times=4)
    await follow()
    await until(lambda: len(fault.hits) == 4)
    assert fault.hits[3].at - fault.hits[2].at >= 0.2


class _Picky(Wire):
    hostname: int = 0


class _PickyPod(ApiObject):
    spec: _Picky = _Picky()


async def test_a_bad_object_harms_neither_its_page_nor_its_stream(api, follow, sink):
    api.create_all([pod("a"), pod("b", hostname="text"), pod("c")])
    await follow(Kind("Pod", "v1", "pods", _PickyPod))
    for later in (pod("d", hostname="text"), pod("z")):
        api.create(later)
    await until(lambda: "z" in sink.uids)
    assert sorted(sink.uids) == ["a", "c", "z"]
    assert [name for how, name in sink.changes if how == "unreadable"] == ["b", "d"]


def fail_once(sink, method, error):
    def fail(*_):
        delattr(sink, method)
        raise error

    setattr(sink, method, fail)


@pytest.mark.parametrize("method", ["update", "delete", "unreadable"])
@pytest.mark.parametrize("error", [ValueError("a bug"), RecursionError("a bug")], ids=repr)
async def test_a_fault_in_the_sink_is_logged_as_one(
    api, proxy, follow, sink, caplog, method, error
):
    await follow(Kind("Pod", "v1", "pods", _PickyPod))
    fail_once(sink, method, error)
    api.create(pod("a", hostname="text") if method == "unreadable" else pod("a"))
    if method == "delete":
        api.delete("Pod", "a")
    api.create(pod("z"))
    await until(lambda: "z" in sink.uids)
    (record,) = caplog.records
    assert (record.getMessage(), record.exc_info[1]) == ("Internal error on Pod default/a", error)
    assert ("unreadable", "a") not in sink.changes
    assert len(proxy.seen("list", "pods")) == 1


async def test_the_next_list_repeats_an_update_that_failed(api, proxy, follow, sink):
    api.create(pod("a"))
    fail_once(sink, "update", ValueError("a bug"))
    await follow()
    assert not sink.changes
    proxy.inject("watch", status=410, times=1)
    proxy.break_watches()
    await until(lambda: sink.changes == [("update", "a")])


async def test_catching_up_delivers_what_a_stuck_watch_withheld(api, proxy, follow, sink):
    informer = await follow()
    proxy.silence_watches()
    api.create(pod("withheld"))
    await informer.catch_up(time.monotonic())
    assert "withheld" in sink.uids


async def test_catching_up_is_free_after_a_later_list(proxy, follow):
    before = time.monotonic()
    await (await follow()).catch_up(before)
    assert len(proxy.seen("list", "pods")) == 1


async def test_a_denial_before_the_first_sync_is_fatal(proxy, client, sink):
    proxy.inject("watch", status=403)
    with pytest.raises(InputError, match=r"Cannot watch pods: .* 403"):
        await Informer(client, PODS, sink).run()


async def test_an_optional_kind_comes_and_goes(api, client, follow, sink):
    widgets = Kind("Widget", "example.com/v1", "widgets", ApiObject, optional=True)
    informer = await follow(widgets)
    assert informer.fresh.is_set()
    assert not await client.served(widgets)

    version = {"name": "v1", "served": True, "storage": True}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [version | {"schema": {"openAPIV3Schema": {"type": "object"}}}],
    }
    definition = ("CustomResourceDefinition", "widgets.example.com")
    api.create(manifest("apiextensions.k8s.io/v1", *definition, spec=spec))
    await until(lambda: any(resource.kind == "Widget" for resource in api.discover()))
    api.create(manifest("example.com/v1", "Widget", "w"))
    await until(lambda: "w" in sink.uids)

    api.delete(*definition)
    await until(lambda: not sink.uids and informer._absent and informer.fresh.is_set())


async def test_a_deeply_nested_object_holds_up_nothing(api, client, follow, sink):
    def create_nested(name):
        fields = msgspec.Raw(b'{"f:a":' * 3000 + b"{}" + b"}" * 3000)
        entry = {"manager": "m", "operation": "Update", "apiVersion": "v1"}
        nested = pod(name, annotations={"brackets": '\\"[{' * 200})
        nested["metadata"]["managedFields"] = [
            entry | {"fieldsType": "FieldsV1", "fieldsV1": fields}
        ]
        assert api.send("POST", PODS.path("default"), nested).data.count(b"f:a") >= 3000

    try:
        create_nested("listed")
        await follow()
        create_nested("watched")
        api.create(pod("plain"))
        await until(lambda: sorted(sink.uids) == ["listed", "plain", "watched"])
        read = await client.get(PODS, "default", "listed")
        assert read.metadata.annotations == {"brackets": '\\"[{' * 200}
    finally:
        api.send("DELETE", PODS.path("default")).drain_conn()


async def test_objects_outlast_a_gap_in_discovery(api, proxy, follow, sink):
    api.create(pod("kept"))
    await follow(replace(PODS, optional=True))
    proxy.inject("get", status=404)
    proxy.inject("watch", status=410, times=1)
    proxy.break_watches()
    await until(lambda: len(proxy.seen("list", "pods")) > 1 or not sink.uids)
    assert sink.changes == [("update", "kept")]


async def test_a_kind_is_followed_in_whichever_version_is_served(api, client, follow, sink):
    assert await client.served(NATIVE_GROUPS) is None  # Its group has v1, with other kinds.
    widgets = Kind("Widget", "example.com/v3", "widgets", ApiObject, True, True, ("v2", "v1"))

    def define(kind, *versions):
        schema = {"served": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        listed = [schema | {"name": each, "storage": each == versions[0]} for each in versions]
        spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": listed}
        name = f"{names['plural']}.example.com"
        api.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec))
        wait_for(lambda: any(each.kind == kind for each in api.discover()), f"{kind} to be served")
        return name, listed

    define("Gadget", "v3")
    name, (first, second) = define("Widget", "v1", "v2")
    api.create(manifest("example.com/v1", "Widget", "before"))
    await follow(widgets)
    assert (await client.served(widgets)).api_version == "example.com/v2"
    assert len((await take_snapshot(client, [widgets])).of(widgets)) == len(sink.uids) == 1

    withdrawn = {"spec": {"versions": [first, second | {"served": False}]}}
    api.patch("CustomResourceDefinition", name, withdrawn)
    wait_for(lambda: all(r.api_version != "example.com/v2" for r in api.discover()), "v2 to go")
    api.create(manifest("example.com/v1", "Widget", "after"))
    await until(lambda: len(sink.uids) == 2)
    assert ("delete", "before") not in sink.changes
