"""`berth queue`: its rows, their order, and how they are shown."""

import pytest

from berth.cli.queue_output import as_json, lines
from berth.model.meta import InputError
from tests.support.forecasts import NOW, finished, running, told, view_of, waiting, waiting_gang
from tests.support.queues import queue
from tests.support.quotas import quota
from tests.support.simulation import owned
from tests.support.views import GPU, gpu_node

FULL = [gpu_node("n"), running("r", "n", schedulerName="other", priority=100)]

ORDERS = {
    "jobs of one second keep the leader's order, though its writes shuffle their versions": (
        [told(waiting("x"), 2, 100), told(waiting("y"), 3, 99), told(waiting("z"), 1, 101)],
        ["z", "x", "y"],
    ),
    "by priority and age, with no queues": (
        [waiting("new"), waiting("old", since=NOW - 20), waiting("top", priority=5)],
        ["top", "old", "new"],
    ),
    "queues take turns by weight": (
        [
            queue("a", weight=1),
            queue("b", weight=3),
            *(waiting(f"a-{n}", 1, since=NOW - 50 + n) for n in range(2)),
            *(waiting(f"b-{n}", 1, since=NOW - 20 + n) for n in range(5)),
        ],
        ["a-0", "b-0", "b-1", "b-2", "a-1", "b-3", "b-4"],
    ),
    "a queue that holds much is last": (
        [
            *(queue("a"), queue("b"), gpu_node("m"), running("a-r", "m")),
            *(waiting("a-old", 1, since=NOW - 50), waiting("b-0", 1), waiting("b-1", 1)),
        ],
        ["b-0", "b-1", "a-old"],
    ),
    "the reserved job is first": (
        [
            *(queue("a"), queue("b"), gpu_node("m"), running("a-r", "m")),
            *(waiting("a-starving", since=NOW - 500), waiting("b-new")),
        ],
        ["a-starving", "b-new"],
    ),
    "a gated pod is last": (
        [waiting("gated", since=NOW - 50, schedulingGates=[{"name": "x"}]), waiting("new")],
        ["new", "gated"],
    ),
}


@pytest.mark.parametrize(("manifests", "expected"), ORDERS.values(), ids=ORDERS)
def test_positions(manifests, expected):
    jobs = view_of(*FULL, *manifests).jobs
    assert [(job.position, job.name[8:]) for job in jobs] == list(enumerate(expected, 1))


def test_a_row_is_a_job_with_its_real_reason():
    view = view_of(
        *FULL,
        queue("a"),
        queue("shut", state="Closed"),
        queue("small", capability={GPU: 4}),
        *waiting_gang("a-gang", 3),
        *(owned(waiting(f"a-sweep-{n}", 1), "Job", "sweep") for n in range(4)),
        waiting("shut-job"),
        waiting("small-job"),
        waiting("a-light", 0),
        waiting("theirs", schedulerName="other"),
    )
    rows = {job["name"][8:]: job for job in as_json(view)["jobs"]}
    assert {name: (job["pods"], job["requests"].get(GPU)) for name, job in rows.items()} == {
        "a-gang": (3, 24),
        "sweep": (4, 4),
        "shut-job": (1, 8),
        "small-job": (1, 8),
        "a-light": (1, None),
    }
    assert rows["sweep"]["reason"] == f"Insufficient {GPU} on 1 node."
    assert rows["sweep"]["waitingSeconds"] == 10
    assert ". The gang is short of room for 3 of the 3" in rows["a-gang"]["reason"]
    assert rows["shut-job"]["reason"] == "Queue shut is Closed."
    assert "capability 4" in rows["small-job"]["reason"]
    assert rows["a-light"]["reason"].startswith("It fits now")
    assert view.notes == ["Not shown: 1 pod waiting for other."]


@pytest.mark.parametrize(
    ("gpus", "cpus", "size"),
    [((8, 8), (1, 2), "2x8 GPU"), ((0, 8), (1, 1), "8 GPU"), ((0, 0), (1, 3), "4 CPU")],
)
def test_a_size_is_a_product_only_if_the_pods_are_alike(gpus, cpus, size):
    pods = (waiting(f"p{n}", gpus[n], cpu=cpus[n]) for n in range(2))
    assert f"  {size}  " in lines(view_of(*FULL, *(owned(each, "Job", "j") for each in pods)))[1]


TREE = [
    *(gpu_node(name) for name in "nmo"),
    queue("lab", deserved={GPU: 16}, capability={GPU: 20}),
    queue("a", parent="lab"),
    queue("b", parent="lab", weight=3),
    quota("ops", {GPU: 2}, {GPU: 6}),
    running("a-r", "n", limit=600, namespace="vision"),
    running("a-s", "m", 4, limit=900, namespace="speech"),
    running("cron", "o", 1, namespace="ops"),
    finished("a-old", 300, limit=600),
    *waiting_gang("b-big", 2, limit=100, since=NOW - 4000),
    waiting("a-w", namespace="vision"),
]


def test_the_tree_has_use_share_and_users():
    rows = {row["name"]: row for row in as_json(view_of(*TREE))["queues"]}
    amounts = ("used", "deserved", "limit", "share")
    assert {n: (r["parent"], *(r[k].get(GPU) for k in amounts)) for n, r in rows.items()} == {
        "lab": ("root", 12, 16, 20, 19),
        "a": ("lab", 12, None, None, 4.75),
        "b": ("lab", None, None, None, 14.25),
        "ops/quota": ("root", 1, 2, 6, 5),
    }
    assert {name: use[GPU] for name, use in rows["lab"]["usedBy"].items()} == {
        "vision": 8,
        "speech": 4,
    }


def test_with_no_queues_default_has_all_of_our_pods():
    [row] = as_json(view_of(*FULL, gpu_node("m"), running("ours", "m", 3)))["queues"]
    assert (row["name"], row["used"][GPU], row["share"][GPU]) == ("default", 3, 16)


@pytest.mark.parametrize(
    ("namespace", "name", "jobs", "queues"),
    [
        ("vision", None, ["vision/a-w"], 4),
        (None, "b", ["default/b-big"], 1),
        (None, "lab", ["default/b-big", "vision/a-w"], 3),
        ("vision", "b", [], 1),
    ],
)
def test_narrowing(namespace, name, jobs, queues):
    view = view_of(*TREE).narrowed(namespace, name)
    assert ([job.name for job in view.jobs], len(view.queues)) == (jobs, queues)


@pytest.mark.parametrize(
    ("namespace", "name", "where"),
    [
        ("nope", None, "namespace nope"),
        (None, "ops/quota", "queue ops/quota"),
        ("vision", "b", "namespace vision and in queue b"),
    ],
)
def test_an_empty_view_says_where_it_looked(namespace, name, where):
    assert lines(view_of(*TREE).narrowed(namespace, name))[0] == f"No job is waiting in {where}."


def test_a_mistyped_queue_is_an_error():
    with pytest.raises(InputError, match="lab"):
        view_of(*TREE).narrowed(None, "labs")


def test_the_text_fits_80_columns_whatever_the_names():
    long = "x" * 200
    odd = [
        queue(long),
        waiting(f"{long}-job", namespace="y" * 60),
        running(f"{long}-r", "o", 7, namespace="z" * 60),
        waiting("bell", annotations={"scheduling.volcano.sh/queue-name": "\x1b[2J"}),
    ]
    text = lines(view_of(*TREE, *odd))
    assert max(map(len, text)) <= 80
    assert all(line.isprintable() for line in text)
    assert any(line.split()[1:5] == ["default/b-big", "b", "2x8", "GPU"] for line in text)
