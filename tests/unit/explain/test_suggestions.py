"""Every suggestion works, has no part to spare, and reads well."""

from random import Random

import pytest

from tests.support.engine import Harness
from tests.support.explaining import carried_out, explained
from tests.support.manifests import manifest, node, pod
from tests.support.rules import ZONE, apart, near
from tests.support.stuck_clusters import on_nodes, spread, stuck_cluster, term

WEB = {"app": "web"}
GPU = "example.com/gpu"


def container(name, **requests):
    return {"name": name, "image": "app", "resources": {"requests": requests}}


def zoned(name, zone, **fields):
    return node(name, labels={ZONE: zone}, **fields)


def budget(labels, allowed):
    spec, status = {"selector": {"matchLabels": labels}}, {"disruptionsAllowed": allowed}
    return manifest(
        "policy/v1", "PodDisruptionBudget", "b", namespace="default", spec=spec, status=status
    )


CASES = {
    "a lower request, or the smallest pod that frees enough": (
        pod("t", cpu=6),
        [node("a", cpu=8), pod("x", cpu="1500m", nodeName="a"), pod("y", cpu=2, nodeName="a")],
        ["lower the CPU request from 6 to 4.5", "delete pod default/x"],
    ),
    "the node with most room sets the amount": (
        pod("t", memory="20Gi"),
        [node("a", memory="8Gi"), node("b", memory="16Gi")],
        ["lower the memory request from 20Gi to 16Gi"],
    ),
    "overhead cannot be lowered": (
        pod("t", cpu=4, overhead={"cpu": "250m"}),
        [node("a")],
        ["lower the CPU request from 4.25 to 4"],
    ),
    "pod-level requests": (
        pod("t", cpu=5, resources={"requests": {"cpu": "6"}}),
        [node("a")],
        ["lower the CPU request from 6 to 4"],
    ),
    "never a request of zero": (pod("t", requests={GPU: 1}), [node("a")], []),
    "a toleration": (
        pod("t"),
        [node("a", taints=["team=ml:NoSchedule"])],
        ["tolerate the taint team=ml:NoSchedule"],
    ),
    "a sick node is not worth tolerating": (
        pod("t"),
        [node("a", taints=["node.kubernetes.io/unreachable:NoSchedule"])],
        [],
    ),
    "a cordon and its taint are one change": (
        pod("t"),
        [node("a", unschedulable=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"])],
        ["uncordon a"],
    ),
    "only the selector key that is in the way": (
        pod("t", nodeSelector={ZONE: "a", "example.com/disk": "ssd"}),
        [zoned("a", "a")],
        ["drop example.com/disk=ssd from nodeSelector"],
    ),
    "one expression of the nearest term": (
        pod("t", affinity=on_nodes({"x": ["1"], "y": ["1"]}, {ZONE: ["a"], "z": ["1"]})),
        [zoned("a", "a")],
        ["drop z=1 from the required node affinity"],
    ),
    "a host port": (
        pod("t", host_port=80),
        [node("a"), pod("x", host_port=80, nodeName="a")],
        ["drop hostPort 80", "delete pod default/x"],
    ),
    "the host's network keeps its port": (
        pod("t", host_port=80, hostNetwork=True),
        [node("a"), pod("x", host_port=80, nodeName="a")],
        ["delete pod default/x"],
    ),
    "a pod that outranks this one or has a budget stays": (
        pod("t", cpu=1),
        [
            *(node(name, cpu=1) for name in "ab"),
            pod("x", cpu=1, nodeName="a", priority=1),
            pod("y", cpu=1, nodeName="b", labels=WEB),
            budget(WEB, 0),
        ],
        [],
    ),
    "only the affinity term that is in the way": (
        pod("t", affinity=near(term("web"), term("db"))),
        [node("a"), pod("x", labels=WEB, nodeName="a")],
        ["make the affinity to pods with app=db (per node) preferred, not required"],
    ),
    "anti-affinity": (
        pod("t", affinity=apart(term("web"))),
        [node("a"), pod("x", labels=WEB, nodeName="a", priority=1)],
        ["make the anti-affinity to pods with app=web (per node) preferred, not required"],
    ),
    "spread": (
        pod("t", labels=WEB, topologySpreadConstraints=[spread("web")]),
        [zoned("a", "a"), zoned("b", "b", pods=0), pod("x", labels=WEB, nodeName="a")],
        [
            "raise maxSkew of the zone spread from 1 to 2",
            "set whenUnsatisfiable: ScheduleAnyway on the zone spread",
        ],
    ),
    "a gate": (
        pod("t", schedulingGates=[{"name": "wait"}]),
        [node("a")],
        ["remove the scheduling gate wait"],
    ),
    "two changes where one is not enough": (
        pod("t", cpu=5),
        [node("a", taints=["spot:NoSchedule"])],
        ["tolerate the taint spot:NoSchedule and lower the CPU request from 5 to 4"],
    ),
    "a change that raises a new obstacle": (
        pod("t", labels=WEB, nodeSelector={"x": "1"}, topologySpreadConstraints=[spread("web")]),
        [zoned("a", "a"), zoned("b", "b", pods=0), pod("x", labels=WEB, nodeName="a")],
        ["drop x=1 from nodeSelector and raise maxSkew of the zone spread from 1 to 2"],
    ),
}


def where_it_goes(manifests, name):
    harness = Harness(*manifests)
    node_name = harness.binds().get(name)
    return None if harness.evicted() else node_name


@pytest.mark.parametrize(("target", "others", "expected"), CASES.values(), ids=CASES)
def test_suggestions(target, others, expected):
    suggestions = explained(target, *others)["suggestions"]
    assert [each["text"] for each in suggestions] == expected
    for each in suggestions:
        if each["changes"][0]["type"] != "uncordon":  # Nothing here lifts the cordon's taint.
            assert where_it_goes(carried_out(each, [*others, target]), "t") == each["node"]


def patched_spec(target, *others):
    return carried_out(explained(target, *others)["suggestions"][0], [target])[0]["spec"]


def test_the_largest_container_gives_way_and_the_sidecar_keeps_its_request():
    containers = [container("app", cpu="6"), container("proxy", cpu="100m")]
    target = pod("t", containers=containers, initContainers=[container("init", cpu="5")])
    spec = patched_spec(target, node("a"))
    asked = [each["resources"]["requests"] for each in spec["containers"] + spec["initContainers"]]
    assert asked == [{"cpu": "3900m"}, {"cpu": "100m"}, {"cpu": "3900m"}]


def test_a_gpu_limit_follows_its_request():
    spec = patched_spec(pod("t", requests={GPU: 4}), node("a", resources={GPU: 2}))
    assert spec["containers"][0]["resources"] == {"requests": {GPU: "2"}, "limits": {GPU: "2"}}


def test_only_tolerations_and_gates_can_be_patched_in_place():
    nodes = node("a", cpu=8, taints=["spot:NoSchedule"]), node("b")
    suggestions = explained(pod("t", cpu=6), *nodes)["suggestions"]
    verbs = {each["changes"][0]["type"]: each["actions"][0]["verb"] for each in suggestions}
    assert verbs == {"tolerate": "patch", "lowerRequest": "recreate"}


def test_random_clusters_agree_with_the_engine_and_every_suggestion_works():
    used = set()
    for seed in range(75):
        target, others = stuck_cluster(Random(seed))
        answer = explained(target, *others)
        best = [n["name"] for n in answer["nodes"] if n["score"] == answer["nodes"][0]["score"]]
        went = where_it_goes([*others, target], "target")
        assert went in best if answer["fits"] else went is None, seed
        for each in answer["suggestions"]:
            assert where_it_goes(carried_out(each, [*others, target]), "target"), (seed, each)
            used.update(change["type"] for change in each["changes"])
            for spared in each["actions"]:
                fewer = {"actions": [action for action in each["actions"] if action is not spared]}
                assert not where_it_goes(carried_out(fewer, [*others, target]), "target"), seed
    assert len(used) == 12, used
