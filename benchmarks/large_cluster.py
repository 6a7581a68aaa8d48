"""Kubernetes' stated maximum: 150,000 pods, as large as real ones, on 5,000 nodes."""

import json

from tests.support.manifests import manifest, node
from tests.support.rules import HOST, ZONE, apart, spread, term

NODES, DEPLOYMENTS, REPLICAS, NAMESPACES = 5000, 3000, 50, 100
PODS = DEPLOYMENTS * REPLICAS
_TIME = "2026-01-01T00:00:00Z"
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


def large_node(index):
    name = f"node-{index:05}"
    labels = {f"example.com/label-{i}": f"value-{(index + i) % 7}" for i in range(20)}
    made = node(name, cpu=64, memory="256Gi", labels={**labels, ZONE: f"zone-{index % 3}"})
    images = (_image((index * 7 + i * 61) % DEPLOYMENTS) for i in range(50))
    made["status"]["images"] = [
        {"names": [f"{image}@sha256:{'0' * 64}", image], "sizeBytes": 3 * 10**8} for image in images
    ]
    return stored(made, name)


def replica_set(deployment):
    made = manifest(
        "apps/v1",
        "ReplicaSet",
        f"app-{deployment}-5d8f7c9b64",
        namespace=_namespace(deployment),
        labels=_labels(deployment),
        spec={"selector": {"matchLabels": _labels(deployment)}},
    )
    return stored(made, f"rs-{deployment}")


def service(deployment):
    spec = {"selector": {"app": f"app-{deployment}"}}
    name = f"app-{deployment}"
    made = manifest("v1", "Service", name, namespace=_namespace(deployment), spec=spec)
    return stored(made, f"service-{deployment}")


def pending_replica(deployment, suffix):
    """A third of Deployments have anti-affinity, a third spread, and a third rely on defaults."""
    owner, own = replica_set(deployment)["metadata"], {"app": f"app-{deployment}"}
    rules = [{"affinity": apart(term(own, HOST))}, {"topologySpreadConstraints": [spread(own)]}, {}]
    container = {
        "name": "app",
        "image": _image(deployment),
        "env": [{"name": f"SETTING_{i}", "value": f"value-of-setting-{i}"} for i in range(20)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": f"{100 + deployment % 900}m", "memory": "512Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "volumeMounts": [{"name": f"kube-api-access-{suffix}", "mountPath": "/var/run/secrets"}],
    }
    token = {"sources": [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]}
    made = manifest(
        "v1",
        "Pod",
        f"{owner['name']}-{suffix}",
        namespace=owner["namespace"],
        labels={**_labels(deployment), "team": f"team-{deployment % 40}", "env": "production"},
        annotations={
            "checksum/config": f"{deployment:064x}",
            "cni.example.com/id": f"{suffix:0>64}",
        },
        spec={
            "schedulerName": "berth",
            "containers": [container],
            "volumes": [{"name": f"kube-api-access-{suffix}", "projected": token}],
            "tolerations": [
                {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
                for state in ("not-ready", "unreachable")
            ],
            **rules[deployment % 3],
        },
    )
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
    made["metadata"]["ownerReferences"] = [
        {**reference, "name": owner["name"], "uid": owner["uid"]}
    ]
    return stored(made, f"pod-{deployment}-{suffix}")


def running_replicas(deployment):
    """One Deployment's pods, as JSON."""
    made = pending_replica(deployment, "SUFFIX")
    container = made["spec"]["containers"][0]
    made["spec"]["nodeName"] = "NODE"
    made["status"] = {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": _TIME}
            for name in (*_CONDITIONS, "PodScheduled")
        ],
        "containerStatuses": [
            {
                **{field: container[field] for field in ("name", "image", "resources")},
                "allocatedResources": container["resources"]["requests"],
                "containerID": f"containerd://{'0' * 58}SUFFIX",
                "state": {"running": {"startedAt": _TIME}},
                "ready": True,
            }
        ],
    }
    made["metadata"]["managedFields"] = [
        {"manager": manager, "time": _TIME, "fieldsV1": _field_set(made[part])}
        for manager, part in (("kube-controller-manager", "spec"), ("kubelet", "status"))
    ]
    text = json.dumps(made, separators=(",", ":"))
    return [
        text.replace("SUFFIX", f"{index:06}").replace("NODE", f"node-{index % NODES:05}").encode()
        for index in range(deployment * REPLICAS, (deployment + 1) * REPLICAS)
    ]


def encoded(objects):
    return [json.dumps(each, separators=(",", ":")).encode() for each in objects]


def _field_set(value):
    if isinstance(value, dict):
        return {f"f:{key}": _field_set(each) for key, each in value.items()}
    if isinstance(value, list):
        return {f'k:{{"name":"{i}"}}': {".": {}, **_field_set(v)} for i, v in enumerate(value)}
    return {}


def stored(made, uid):
    made["metadata"] |= {"uid": f"{uid:-<36}", "resourceVersion": "1", "creationTimestamp": _TIME}
    return made


def _labels(deployment):
    return {"app": f"app-{deployment}", "pod-template-hash": f"{deployment:010x}"}


def _namespace(deployment):
    return f"namespace-{deployment * NAMESPACES // DEPLOYMENTS}"


def _image(deployment):
    return f"registry.example.com/team-{deployment % 40}/app-{deployment}:1.0"
