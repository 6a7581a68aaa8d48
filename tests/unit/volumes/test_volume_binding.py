"""From choosing a volume to seeing it bound."""

import asyncio
from collections import Counter

import pytest

from berth.engine.instructions import Bind
from berth.plugins.volumes.binding import BindingError
from tests.support.engine import Harness, parsed
from tests.support.manifests import node
from tests.support.storage import (
    HOSTNAME,
    NO_PROVISIONER,
    SELECTED_NODE,
    ZONE,
    claim,
    pod_using,
    storage_class,
    volume,
)

STATIC = storage_class(provisioner=NO_PROVISIONER)


def at_version(version, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(version)}}


class Stage:
    """A ClusterApi that notes the writes, and plays `events` for as long as the plugin waits."""

    def __init__(self, harness, *events):
        self.harness, self.events, self.writes = harness, list(events), []

    async def patch(self, kind, namespace, name, changes):
        self.writes.append((name, changes))

    async def until(self, condition, seconds):
        while not condition():
            if not self.events:
                raise TimeoutError
            self.events.pop(0)(self.harness)

    def pre_bind(self):
        """Take every placement through preBind at once."""
        plugin = self.harness.profile.plugins["VolumeBinding"]
        orders = [each for each in self.harness.run() if isinstance(each, Bind)]

        async def all_orders():
            await asyncio.gather(*(plugin.pre_bind(o.pod, o.node_name, self) for o in orders))

        asyncio.run(all_orders())
        return self


def sees(manifest):
    return lambda harness: harness.apply(at_version(2, manifest))


def loses(manifest):
    return lambda harness: harness.delete(manifest)


def one_pod(*objects):
    objects = (node("a"), storage_class(), claim("x"), *objects, pod_using("p", "x"))
    return Harness(*(at_version(1, each) for each in objects))


def test_the_smallest_volume_is_claimed_at_the_version_seen():
    harness = one_pod(volume("big", "3Gi"), volume("snug", "2Gi"), volume("tiny", "1Mi"))
    [(name, changes)] = Stage(harness, sees(claim("x", bound_to="snug"))).pre_bind().writes
    assert name == "snug"
    assert changes["metadata"]["resourceVersion"] == "1"
    assert changes["spec"]["claimRef"]["uid"] == "PersistentVolumeClaim/default/x"


def test_provisioning_waits_for_both_the_claim_and_the_volume():
    asked = claim("x", annotations={SELECTED_NODE: "a"})
    events = (sees(asked), sees(claim("x", bound_to="v")), sees(volume("v", on="a")))
    stage = Stage(one_pod(), *events).pre_bind()
    expected = {"metadata": {"resourceVersion": "1", "annotations": {SELECTED_NODE: "a"}}}
    assert (stage.writes, stage.events) == ([("x", expected)], [])


ALREADY_ASKED = {
    "selected node": claim("x", annotations={SELECTED_NODE: "a"}),
    "claimRef": volume("v", promised_to="x"),
}


@pytest.mark.parametrize("earlier", ALREADY_ASKED.values(), ids=ALREADY_ASKED)
def test_a_request_from_before_a_restart_is_not_repeated(earlier):
    stage = Stage(one_pod(earlier), sees(claim("x", bound_to="v")), sees(volume("v")))
    assert stage.pre_bind().writes == []


SETBACKS = {
    "nothing happens": ([], [], "was not bound within 600s"),
    "annotation removed": ([], [sees(claim("x"))], "could not be provisioned for node a"),
    "claim deleted": ([], [loses(claim("x"))], '"x" was deleted'),
    "node deleted": ([], [loses(node("a"))], "node a, which was deleted"),
    "made elsewhere": (
        [],
        [sees(volume("v", on="b")), sees(claim("x", bound_to="v"))],
        "which node a cannot reach",
    ),
    "volume taken": ([volume("v")], [sees(volume("v", promised_to="y"))], 'lost its volume "v"'),
    "volume deleted": ([volume("v")], [loses(volume("v"))], 'lost its volume "v"'),
    "bound by another": ([volume("v")], [sees(claim("x", bound_to="w"))], "another volume"),
}


