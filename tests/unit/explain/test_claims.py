"""The pod that is explained counts its claims, as the engine's own pods do."""

from berth.model.documents import Document
from berth.planning.explain.explanation import explain
from berth.planning.explain.unapplied import Unapplied
from berth.planning.snapshot import OfflineScheduler
from tests.support.claimed_gpus import CLASS, DEVICES, asking, machine
from tests.support.device_clusters import gpu_node, gpu_pod, shareable
from tests.support.devices import allocated, claiming, device_class, request, template
from tests.support.explaining import explained
from tests.support.queues import queue
from tests.support.simulation import KINDS, SETTINGS, applied

CLUSTER = [CLASS, *machine("a"), queue("default", capability={DEVICES: 2})]


def test_a_queues_limit_applies_to_claims():
    target, own = asking("p", 3)
    [refusal] = explained(target, own, *CLUSTER)["refusals"]
    assert "3 requested, 0 used, capability 2" in refusal["message"]


def test_it_applies_to_the_template_of_a_manifest():
    files = [template("t", request(count=3)), claiming("p", templates=["t"])]
    documents = [Document(each, "in.yaml", 1, 1) for each in files]
    snapshot, _, subject = Unapplied(documents, "", "default").applied_to(applied(*CLUSTER), KINDS)
    [refusal] = explain(OfflineScheduler(snapshot, SETTINGS), subject).refusals
    assert "3 requested, 0 used, capability 2" in refusal.message


def test_claims_that_may_not_be_listed_are_not_taken_to_be_missing():
    answer = explained(*asking("p"), *CLUSTER, unreadable=["ResourceClaim"])
    assert answer["fits"]
    assert "DynamicResources" in [each["name"] for each in answer["notEvaluated"]]


def test_a_bound_pod_keeps_the_claim_that_was_made_for_it():
    own, target = gpu_pod("p", nodeName="a")
    answer = explained(target, allocated(own, "a", "gpu-0", pods=[target]), CLASS, *machine("a", 1))
    assert (answer["refusals"], answer["nodes"][0]["fits"]) == ([], True)


def test_a_share_that_is_held_for_a_preemptor_is_said_to_be():
    own, target = gpu_pod("p", request(capacity={"memory": "40Gi"}))
    its_claim, nominee = gpu_pod("urgent", priority=10)
    nominee["status"]["nominatedNodeName"] = "a"
    answer = explained(
        target, own, its_claim, nominee, device_class(), *gpu_node("a", [shareable("d")])
    )
    assert "has its free devices held for the nominated pod default/urgent" in str(answer)
