"""A profile's defaultConstraints count for explain and rebalance as a pod's own do."""

import pytest

from tests.support.engine import Harness, with_args
from tests.support.explaining import carried_out, explained
from tests.support.manifests import manifest, node, pod
from tests.support.rebalancing import Rebalanced, owner, replicas
from tests.support.rules import ZONE

LABELS = {"app": "web", "pod-template-hash": "abc"}
REPLICA_SET = manifest(
    "apps/v1", "ReplicaSet", "web", namespace="default", spec={"selector": {"matchLabels": LABELS}}
)
NODES = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]


def listing(policy):
    default = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": policy}
    return with_args("PodTopologySpread", defaultingType="List", defaultConstraints=[default])


def test_explain_names_the_key_and_the_skew_and_its_advice_works():
    waiting, profile = pod("p", cpu=1, labels=LABELS), listing("DoNotSchedule")
    waiting["metadata"]["ownerReferences"] = [owner("ReplicaSet", "web")]
    full = pod("full", cpu=4, nodeName="b1", priority=9)
    others = [*NODES, REPLICA_SET, full, *replicas("web", ["a1"], labels=LABELS)]
    answer = explained(waiting, *others, profile=profile)
    cause = answer["causes"][0]
    assert cause["title"] == "Default spread of pods with app=web,pod-template-hash=abc, per zone"
    assert cause["note"] == "maxSkew is 1; b has 0 and a has 1"
    kinds = [step["type"] for each in answer["suggestions"] for step in each["changes"]]
    assert kinds == ["raiseMaxSkew", "softenSpread"]
    for suggestion in answer["suggestions"]:
        [written] = suggestion["actions"][0]["patch"][0]["value"]
        assert written["matchLabelKeys"] == ["pod-template-hash"]
        edited = carried_out(suggestion, [*others, waiting])
        assert "p" in Harness(*edited, profile=profile).binds()


@pytest.mark.parametrize("policy", ["DoNotSchedule", "ScheduleAnyway"])
def test_rebalance_mends_the_skew(policy):
    cluster = *NODES, REPLICA_SET, *replicas("web", ["a1", "a2"], labels=LABELS)
    [(_, destination, reason)] = Rebalanced(*cluster, profile=listing(policy)).moves()
    assert (destination, reason) == ("b1", "topology-spread")
    assert Rebalanced(*cluster).moves() == []
