"""Workloads become pods, and pods that exist already are not made again."""

from collections import Counter

import pytest

from berth.model.kinds import PODS
from tests.support.manifests import manifest, node, pod, priority_class
from tests.support.simulation import applied, deployment, outcome, owned, pods_of
from tests.support.workloads import workload

COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}
COUNTS = {
    "one replica by default": (workload("Deployment", "w"), 1),
    "scaled to nothing": (deployment("w", 0), 0),
    "null replicas": (deployment("w", None), 1),
    "ReplicaSet": (workload("ReplicaSet", "w", {"replicas": 3}), 3),
    "ReplicationController": (workload("ReplicationController", "w", {"replicas": 2}), 2),
    "Job": (workload("Job", "w", {"completions": 9}), 1),
    "parallel Job": (workload("Job", "w", {"parallelism": 4}), 4),
    "few completions": (workload("Job", "w", {"parallelism": 4, "completions": 2}), 2),
    "suspended Job": (workload("Job", "w", {"suspend": True}), 0),
    "finished Job": (workload("Job", "w") | {"status": COMPLETE}, 0),
    "nearly finished Job": (
        workload("Job", "w", {"parallelism": 4, "completions": 9}) | {"status": {"succeeded": 8}},
        1,
    ),
}


@pytest.mark.parametrize(("made", "count"), COUNTS.values(), ids=COUNTS)
def test_number_of_pods(made, count):
    assert len(pods_of(made)) == count


@pytest.mark.parametrize(
    "kind", ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"]
)
def test_replicas_get_the_default_spreading(kind):
    nodes = [node(name) for name in "abcd"] + [node("huge", cpu=1000, memory="1000Gi")]
    placed = outcome(*nodes, workload(kind, "w", {"replicas": 4}, cpu="100m")).placed
    assert len(set(placed.values())) == 4


def test_names_never_collide():
    pods = pods_of(
        deployment("w", 2),
        workload("Job", "w"),
        workload("StatefulSet", "w", {"replicas": 2}),
        pod("w-job-0"),
    )
    assert len(pods) == len({each.uid for each in pods.values()}) == 6
    assert pods["w-0"].owner.kind == "StatefulSet"


def test_copies_of_one_dumped_pod_are_different_pods():
    pods = [pod(name, cpu=3) for name in "pq"]
    for each in pods:
        each["metadata"]["uid"] = "same"
    result = outcome(node("a"), *pods)
    assert (list(result.placed), list(result.pending)) == (["default/p"], ["default/q"])


def running(name, node_name="a", **options):
    labels = {"app": "web", "pod-template-hash": "abc"}
    made = pod(name, labels=labels, nodeName=node_name, cpu=1, **options)
    return owned(made, "ReplicaSet", "web-abc")


REVISION = owned(
    workload("ReplicaSet", "web-abc", {"replicas": 2}, labels={"app": "web"}, cpu="1000m"),
    "Deployment",
    "web",
)


@pytest.mark.parametrize("revisions", [[], [REVISION]], ids=["pods alone", "with ReplicaSet"])
@pytest.mark.parametrize(("replicas", "new"), [(1, 0), (2, 0), (5, 3)])
def test_a_dump_counts_each_replica_once(revisions, replicas, new):
    pods = pods_of(running("p"), running("q"), deployment("web", replicas, cpu=1), *revisions)
    assert len(pods) == replicas
    assert sum(not each.node_name for each in pods.values()) == new
    assert {each.owner.name for each in pods.values()} == {"web-abc"}


def test_a_finished_replica_is_replaced():
    failed = running("p") | {"status": {"phase": "Failed"}}
    assert outcome(node("a"), failed, deployment("web", 1)).placed == {"default/web-0": "a"}


@pytest.mark.parametrize("earlier", [REVISION, deployment("web", 2, cpu=1)], ids=["dump", "files"])
def test_a_changed_template_replaces_the_pods(earlier):
    pods = pods_of(running("p"), running("q"), earlier, deployment("web", 2, cpu=2))
    assert [(each.node_name, each.requests) for each in pods.values()] == [("", {"cpu": 2000})] * 2


def test_replicas_left_to_an_autoscaler_are_kept():
    assert len(pods_of(deployment("web", 7), workload("Deployment", "web"))) == 7


def test_a_stateful_set_fills_its_gaps():
    present = [owned(pod(f"db-{i}", nodeName="a"), "StatefulSet", "db") for i in (1, 3)]
    pods = pods_of(*present, workload("StatefulSet", "db", {"replicas": 3}))
    assert {name: each.node_name for name, each in pods.items()} == {
        "db-0": "",
        "db-1": "a",
        "db-2": "",
    }


def test_a_daemon_set_serves_only_the_nodes_that_lack_its_pod():
    present = owned(pod("old", nodeName="a"), "DaemonSet", "logs")
    placed = outcome(node("a"), node("b"), present, workload("DaemonSet", "logs")).placed
    assert placed == {"default/logs-b": "b"}


def test_a_dumped_pod_reveals_its_priority_class():
    pods = pods_of(
        running("p", priorityClassName="gold", priority=50),
        deployment("web", 2, cpu=1, priorityClassName="gold"),
    )
    assert Counter(each.priority for each in pods.values()) == {50: 2}


def test_a_pod_from_a_cluster_is_not_admitted_again():
    old = pod("old", nodeName="a")
    old["metadata"]["resourceVersion"] = "7"
    pods = pods_of(priority_class("usual", 9, globalDefault=True), old, pod("new"))
    assert (pods["old"].priority, pods["new"].priority) == (0, 9)


def test_custom_resources_and_suspended_jobs_are_left_out_with_a_note():
    job = workload("Job", "nightly")
    snapshot = applied(
        manifest("v1", "ConfigMap", "settings", data={"a": "b"}),
        manifest("serving.knative.dev/v1", "Service", "other", spec={"selector": 3}),
        manifest("argoproj.io/v1alpha1", "Rollout", "web", namespace="a", spec=job["spec"]),
        manifest("rbac.authorization.k8s.io/v1", "Role", "reader"),
        manifest("gateway.networking.k8s.io/v1", "Gateway", "edge"),
        workload("Job", "later", {"suspend": True}),
    )
    assert not snapshot.of(PODS)
    names = [each.name for each in snapshot.left_out]
    assert names == ["other", "a/web", "edge", "default/later"]
    assert snapshot.notes[1::2] == [
        "in.yaml, document 3 (line 30), Rollout web: its pods are not simulated.",
        "in.yaml, document 6 (line 60), Job later: it is suspended, so its pods are not simulated.",
    ]
