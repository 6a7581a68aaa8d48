import pytest

from berth.cli.top_output import Frame, as_json, drawn
from berth.planning.top.overview import STATES, overview
from tests.support.gangs import gang
from tests.support.manifests import created, node, pod
from tests.support.queues import queue
from tests.support.simulation import SETTINGS
from tests.support.views import GPU, gpu_node, gpu_pod, snapshot_of

A = gpu_node("a")
TOLERANT = {"tolerations": [{"operator": "Exists"}]}


def frame(*manifests):
    return Frame(overview(snapshot_of(*manifests), SETTINGS), 1000.0, [])


def text(*manifests):
    return drawn(frame(*manifests)).plain


def nominated(made, node_name):
    return made | {"status": {"nominatedNodeName": node_name}}


def starving(*manifests):
    return [queue("team"), *created(1, *manifests)]


STATE_CASES = {
    "idle": ([A], {"free": 8}),
    "in use": ([A, gpu_pod("p", 3, "a")], {"used": 3, "free": 5}),
    "overcommitted": ([A, gpu_pod("p", 9, "a")], {"used": 9}),
    "a nomination": ([A, nominated(gpu_pod("p", 2), "a")], {"held": 2, "free": 6}),
    "another scheduler's nomination": (
        [A, nominated(gpu_pod("p", 2, schedulerName="other"), "a")],
        {"held": 2, "free": 6},
    ),
    "a starving pod holds what is idle": (
        [A, gpu_pod("p", 3, "a"), *starving(gpu_pod("big", 8))],
        {"used": 3, "held": 5},
    ),
    "a starving gang": (
        [A, gpu_pod("p", 3, "a"), *created(1, *gang("g", 2, requests={GPU: 4}))],
        {"used": 3, "held": 5},
    ),
    "another scheduler's pod gets no reservation": (
        [A, gpu_pod("p", 3, "a"), *starving(gpu_pod("big", 8, schedulerName="other"))],
        {"used": 3, "free": 5},
    ),
    "no CPU left": ([A, pod("p", cpu=32, nodeName="a")], {"stranded": 8}),
    "less CPU than a GPU comes with": (
        [A, gpu_pod("p", 2, "a", cpu=30)],
        {"used": 2, "stranded": 6},
    ),
    "CPU for one more GPU": ([A, gpu_pod("p", 4, "a", cpu=24)], {"used": 4, "free": 4}),
    "too few for the pod that waits": (
        [A, gpu_pod("p", 3, "a"), gpu_pod("big", 8)],
        {"used": 3, "stranded": 5},
    ),
    "enough for one that waits": (
        [A, gpu_pod("p", 3, "a"), gpu_pod("big", 8), gpu_pod("small", 5)],
        {"used": 3, "free": 5},
    ),
    "a gated pod does not wait": (
        [A, gpu_pod("big", 9, schedulingGates=[{"name": "later"}])],
        {"free": 8},
    ),
    "a model that is not accepted": (
        [A, gpu_pod("p", 1, nodeSelector={f"{GPU}.product": "A100"})],
        {"stranded": 8},
    ),
    "cordoned": (
        [gpu_node("a", unschedulable=True), gpu_pod("p", 1, "a")],
        {"used": 1, "closed": 7},
    ),
    "the GPUs' own taint": ([gpu_node("a", taints=[f"{GPU}=present:NoSchedule"])], {"free": 8}),
    "a taint that nobody tolerates": ([gpu_node("a", taints=["fix:NoSchedule"])], {"closed": 8}),
    "a taint that a GPU pod tolerates": (
        [gpu_node("a", taints=["pool:NoSchedule"]), gpu_pod("p", 1, "a", **TOLERANT)],
        {"used": 1, "free": 7},
    ),
    "not ready": (
        [
            gpu_node("a", taints=["node.kubernetes.io/not-ready:NoSchedule"]),
            gpu_pod("p", 1, "a", **TOLERANT),
        ],
        {"used": 1, "closed": 7},
    ),
}


@pytest.mark.parametrize(("manifests", "expected"), STATE_CASES.values(), ids=STATE_CASES)
def test_the_state_of_each_gpu(manifests, expected):
    (model,) = frame(*manifests).overview.models
    assert {state: n for state in STATES if (n := getattr(model, state))} == expected


