"""Pods with ResourceClaims, from the files alone."""

import pytest

from berth.model.kinds import RESOURCE_CLAIMS
from berth.model.meta import InputError
from tests.support.devices import (
    DRIVER,
    allocated,
    alternative,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    request,
    resource_slice,
    template,
)
from tests.support.manifests import node, pod
from tests.support.paths import ROOT
from tests.support.simulation import answer, applied, deployment, outcome, owned, simulated

GPU = "nvidia.com/gpu"
BASE = [device_class(extendedResourceName=GPU), template("one")]
ONE = [{"name": "gpu", "resourceClaimTemplateName": "one"}]


def machine(name, devices=1):
    return [node(name), resource_slice(name, devices)]


def trainers(replicas, **options):
    return deployment("train", replicas, resourceClaims=ONE, **options)


def stored(made):
    made["metadata"] |= {"uid": f"uid-{made['metadata']['name']}", "resourceVersion": "1"}
    return made


def running(name, on, device_name="gpu-0", extended=False, **fields):
    """A pod and the claim that was made for it, as a dump has them."""
    own = claim(f"{name}-x")
    if extended:
        user = pod(name, requests={GPU: 1}, nodeName=on, **fields)
        user["status"] = {"extendedResourceClaimStatus": {"resourceClaimName": f"{name}-x"}}
        own["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    else:
        user = pod(name, resourceClaims=ONE, nodeName=on, **fields)
        made = [{"name": "gpu", "resourceClaimName": f"{name}-x"}]
        user["status"] = {"resourceClaimStatuses": made}
    owner = {"kind": "Pod", "name": name, "uid": f"uid-{name}", "controller": True}
    own["metadata"]["ownerReferences"] = [owner]
    return [stored(user), stored(allocated(own, on, device_name, pods=[user]))]


def test_each_replica_gets_a_claim_of_its_own():
    result = outcome(*BASE, *machine("a", 2), *machine("b"), trainers(4))
    assert sorted(result.placed.values()) == ["a", "a", "b"]
    assert "cannot allocate all claims" in result.pending["default/train-3"]


def test_replicas_share_a_named_claim():
    shared = [{"name": "gpu", "resourceClaimName": "shared"}]
    web = deployment("web", 3, resourceClaims=shared)
    result = outcome(*BASE, *machine("a"), *machine("b"), claim("shared"), web)
    assert (len(result.placed), len(set(result.placed.values()))) == (3, 1)


def test_a_missing_template_is_named():
    result = answer(device_class(), *machine("a"), trainers(1))
    assert list(result.outcome.pending) == ["default/train-0"]
    assert "no ResourceClaimTemplate default/one" in result.notes()[0]


def test_files_without_slices_get_a_note():
    assert "no ResourceSlice" in answer(*BASE, node("a"), trainers(1)).notes()[0]


def test_a_claim_whose_pod_is_not_in_the_files_keeps_its_device():
    _, held = running("old", "a")
    assert outcome(*BASE, *machine("a"), held, trainers(1)).placed == {}


def test_a_dump_that_is_given_twice_keeps_its_devices():
    dump = running("old", "a")
    assert outcome(*BASE, *machine("a"), *dump, *dump, trainers(1)).placed == {}


def test_a_bound_pod_takes_a_device_though_no_allocation_is_written():
    bound = pod("p", resourceClaims=ONE, nodeName="a")
    assert list(outcome(*BASE, *machine("a", 2), bound, trainers(2)).pending) == ["default/train-1"]


def test_a_bound_pod_whose_claim_is_missing_gets_a_note():
    result = answer(*BASE, *machine("a"), claiming("p", "lost", nodeName="a"))
    assert "not there: default/p." in result.notes()[0]


def test_the_example_needs_one_more_node_and_counts_shares():
    result = simulated("-f", ROOT / "examples/devices", "--nodes-needed=gpu-1", stdin=[])
    devices = result["utilisation"]["gpu.example.com.deviceclass.resource.k8s.io/devices"]
    assert (result["nodesNeeded"], devices) == (1, {"requested": 3500, "allocatable": 4000})


def test_a_pod_that_is_scaled_away_frees_its_device():
    old, held = running("old", "a")
    files = [owned(old, "Deployment", "train"), held, trainers(0), claiming("p", templates=["one"])]
    assert outcome(*BASE, *machine("a"), *files).placed == {"default/p": "a"}


def test_a_victim_frees_its_device():
    urgent = claiming("p", templates=["one"], priority=10)
    result = outcome(*BASE, *machine("a"), *running("old", "a"), urgent)
    assert (result.placed, result.preempted) == ({"default/p": "a"}, ["default/old"])


@pytest.mark.parametrize("what_if", ["drain", "remove"])
@pytest.mark.parametrize("extended", [False, True])
def test_a_displaced_pod_gets_a_device_elsewhere(what_if, extended):
    pods = [*running("p", "a", extended=extended), *running("q", "a", "gpu-1", extended)]
    result = outcome(*BASE, *machine("a", 2), *machine("b"), *pods, **{what_if: ["a"]})
    assert (result.placed, list(result.pending)) == ({"default/p": "b"}, ["default/q"])


def test_a_shared_claim_moves_with_its_pods():
    pods = [stored(claiming(name, "shared", nodeName="a")) for name in "pq"]
    shared = allocated(claim("shared"), "a", "gpu-0", pods=pods)
    result = outcome(*BASE, *machine("a"), *machine("b"), *pods, shared, drain=["a"])
    assert result.placed == {"default/p": "b", "default/q": "b"}


def test_copies_of_a_node_have_its_devices_free_and_untainted():
    broken = device("gpu-1", taints=[{"key": "broken", "effect": "NoSchedule"}])
    files = [*BASE, *machine("a", [device("gpu-0"), broken]), *running("old", "a"), trainers(5)]
    result = answer(*files, nodes_needed="a")
    assert (result.nodes_needed, result.outcome.pending) == (3, {})


def test_a_daemons_claim_takes_a_device_of_each_copy():
    agent, held = running("agent", "a")
    files = [*BASE, *machine("a", 2), owned(agent, "DaemonSet", "agent"), held, trainers(3)]
    assert answer(*files, nodes_needed="a").nodes_needed == 2


def at_version(version, made):
    return made | {"apiVersion": f"resource.k8s.io/{version}"}


def test_v1beta1_is_converted():
    devices = [{"name": "gpu-0", "basic": {"attributes": {"big": {"bool": True}}}}]
    old = alternative("gpu", f'device.attributes["{DRIVER}"].big')
    files = [device_class(), resource_slice("a", devices), template("one", old)]
    result = outcome(node("a"), *(at_version("v1beta1", each) for each in files), trainers(1))
    assert result.placed == {"default/train-0": "a"}


def test_a_request_is_for_one_device_by_default():
    bare = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 0, "selectors": None}}
    result = outcome(device_class(), template("one", bare), *machine("a", 2), trainers(3))
    assert len(result.placed) == 2


