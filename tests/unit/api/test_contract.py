"""Indexes, state, undo, victim rules, groups and holds, each as a user's plugin would use it."""

from dataclasses import dataclass, field

import msgspec
import pytest

import berth
from berth.model.meta import InputError
from berth.testing import make_object
from tests.support.engine import Harness, parsed
from tests.support.explaining import explained
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.preemption import low
from tests.support.rebalancing import Rebalanced, replicas
from tests.support.rules import with_status

RACKS = berth.custom_resource("example.com/v1", "Rack", "racks", namespaced=False)


def rack(name, **spec):
    return make_object("example.com/v1", "Rack", name, spec=spec)


def plugin_of(harness, kind):
    return harness.profile.plugins[kind.name]


def test_a_pod_shows_its_owner_tolerations_volumes_selector_and_containers():
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "c"}},
        {"name": "host", "hostPath": {"path": "/dev/shm"}},
        {"name": "settings", "configMap": {"name": "m"}},
        {"name": "kube-api-access-x7k2p", "projected": {}},
    ]
    init = {"name": "fetch", "image": "curl", "resources": {"requests": {"memory": "1Ki"}}}
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    fields = {"volumes": volumes, "tolerations": tolerations, "initContainers": [init]}
    [manifest] = replicas("web", "a", cpu="250m", nodeSelector={"zone": "a"}, **fields)
    seen = parsed(manifest)
    assert (seen.owner.kind, seen.owner.name) == ("ReplicaSet", "web")
    assert [(each.key, each.operator) for each in seen.tolerations] == [("gpu", "Exists")]
    data, host, settings = seen.volumes
    assert (data.persistent_volume_claim.claim_name, host.host_path.path) == ("c", "/dev/shm")
    assert settings.name == "settings"
    assert seen.node_selector == {"zone": "a"}
    assert seen.containers == (("app", "app", {"cpu": 250}),)
    assert seen.init_containers == (("fetch", "curl", {"memory": 1024}),)


class Power(berth.Plugin):
    """A pod draws what the Rack that it names says, and a node's supply is in a Rack too."""

    watches = (RACKS,)
    drawn = berth.Index(
        lambda pod, get: (r := get(RACKS, pod.labels.get("rack", ""))) and {"W": r.spec["draw"]},
        reads=(RACKS,),
    )
    supply = berth.Index(
        lambda rack: {"W": rack.spec.get("supply", 0)},
        kinds=(RACKS,),
        node=lambda rack: rack.metadata.name,
    )

    def filter(self, pod, nodes):
        over = self.drawn.count("W", nodes) >= self.supply.count("W", nodes)
        yield berth.Rejection("node(s) had no power to spare", over, final=False)


def test_an_index_follows_the_objects_that_it_reads_and_counts():
    running = pod("x", nodeName="a", labels={"rack": "big"})
    harness = Harness(rack("a", supply=100), running, plugins=[Power])
    assert harness.apply(node("a"), node("b")).fitting(pod("p")) == ["a"]
    assert harness.apply(rack("big", draw=100)).fitting(pod("p")) == []
    assert harness.apply(rack("big", draw=99)).fitting(pod("p")) == ["a"]
    assert harness.delete(rack("a")).fitting(pod("p")) == []


def test_a_nominee_counts_in_an_index_on_its_own_node():
    nominee = pod("n", labels={"rack": "big"}, schedulerName="other")
    racks = rack("a", supply=100), rack("b", supply=100), rack("big", draw=100)
    harness = Harness(node("a"), node("b"), *racks, plugins=[Power])
    harness.apply(with_status(nominee, nominatedNodeName="a"))
    assert harness.fitting(pod("p")) == ["b"]
    assert harness.fitting(pod("p", priority=1)) == ["a", "b"]


def test_an_index_of_a_kind_that_is_not_watched_is_refused():
    with pytest.raises(InputError, match="name Rack in the plugin's `watches`"):
        Harness(plugins=[type("Blind", (Power,), {"watches": ()})])


@pytest.mark.parametrize(
    "keys", [lambda _: 1 / 0, lambda _: [[]], lambda _: {"k": 0.5}, lambda _: {"k": 2**70}]
)
def test_a_faulty_index_leaves_the_pod_out_and_harms_nothing(keys, caplog):
    faulty = type("Faulty", (berth.Plugin,), {"index": berth.Index(keys), "filter": lambda *_: ()})
    harness = Harness(
        node("a"), x := pod("x", cpu=4, nodeName="a"), pod("p", cpu=1), plugins=[faulty]
    )
    assert "An index cannot count x" in caplog.text
    assert harness.binds() == {}
    assert harness.delete(x).binds() == {"p": "a"}


@dataclass
class Notes:
    seen: list = field(default_factory=list)


