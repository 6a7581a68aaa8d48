"""Rebalancing, with the real controllers replacing pods and keeping budgets."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.config.schema import API_VERSION, KIND
from berth.model.meta import InputError
from tests.support.load import MetricsStandIn, load_aware, serving_metrics
from tests.support.manifests import manifest, node, pod
from tests.support.outcomes import wait_for_event
from tests.support.rebalancing import replicas
from tests.support.rules import ZONE, spread
from tests.support.views import json_of
from tests.support.waiting import wait_for
from tests.support.workloads import running, wait_until_on, workload

LIVE = ("--rebalance-every=200ms", "--rebalance-option=min-age=0s")
WEB = {"app": "web"}


def rebalance(kubeconfig, *flags):
    """The exit status and the moves."""
    options = [f"--kubeconfig={kubeconfig}", "--min-age=0s", "--output=json", *flags]
    command = [sys.executable, "-m", "berth", "rebalance", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert not done.stderr
    return done.returncode, json.loads(done.stdout)["moves"]


def budget(app, available):
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": available}
    return manifest("policy/v1", "PodDisruptionBudget", app, namespace="default", spec=spec)


def serving_over_time(watch, until):
    """After each change, how many pods are Ready and not terminating. It ends on those `until`."""
    serving, counts = set(), []
    for event, each in watch:
        meta, conditions = each["metadata"], each["status"].get("conditions", ())
        ready = any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)
        serving.discard(meta["name"])
        if ready and event != "DELETED" and "deletionTimestamp" not in meta:
            serving.add(meta["name"])
        counts.append(len(serving))
        if serving == set(until):
            return counts
    raise AssertionError("The watch ended early")


@pytest.mark.parametrize("live", [False, True], ids=["apply", "live"])
def test_a_deployment_spreads_into_a_new_zone_within_its_budget(
    api, control_plane, kubelet, start_berth, live
):
    api.create(node("a", labels={ZONE: "a"}))
    options = {"cpu": "100m", "topologySpreadConstraints": [spread(WEB)]}
    web = workload("Deployment", "web", {"replicas": 4}, **options)
    with (
        control_plane.start_controller_manager("deployment", "replicaset", "disruption"),
        api.watch("Pod") as history,
    ):
        berth = start_berth(*LIVE if live else ())
        api.create_all([web, budget("web", 3)])
        wait_until_on(api, "web", "aaaa")
        old = running(api, "web")
        wait_for(
            lambda: api.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"],
            "the budget to allow a disruption",
        )
        api.create(node("b", labels={ZONE: "b"}))

        if live:
            moved = 'berth_rebalance_moves_total{reason="topology-spread",result="moved"} 2.0'
            wait_for(lambda: moved in berth.get("/metrics")[1], "two moves")
        else:
            _, plan = rebalance(control_plane.kubeconfig)
            routes = [(move["from"], move["to"], move["reason"]) for move in plan]
            assert routes == [("a", "b", "topology-spread")] * 2
            assert running(api, "web") == old
            done = [move | {"result": "moved"} for move in plan]
            assert rebalance(control_plane.kubeconfig, "--apply") == (0, done)

        assert rebalance(control_plane.kubeconfig) == (0, [])
        new = running(api, "web")
        assert sorted(new.values()) == ["a", "a", "b", "b"]
        counts = serving_over_time(history, until=new)
    assert min(counts[counts.index(4) :]) == 3
    first, second = old.keys() - new.keys()
    for name in first, second:
        assert "from a to move to b" in wait_for_event(api, name, "Rebalanced")["note"]


def install(**data):
    """The ConfigMap in which the chart records its settings."""
    labels = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "config"}
    made = manifest("v1", "ConfigMap", "berth", namespace="default")
    made["metadata"]["labels"] = labels
    return made | {"data": {"config.yaml": "profiles: [{schedulerName: berth}]", **data}}


def test_apply_packs_a_stateful_set_as_the_installed_berth_would(
    api, control_plane, kubelet, start_berth
):
    api.create_all(
        [node("a", labels={"pool": "p"}), install(preset="binpack", nodeSelector="pool")]
    )
    with control_plane.start_controller_manager("statefulset"):
        start_berth("--preset=binpack", "--node-selector=pool")
        api.create(workload("StatefulSet", "db", {"replicas": 2}, cpu="250m"))
        wait_until_on(api, "db", "aa")
        api.create_all([node("b", labels={"pool": "p"}), node("outside")])
        api.create_all([pod("b", cpu=2, nodeName="b"), pod("outside", cpu=3, nodeName="outside")])

        status, moves = rebalance(control_plane.kubeconfig, "--apply")
        outcomes = [(move["to"], move["reason"], move["result"]) for move in moves]
        assert (status, outcomes) == (0, [("b", "utilisation", "moved")] * 2)
        assert running(api, "db") == {"db-0": "b", "db-1": "b"}
        assert rebalance(control_plane.kubeconfig) == (0, [])


@pytest.fixture
def orphans(api, kubelet):
    """Two pods that should leave their node, and that no controller will replace."""
    api.create_all([node("a", taints=["k:NoSchedule"]), node("b", cpu=2)])
    api.create_all(replicas("web", "aa", cpu=1))
    wait_until_on(api, "web", "aa")


def test_apply_stops_at_a_replacement_that_is_not_ready(api, control_plane, orphans):
    status, moves = rebalance(control_plane.kubeconfig, "--apply", "--timeout=1s")
    assert (status, [move["result"] for move in moves]) == (1, ["failed", "not-tried"])
    assert list(running(api, "web")) == ["web-1"]
    assert "not replaced" in wait_for_event(api, "web-0", "RebalanceFailed")["note"]


def test_apply_takes_no_for_an_answer_from_the_eviction_api(api, proxy, orphans):
    proxy.inject("create", "pods/eviction", status=429, times=100)
    status, moves = rebalance(proxy.kubeconfig, "--apply", "--timeout=1s")
    assert (status, [move["result"] for move in moves]) == (0, ["skipped", "skipped"])
    assert len(running(api, "web")) == 2


def test_apply_refuses_to_plan_without_the_installs_plugins(api, control_plane, orphans):
    api.create(install(plugins="/plugins/racks.py"))
    flags = ["--apply", "--min-age=0s", "--timeout=1s", f"--kubeconfig={control_plane.kubeconfig}"]
    with pytest.raises(InputError, match=r"racks\.py.*--plugin"):
        CliRunner().invoke(app, ["rebalance", *flags], catch_exceptions=False)
    assert len(running(api, "web")) == 2


def test_a_pass_ends_with_the_lease(api, proxy, start_berth, orphans):
    election = {"leaseDuration": "6s", "renewDeadline": "4s", "retryPeriod": "500ms"}
    options = {"config": {"leaderElection": election}, "kubeconfig": proxy.kubeconfig}
    berth = start_berth(*LIVE, elect=True, **options)
    wait_until_on(api, "web", "a")
    proxy.cut_off()
    berth.wait_for_log("Rebalancing stopped, because leadership was lost")
    assert len(running(api, "web")) == 1


def test_apply_moves_a_pod_only_off_a_node_that_stays_hot(
    api, control_plane, start_cluster, tmp_path
):
    class Spiking(MetricsStandIn):
        def __call__(self, path, body):
            reply = super().__call__(path, body)
            if "/pods" in path:
                self.nodes["a"] = self.later
            return reply

    profile = load_aware(pollInterval="400ms", hotFor="1s")
    config = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
    (file := tmp_path / "load.json").write_text(json.dumps(config))
    flags = "rebalance", "--apply", "--min-age=0s", "--reasons=load", f"--config={file}"
    api.create(node("a", cpu=10))
    start_cluster("deployment", "replicaset")
    api.create(workload("Deployment", "web", {"replicas": 2}, cpu=1))
    wait_until_on(api, "web", "aa")
    api.create(node("b", cpu=10))
    stand_in = Spiking({"b": 0}, dict.fromkeys(running(api, "web"), 4))
    with serving_metrics(control_plane, stand_in):
        for later, moves in ((5, []), (9, [("b", "load", "moved")])):
            stand_in.nodes["a"], stand_in.later = 9, later
            done = json_of(control_plane.kubeconfig, *flags)["moves"]
            assert [(each["to"], each["reason"], each["result"]) for each in done] == moves
