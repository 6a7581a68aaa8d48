"""Profiles written for scheduler-plugins mean here what they mean there."""

import pytest

from berth import Plugin
from berth.config.presets import settings_from
from tests.support.engine import Harness, parsed, with_args
from tests.support.gangs import gang, pod_group
from tests.support.manifests import node, pod

GANGS, QUOTAS = "Coscheduling", "CapacityScheduling"


def edits(*enabled, off=()):
    return {"enabled": [{"name": n} for n in enabled], "disabled": [{"name": n} for n in off]}


class QOSSort(Plugin):
    def sort_key(self, pod, queued_at):
        return (queued_at,)


def names_at(point, plugins, loaded=()):
    [profile] = settings_from({"profiles": [{"plugins": plugins}]}, plugins=loaded).profiles
    return [plugin.name for plugin in profile.plugins[point]]


COSCHEDULING = {
    "named as the sort": {"multiPoint": edits(GANGS), "queueSort": edits(GANGS, off=["*"])},
    "the sort that is left": {"multiPoint": edits(GANGS, QUOTAS, off=["PrioritySort"])},
    "left under queueSort": {"multiPoint": edits(GANGS), "queueSort": edits(off=["PrioritySort"])},
    "point by point": {
        "multiPoint": edits("NodeResourcesFit", "DefaultBinder", off=["*"]),
        **{point: edits(GANGS) for point in ("queueSort", "preFilter", "reserve", "permit")},
    },
    "beside a disabled plugin that Berth lacks": {"score": edits(off=["TargetLoadPacking"])},
}


@pytest.mark.parametrize("plugins", COSCHEDULING.values(), ids=COSCHEDULING)
def test_priority_decides_and_gangs_start_whole(plugins):
    pods = [*gang("old", 2), *gang("huge", 5, priority=9), *gang("urgent", 4, priority=5)]
    harness = Harness(node("a"), *pods, profile={"plugins": plugins})
    assert harness.binds().keys() == {f"urgent-{i}" for i in range(4)}


def test_a_loaded_sort_gives_way_only_where_the_file_says():
    assert names_at("queueSort", COSCHEDULING["the sort that is left"], [QOSSort]) == ["QOSSort"]
    for plugins in ({"queueSort": edits(GANGS)}, {"multiPoint": edits(off=["QOSSort"])}):
        assert names_at("queueSort", plugins, [QOSSort]) == ["PrioritySort"]


def test_gangs_can_still_be_turned_off_by_name():
    assert names_at("group", {"permit": edits(GANGS), "filter": edits(off=[GANGS])}) == []


PREEMPTING = {
    "alone": ({"multiPoint": edits(QUOTAS), "postFilter": edits(QUOTAS, off=["*"])}, []),
    "with both": ({"postFilter": edits(QUOTAS, "DefaultPreemption", off=["*"])}, ["low"]),
}


@pytest.mark.parametrize(("plugins", "victims"), PREEMPTING.values(), ids=PREEMPTING)
def test_capacity_scheduling_does_not_bring_preemption_by_priority_with_it(plugins, victims):
    pods = [pod("low", cpu=4, nodeName="a"), pod("high", cpu=4, priority=9)]
    harness = Harness(node("a"), *pods, profile={"plugins": plugins})
    harness.run()
    assert harness.evicted() == victims


@pytest.mark.parametrize(
    ("permit_wait", "groups", "timeout"),
    [
        (10, [], 10),
        (10, [pod_group("g")], 10),
        (10, [pod_group("g", scheduleTimeoutSeconds=300)], 300),
        (0, [], 60),
    ],
)
def test_the_permit_wait_is_the_timeout_of_a_gang_that_sets_none(permit_wait, groups, timeout):
    idle = {"podGroupBackoffSeconds": 5, "podGroupRejectPercentage": 0}
    profile = with_args(GANGS, permitWaitingTimeSeconds=permit_wait, **idle)
    [member] = gang("g", 1)
    harness = Harness(*groups, member, profile=profile)
    assert harness.scheduler.groups.of(parsed(member)).spec.timeout_seconds == timeout
