"""`berth top`, `berth usage` and `berth queue`, where GPUs are handed out through claims."""

import asyncio

import pytest

from berth.cli import queue_output
from berth.cli.top_output import Frame, as_json, drawn
from berth.planning.top.overview import STATES, overview
from berth.planning.usage.accounts import Account, Span
from berth.planning.usage.ledger import HOUR, Ledger
from berth.planning.usage.statement import draw_up
from berth.runtime.usage.meter import GpuMeter
from tests.support.claimed_gpus import CLASS, DEVICES, asking, gpu, holding, machine
from tests.support.devices import API, DRIVER, allocated, claim, device, resource_slice
from tests.support.engine import Harness
from tests.support.forecasts import NOW, view_of
from tests.support.manifests import manifest, node, pod
from tests.support.queues import queue
from tests.support.simulation import SETTINGS
from tests.support.views import snapshot_of

A = machine("a")
BROKEN = {"key": "broken", "effect": "NoSchedule"}


def frame(*manifests):
    return Frame(overview(snapshot_of(CLASS, *manifests, now=NOW), SETTINGS), NOW, [])


def partitioned():
    """One GPU, which is offered whole and as two halves."""

    def counters(memory):
        return {"counters": {"memory": {"value": memory}}}

    sizes = {"half-0": "40Gi", "whole": "80Gi", "half-1": "40Gi"}
    devices = [
        device(name, consumesCounters=[{"counterSet": "gpu", **counters(memory)}])
        for name, memory in sizes.items()
    ]
    return machine("a", devices, sharedCounters=[{"name": "gpu", **counters("80Gi")}])


def taint_rule(**selector):
    spec = {"deviceSelector": selector, "taint": BROKEN}
    return manifest(API, "DeviceTaintRule", "rule", spec=spec)


STATE_CASES = {
    "whole GPUs": ([*A, *holding("p", "a", 0, 1)], {"used": 2, "free": 2}),
    "a share": ([*A, *holding("p", "a", 0, memory="20Gi")], {"used": 0.25, "free": 3.75}),
    "a claim with no pod": ([*A, allocated(claim("c"), "a", "gpu-0")], {"used": 1, "free": 3}),
    "admin access": ([*A, allocated(claim("c"), "a", "gpu-0", adminAccess=True)], {"free": 4}),
    "a partition": (
        [*partitioned(), allocated(claim("c"), "a", "half-0")],
        {"used": 0.5, "free": 0.5},
    ),
    "an outdated slice": (
        [*A, resource_slice("a", [gpu(0)], name="new", generation=2)],
        {"free": 1},
    ),
    "another driver's devices": ([*A, resource_slice("a", 9, driver="nic.io")], {"free": 4}),
    "a tainted device": (machine("a", [gpu(0), gpu(1, taints=[BROKEN])]), {"free": 1, "closed": 1}),
    "a taint rule": ([*A, taint_rule(device="gpu-3")], {"free": 3, "closed": 1}),
    "no CPU left": ([*A, pod("p", cpu=32, nodeName="a")], {"stranded": 4}),
    "too few for the pod that waits": (
        [*A, *holding("p", "a", 0), *asking("big", 4)],
        {"used": 1, "stranded": 3},
    ),
    "enough for the pod that waits": (
        [*A, *holding("p", "a", 0), *asking("small", 3)],
        {"used": 1, "free": 3},
    ),
    "a starving pod holds what is idle": (
        [*A, queue("default"), *holding("p", "a", 0), *asking("big", 4, since=1)],
        {"used": 1, "held": 3},
    ),
    "on the network": ([node("a"), resource_slice("far", 2, allNodes=True)], {"free": 2}),
}


@pytest.mark.parametrize(("manifests", "expected"), STATE_CASES.values(), ids=STATE_CASES)
def test_states(manifests, expected):
    [model] = as_json(frame(*manifests))["models"]
    assert {state: model[state] for state in STATES if model[state]} == expected
    assert (model["resource"], model["total"]) == (DRIVER, sum(expected.values()))


def test_the_picture_is_by_model_and_marks_partly_used_gpus():
    shares = [*holding("p", "a", 0), *holding("q", "a", 1, memory="40Gi")]
    text = drawn(frame(*A, *machine("b", [gpu(0, "L4")]), *shares)).plain
    assert "H100      4   1.5     0   2.5" in text
    assert "  a  #/..  cpu   6%  mem   0%  1.5 of 4 used\n" in text
    assert "H100: 2 GPUs as one pod\n  L4: 1 GPU as one pod" in text
    assert "/ partly used" in text


def test_usage_counts_shares_and_splits_a_shared_claim():
    hour_ago = {"since": NOW - HOUR}
    first, both = holding("a-1", "a", 1, 2, **hour_ago)
    second, _ = holding("b-1", "a", 1, 2, **hour_ago)
    second["spec"]["resourceClaims"] = first["spec"]["resourceClaims"]
    both["status"]["reservedFor"].append({"resource": "pods", "uid": second["metadata"]["uid"]})
    pods = [first, second, both, *holding("a-2", "a", 0, memory="20Gi", **hour_ago)]
    snapshot = snapshot_of(CLASS, *A, queue("a"), queue("b"), *pods, now=NOW)
    assert draw_up(snapshot, SETTINGS, Ledger(), 0).hours == {
        "a": {Account("a", DRIVER, "H100"): 1.25},
        "b": {Account("b", DRIVER, "H100"): 1},
    }


def test_the_meter_keeps_a_pods_share_when_its_claim_goes_first():
    harness = Harness()
    meter = GpuMeter(harness.scheduler)
    user, own = holding("p", "a", 0, memory="40Gi", since=900)
    harness.apply(user, own, CLASS, *A)
    asyncio.run(meter.start())
    harness.delete(own)
    assert asyncio.run(meter.spans(0, 1000)) == [
        Span(Account("default", DRIVER, "H100"), 0.5, 900, 1000)
    ]


def test_berth_queue_counts_devices_as_gpus():
    held = [*holding("a-r", "a", 0, 1), *holding("a-s", "a", 2, memory="40Gi")]
    waiting = [*asking("a-big", 4), *asking("b-small", memory="20Gi")]
    view = view_of(CLASS, *A, queue("a", capability={DEVICES: 4}), queue("b"), *held, *waiting)
    rows = [line.split() for line in queue_output.lines(view)]
    sizes = {row[1]: row[3:5] for row in rows if row and row[0] in ("1", "2")}
    assert sizes == {"default/a-big": ["4", "GPU"], "default/b-small": ["0.25", "GPU"]}
    assert ["a", "2.5", "2", "[##########]+", "-", "4", "default", "2.5"] in rows