class Noting(berth.Plugin):
    def pre_filter(self, pod):
        self.context.state(pod, Notes).seen.append("preFilter")

    def filter(self, pod, nodes):
        self.context.state(pod, Notes).seen.append("filter")
        return ()

    def reserve(self, pod, node_name):
        self.context.state(pod, Notes).seen.append("reserve")


@pytest.mark.parametrize("pods", [[pod("p", cpu=3), pod("q", cpu=3)], gang("g", 2, cpu=3)])
def test_state_lasts_for_one_attempt_and_is_not_shared(pods):
    harness = Harness(node("a", cpu=1), *pods, plugins=[Noting])
    assert harness.binds() == {}
    assert not harness.cluster.attempt_states
    assert len(harness.apply(node("b", cpu=6)).binds()) == 2
    for each in map(parsed, pods):
        assert harness.scheduler.still_fits(each)
        notes = plugin_of(harness, Noting).context.state(each, Notes)
        assert notes.seen == ["preFilter", "filter", "reserve"]
    harness.scheduler.bind_ended(parsed(pods[0]))
    harness.scheduler.bind_failed(parsed(pods[1]), "refused")
    assert not harness.cluster.attempt_states


class Tickets(berth.Plugin):
    def __init__(self, args, context):
        super().__init__(args, context)
        self.free = [1, 2]

    def reserve(self, pod, node_name):
        if not self.free:
            return berth.Refusal("no ticket")
        ticket = self.free.pop()
        self.context.on_undo(lambda: self.free.append(ticket))
        return None


def test_undo_runs_when_a_trial_ends_or_a_placement_is_taken_back():
    harness = Harness(node("a"), *gang("g", 3), plugins=[Tickets])
    assert harness.binds() == {}
    assert plugin_of(harness, Tickets).free == [1, 2]
    assert harness.apply(pod("p")).binds() == {"p": "a"}
    assert plugin_of(harness, Tickets).free == [1]
    harness.scheduler.bind_failed(parsed(pod("p")), "refused")
    assert plugin_of(harness, Tickets).free == [1, 2]


class Checkpointing(berth.VictimRule):
    reason = "node(s) had victims that were saving"

    def protected(self, pods):
        return {each.uid for each in pods if "saving" in each.labels}


class SpareSavers(berth.Plugin):
    def victim_rule(self, pod):
        return Checkpointing()


def test_a_victim_rule_holds_in_preemption_and_in_advice():
    saving, urgent = low("x", "a", 4, labels={"saving": "yes"}), pod("p", cpu=4, priority=10)
    harness = Harness(node("a"), saving, urgent, plugins=[SpareSavers])
    harness.run()
    assert "1 node(s) had victims that were saving" in harness.why_pending("p")
    harness.apply(node("b"), low("y", "b", 4, priority=5)).run()
    assert harness.evicted() == ["y"]
    assert explained(urgent, node("a"), saving, plugins=[SpareSavers])["suggestions"] == []
    assert "delete pod default/x" in str(explained(urgent, node("a"), saving)["suggestions"])


class Jobs(berth.Plugin):
    def group_membership(self, pod):
        job = pod.labels.get("job")
        return job and berth.Membership(job, int(pod.labels["size"]))

    def group_spec(self, namespace, name, sizes):
        if len(sizes) > 1:
            raise ValueError("its pods disagree on its size")
        return berth.GroupSpec(max(sizes, default=1))


def job(name, size):
    return pod(name, cpu=2, labels={"job": "j", "size": size})


def test_a_plugin_declares_gangs():
    harness = Harness(node("a"), *(job(name, "3") for name in "pqr"), plugins=[Jobs])
    assert harness.binds() == {}
    assert "Gang default/j cannot start" in harness.why_pending("p")
    assert len(harness.apply(node("b")).binds()) == 3


def test_a_gang_that_cannot_be_read_waits_and_says_why():
    harness = Harness(node("a"), job("p", "1"), job("q", "2"), job("r", "many"), plugins=[Jobs])
    assert harness.binds() == {}
    assert harness.why_pending("p").endswith("cannot be scheduled: its pods disagree on its size.")
    assert 'running Group plugin "Jobs": invalid literal' in harness.why_pending("r")


def test_a_hold_says_for_whom_and_why():
    harness = Harness(node("a"), node("b"), low("x", "a", 4, priority=5), *gang("g", 2, cpu=4))
    context = harness.profile.guard.context
    harness.run()
    harness.run(61)
    assert {(each.reason, each.owner) for each in context.holds()} == {("gang", "default/g")}
    harness.apply(pod("p", cpu=4, priority=10, nodeSelector={"kubernetes.io/hostname": "a"})).run()
    assert ("nomination", "default/p") in {(each.reason, each.owner) for each in context.holds("a")}


