"""Readings of load: handed straight to an engine, or served as metrics-server serves them."""

import time
from contextlib import contextmanager, suppress

from berth.plugins.load.sources import Reading
from berth.sandbox.api import SandboxApiError
from berth.sandbox.process import LOOPBACK
from tests.support.manifests import manifest, timestamp
from tests.support.servers import Server
from tests.support.waiting import wait_for

NAME = "LoadAwareScheduling"
_VERSION = "metrics.k8s.io/v1beta1"


def load_aware(**args):
    """A profile with the plugin on."""
    enabled = {"multiPoint": {"enabled": [{"name": NAME}]}}
    return {"plugins": enabled, "pluginConfig": [{"name": NAME, "args": args}]}


def read(engine, nodes, pods=None, age=0):
    """Give a Harness a poll's result: the cores in use, by the names of nodes and of pods."""
    at = engine.now - age
    engine.profile.plugins[NAME].take_readings(
        {name: Reading(at, (1000 * cores, 0)) for name, cores in nodes.items()},
        {f"default/{name}": Reading(at, (1000 * cores, 0)) for name, cores in (pods or {}).items()},
    )
    return engine


class MetricsStandIn:
    """`nodes` and `pods` are the cores in use, by name. A status makes every list fail."""

    def __init__(self, nodes, pods=None):
        self.nodes, self.pods, self.age, self.status = nodes, pods or {}, 0, 200

    def __call__(self, path, _):
        if (plural := path.partition("?")[0].rpartition("/")[2]) not in ("nodes", "pods"):
            kinds = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
            resources = [
                {"name": name, "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]}
                for name, kind in kinds.items()
            ]
            return {"kind": "APIResourceList", "groupVersion": _VERSION, "resources": resources}
        items = []
        for name, cores in dict(getattr(self, plural)).items():
            usage = {"usage": {"cpu": f"{round(cores * 1e9)}n", "memory": "102400Ki"}}
            item = {"metadata": {"name": name}, "timestamp": timestamp(time.time() - self.age)}
            if plural == "pods":
                item["metadata"]["namespace"], usage = "default", {"containers": [usage]}
            items.append(item | usage | {"window": "15s"})
        return self.status, {"kind": "List", "apiVersion": _VERSION, "metadata": {}, "items": items}


@contextmanager
def serving_metrics(control_plane, stand_in):
    """Behind the real API server, as an aggregated API."""
    api, name = control_plane.api, "v1beta1.metrics.k8s.io"
    with Server(stand_in, control_plane) as server:
        target = {"type": "ExternalName", "externalName": LOOPBACK}
        api.create(manifest("v1", "Service", "metrics", namespace="default", spec=target))
        spec = {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "service": {"namespace": "default", "name": "metrics", "port": server.port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        api.create(manifest("apiregistration.k8s.io/v1", "APIService", name, spec=spec))
        try:
            wait_for(lambda: _is_served(api), "the metrics API")
            yield stand_in
        finally:
            api.delete("APIService", name)
            wait_for(lambda: "metrics.k8s.io" not in str(api.request("GET", "/apis")), "it to go")


def _is_served(api):
    conditions = api.get("APIService", "v1beta1.metrics.k8s.io")["status"].get("conditions", ())
    if [each["status"] for each in conditions] != ["True"]:
        return False
    with suppress(SandboxApiError):
        return "items" in api.request("GET", f"/apis/{_VERSION}/nodes")
    return False
