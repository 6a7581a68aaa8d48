import pytest

from berth.model.selector_text import parse_selector_text
from tests.support.engine import Harness, with_args
from tests.support.manifests import namespace, node, pod
from tests.support.rules import (
    HOST,
    ZONE,
    apart,
    near,
    on_nodes,
    requirement,
    spread,
    term,
    terminating,
    with_status,
)

WEB = {"app": "web"}
NODES = [
    node("a1", labels={ZONE: "a", "cores": "4"}),
    node("a2", labels={ZONE: "a", "cores": "16"}),
    node("b1", labels={ZONE: "b", "cores": "many"}),
    node("x"),
]


def web(name, on, **fields):
    return pod(name, labels=WEB, nodeName=on, **fields)


def wanting(*requirements):
    return pod("p", affinity=on_nodes(list(requirements)))


def port(name, ip="", protocol="TCP", **fields):
    ports = [{"hostPort": 80, "hostIP": ip, "protocol": protocol}]
    return pod(name, containers=[{"name": "c", "ports": ports}], **fields)


def spreading(**fields):
    return pod("p", labels=WEB, topologySpreadConstraints=[spread(WEB, **fields)])


CASES = {
    "exact fit": ([pod("o", cpu=1, nodeName="x")], pod("p", cpu=3), "a1 a2 b1 x"),
    "one millicore short": ([pod("o", cpu=1, nodeName="x")], pod("p", cpu="3001m"), "a1 a2 b1"),
    "overcommitment of something else": ([pod("o", cpu=9, nodeName="x")], pod("p"), "a1 a2 b1 x"),
    "pod count": ([node("x", pods=1), web("o", "x")], pod("p"), "a1 a2 b1"),
    "a finished pod holds no room": (
        [with_status(pod("o", cpu=4, nodeName="x"), phase="Succeeded")],
        pod("p", cpu=4),
        "a1 a2 b1 x",
    ),
    "an unreadable pod closes its node": (
        [pod("o", memory="9Ei", nodeName="x")],
        pod("p"),
        "a1 a2 b1",
    ),
    "a huge node is usable": ([node("x", memory="100E")], pod("p", memory="1Pi"), "x"),
    "cordon": ([node("x", unschedulable=True)], pod("p"), "a1 a2 b1"),
    "tolerated cordon": (
        [node("x", unschedulable=True)],
        pod("p", tolerations=[{"operator": "Exists"}]),
        "a1 a2 b1 x",
    ),
    "taint of another value": (
        [node("x", taints=["k=v:NoExecute"])],
        pod("p", tolerations=[{"key": "k", "value": "w"}]),
        "a1 a2 b1",
    ),
    "soft taint": ([node("x", taints=["k:PreferNoSchedule"])], pod("p"), "a1 a2 b1 x"),
    "nodeSelector": ([], pod("p", nodeSelector={ZONE: "a"}), "a1 a2"),
    "In": ([], wanting(requirement(ZONE, "In", "b", "c")), "b1"),
    "NotIn takes unlabelled nodes": ([], wanting(requirement(ZONE, "NotIn", "a")), "b1 x"),
    "Exists": ([], wanting(requirement(ZONE, "Exists")), "a1 a2 b1"),
    "DoesNotExist": ([], wanting(requirement(ZONE, "DoesNotExist")), "x"),
    "Gt compares numbers": ([], wanting(requirement("cores", "Gt", "5")), "a2"),
    "Lt skips what is no number": ([], wanting(requirement("cores", "Lt", "5")), "a1"),
    "an empty term matches nothing": ([], wanting(), ""),
    "matchFields": (
        [],
        pod("p", affinity=on_nodes({"matchFields": [requirement("metadata.name", "In", "x")]})),
        "x",
    ),
    "any address clashes with one": ([port("o", "1.1.1.1", nodeName="x")], port("p"), "a1 a2 b1"),
    "one address clashes with any": ([port("o", nodeName="x")], port("p", "1.1.1.1"), "a1 a2 b1"),
    "two addresses": ([port("o", "1.1.1.1", nodeName="x")], port("p", "2.2.2.2"), "a1 a2 b1 x"),
    "two protocols": ([port("o", nodeName="x")], port("p", protocol="UDP"), "a1 a2 b1 x"),
    "affinity": ([web("o", "a1")], pod("p", affinity=near(term(WEB, ZONE))), "a1 a2"),
    "affinity to nobody": ([], pod("p", affinity=near(term(WEB, ZONE))), ""),
    "the first of a group": ([], pod("p", labels=WEB, affinity=near(term(WEB, ZONE))), "a1 a2 b1"),
    "anti-affinity": ([web("o", "a1")], pod("p", affinity=apart(term(WEB, ZONE))), "b1 x"),
    "another pod's anti-affinity": (
        [pod("o", nodeName="a1", affinity=apart(term(WEB, HOST)))],
        pod("p", labels=WEB),
        "a2 b1 x",
    ),
    "terms stay in their namespace": (
        [web("o", "a1", namespace="other")],
        pod("p", affinity=apart(term(WEB))),
        "a1 a2 b1 x",
    ),
    "namespaceSelector": (
        [web("o", "a1", namespace="other"), namespace("other", {"team": "t"})],
        pod("p", affinity=apart(term(WEB, namespaceSelector={"matchLabels": {"team": "t"}}))),
        "a2 b1 x",
    ),
    "spread": ([web("o", "a1")], spreading(), "b1"),
    "spread with slack": ([web("o", "a1")], spreading(maxSkew=2), "a1 a2 b1"),
    "spread skips terminating pods": ([terminating(web("o", "a1"))], spreading(), "a1 a2 b1"),
    "minDomains": ([web("o", "a1"), web("q", "b1")], spreading(minDomains=3), ""),
    "a tainted zone holds the minimum down": (
        [web("o", "a1"), node("b1", labels={ZONE: "b"}, taints=["k:NoSchedule"])],
        spreading(),
        "",
    ),
    "unless taints are honoured": (
        [web("o", "a1"), node("b1", labels={ZONE: "b"}, taints=["k:NoSchedule"])],
        spreading(nodeTaintsPolicy="Honor"),
        "a1 a2",
    ),
}