JOB_CASES = {
    "whole nodes": ([gpu_pod("p", 1, "c")], "16 GPUs as 2 pods of 8, or 23 in smaller pods\n"),
    "not held room": (
        [gpu_pod("p", 8, "a"), gpu_pod("q", 8, "b"), nominated(gpu_pod("r", 3), "c")],
        "5 GPUs as one pod\n",
    ),
    "not a node without CPU": ([pod("p", cpu=32, nodeName="a")], "16 GPUs as 2 pods of 8\n"),
    "room that no waiting pod can use": ([gpu_pod("huge", 9)], "24 GPUs as 3 pods of 8\n"),
    "none": ([gpu_pod(name, 8, name) for name in "abc"], "No job that needs a GPU could start"),
}


@pytest.mark.parametrize(("pods", "expected"), JOB_CASES.values(), ids=JOB_CASES)
def test_the_largest_job(pods, expected):
    assert expected in text(*map(gpu_node, "abc"), *pods)


def test_json_has_the_whole_hold_in_the_units_of_simulate():
    big = starving(gpu_pod("big", 8, cpu="1500m"))
    (row,) = as_json(frame(A, gpu_pod("p", 3, "a", memory="1Ki"), *big))["nodes"]
    assert row["allocatable"] == {"cpu": 32_000, "memory": 2**34, "pods": 110, GPU: 8}
    assert row["requested"] == {"cpu": 1000, "memory": 1024, "pods": 1, GPU: 3}
    assert row["held"] == {"cpu": 1500, "memory": 0, "pods": 1, GPU: 8}


def test_the_picture():
    nodes = [A, gpu_node("b", unschedulable=True), gpu_node("t4", 2, None), node("plain")]
    pods = [gpu_pod("p", 3, "a", cpu=8), pod("web", cpu=1, nodeName="plain")]
    assert text(*nodes, *pods, *starving(gpu_pod("big", 8))).splitlines() == [
        "MODEL           GPUS  USED  HELD  FREE  STRANDED  CLOSED",
        "nvidia.com/gpu     2     0     0     0         2       0",
        "H100              16     3     5     0         0       8",
        "All               18     3     5     0         2       8",
        "",
        "Largest job that could start now",
        "  nvidia.com/gpu: 2 GPUs as one pod",
        "",
        "nvidia.com/gpu: 1 node",
        "  t4  !!  cpu   0%  mem   0%",
        "",
        "H100: 2 nodes",
        "  a  ###+++++  cpu  25%  mem   0%  held for the waiting pod default/big",
        "  b  xxxxxxxx  cpu   0%  mem   0%  cordoned",
        "",
        "Without GPUs, by CPU: 1 node",
        "  plain  #####...........  cpu  25%  mem   0%",
        "",
        "# used  + held  . free  ! stranded  x closed",
    ]


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [([], "There are no nodes."), ([node("a"), gpu_node("b", 0)], "No node offers GPUs.")],
)
def test_a_cluster_without_gpus(manifests, expected):
    assert text(*manifests).startswith(expected)


def test_long_and_hostile_text_keeps_to_80_plain_columns():
    odd = gpu_node(f"{'n' * 200}-7", 1000, "[red]\x1b" + "M" * 99, taints=["t" * 99 + ":NoExecute"])
    lines = text(odd, gpu_pod("p", 1, odd["metadata"]["name"])).splitlines()
    assert all(len(line) <= 80 and line.isprintable() for line in lines)
    assert lines[1].startswith("[red]\\x1b")
    assert any("n-7  #xxxxxxxxxxxxxxx  " in line for line in lines)


def test_a_large_cluster_fits_a_screen_and_every_node_is_counted():
    nodes = [gpu_node(f"n{i:04}") for i in range(2000)]
    nodes += [gpu_node(f"odd{i}", taints=[f"t{i}:NoSchedule"]) for i in range(40)]
    shown = text(*nodes, *(gpu_pod(f"p{i}", 8, f"n{i:04}") for i in range(500)))
    assert "n0000 +499    ########" in shown
    assert "n0500 +1,499  ........" in shown
    assert (shown.count("xxxxxxxx"), "and 18 more" in shown) == (22, True)
