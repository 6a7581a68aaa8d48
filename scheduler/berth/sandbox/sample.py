"""The demo's cluster and workload."""

from typing import Any

from berth.model.node import HOSTNAME_LABEL, ZONE_LABEL
from berth.sandbox.api import Manifest

WISH = "demo.berth.scheduler/wish"
"""The annotation in which a sample pod says, for the reader, what it asks for."""

GPU = "nvidia.com/gpu"
GPU_TOLERATION = {"key": GPU, "operator": "Exists"}


def nodes() -> list[Manifest]:
    ssd_node = _node("east-ssd", 4)
    ssd_node["metadata"]["labels"]["disk"] = "ssd"
    return [ssd_node, _node("east-1", 4), _node("west-1", 8), gpu_node("west-gpu", 16, 2)]


def gpu_node(name: str, cpu: int, gpus: int) -> Manifest:
    taint = {"key": GPU, "effect": "NoSchedule"}
    return _node(name, cpu, {GPU: str(gpus)}) | {"spec": {"taints": [taint]}}


def pods() -> list[Manifest]:
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE_LABEL,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    apart = _affinity("podAntiAffinity", "cache")
    return [
        _pod("db", "2", "an SSD", nodeSelector={"disk": "ssd"}),
        _pod("backup", "250m", "db's node", affinity=_affinity("podAffinity", "db")),
        *(
            _pod(f"web-{i}", "500m", "even zones", topologySpreadConstraints=[spread])
            for i in "1234"
        ),
        *(_pod(f"cache-{i}", "500m", "a node each", affinity=apart) for i in "12"),
        _pod("train", "4", "2 GPUs", {GPU: "2"}, tolerations=[GPU_TOLERATION]),
        _pod("report", "12", "any node"),
    ]


def _node(name: str, cpu: int, extra: dict[str, str] | None = None) -> Manifest:
    resources = {"cpu": str(cpu), "memory": f"{4 * cpu}Gi", "pods": "110", **(extra or {})}
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: name.partition("-")[0]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _pod(
    name: str, cpu: str, wish: str, limits: dict[str, str] | None = None, **rules: Any
) -> Manifest:
    app = name.partition("-")[0]
    resources = {"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": limits or {}}
    container = {"name": app, "image": app, "resources": resources}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {"app": app},
            "annotations": {WISH: f"{cpu} CPU, {wish}"},
        },
        "spec": {"schedulerName": "berth", "containers": [container], **rules},
    }


def _affinity(kind: str, app: str) -> Manifest:
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME_LABEL}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
