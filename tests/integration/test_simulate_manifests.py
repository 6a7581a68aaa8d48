"""Manifests become what the real API server and controllers make of them."""

import json
from collections import Counter
from itertools import product

import msgspec
from msgspec.structs import replace

from berth.model.kinds import CLAIMS, NODES, PODS
from berth.model.node import parse_node
from berth.model.pod_object import PodObject
from berth.model.pod_parsing import parse_pod
from berth.model.taints import Taint, untolerated
from berth.model.volumes import Volume
from berth.planning.manifests.daemons import target_node
from tests.parity.dice import EFFECTS, NAMESPACES, TAINT_KEYS, TAINT_VALUES, Dice
from tests.parity.random_pods import pending_pod
from tests.support.manifests import manifest, namespace, node, pod, priority_class
from tests.support.simulation import applied, deployment, simulated
from tests.support.storage import claim_spec, ephemeral, storage_class
from tests.support.waiting import wait_for
from tests.support.workloads import workload

CONDITIONS = ("not-ready", "unreachable", "unschedulable", "network-unavailable")
PRESSURES = ("disk-pressure", "memory-pressure", "pid-pressure")
KEYS = (*TAINT_KEYS, "vm", *(f"node.kubernetes.io/{each}" for each in CONDITIONS + PRESSURES))
TAINTS = [Taint(*parts) for parts in product(KEYS, (*TAINT_VALUES, "yes"), EFFECTS)]
RANDOM_LABELS = ("pod-template-hash", "controller-revision-hash", "controller-uid")


def essence(wire):
    """All that placement depends on, but for the pod's identity."""
    made = parse_pod(wire)
    return replace(
        made,
        uid="",
        name="",
        created=0,
        owner=made.owner and made.owner.kind,
        annotations={},
        labels={
            key: "" if key.endswith(RANDOM_LABELS) else value
            for key, value in made.labels.items()
            if not (made.owner and made.owner.kind == "DaemonSet" and key != "app")
        },
        tolerations=untolerated(TAINTS, made.tolerations, EFFECTS),
        footprint=frozenset(made.footprint),
        container_specs=(made.containers, made.init_containers),
        volumes=msgspec.convert(msgspec.to_builtins(made.volumes), frozenset[Volume]),
        storage=msgspec.convert(msgspec.to_builtins(made.storage), frozenset[Volume]),
        unscheduled=None,
    )


def container(name="app", **resources):
    return {"name": name, "image": "app", "resources": resources}


def limit_range(name, **limit):
    spec = {"limits": [{"type": "Container", **limit}]}
    return [namespace(name), manifest("v1", "LimitRange", name, namespace=name, spec=spec)]