@pytest.mark.parametrize(("others", "incoming", "fitting"), CASES.values(), ids=CASES)
def test_fitting_nodes(others, incoming, fitting):
    assert Harness(*NODES, *others).fitting(incoming) == fitting.split()


def test_a_node_counts_under_its_first_plugin_but_under_every_shortage():
    tainted = [node(f"t{i}", cpu=1, taints=["k:NoSchedule"]) for i in range(10)]
    diagnosis = Harness(*tainted, node("a", cpu=1), node("b", cpu=1, memory=1)).diagnose(
        pod("p", cpu=2, memory=2)
    )
    assert diagnosis.message() == (
        "0/12 nodes are available: 1 Insufficient memory, "
        "10 node(s) had untolerated taint(s), 2 Insufficient cpu."
    )


@pytest.mark.parametrize(
    "args", [{"ignoredResources": ["x.io/a"]}, {"ignoredResourceGroups": ["x.io"]}]
)
def test_ignored_resources(args):
    harness = Harness(node("n"), profile=with_args("NodeResourcesFit", **args))
    assert harness.fitting(pod("p", requests={"x.io/a": 1})) == ["n"]
    assert harness.fitting(pod("p", requests={"y.io/a": 1})) == []


def test_pods_outside_the_pool_count_but_its_nodes_are_not_used():
    harness = Harness(*NODES, web("o", "a1"), pool=parse_selector_text("cores in (16,many)"))
    assert harness.fitting(pod("p")) == ["a2", "b1"]
    assert harness.fitting(pod("p", affinity=apart(term(WEB, ZONE)))) == ["b1"]
    assert harness.fitting(spreading()) == ["b1"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"workloadRef": {"name": "g"}}, "workloadRef"),
        ({"tolerations": [{"key": "k", "operator": "Gt", "value": "1"}]}, "operator Gt"),
        ({"affinity": on_nodes([requirement("k", "SemverGt", "1")])}, "operator SemverGt"),
    ],
)
def test_a_pod_that_needs_something_unimplemented_stays_pending_and_says_so(fields, named):
    harness = Harness(node("n"), pod("p", **fields))
    assert harness.binds() == {}
    assert named in harness.report("p").message