@pytest.mark.parametrize(("objects", "events", "text"), SETBACKS.values(), ids=SETBACKS)
def test_setbacks_end_the_wait(objects, events, text):
    with pytest.raises(BindingError, match=text):
        Stage(one_pod(*objects), *events).pre_bind()


def test_two_pods_never_take_one_volume_and_a_failure_frees_it():
    harness = Harness(node("a"), STATIC, volume("v"), claim("x"), claim("y"))
    harness.apply(pod_using("p", "x"), pod_using("q", "y"), pod_using("plain"))
    assert harness.binds() == {"p": "a", "plain": "a"}
    assert harness.apply(volume("v", labels={"touched": "yes"})).binds() == {}
    harness.scheduler.bind_failed(parsed(pod_using("p", "x")), "refused")
    assert harness.binds() == {"q": "a"}
    assert harness.binds(seconds=60) == {}


SHARED = {
    "provisioned": ([], "ReadWriteMany", 1),
    "existing, for one node": ([volume("v")], "ReadWriteOnce", 1),
    "existing, for many": ([volume("v", modes=["ReadWriteMany"], zone="1")], "ReadWriteMany", 2),
}


@pytest.mark.parametrize(("objects", "mode", "node_count"), SHARED.values(), ids=SHARED)
def test_pods_that_share_an_unbound_claim(objects, mode, node_count):
    nodes = [node(name, labels={ZONE: zone}) for name, zone in zip("abc", "112", strict=True)]
    harness = Harness(*nodes, storage_class(zones="12"), claim("x", modes=[mode]), *objects)
    harness.apply(pod_using("first", "x", cpu=1, nodeSelector={HOSTNAME: "a"}))
    harness.apply(*(pod_using(name, "x", cpu=1) for name in "pq"))
    events = (sees(volume("v", promised_to="x")), sees(claim("x", bound_to="v")))
    stage = Stage(harness, *events).pre_bind()
    assert len(stage.writes) == 1
    assert {order.node_name for order in harness.instructions} == set("ab"[:node_count])


def test_a_shared_reservation_lasts_until_its_last_pod_goes():
    sharers = [pod_using(name, "x") for name in "pq"]
    harness = Harness(node("a"), STATIC, volume("v"), claim("x"), claim("y"), *sharers)
    assert harness.apply(pod_using("rival", "y")).binds().keys() == {"p", "q"}
    assert harness.delete(sharers[0]).binds(seconds=60) == {}
    assert harness.delete(sharers[1]).binds() == {"rival": "a"}


def nodes_tried(harness, failures):
    """Have provisioning fail wherever the pod goes."""
    harness.apply(storage_class(), claim("x"), pod_using("p", "x", cpu=1))
    for _ in range(failures):
        chosen = harness.binds(seconds=60)["p"]
        harness.apply(claim("x", annotations={SELECTED_NODE: chosen}), claim("x"))
        harness.scheduler.bind_failed(parsed(pod_using("p", "x")), "provisioning failed")
        yield chosen


def test_failures_lead_through_every_zone_and_then_to_other_nodes():
    sizes = {"a1": 64, "a2": 32, "b1": 8, "b2": 4, "c1": 2}
    nodes = [node(name, cpu=cpu, labels={ZONE: name[0]}) for name, cpu in sizes.items()]
    assert list(nodes_tried(Harness(*nodes), 5)) == ["a1", "b1", "c1", "a2", "b2"]


def test_the_only_node_that_fits_is_tried_again():
    harness = Harness(node("a"), node("small", cpu="1m"))
    assert Counter(nodes_tried(harness, 3)) == {"a": 3}
