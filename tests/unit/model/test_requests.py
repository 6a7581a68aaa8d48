import pytest

from tests.support.engine import Harness, parsed
from tests.support.manifests import node, pod
from tests.support.rules import with_status

MIB = 1024 * 1024


def box(name="c", **requests):
    return {"name": name, "resources": {"requests": requests}}


def sidecar(name="s", **requests):
    return {**box(name, **requests), "restartPolicy": "Always"}


def resizing(spec, running, allocated, reason=""):
    status = {**box(cpu=running), "allocatedResources": {"cpu": allocated}}
    return with_status(
        pod("p", containers=[box(cpu=spec)]),
        containerStatuses=[status],
        conditions=[{"type": "PodResizePending", "status": "True", "reason": reason}],
    )


def resizing_pod(spec, running, allocated, reason=""):
    return with_status(
        pod("p", cpu=1, memory=5, resources=spec and {"requests": {"cpu": spec}}),
        resources={"requests": {"cpu": running, "memory": "9"}},
        allocatedResources={"cpu": allocated},
        conditions=[{"type": "PodResizePending", "status": "True", "reason": reason}],
    )


REQUESTS = {
    "containers add up": (pod("p", containers=[box(cpu="1"), box(cpu="2")]), {"cpu": 3000}),
    "rounding happens once": (pod("p", containers=[box(cpu="500u")] * 2), {"cpu": 1}),
    "init containers run alone, resource by resource": (
        pod("p", cpu=1, memory=5, initContainers=[box(cpu="3"), box(cpu="2", memory="1")]),
        {"cpu": 3000, "memory": 5},
    ),
    "a sidecar runs beside the app": (
        pod("p", cpu=1, initContainers=[sidecar(cpu="2")]),
        {"cpu": 3000},
    ),
    "an init container runs beside earlier sidecars only": (
        pod("p", initContainers=[sidecar(cpu="1"), box(cpu="5"), sidecar("t", cpu="2")]),
        {"cpu": 6000},
    ),
    "pod-level requests replace only what they name": (
        pod("p", cpu=1, memory=5, resources={"requests": {"cpu": "4"}}),
        {"cpu": 4000, "memory": 5},
    ),
    "overhead comes last": (
        pod("p", resources={"requests": {"cpu": "4"}}, overhead={"cpu": "250m"}),
        {"cpu": 4250},
    ),
    "extended resources and huge pages": (
        pod("p", requests={"nvidia.com/gpu": 2, "hugepages-2Mi": "4Mi"}),
        {"nvidia.com/gpu": 2, "hugepages-2Mi": 4 * MIB},
    ),
    "a resize up counts at once": (resizing("3", "1", "1"), {"cpu": 3000}),
    "a resize down counts when done": (resizing("1", "2", "1"), {"cpu": 2000}),
    "an allocated resize counts": (resizing("1", "1", "4"), {"cpu": 4000}),
    "an infeasible resize does not": (resizing("9", "1", "1", "Infeasible"), {"cpu": 1000}),
    "a pod grows at once": (resizing_pod("8", "2", "2"), {"cpu": 8000, "memory": 5}),
    "a pod shrinks when done": (resizing_pod("1", "8", "1"), {"cpu": 8000, "memory": 5}),
    "a pod's allocation counts": (resizing_pod("1", "1", "4"), {"cpu": 4000, "memory": 5}),
    "a pod's infeasible growth does not": (
        resizing_pod("64", "2", "2", "Infeasible"),
        {"cpu": 2000, "memory": 5},
    ),
    "a pod's status stands in for pod-level requests only": (
        resizing_pod(None, "8", "8"),
        {"cpu": 1000, "memory": 5},
    ),
}


@pytest.mark.parametrize(("manifest", "requests"), REQUESTS.values(), ids=REQUESTS)
def test_requests(manifest, requests):
    assert parsed(manifest).requests == requests


def test_a_waiting_pod_gets_the_room_once_a_pod_has_shrunk():
    shrinking, shrunk = (resizing_pod("1", running, "1") for running in "41")
    shrinking["spec"]["nodeName"] = shrunk["spec"]["nodeName"] = "a"
    harness = Harness(node("a"), shrinking, pod("next", cpu=2))
    assert harness.binds() == {}
    assert harness.apply(shrunk).binds() == {"next": "a"}


def test_scoring_fills_in_missing_requests_but_not_explicit_zeros():
    manifest = pod("p", containers=[box(cpu="0"), box()])
    assert parsed(manifest).scoring_requests == {"cpu": 100, "memory": 400 * MIB}


@pytest.mark.parametrize("memory", ["9Pi", "8Ei", "1e400", "lots"])
def test_an_absurd_request_makes_the_pod_unreadable(memory):
    assert parsed(pod("p", memory=memory)).unreadable


def test_replicas_share_what_they_have_in_common():
    first, second = (parsed(pod(name, cpu=1, labels={"app": "web"})) for name in "ab")
    assert first.requests is second.requests
    assert first.labels is second.labels