SURROUNDINGS = [
    *map(namespace, NAMESPACES),
    priority_class("polite", 100, preemptionPolicy="Never"),
    priority_class("usual", 7, globalDefault=True),
    manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandboxed",
        handler="vm",
        overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}},
        scheduling={"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "value": "yes"}]},
    ),
    *limit_range("request", defaultRequest={"cpu": "300m"}, default={"cpu": 3, "memory": "1Gi"}),
    *limit_range("bounds", min={"cpu": "10m", "memory": "1Mi"}, max={"cpu": 8}),
]
SPECS = [
    {"priorityClassName": "polite"},
    {"priorityClassName": "system-node-critical"},
    {"priorityClassName": "system-cluster-critical"},
    {"runtimeClassName": "sandboxed", "nodeSelector": {"disk": "ssd"}},
    {"schedulerName": None},
    {"containers": [container(limits={"cpu": 2, "memory": "1Gi"}, requests={"cpu": 0.5})]},
    {"initContainers": [container("init", limits={"cpu": 2, "nvidia.com/gpu": 1})]},
    {"resources": {"limits": {"cpu": 8, "memory": "4Gi"}}},
    {"resources": {"limits": {"cpu": 8, "memory": "4Gi"}}, "cpu": 1},
    {"resources": {"limits": {"cpu": 8, "memory": "4Gi"}, "requests": {"cpu": 8}}},
    {"hostNetwork": True, "containers": [container() | {"ports": [{"containerPort": 80}]}]},
    {"tolerations": [{"key": "node.kubernetes.io/not-ready", "value": "x"}]},
    {"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]},
]


def test_pods_are_defaulted_as_the_api_server_does_it(api):
    for each in SURROUNDINGS:
        api.create(each)
    pods = [
        pod(f"p{number}", namespace=name, **spec)
        for name in ("default", "request", "bounds")
        for number, spec in enumerate(SPECS)
    ]
    pods += [pending_pod(Dice(seed), f"r{seed}", ["a", "b"], "berth") for seed in range(100)]

    def admitted(made):
        path = f"/api/v1/namespaces/{made['metadata']['namespace']}/pods?dryRun=All"
        return essence(msgspec.convert(api.request("POST", path, made), PodObject))

    wait_for(lambda: admitted(pod("p")).priority, "the PriorityClasses to take effect")
    for made, ours in zip(pods, applied(*SURROUNDINGS, *pods).of(PODS), strict=True):
        assert essence(ours) == admitted(made), json.dumps(made)


def test_a_node_without_allocatable_offers_its_capacity(api):
    made = node("a")
    del made["status"]["allocatable"]
    api.create(made)
    theirs = parse_node(msgspec.convert(api.get("Node", "a"), NODES.wire_type))
    assert parse_node(applied(made).of(NODES)[0]).allocatable == theirs.allocatable != {}


def cluster_with_workloads():
    usual = storage_class("usual")
    usual["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(of=None)}]
    stateful = {"replicas": 2, "ordinals": {"start": 3}, "podManagementPolicy": "Parallel"}
    indexed = {"parallelism": 3, "completions": 2, "completionMode": "Indexed"}
    return [
        usual,
        node("plain", labels={"disk": "ssd"}),
        node(
            "cordoned", unschedulable=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"]
        ),
        node("offline", taints=["node.kubernetes.io/network-unavailable:NoSchedule"]),
        node("dedicated", labels={"disk": "ssd"}, taints=["team=a:NoExecute"]),
        deployment("web", 3, cpu="0.5", host_port=80),
        workload("StatefulSet", "db", stateful | {"volumeClaimTemplates": claims}),
        workload("StatefulSet", "scratch", volumes=[{"name": "tmp", **ephemeral()}]),
        workload("ReplicaSet", "set", {"replicas": 2}),
        workload("ReplicationController", "old", {"selector": None}),
        workload("Job", "train", indexed),
        workload("Job", "later", {"suspend": True}),
        workload("DaemonSet", "logs"),
        workload("DaemonSet", "network", hostNetwork=True),
        workload(
            "DaemonSet", "disks", nodeSelector={"disk": "ssd"}, tolerations=[{"operator": "Exists"}]
        ),
    ]


def by_workload(pods):
    made = sorted(pods, key=lambda each: (target_node(each), sorted(essence(each).labels.items())))
    return [essence(each) for each in made]


def test_workloads_make_the_controllers_pods_and_only_once(api, control_plane):
    manifests = cluster_with_workloads()
    ours = applied(*manifests)
    api.create_all(manifests)
    controllers = (
        "deployment replicaset replicationcontroller statefulset job daemonset ephemeral-volume"
    )
    with control_plane.start_controller_manager(*controllers.split()):
        wait_for(lambda: len(api.list("Pod")) >= len(ours.of(PODS)), "the pods")
        wait_for(lambda: len(api.list("PersistentVolumeClaim")) == 3, "the claims")
    theirs = msgspec.convert(api.list("Pod"), list[PodObject])
    assert by_workload(ours.of(PODS)) == by_workload(theirs)
    claims = msgspec.convert(api.list("PersistentVolumeClaim"), list[CLAIMS.wire_type])
    assert {c.metadata.name: c.spec for c in ours.of(CLAIMS)} == {
        c.metadata.name: c.spec for c in claims
    }

    def new_pods(*flags, stdin):
        result = simulated(*flags, stdin=stdin)
        seen = {key.partition("/")[2] for key in result["placed"] | result["pending"]}
        return len(seen), Counter(
            n.partition("-")[0] for n in seen - {p.metadata.name for p in theirs}
        )

    dump = control_plane.kubectl("get", "all,nodes", "-A", "-o", "yaml")
    assert new_pods(stdin=dump) == (len(theirs), {})
    live = "--from-cluster", "--kubeconfig", control_plane.kubeconfig
    assert new_pods(*live, stdin=manifests) == (len(theirs), {})
    edits = deployment("web", 4, cpu=1), workload("ReplicaSet", "set", {"replicas": 3})
    assert new_pods(*live, "--add-node", "dedicated", stdin=edits) == (
        len(theirs) + 3,
        {"web": 4, "set": 1, "disks": 1},
    )
