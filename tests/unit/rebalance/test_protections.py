"""Pods on a tainted node, beside an empty one, that stay all the same."""

import pytest

from berth.model.groups import GROUP_LABEL
from tests.support.manifests import node
from tests.support.rebalancing import Rebalanced, budget, replicas, successor
from tests.support.rules import terminating, with_status

NODES = [node("a", taints=["k:NoSchedule"]), node("b")]
EVERYTHING = {"include": "only-replicas,jobs,local-storage,critical", "min-age": "0s"}


def web(nodes="ab", **options):
    return replicas("web", nodes, **options)


def created_at(time, pods):
    for each in pods:
        each["metadata"]["creationTimestamp"] = f"1970-01-01T{time}Z"
    return pods


def revision(number, node_name):
    return replicas(f"web-{number}", node_name, labels={"pod-template-hash": number})


def stateful(hashed):
    return web(kind="StatefulSet", labels={"controller-revision-hash": hashed})


WAIVABLE = {
    "only ready replica": (web("a"), "only one ready replica"),
    "Job": (web(kind="Job"), "Job"),
    "system-critical": (web(priority=2_000_000_000), "system-critical"),
    "emptyDir": (web(volumes=[{"name": "v", "emptyDir": {}}]), "local storage"),
    "hostPath": (web(volumes=[{"name": "v", "hostPath": {"path": "/v"}}]), "local storage"),
    "299 seconds old": (created_at("00:11:41", web()), "younger"),
}
FIRM = {
    "no controller": (web(kind=None), None),
    "another scheduler's": (web(schedulerName="default-scheduler"), None),
    "DaemonSet": (web(kind="DaemonSet"), None),
    "static": (web(kind="Node"), None),
    "mirror": (web(annotations={"kubernetes.io/config.mirror": "hash"}), None),
    "gang": (web(labels={GROUP_LABEL: "g"}), "gang"),
    "devices": (web(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]), None),
    "do-not-disrupt": (web(annotations={"karpenter.sh/do-not-disrupt": "true"}), "karpenter"),
    "not safe to evict": (
        web(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}),
        "safe-to-evict",
    ),
    "budget used up": ([*web(), budget("one", "web", 0)], "allows no disruption"),
    "two budgets": ([*web(), budget("one", "web", 1), budget("two", "web", 1)], "several"),
    "a sibling is not Ready": ([*web(), with_status(web("abb")[2], conditions=[])], "not Ready"),
    "a sibling is terminating": ([*web(), terminating(web("abb")[2])], "terminating"),
    "a sibling is pending": ([*web(), successor(web()[1])], "pending"),
    "in a rollout": ([*revision("1", "ab"), *revision("2", "bb")], "rollout"),
    "a StatefulSet half updated": ([stateful("1")[0], stateful("2")[1]], "rollout"),
}
UNPROTECTED = {
    "plain": web(),
    "StatefulSet": stateful("1"),
    "300 seconds old": created_at("00:11:40", web()),
    "budget to spare": [*web(), budget("one", "web", 1)],
    "ConfigMap volume": web(volumes=[{"name": "v", "configMap": {"name": "c"}}]),
    "safe to evict": web(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}),
}


@pytest.mark.parametrize("objects", UNPROTECTED.values(), ids=UNPROTECTED)
def test_moved(objects):
    assert Rebalanced(*NODES, *objects).moves() == [("a", "b", "taint")]


@pytest.mark.parametrize(("objects", "why"), WAIVABLE.values(), ids=WAIVABLE)
def test_spared_by_default(objects, why):
    plan = Rebalanced(*NODES, *objects).plan()
    assert plan.moves == []
    assert why in plan.spared["default/web-0"]
    assert Rebalanced(*NODES, *objects, options=EVERYTHING).moves() == [("a", "b", "taint")]


@pytest.mark.parametrize(("objects", "why"), FIRM.values(), ids=FIRM)
def test_always_spared(objects, why):
    plan = Rebalanced(*NODES, *objects, options=EVERYTHING).plan()
    assert plan.moves == []
    assert why is None or why in " ".join(plan.spared.values())