def test_a_dump_may_have_fields_that_berth_does_not_know():
    snapshot = applied(stored(claim("new", request(tomorrow=1))))
    assert len(snapshot.of(RESOURCE_CLAIMS)) == 1


def with_spec(made, **fields):
    return made | {"spec": made["spec"] | fields}


BAD = {
    "apiVersion: resource.k8s.io/v1alpha2 is not read": at_version("v1alpha2", claim("c")),
    "devices.requests[0].deviceClassName: in resource.k8s.io/v1 this goes under exactly": claim(
        "c", alternative()
    ),
    "spec.spec.devices.requests[0].exactly: object contains unknown field `cuont`": template(
        "t", request(cuont=2)
    ),
    "spec.spec: missing": template("t") | {"spec": claim("c")["spec"]},
    "spec.requests: unknown field": claim("c") | {"spec": {"requests": [request()]}},
    "requests[0].exactly: count must be at least 1": claim("c", request(count=-1)),
    "requests: two are named gpu": claim("c", request(), request()),
    "requests[0].firstAvailable[0].selectors[0].cel.expression: missing": claim(
        "c", first_available("any", alternative("a", ""))
    ),
    "constraints[0].requests: unknown value 'nic'": claim(
        "c", constraints=[{"requests": ["nic"], "matchAttribute": "a.com/b"}]
    ),
    "constraints[0]: give the attribute's domain": claim(
        "c", constraints=[{"matchAttribute": "b"}]
    ),
    "spec.selector: unknown field, perhaps a slip for selectors": device_class(selector=[]),
    "spec.driver: missing": resource_slice("a", driver=""),
    "spec: needs exactly one of nodeName": with_spec(resource_slice("a"), allNodes=True),
    "spec.devices: two are named d": resource_slice("a", [device("d"), device("d")]),
    "devices[0].attributes.a: needs one of": resource_slice("a", [device("d", {"a": {"str": ""}})]),
    "devices[0].capacity: '80GB' is not a quantity": resource_slice(
        "a", [device("d", capacity={"memory": "80GB"})]
    ),
    "spec.resourceClaims[0]: needs either": pod("p", resourceClaims=[{"name": "gpu"}]),
    "no entry is named 'gpu', which container app uses": with_spec(
        pod("p"), containers=[{"name": "app", "resources": {"claims": [{"name": "gpu"}]}}]
    ),
}


@pytest.mark.parametrize(("message", "made"), BAD.items(), ids=BAD)
def test_a_bad_manifest_is_refused_by_its_field(message, made):
    with pytest.raises(InputError, match=r"^in.yaml, document 1") as refused:
        applied(made)
    assert message in str(refused.value)
