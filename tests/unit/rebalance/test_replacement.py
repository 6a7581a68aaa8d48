"""The room that is held for a moved pod's replacement."""

from tests.support.manifests import node, pod
from tests.support.rebalancing import Rebalanced, replicas, successor
from tests.support.rules import ZONE, apart, term, terminating

ONLY_B = {"kubernetes.io/hostname": "b"}


def holding_b(cluster):
    old = next(each for each in cluster.cluster.pods.values() if each.name == "web-0")
    return cluster.scheduler.holding_for_replacement(old, "b")


def test_the_replacement_takes_the_held_room_and_a_rival_does_not():
    [old] = replicas("web", "a", cpu=1)
    cluster = Rebalanced(node("a", cpu=64), node("b", cpu=1), old)
    with holding_b(cluster):
        assert cluster.apply(pod("rival", cpu=1, nodeSelector=ONLY_B)).binds() == {}
        assert cluster.apply(terminating(old), successor(old)).binds() == {"web-0x": "b"}
        assert not cluster.cluster.holds


def test_the_room_is_given_back_if_no_replacement_comes():
    cluster = Rebalanced(node("a"), node("b", cpu=1), *replicas("web", "a", cpu=1))
    with holding_b(cluster):
        assert cluster.apply(pod("rival", cpu=1, nodeSelector=ONLY_B)).binds() == {}
    assert cluster.binds() == {"rival": "b"}


def test_the_hold_outlasts_a_replacement_that_must_wait_and_makes_no_nomination():
    [old] = replicas("web", "a", cpu=1, affinity=apart(term({"app": "web"}, ZONE)))
    zone = {ZONE: "z"}
    cluster = Rebalanced(node("a", cpu=64, labels=zone), node("b", cpu=1, labels=zone), old)
    with holding_b(cluster):
        assert cluster.apply(terminating(old), successor(old)).binds() == {}
        assert cluster.report("web-0x").nominated_node == ""
        assert cluster.delete(old).binds() == {"web-0x": "b"}
