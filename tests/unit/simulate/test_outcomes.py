"""What the engine does with a snapshot, and with the what-ifs."""

import pytest

from berth.config.presets import settings_from
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Refusal, Wait
from berth.model.meta import InputError
from berth.model.node import ZONE_LABEL as ZONE
from tests.support.manifests import created, node, pod, priority_class
from tests.support.simulation import answer, deployment, outcome, owned
from tests.support.workloads import workload

LOGS = workload("DaemonSet", "logs", cpu=1)


def test_pods_of_any_scheduler_are_placed_in_the_order_written():
    result = outcome(
        node("a"),
        pod("z", cpu=2, schedulerName="other"),
        deployment("m", 1, cpu=2, schedulerName=None),
        pod("b", cpu=2),
    )
    assert list(result.placed) == ["default/z", "default/m-0"]
    assert result.pending["default/b"].startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_preemption_ends_with_the_pod_placed():
    result = outcome(
        node("a"),
        priority_class("high", 10),
        pod("small", cpu=1, nodeName="a"),
        pod("large", cpu=3, nodeName="a"),
        pod("urgent", cpu=2, priorityClassName="high"),
    )
    assert (result.placed, result.preempted) == ({"default/urgent": "a"}, ["default/large"])
    assert result.utilisation()["cpu"] == (3000, 4000)


@pytest.mark.parametrize(("priority", "placed"), [(0, {}), (5, {"default/p": "a"})])
def test_a_terminating_pod_holds_its_room_until_it_is_waited_for(priority, placed):
    leaving = pod("leaving", cpu=4, nodeName="a")
    leaving["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    result = outcome(node("a"), leaving, pod("p", cpu=1, priority=priority))
    assert (result.placed, result.preempted) == (placed, [])


def test_a_gated_pod_is_pending():
    result = outcome(node("a"), pod("p", schedulingGates=[{"name": "example.com/wait"}]))
    assert "example.com/wait" in result.pending["default/p"]


class Broken(Plugin):
    def pre_filter(self, pod):
        raise RuntimeError("oops")


class Restless(Plugin):
    def pre_filter(self, pod):
        return Refusal("not yet", retry_after=0)


class Stalling(Plugin):
    def permit(self, pod, node_name):
        return Wait(30)


@pytest.mark.parametrize(
    ("plugin", "why"), [(Broken, "oops"), (Restless, "not yet"), (Stalling, "timeout")]
)
def test_a_plugin_that_never_lets_a_pod_through_does_not_hang_the_run(plugin, why):
    result = outcome(node("a"), pod("p", cpu=1), settings=settings_from({}, plugins=[plugin]))
    assert why in result.pending["default/p"]
    assert result.utilisation()["cpu"].requested == 0


def test_the_seed_alone_breaks_ties():
    def place(seed):
        return outcome(*(node(f"n{i}") for i in range(30)), deployment("w", 9), seed=seed).placed

    assert place(1) == place(1) != place(2)


def zoned_cluster():
    for name in ("a1", "b1", "b2"):
        yield node(name, labels={ZONE: name[0]})
        yield owned(pod(f"web-{name}", cpu=1, nodeName=name), "ReplicaSet", "web")
        yield owned(pod(f"logs-{name}", cpu=1, nodeName=name), "DaemonSet", "logs")


@pytest.mark.parametrize("choice", [[f"{ZONE}=b"], ["b1,b2"], ["b1", "b2"]])
@pytest.mark.parametrize(("action", "cpu"), [("remove", (4000, 4000)), ("drain", (6000, 12000))])
def test_losing_a_zone(action, cpu, choice):
    result = outcome(*zoned_cluster(), **{action: choice})
    assert result.placed == {"default/web-b1": "a1", "default/web-b2": "a1"}
    assert result.utilisation()["cpu"] == cpu


def test_a_removed_node_needs_no_daemon():
    assert outcome(node("a"), node("b"), LOGS, remove=["b"]).pending == {}


def test_a_displaced_pod_without_a_controller_is_noted():
    result = answer(node("a"), node("b"), pod("p", nodeName="b"), drain=["b"])
    assert result.outcome.placed == {"default/p": "a"}
    assert "nothing would recreate them" in result.notes()[0]


def test_a_copy_is_a_fresh_node_with_its_daemons():
    model = node("a", taints=["gpu=yes:NoSchedule", "node.kubernetes.io/not-ready:NoSchedule"])
    model["spec"]["unschedulable"] = True
    tolerant = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    result = outcome(
        model,
        owned(pod("agent", cpu=2, nodeName="a"), "DaemonSet", "not-in-the-files"),
        workload("DaemonSet", "logs", cpu=1, **tolerant),
        deployment("train", 3, cpu=1, **tolerant),
        pod("intolerant"),
        add=["a=2"],
    )
    assert sorted(result.placed.values()) == ["a-copy-0"] * 2 + ["a-copy-1"] * 2
    assert result.placed["default/logs-a-copy-1"] == "a-copy-1"
    assert sorted(result.pending) == ["default/intolerant", "default/train-2"]
    assert result.cluster.node("a-copy-1").labels["kubernetes.io/hostname"] == "a-copy-1"


@pytest.mark.parametrize(("replicas", "needed"), [(3, 0), (4, 1), (9, 2), (10, 3), (40, 13)])
def test_nodes_needed_allows_for_daemons(replicas, needed):
    result = answer(node("a"), deployment("web", replicas, cpu=1), LOGS, nodes_needed="a")
    assert (result.nodes_needed, result.outcome.pending) == (needed, {})


def test_nodes_needed_sets_aside_pods_that_no_copy_could_take():
    result = answer(node("a"), deployment("web", 20, cpu=1), pod("giant", cpu=99), nodes_needed="a")
    assert (result.nodes_needed, list(result.outcome.pending)) == (4, ["default/giant"])


def test_nodes_needed_avoids_preemption():
    pods = pod("old", cpu=4, nodeName="a"), pod("new", cpu=4, priority=5)
    result = answer(node("a"), *pods, nodes_needed="a")
    assert (result.nodes_needed, result.outcome.preempted) == (1, [])


def test_a_removed_node_can_be_the_model():
    assert (
        answer(node("a"), deployment("w", 2, cpu=4), remove=["a"], nodes_needed="a").nodes_needed
        == 2
    )


@pytest.mark.parametrize(
    ("what_if", "expected"),
    [
        ({"remove": ["node-2"]}, "--remove-node: unknown node 'node-2'. Did you mean 'node-1'"),
        ({"drain": ["zone=x"]}, "--drain-node: no node has the labels zone=x"),
        ({"drain": [""]}, "--drain-node: unknown node"),
        ({"add": ["node-1=-1"]}, "NAME=COUNT"),
        ({"add": ["node-1=99999999"]}, "the limit is 10,000"),
        ({"nodes_needed": "other"}, "--nodes-needed: unknown node"),
    ],
)
def test_a_bad_what_if_is_refused(what_if, expected):
    with pytest.raises(InputError, match=expected):
        answer(node("node-1"), **what_if)


def test_daemons_reach_a_new_node_before_pods_that_have_long_waited():
    full, [waiting] = pod("full", cpu=4, nodeName="a"), created(5, pod("waiting", cpu=4))
    result = outcome(node("a"), full, waiting, LOGS, add=["a=1"])
    assert "default/waiting" in result.pending
    assert list(result.placed.values()) == ["a-copy-0"]
