"""LoadAwareScheduling with the metrics API behind the real API server, and with real Prometheus."""

import json

from berth.config.schema import API_VERSION, KIND
from tests.support.load import MetricsStandIn, load_aware, serving_metrics
from tests.support.manifests import manifest, node, pod
from tests.support.outcomes import wait_until_bound, wait_until_refused
from tests.support.prometheus import Prometheus
from tests.support.rebalancing import replicas
from tests.support.servers import Server
from tests.support.views import GPU, json_of, printed
from tests.support.waiting import wait_for


def on(name):
    return {"kubernetes.io/hostname": name}


def wait_for_metric(berth, line):
    wait_for(lambda: line in berth.get("/metrics")[1], line)


def test_the_metrics_api_steers_pods_and_its_failure_blocks_none(
    api, control_plane, start_berth, tmp_path
):
    api.create_all([*(node(name, cpu=10) for name in "abc"), *replicas("web", "aa")])
    stand_in = MetricsStandIn({"a": 9, "b": 1, "c": 6}, {"web-0": 3, "web-1": 3})
    with serving_metrics(control_plane, stand_in):
        berth = start_berth(config={"profiles": [load_aware(pollInterval="100ms", maxAge="1m")]})
        wait_for_metric(berth, 'berth_load_hot_nodes{profile="berth",resource="cpu"} 1')
        api.create_all([pod("free"), pod("tied", nodeSelector=on("a"))])
        assert wait_until_bound(api, "free") == "b"
        wait_until_refused(api, "tied", "1 node(s) had cpu load over 80%")

        ask = control_plane.kubeconfig, f"--config={next(tmp_path.glob('berth-*.json'))}"
        assert "used 90% of its CPU" in printed(ask[0], "explain", "tied", ask[1])
        assert "Measured CPU" in printed(ask[0], "explain", "free", ask[1])
        assert "*90%" in printed(ask[0], "top", ask[1])
        assert json_of(ask[0], "top", ask[1])["nodes"][2]["load"]["percent"]["cpu"] == 60
        plan = json_of(ask[0], "rebalance", "--min-age=0s", "--reasons=load", ask[1])
        assert "Measured CPU load on hot nodes: a 90% -> 60%." in plan["notes"]
        assert [(m["from"], m["to"], m["reason"]) for m in plan["moves"]] == [("a", "b", "load")]

        stand_in.age = 600
        assert wait_until_bound(api, "tied") == "a"
        wait_for_metric(berth, 'resource="cpu",state="stale"} 3')
        stand_in.status = 500
        berth.wait_for_log("LoadAwareScheduling cannot poll")
    assert "metrics-server" in printed(ask[0], "explain", "free", ask[1])


def test_gpu_load_comes_from_prometheus(api, control_plane, start_berth, tmp_path):
    busy = {"a": 99, "b": 10}

    def exporter(*_):
        lines = [f'gpu_util{{host="{n}",gpu="{i}"}} {busy[n]}' for n in busy for i in range(2)]
        return "\n".join(["# TYPE gpu_util gauge", *lines, ""]).encode()

    api.create_all(node(name, resources={GPU: 2}) for name in busy)
    with (
        Server(exporter) as server,
        Prometheus(tmp_path, [f"127.0.0.1:{server.port}"]) as prometheus,
    ):
        queries = {GPU: {"nodes": "avg by (host) (gpu_util)", "nodeLabel": "host"}}
        source = {"url": f"http://{prometheus.address}", "queries": queries}
        berth = start_berth(
            config={"profiles": [load_aware(prometheus=source, pollInterval="100ms")]}
        )
        wait_for_metric(berth, f'resource="{GPU}",state="fresh"}} 2')
        api.create(pod("tied", requests={GPU: 1}, nodeSelector=on("a")))
        wait_until_refused(api, "tied", f"{GPU} load over 90%")
        busy["a"] = 20
        assert wait_until_bound(api, "tied") == "a"

        # A command must not send the user's files wherever a cluster's configuration says.
        (token := tmp_path / "token").write_text("secret")
        profile = load_aware(prometheus=source | {"bearerTokenFile": str(token)})
        config = json.dumps({"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]})
        labels = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "config"}
        api.create(
            manifest("v1", "ConfigMap", "berth", labels=labels, data={"config.yaml": config})
        )
        assert "needs the file" in str(json_of(control_plane.kubeconfig, "top")["notes"])
        (own := tmp_path / "own.json").write_text(config)
        answer = json_of(control_plane.kubeconfig, "top", f"--config={own}")
        assert answer["nodes"][1]["load"]["percent"] == {GPU: 10}
