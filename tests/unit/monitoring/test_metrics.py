import json
import re

import pytest

from berth.engine.instructions import Bind, Report
from berth.framework.plugin import Plugin
from berth.planning.rebalance.policy import Reason
from berth.runtime.controllers.kubelet_rejections import KubeletRejection
from berth.runtime.metrics.series import RecentMaximum
from berth.runtime.rebalancing.moves import Result
from tests.support.engine import Harness, parsed
from tests.support.gangs import gang, in_phase
from tests.support.manifests import node, pod
from tests.support.metrics import exposed, followed, values
from tests.support.paths import DOCS
from tests.support.prometheus import FILES
from tests.support.quotas import GPU, quota, team_pod

SUFFIXES = {"counter": "_total"}
POINTS = "scheduler_framework_extension_point_duration_seconds"


def settled(*manifests, **options):
    harness = Harness(*manifests, **options)
    while harness.scheduler.step():
        pass
    return harness


def created(manifest, timestamp):
    manifest["metadata"]["creationTimestamp"] = timestamp
    return manifest


def test_the_manual_lists_every_metric_and_queries_use_no_other():
    found = exposed(followed(Harness()))
    names = {name + SUFFIXES.get(family.type, "") for name, family in found.items()}
    own = {name for name in names if not name.startswith("process_")}
    manual = (DOCS / "monitoring.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE)) == own
    for file in ("alerts.yaml", "dashboard.json"):
        used = re.findall(r"\b(?:berth|scheduler)_\w+", (FILES / file).read_text())
        assert {re.sub("_(bucket|sum|count)$", "", name) for name in used} <= own


def test_every_panel_follows_the_variables():
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        for target in panel.get("targets", ()):
            assert panel["datasource"]["uid"] == "${datasource}"
            selectors = re.findall(r"{[^}]*}", target["expr"])
            assert all('job="$job",namespace=~"$namespace"' in each for each in selectors)
            assert selectors


def test_a_standby_reports_nothing_that_the_leader_does():
    harness, term = Harness(node("a"), pod("early")), [0]
    metrics = followed(harness, lambda: term[0])

    def counts():
        return [
            values(metrics, "scheduler_pending_pods", "queue")["active"],
            values(metrics, "scheduler_queue_incoming_pods_total", "queue")["active"],
            values(metrics, "berth_nodes").get(""),
        ]

    assert counts() == [0, 0, None]
    term[0] = 1
    harness.apply(pod("late"))
    assert counts() == [2, 1, 1]
    term[0] = 0
    harness.apply(pod("later"))
    assert counts() == [0, 1, None]


def test_blocked_pods_count_for_the_plugins_that_objected():
    harness = settled(
        node("a"),
        node("tainted", cpu=64, taints=["k=v:NoSchedule"]),
        quota("t", max=1),
        team_pod("t1", cpu=2),
        *(pod(f"big-{i}", cpu=8) for i in range(2)),
        *gang("short", 3, min_member=4),
        pod("gated", schedulingGates=[{"name": "hold"}]),
    )
    assert values(followed(harness), "berth_blocked_pods", "plugin") == {
        "NodeResourcesFit": 2,
        "TaintToleration": 2,
        "CapacityScheduling": 1,
        "Coscheduling": 3,
        "SchedulingGates": 1,
    }


def test_waits_are_measured_from_creation():
    fits, huge = pod("fits"), pod("huge", cpu=64)
    harness = settled(
        node("a"), created(fits, "1970-01-01T00:15:00Z"), created(huge, "1970-01-01T00:10:00Z")
    )
    metrics = followed(harness)
    ages = values(metrics, "berth_oldest_pending_pod_age_seconds", "queue")
    assert ages == {"active": 0, "backoff": 0, "unschedulable": 400, "gated": 0, "binding": 100}
    for order in harness.scheduler.drain():
        {Bind: metrics.bound, Report: metrics.reported}[type(order)](order, harness.now + 2)
    assert values(metrics, "berth_pod_creation_to_binding_seconds_sum") == {"": 102}
    seconds = values(metrics, "scheduler_scheduling_attempt_duration_seconds_sum", "result")
    assert seconds == {"scheduled": 2, "unschedulable": 2, "error": 0}
    assert values(metrics, "scheduler_preemption_attempts_total") == {"": 1}


@pytest.mark.parametrize(("cpu", "status"), [(1, "Success"), (2, "Error")])
def test_a_users_plugin_is_timed(cpu, status):
    class Slow(Plugin):
        def filter(self, pod, nodes):
            harness.now += 0.25
            if pod.requests["cpu"] == 2000:
                raise ValueError
            return ()

    harness = Harness(node("a"), pod("p", cpu=cpu), plugins=[Slow])
    metrics = followed(harness)

    def attempt():
        harness.scheduler.step()
        return harness.scheduler.drain()

    metrics.extension_points.time_attempt([harness.profile], attempt)
    by_plugin = values(metrics, "berth_plugin_seconds_total", "extension_point", "plugin")
    assert by_plugin["Filter Slow"] == 0.25
    assert values(metrics, f"{POINTS}_sum", "extension_point", "status")[f"Filter {status}"] == 0.25


def test_gangs_by_state():
    harness = settled(
        node("a", cpu=8),
        *gang("whole", 2, on="aa"),
        *gang("broken", 1, min_member=2, on="a"),
        *gang("huge", 2, cpu=64),
        *gang("foreign", 2, schedulerName="other"),
        *(in_phase(each, "Succeeded") for each in gang("done", 2)),
    )
    states = values(followed(harness), "berth_gangs", "state")
    assert states == {"waiting": 1, "running": 1, "below_minimum": 1}


REMAINS = {
    "nothing": ([], "running"),
    "a failed pod": ([in_phase(gang("g", 5)[2], "Failed")], "below_minimum"),
    "a replacement with no room": ([gang("g", 5, cpu=64)[2]], "below_minimum"),
}


@pytest.mark.parametrize(("others", "state"), REMAINS.values(), ids=REMAINS)
def test_a_gang_that_its_controller_scaled_down_is_not_below_its_minimum(others, state):
    members = [*gang("g", 2, min_member=5, on="aa"), *others]
    for each in members:
        each["metadata"]["ownerReferences"] = [{"kind": "RayCluster", "controller": True}]
    states = values(followed(settled(node("a"), *members)), "berth_gangs", "state")
    assert {name for name, count in states.items() if count} == {state}


def test_fullness_and_quotas_are_in_cores_and_devices():
    harness = Harness(
        node("a", resources={GPU: 8}),
        quota("t", min={GPU: 2}, max={"cpu": "2500m"}),
        team_pod("t1", cpu="500m", gpus=3, on="a"),
    )
    metrics = followed(harness)
    requested = values(metrics, "berth_resource_requested", "resource")
    assert requested == {"cpu": 0.5, "memory": 0, "pods": 1, GPU: 3}
    assert values(metrics, "berth_resource_allocatable", "resource")["cpu"] == 4
    assert values(metrics, "berth_quota", "resource", "type") == {
        f"{GPU} used": 3,
        f"{GPU} min": 2,
        "cpu used": 0.5,
        "cpu max": 2.5,
    }


def test_names_that_users_choose_cannot_grow_the_series():
    many = {f"example.com/r{i}": 1 for i in range(40)}
    harness = Harness(
        *(node(f"n{i}", resources={f"a.example/n{i}": 1}) for i in range(50)),
        *(quota(f"t{i}", min=many, max=many) for i in range(40)),
    )
    metrics = followed(harness)
    for i in range(150):
        metrics.preempted(parsed(pod("p", namespace=f"t{i}")))
        metrics.kubelet_rejected(KubeletRejection("t", "p", "", "berth", "a", f"OutOf{i}", ""))
    resources = values(metrics, "berth_resource_allocatable", "resource")
    assert len(resources) == 32
    assert resources.keys() > {"cpu", "memory", "pods"}
    assert len(exposed(metrics)["berth_quota"].samples) == 3000
    victims = values(metrics, "berth_preempted_pods_total", "pod_namespace")
    assert (len(victims), victims["(other)"]) == (101, 50)
    assert len(values(metrics, "berth_kubelet_rejections_total", "reason")) == 21


def test_a_rebalancing_move_raises_a_series_that_was_already_there():
    metrics = followed(Harness())
    before = values(metrics, "berth_rebalance_moves_total", "reason", "result")
    metrics.rebalance_move(Reason.TAINT, Result.MOVED)
    after = values(metrics, "berth_rebalance_moves_total", "reason", "result")
    assert before["taint moved"] == 0
    assert after == before | {"taint moved": 1}


def test_a_long_step_shows_for_at_least_one_period_and_at_most_two():
    now, seen = 0, {}
    steps = RecentMaximum(60, lambda: now)
    for now, seconds in [(59, 2.0), (61, 0.1), (119, 0.2), (120, 0.05), (300, 0)]:
        steps.observe(seconds)
        seen[now] = steps.value()
    assert seen == {59: 2.0, 61: 2.0, 119: 2.0, 120: 0.2, 300: 0}
