"""What an explanation says."""

import copy

import pytest

from berth.framework.functions import node_filter
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Refusal, Rejection
from berth.model.meta import InputError
from tests.support.engine import Harness
from tests.support.explaining import explained
from tests.support.manifests import manifest, namespace, node, pod
from tests.support.rules import REQUIRED, ZONE, apart, near
from tests.support.stuck_clusters import spread, term

WEB = {"app": "web"}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def notes(answer):
    return {cause["title"]: cause["note"] for cause in answer["causes"]}


def blockers(answer):
    return {n["name"]: [b for d in n["details"] for b in d["blockers"]] for n in answer["nodes"]}


def nominated(manifest, node_name):
    return manifest | {"status": {"nominatedNodeName": node_name}}


def claim(**spec):
    spec |= {"resources": {"requests": {"storage": "5Gi"}}}
    done = {"pv.kubernetes.io/bind-completed": "yes"} if "volumeName" in spec else None
    return manifest(
        "v1", "PersistentVolumeClaim", "data", namespace="default", annotations=done, spec=spec
    )


def test_every_reason_is_given_and_the_message_is_the_schedulers():
    target = pod("t", cpu=6, memory="20Gi", nodeSelector={"disk": "ssd"})
    only = node("a", taints=["spot:NoSchedule"], unschedulable=True)
    answer = explained(target, only)
    assert (answer["pod"], answer["fits"], answer["node"]) == ("default/t", False, None)
    assert answer["nodes"][0]["reasons"] == [
        "node(s) were unschedulable",
        "node(s) had untolerated taint(s)",
        "node(s) didn't match Pod's node affinity/selector",
        "Insufficient cpu",
        "Insufficient memory",
    ]
    live = Harness(only, target)
    live.run()
    assert answer["message"] == live.report("t").message


def test_the_shortfall_and_the_pods_that_cause_it():
    nodes = [node("n1", cpu=4), node("n7", cpu=8)]
    users = [pod("big", cpu=3, nodeName="n7"), pod("small", cpu="500m", nodeName="n7")]
    answer = explained(pod("t", cpu=6), *nodes, *users)
    assert notes(answer) == {"Insufficient cpu": "needs 6 CPU; most free is 4.5, on n7"}
    assert blockers(answer) == {"n7": ["default/big"], "n1": []}
    assert answer["closest"] == [{"node": "n7", "alike": 1}]


NOTES = {
    "a slip in a label": (
        pod("t", nodeSelector={"kubernetes.io/hostnam": "a"}),
        [node("a")],
        "no node has the label kubernetes.io/hostnam; some have kubernetes.io/hostname",
    ),
    "a slip in a resource": (
        pod("t", requests={"nvidia.com/gpus": 1}),
        [node("a", resources={"nvidia.com/gpu": 1})],
        "needs 1 nvidia.com/gpus; no node has any; some have nvidia.com/gpu",
    ),
    "the values that nodes have": (
        pod("t", nodeSelector={"disk": "nvme"}),
        [node("a", labels={"disk": "ssd"}), node("b")],
        "they have ssd (1); 1 without the label",
    ),
    "too little never looks like enough": (
        pod("t", memory="4Gi"),
        [node("a", memory=2**32 - 1)],
        "needs 4Gi memory; most free is 3.99Gi, on a; even empty, the largest node has only 3.99Gi",
    ),
    "affinity looks in the pod's own namespace": (
        pod("t", affinity=near(term("web"))),
        [node("a"), pod("x", labels=WEB, namespace="other", nodeName="a")],
        "no placed pod in namespace default matches",
    ),
    "spread": (
        pod("t", labels=WEB, topologySpreadConstraints=[spread("web", minDomains=2)]),
        [node("a", labels={ZONE: "z"}), pod("x", labels=WEB, nodeName="a")],
        "maxSkew is 1; z has 1; with fewer than minDomains (2), the least is 0",
    ),
    "a volume in another zone": (
        pod("t", volumes=DATA),
        [
            node("a", labels={ZONE: "a"}),
            claim(volumeName="pv"),
            manifest("v1", "PersistentVolume", "pv", labels={ZONE: "b"}),
        ],
        f"claim data has volume pv, at {ZONE}=b",
    ),
}


