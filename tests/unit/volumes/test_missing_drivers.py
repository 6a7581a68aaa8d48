"""Tested on objects, since the sandbox's API server drops preventPodSchedulingIfMissing."""

import pytest

from tests.support.engine import Harness
from tests.support.explaining import explained
from tests.support.manifests import node, pod
from tests.support.storage import (
    DRIVER,
    bound_pair,
    claim,
    csi_driver,
    csi_node,
    pod_using,
    storage_class,
)

LENIENT = csi_driver(reports_capacity=False)
STRICT = LENIENT | {"spec": {"preventPodSchedulingIfMissing": True}}
NODES = [*map(node, "abc"), csi_node("a", {DRIVER: None}), csi_node("b", {"other": 9})]
UNBOUND = [storage_class(), claim("x")]

FITTING = {
    "a bound claim": ([STRICT, *bound_pair("x")], "a"),
    "a claim to be provisioned": ([STRICT, *UNBOUND], "a"),
    "the driver does not ask": ([LENIENT, *UNBOUND], "abc"),
    "no CSIDriver": (UNBOUND, "abc"),
    "another driver's claim": ([STRICT, storage_class(provisioner="other"), claim("x")], "abc"),
}


@pytest.mark.parametrize(("objects", "nodes"), FITTING.values(), ids=FITTING)
def test_fitting(objects, nodes):
    assert sorted(Harness(*NODES, *objects).fitting(pod_using("p", "x"))) == list(nodes)


def waiting(*objects):
    low, urgent = pod("low", nodeName="a"), pod_using("p", "x", priority=9)
    harness = Harness(node("a"), STRICT, *UNBOUND, *objects, low, urgent)
    assert (harness.binds(), harness.evicted()) == ({}, [])
    assert f"1 {DRIVER} CSI driver is not installed on the node." in harness.why_pending("p")
    return harness


HELPFUL = {
    "a CSINode appears": ([], [], [csi_node("a", {DRIVER: None})]),
    "the driver registers": ([csi_node("a", {})], [], [csi_node("a", {DRIVER: None})]),
    "a node joins after its CSINode": ([csi_node("b", {DRIVER: None})], [], [node("b")]),
    "the driver stops asking": ([], [], [LENIENT]),
    "the CSIDriver is deleted": ([], [STRICT], []),
    "the class is made again": ([], [storage_class()], [storage_class(provisioner="other")]),
}


@pytest.mark.parametrize(("objects", "deleted", "applied"), HELPFUL.values(), ids=HELPFUL)
def test_woken(objects, deleted, applied):
    assert "p" in waiting(*objects).delete(*deleted).apply(*applied).binds()


def test_left_asleep_by_another_driver():
    assert waiting().apply(csi_node("a", {"other": None}), csi_driver("other")).run(60) == []


def test_explain_names_the_driver():
    answer = explained(pod_using("p", "x"), node("a"), STRICT, *UNBOUND)
    assert f"has no CSINode that lists {DRIVER}" in str(answer)


def test_explain_still_counts_attachments_if_drivers_may_not_be_listed():
    full = [node("a"), csi_node("a", {DRIVER: 0}), *bound_pair("x")]
    answer = explained(pod_using("p", "x"), *full, unreadable=["CSIDriver"])
    assert "exceed max volume count" in answer["message"]
    assert "preventPodSchedulingIfMissing" in str(answer)
