"""What runs again between the choice of a node and the binding."""

import pytest

import berth
from berth.engine.instructions import Bind
from berth.testing import make_object
from tests.support import storage
from tests.support.engine import Harness, parsed
from tests.support.manifests import namespace, node, pod
from tests.support.rules import apart, term

SWITCHES = berth.custom_resource("example.com/v1", "Switch", "switches", namespaced=False)
P = pod("p")


@berth.node_filter("were closed")
def open_nodes(pod, node):
    return "closed" not in node.labels and "closed" not in pod.labels


class Switched(berth.Plugin):
    watches = (SWITCHES,)

    def pre_filter(self, pod):
        return berth.Refusal("switched off") if self.context.objects(SWITCHES) else None


class Curfew(berth.Plugin):
    def filter(self, pod, nodes):
        yield berth.Rejection("node(s) were asleep", nodes.mask(self.context.clock() > 1001))


class OneSlot(berth.Plugin):
    """Its filter reads what it has reserved."""

    taken = 0

    def filter(self, pod, nodes):
        yield berth.Rejection("full", nodes.mask(bool(self.taken)))
        yield berth.Rejection("closed", nodes.matching({"closed": "yes"}))

    def reserve(self, pod, node_name):
        self.taken += 1

    def unreserve(self, pod, node_name):
        self.taken -= 1


class Slow(Switched):
    def filter(self, pod, nodes):
        yield berth.Rejection("crowded", nodes.requested("pods") > 0)

    async def pre_bind(self, pod, node_name, api):
        pass


USERS = {
    "the node is labelled": (open_nodes, [node("a", labels={"closed": "yes"})], 0),
    "the pod is labelled": (open_nodes, [pod("p", labels={"closed": "yes"})], 0),
    "a watched object appears": (Switched, [make_object("example.com/v1", "Switch", "s")], 0),
    "time passes": (Curfew, [], 5),
    "a pod arrives during its preBind": (Slow, [pod("x", nodeName="a")], 0),
    "an object appears during its preBind": (
        Slow,
        [make_object("example.com/v1", "Switch", "s")],
        0,
    ),
    "the plugin has reserved": (OneSlot, [node("a", labels={"closed": "yes"})], 0),
}


@pytest.mark.parametrize(("plugin", "changes", "seconds"), USERS.values(), ids=USERS)
def test_a_users_plugin_is_asked_again(plugin, changes, seconds):
    harness = Harness(node("a"), P, plugins=[plugin])
    assert harness.binds() == {"p": "a"}
    assert harness.scheduler.still_fits(parsed(P))
    harness.apply(*changes).now += seconds
    assert not harness.scheduler.still_fits(parsed(P))
    assert parsed(P).uid not in harness.cluster.pods
    assert getattr(harness.profile.plugins[plugin.name], "taken", 0) == 0


def test_a_pods_own_reservation_does_not_count_against_it():
    harness = Harness(node("a"), P, pod("q"), plugins=[OneSlot])
    assert harness.binds() == {"p": "a"}
    assert harness.scheduler.still_fits(parsed(P))
    assert harness.profile.plugins["OneSlot"].taken == 1


@pytest.mark.parametrize("hook", ["reserve", "permit"])
def test_nor_does_a_record_that_is_never_undone(hook):
    started = []

    def stagger(self, pod):
        return berth.Refusal("too soon") if started else None

    hooks = {"pre_filter": stagger, hook: lambda self, pod, node_name: started.append(pod.name)}
    harness = Harness(node("a"), P, plugins=[type("Stagger", (berth.Plugin,), hooks)])
    assert harness.binds() == {"p": "a"}
    assert harness.apply(node("b")).scheduler.still_fits(parsed(P))
    assert started == ["p"]


def test_a_plugin_can_opt_out():
    harness = Harness(node("a"), P, plugins=[type("Once", (Curfew,), {"rechecks": "never"})])
    harness.run()
    harness.now += 5
    assert harness.scheduler.still_fits(parsed(P))


TEAM = {"matchLabels": {"team": "t"}}
ZONAL = storage.volume("v", labels={storage.ZONE: "1"}), storage.claim("c", bound_to="v")
BUILT_IN = {
    "a neighbour is relabelled": (
        [pod("p", affinity=apart(term({"app": "x"}))), pod("x", nodeName="a")],
        pod("x", nodeName="a", labels={"app": "x"}),
    ),
    "a namespace is relabelled": (
        [
            pod("p", affinity=apart(term({"app": "x"}, namespaceSelector=TEAM))),
            pod("x", nodeName="a", labels={"app": "x"}, namespace="other"),
        ],
        namespace("other", {"team": "t"}),
    ),
    "the node leaves the volume's zone": (
        [storage.pod_using("p", "c"), *ZONAL],
        node("a", labels={storage.ZONE: "2"}),
    ),
    "the attach limit falls": (
        [storage.pod_using("p", "c"), *ZONAL],
        storage.csi_node("a", {storage.DRIVER: 0}),
    ),
}


@pytest.mark.parametrize(("manifests", "change"), BUILT_IN.values(), ids=BUILT_IN)
def test_built_in_filters_notice_every_change_that_they_read(manifests, change):
    harness = Harness(node("a", labels={storage.ZONE: "1"}), *manifests)
    [bind] = [each for each in harness.run() if isinstance(each, Bind)]
    assert not harness.apply(change).scheduler.still_fits(bind.pod)