@pytest.mark.parametrize(("target", "others", "note"), NOTES.values(), ids=NOTES)
def test_notes(target, others, note):
    assert list(notes(explained(target, *others)).values()) == [note]


def test_ports_and_anti_affinity_name_their_pods_across_a_zone():
    nodes = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1", "c1")]
    others = [
        pod("db", labels={"app": "db"}, nodeName="a1"),
        pod("loner", affinity=apart(term("web")), nodeName="b1"),
        pod("proxy", host_port=80, nodeName="c1"),
    ]
    target = pod("t", labels=WEB, host_port=80, affinity=apart(term("db", ZONE)))
    assert blockers(explained(target, *nodes, *others)) == {
        "a1": ["default/db"],
        "a2": ["default/db"],
        "b1": ["default/loner"],
        "c1": ["default/proxy"],
    }


def test_a_daemon_pod_is_explained_by_its_own_node():
    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["z"]}]}
    target = pod("t", cpu=5, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [named]}}})
    answer = explained(target, node("a", cpu=8), node("z"))
    assert answer["closest"][0]["node"] == "z"
    assert [each["node"] for each in answer["suggestions"]] == ["z"]


@pytest.mark.parametrize("needs", [{"cpu": 3}, {"host_port": 80}], ids=["room", "port"])
def test_another_pods_nomination_counts(needs):
    rival = nominated(pod("rival", schedulerName="other", **needs), "a")
    answer = explained(pod("t", **needs), node("a"), node("b"), rival)
    assert (answer["node"], blockers(answer)) == ("b", {"a": ["default/rival"], "b": []})
    assert answer["nodes"][1]["details"][0]["text"].endswith("nominated)")


def test_its_own_nomination_is_no_obstacle_and_beats_the_scores():
    answer = explained(nominated(pod("t", cpu=3), "small"), node("small"), node("big", cpu=64))
    assert (answer["node"], answer["nodes"][0]["name"]) == ("small", "big")


def test_preemption_names_its_victims():
    others = [node("a"), pod("low", cpu=3, nodeName="a", priority=1), pod("tiny", nodeName="a")]
    answer = explained(pod("t", cpu=2, priority=5), *others)
    victim = {"pod": "default/low", "node": "a", "priority": 1, "breaksBudget": False}
    assert not answer["fits"]
    assert (answer["preemption"]["node"], answer["preemption"]["victims"]) == ("a", [victim])


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"cpu": 2}, "no pod in the way has a priority below this pod's 0"),
        ({"cpu": 5, "priority": 5}, "evicting pods would not change"),
        ({"cpu": 2, "priority": 5, "preemptionPolicy": "Never"}, "preemptionPolicy: Never"),
    ],
)
def test_why_preemption_does_nothing(spec, says):
    plan = explained(pod("t", **spec), node("a"), pod("x", cpu=3, nodeName="a"))["preemption"]
    assert plan["node"] is None
    assert says in plan["message"]


def test_preemption_under_way():
    victim = pod("victim", cpu=3, nodeName="a")
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    plan = explained(nominated(pod("t", cpu=2, priority=5), "a"), node("a"), victim)["preemption"]
    assert plan["message"] == "is under way: the pod goes to a after default/victim ends"


def test_a_bound_pod_is_ranked_as_if_it_were_new():
    nodes = [node("a"), node("b", cpu=8)]
    fresh = explained(pod("t", cpu=3, host_port=80), *nodes)
    bound = explained(pod("t", cpu=3, host_port=80, nodeName="a"), *nodes)
    assert (bound["state"], bound["fits"], bound["node"]) == ("bound", True, "a")
    assert bound["nodes"] == fresh["nodes"]
    for each in bound["nodes"]:
        weighted = (score * bound["weights"][name] for name, score in each["scores"].items())
        assert each["score"] == sum(weighted) > 0