class Patched(berth.Plugin):
    """Keeps pods that ask for it off nodes whose kernel is old."""

    def filter(self, pod, nodes):
        if "patched" in pod.labels:
            old = nodes.matching({"kernel": "old"})
            yield berth.Rejection("node(s) were unpatched", old, code="kernel", evidence="old")

    def explain_rejection(self, pod, nodes, rejection):
        def fixes(at, spec):
            patched = with_new_kernel(nodes[at])
            yield [berth.Fix("patchNode", f"patch {nodes[at].name}", node=patched)]

        detail = berth.Detail(f"has an {rejection.evidence} {rejection.code}")
        yield berth.Obstacle("Old kernel", lambda at: detail, fixes)

    def rule_violations(self, pod, nodes):
        yield berth.Violation(nodes.matching({"kernel": "old"}) & ("patched" in pod.labels))


def with_new_kernel(old):
    patch = [{"op": "remove", "path": "/metadata/labels/kernel"}]
    return msgspec.structs.replace(old, labels={}), patch


OLD = node("a", labels={"kernel": "old"})


def test_explain_asks_a_users_plugin():
    answer = explained(pod("p", labels={"patched": "yes"}), OLD, plugins=[Patched])
    assert [(each["plugin"], each["title"]) for each in answer["causes"]] == [
        ("Patched", "Old kernel")
    ]
    assert answer["nodes"][0]["details"][0]["text"] == "has an old kernel"
    [suggestion] = answer["suggestions"]
    assert (suggestion["text"], suggestion["actions"][0]["kind"]) == ("patch a", "Node")


def test_rebalance_asks_a_users_plugin():
    pods = replicas("web", "ab", labels={"patched": "yes"})
    cluster = Rebalanced(OLD, node("b"), node("c"), *pods, plugins=[Patched])
    assert cluster.moves() == [("a", "c", "Patched")]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_running_pod_that_gains_a_key_wakes_the_plugins_pods(lazy):
    class NeedsCache(berth.Plugin):
        caches = berth.Index(lambda pod: pod.labels.get("cache"), lazy=lazy)

        def filter(self, pod, nodes):
            yield berth.Rejection("node(s) had no cache", self.caches.count("warm", nodes) == 0)

    harness = Harness(node("a"), pod("x", nodeName="a"), pod("p"), plugins=[NeedsCache])
    assert harness.binds() == {}
    assert harness.apply(pod("x", nodeName="a", labels={"cache": "warm"})).binds() == {"p": "a"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: berth.Index(lambda self, pod: None),
        lambda: berth.Index(lambda node: None, kinds=berth.NODES),
        lambda: berth.Refusal("no", evidence="one line"),
        lambda: berth.Fix("type", "changes nothing"),
        lambda: berth.GroupSpec(2, timeout_seconds="60"),
        lambda: berth.GroupSpec(2, {"cpu": "4"}),
    ],
)
def test_a_malformed_value_is_refused_where_it_is_made(make):
    with pytest.raises((TypeError, ValueError), match=r"index|Refusal|Fix|seconds|amounts"):
        make()


@pytest.mark.parametrize(
    ("protected", "outcome"),
    [
        (lambda self, pods: pods, 'VictimRule plugin "Faulty": protected must return'),
        (lambda self, pods: {}["k"], "KeyError in test_contract.py"),
        (lambda self, pods: {"a pod elsewhere"}, "1 Insufficient cpu."),
    ],
)
def test_a_victim_rules_answer_is_checked(protected, outcome):
    rule = type("Rule", (berth.VictimRule,), {"protected": protected})
    hooks = {"victim_rule": lambda self, pod: rule(), "__module__": __name__}
    plugins = [type("Faulty", (berth.Plugin,), hooks)]
    harness = Harness(node("a"), low("x", "a", 4), pod("p", cpu=4, priority=10), plugins=plugins)
    harness.run()
    assert outcome in harness.why_pending("p")
    assert harness.evicted() == (["x"] if "Insufficient" in outcome else [])


def edit_that_fails(at, spec):
    yield [berth.Fix("type", "tolerate it", edit=lambda spec: spec["tolerations"].append({}))]


@pytest.mark.parametrize(
    ("detail", "fixes", "problem"),
    [
        ("text", lambda *_: (), "must give a Detail"),
        (berth.Detail("text"), lambda *_: next(edit_that_fails(0, {})), "must yield lists of Fix"),
        (berth.Detail("text"), edit_that_fails, r"fix failed \(tolerate it\): KeyError"),
    ],
)
def test_a_mistake_in_an_obstacle_is_named(detail, fixes, problem):
    hooks = {"explain_rejection": lambda *_: [berth.Obstacle("title", lambda at: detail, fixes)]}
    with pytest.raises(InputError, match=problem):
        explained(
            pod("p", labels={"patched": "yes"}), OLD, plugins=[type("Faulty", (Patched,), hooks)]
        )
