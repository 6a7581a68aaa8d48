"""Tested on objects, since the sandbox's API server is too old to keep these fields."""

import pytest

from tests.support.engine import Harness
from tests.support.explaining import explained
from tests.support.manifests import node, pod

RESTART = "RestartAllContainersOnContainerExits"
USERS = "UserNamespacesHostNetworkSupport"
MOUNTS = "VolumeBindMountOptions"


def declaring(name, *features):
    manifest = node(name)
    manifest["status"]["declaredFeatures"] = list(features)
    return manifest


def restarting(action):
    return [{"name": "c", "restartPolicyRules": [{"action": action}]}]


def mounting(**options):
    return [{"name": "c", "volumeMounts": [{"name": "v", "mountPath": "/v", **options}]}]


NODES = [node("old"), *(declaring(f, f) for f in (RESTART, USERS, MOUNTS))]
NODES.append(declaring("new", RESTART, USERS, MOUNTS))
ANY = {"old", RESTART, USERS, MOUNTS}
ISOLATED = {"hostNetwork": True, "hostUsers": False}

NEEDS = {
    "a restart of all": ({"containers": restarting("RestartAllContainers")}, {RESTART}),
    "by an init container": ({"initContainers": restarting("RestartAllContainers")}, {RESTART}),
    "a restart of one": ({"containers": restarting("Restart")}, ANY),
    "a user namespace on the host's network": (ISOLATED, {USERS}),
    "only the host's network": ({"hostNetwork": True}, ANY),
    "only a user namespace": ({"hostUsers": False}, ANY),
    "mount options": ({"containers": mounting(bindMountOptions=["noexec"])}, {MOUNTS}),
    "a plain mount": ({"containers": mounting()}, ANY),
    "two features": (ISOLATED | {"containers": restarting("RestartAllContainers")}, set()),
}


@pytest.mark.parametrize(("spec", "older_nodes"), NEEDS.values(), ids=NEEDS)
def test_a_pod_goes_where_its_features_are_declared(spec, older_nodes):
    assert set(Harness(*NODES).fitting(pod("p", **spec))) == older_nodes | {"new"}


@pytest.mark.parametrize("name", ["a", "b"], ids=["upgraded", "added"])
def test_a_waiting_pod_is_woken_by_a_node_with_its_feature(name):
    low = pod("low", nodeName="a")
    harness = Harness(node("a"), low, pod("p", priority=9, **ISOLATED))
    assert (harness.binds(), harness.evicted()) == ({}, [])
    assert "1 node(s) didn't match Pod's required features." in harness.why_pending("p")
    assert harness.apply(declaring("a", RESTART)).run(60) == []
    assert harness.apply(declaring(name, RESTART, USERS)).binds() == {"p": name}


def test_explain_names_the_feature_and_the_field():
    answer = str(explained(pod("p", **ISOLATED), node("a")))
    assert f"does not declare {USERS}, which hostNetwork with hostUsers: false needs" in answer