def test_a_refusal_does_not_hide_what_lies_behind_it():
    class Freeze(Plugin):
        def pre_filter(self, pod):
            return Refusal("the cluster is frozen")

    answer = explained(pod("t", cpu=6), node("a"), node("b", cpu=8), plugins=[Freeze])
    assert {each["name"]: each["reasons"] for each in answer["nodes"]} == {
        "a": ["the cluster is frozen", "Insufficient cpu"],
        "b": ["the cluster is frozen"],
    }
    assert (answer["fits"], answer["suggestions"]) == (False, [])


def test_a_users_filter_is_reported_in_its_own_words_and_its_crash_is_named():
    class Picky(Plugin):
        def filter(self, pod, nodes):
            yield Rejection(f"node(s) were {pod.labels['mood']}", nodes.mask(True))

    answer = explained(pod("t", labels={"mood": "dull"}), node("a"), plugins=[Picky])
    assert notes(answer) == {"node(s) were dull": "a"}
    with pytest.raises(InputError, match='Filter plugin "Picky"'):
        explained(pod("t"), node("a"), plugins=[Picky])


def test_the_parts_of_a_users_plugin_that_do_not_run_are_listed():
    class Gate(Plugin):
        def permit(self, pod, node_name):
            return Refusal("closed")

        def register_handlers(self, registry):
            pass

    answer = explained(pod("t"), node("a"), plugins=[Gate])
    names = [each["name"] for each in answer["notEvaluated"]]
    assert (answer["fits"], names) == (True, ["the handlers of Gate", "permit of Gate"])


def test_a_plain_function_filter_copes_with_no_nodes():
    anywhere = node_filter("were odd")(lambda pod, node: True)
    assert explained(pod("t"), plugins=[anywhere])["nodes"] == []


def test_an_unbound_claim_is_named_once():
    answer = explained(pod("t", volumes=DATA), node("a"), claim(storageClassName="fsat"))
    [refusal] = answer["refusals"]
    assert refusal["facts"] == ["claim data waits for 5Gi of class fsat, which does not exist"]


def test_an_unreadable_kind_is_not_taken_to_be_missing():
    target = pod("t", volumes=DATA)
    assert "not found" in explained(target, node("a"))["message"]
    answer = explained(target, node("a"), unreadable=["PersistentVolumeClaim"])
    assert answer["fits"]
    assert {"persistentvolumeclaims", "VolumeBinding"} <= {
        s["name"] for s in answer["notEvaluated"]
    }


def test_unreadable_namespaces_do_not_fail_a_namespace_selector():
    wanted = term("web") | {"namespaceSelector": {"matchLabels": {"team": "x"}}}
    peer = pod("x", labels=WEB, namespace="other", nodeName="a")
    cluster = [node("a"), namespace("other", {"team": "x"}), peer]
    assert explained(pod("t", affinity=near(wanted)), *cluster, unreadable=["Namespace"])["fits"]


def test_unreadable_services_leave_the_pods_own_spread_in_force():
    target = pod("t", topologySpreadConstraints=[spread("web")])
    assert not explained(target, node("a"), unreadable=["Service"])["fits"]


def test_what_berth_lacks_blocks_only_its_own_pods():
    ours = pod("t", workloadRef={"name": "g"})
    theirs = copy.deepcopy(ours)
    theirs["spec"]["schedulerName"] = "default-scheduler"
    assert not explained(ours, node("a"))["fits"]
    answer = explained(theirs, node("a"))
    assert answer["fits"]
    assert answer["notEvaluated"][0]["name"].startswith("workloadRef")


def test_no_nodes():
    answer = explained(pod("t"))
    assert (answer["fits"], answer["nodes"]) == (False, [])
    assert answer["message"] == "no nodes available to schedule pods"
