"""What a queue refuses: by its capability, others' guarantees, its state and its place."""

import pytest

from berth.model import volcano
from berth.model.quotas import ALLOWED_NAMESPACES, MIN_RUNTIME, PARENT_QUEUE
from tests.support.engine import Harness
from tests.support.gangs import gang
from tests.support.manifests import manifest, node, pod, with_metadata
from tests.support.queues import queue, queued_pod, volcano_group, volcano_member
from tests.support.quotas import GPU, quota, team_pod

IN_A = {volcano.QUEUE_NAME: "a"}
TOO_DEEP = [queue(f"d{i}", parent=f"d{i - 1}" if i else "root") for i in range(5)]

HELD = {
    "missing": ([], "Queue a does not exist"),
    "missing beside others": ([queue("b")], "Queue a does not exist"),
    "missing parent": ([queue("a", parent="p")], "Queue a has the parent p, which does not exist"),
    "missing grandparent": (
        [queue("a", parent="p"), queue("p", parent="g")],
        "Queue p has the parent g, which does not exist",
    ),
    "its own parent": ([queue("a", parent="a")], "Queue a is its own ancestor"),
    "under a cycle": (
        [queue("a", parent="p"), queue("p", parent="g"), queue("g", parent="p")],
        "Queue p is its own ancestor",
    ),
    "too deep": ([*TOO_DEEP, queue("a", parent="d4")], "Queue a is more than 5 levels below"),
    "no leaf": ([queue("a"), queue("b", parent="a")], "only a leaf takes jobs"),
    "closed": ([queue("a", state="Closed")], "Queue a is Closed"),
    "closing parent": ([queue("a", parent="p"), queue("p", state="Closing")], "Queue p is Closing"),
    "other namespaces": (
        [queue("a", parent="p"), queue("p", annotations={ALLOWED_NAMESPACES: "ml, team-*"})],
        "Queue p does not admit the namespace default",
    ),
    "bad namespaces": (
        [queue("a", annotations={ALLOWED_NAMESPACES: "[ml]"})],
        "names no namespace",
    ),
    "unimplemented": ([queue("a", affinity={"x": 1})], "it sets affinity, which Berth does not"),
    "bad resource": ([queue("a", capability={"gpu": 1})], "'gpu' is not a resource"),
    "bad amount": ([queue("a", deserved="lots")], "'lots' is not a quantity"),
    "bad weight": ([queue("a", weight=-1)], "spec.weight"),
    "bad run time": ([queue("a", annotations={MIN_RUNTIME: "10"})], "'10' is not a duration"),
    "bad parent": ([queue("a", parent="p"), queue("p", type="x")], "Queue p cannot be used"),
}


@pytest.mark.parametrize(("queues", "message"), HELD.values(), ids=HELD)
def test_a_faulty_queue_holds_only_its_own_jobs_until_it_is_mended(queues, message):
    harness = Harness(node("n"), *queues, queued_pod("a-0"), pod("other"))
    assert list(harness.binds()) == ["other"]
    report = harness.report("a-0")
    assert report.reason == "QueueUnavailable"
    assert message in report.message
    assert list(harness.delete(*queues).apply(queue("a")).binds()) == ["a-0"]


@pytest.mark.parametrize("allowed", ["default", "ml,default", " ml ,\n def* ", "*"])
def test_a_namespace_that_is_listed_is_admitted(allowed):
    limited = queue("a", annotations={ALLOWED_NAMESPACES: allowed})
    assert list(Harness(node("n"), limited, queued_pod("a-0")).binds()) == ["a-0"]


def test_a_running_pod_cannot_charge_a_queue_that_it_may_not_use():
    limited = queue("a", capability=1, annotations={ALLOWED_NAMESPACES: "ml"})
    harness = Harness(node("n"), limited, queued_pod("a-intruder", on="n"))
    assert list(harness.apply(queued_pod("a-own", namespace="ml")).binds()) == ["a-own"]


def test_a_closed_queue_lets_a_gang_that_has_begun_replace_a_member():
    begun, new = gang("begun", 2, on=["n"], annotations=IN_A), gang("new", 2, annotations=IN_A)
    assert list(Harness(node("n"), queue("a", state="Closed"), *begun, *new).binds()) == ["begun-1"]


def test_a_capability_holds_at_every_ancestor():
    queues = [
        queue("p", capability=3),
        queue("a", parent="p", capability=2),
        queue("b", parent="p"),
    ]
    harness = Harness(node("n", cpu=9), *queues, *(queued_pod(f"a-{i}") for i in range(3)))
    assert list(harness.binds()) == ["a-0", "a-1"]
    assert harness.report("a-2").reason == "QuotaExceeded"
    assert (
        "Queue a would be exceeded (cpu: 1 requested, 2 used, capability 2)"
        in harness.report("a-2").message
    )
    assert list(harness.apply(queued_pod("b-0", namespace="x"), queued_pod("b-1", 2)).binds()) == [
        "b-0"
    ]
    assert "Queue p would be exceeded" in harness.report("b-1").message
    assert list(harness.delete(queued_pod("b-0", namespace="x"), queued_pod("a-0")).binds()) == [
        "b-1"
    ]


def test_a_podgroup_moves_its_running_pods_to_its_queue():
    running = volcano_member("m", "g", nodeName="n")
    harness = Harness(node("n"), queue("a", capability=1), running, volcano_group("g", queue="a"))
    assert harness.apply(queued_pod("a-0")).binds() == {}
    assert list(harness.apply(volcano_group("g", queue="default")).binds()) == ["a-0"]


def test_running_pods_stay_in_the_queue_of_a_podgroup_that_is_deleted():
    group, running = volcano_group("g", queue="a"), volcano_member("m", "g", nodeName="n")
    harness = Harness(node("n"), queue("a", capability=1), running, group)
    assert harness.delete(group).apply(queued_pod("a-0")).binds() == {}


def test_a_pod_cannot_leave_its_namespaces_queue_for_its_quotas_leaf():
    team = manifest("v1", "Namespace", "b", annotations=IN_A)
    escaping = queued_pod("x", queue="b/quota", namespace="b")
    assert Harness(node("n"), queue("a", capability=0), quota("b"), team, escaping).binds() == {}


def test_a_closed_queue_lets_no_gang_grow():
    members = gang("g", 2, on=["n"], min_member=1, annotations=IN_A)
    assert Harness(node("n"), queue("a", state="Closed"), *members).binds() == {}


def test_a_gang_at_the_capability_does_not_starve_behind_other_namespaces_small_pods():
    running = [queued_pod(f"a-{i}", on="n", namespace="other") for i in range(3)]
    harness = Harness(
        node("n", cpu=9), queue("a", capability=3), *running, *gang("g", 3, annotations=IN_A)
    )
    harness.run()
    harness.run(61)
    harness.apply(queued_pod("a-small", namespace="other"))
    assert [list(harness.delete(each).binds(10)) for each in running] == [
        [],
        [],
        ["g-0", "g-1", "g-2"],
    ]


def test_an_elastic_quota_can_be_a_leaf_under_a_queue():
    leaf = with_metadata(quota("b", max=3), annotations={PARENT_QUEUE: "p"})
    harness = Harness(node("n"), queue("p", capability=1), leaf, team_pod("b0"), team_pod("b1"))
    assert list(harness.binds()) == ["b0"]


def test_a_guarantee_is_never_lent():
    others = [queued_pod(f"{name}-{i}") for name in "bc" for i in range(4)]
    harness = Harness(node("n", cpu=6), queue("a", guarantee=2), queue("b"), queue("c"), *others)
    assert len(harness.binds()) == 4
    assert "1 node(s) had only cpu that is guaranteed to other" in harness.report("b-2").message
    assert list(harness.apply(queued_pod("a-0", 2)).binds()) == ["a-0"]
    assert harness.delete(queued_pod("a-0")).binds() == {}
    assert len(harness.apply(queue("a")).binds()) == 2


def test_a_guarantee_is_kept_within_the_parents_capability():
    queues = [queue("p", capability=3), queue("a", parent="p", guarantee=2), queue("b", parent="p")]
    harness = Harness(node("n", cpu=9), *queues, queued_pod("b-0"), queued_pod("b-1"))
    assert list(harness.binds()) == ["b-0"]


def test_guarantees_beyond_the_cluster_do_not_block_each_other():
    queues = [queue("a", guarantee=4), queue("b", guarantee=4)]
    assert list(Harness(node("n"), *queues, queued_pod("a-0")).binds()) == ["a-0"]


def gpu_node(name, model):
    return node(name, cpu=16, resources={GPU: 4}, labels={f"{GPU}.product": model})


def gpu_pod(name, on=None, **fields):
    return queued_pod(name, on=on, requests={GPU: 1}, **fields)


def test_a_capability_can_be_of_one_model():
    pods = [gpu_pod(f"a-{i}") for i in range(6)]
    limited = queue("a", capability={f"{GPU}@H100": 1})
    harness = Harness(gpu_node("new", "H100"), gpu_node("old", "T4"), limited, *pods)
    assert sorted(harness.binds().values()) == ["new", "old", "old", "old", "old"]
    assert f"{GPU}@H100, beyond Queue a's capability" in harness.report("a-5").message
    assert harness.apply(gpu_node("new", "A100")).binds() == {"a-5": "new"}


def test_a_share_of_one_model_is_reclaimed_on_that_model_alone():
    running = [gpu_pod(f"b-{on}{i}", on) for on in ("new", "old") for i in range(4)]
    queues = [queue("a", deserved={f"{GPU}@H100": 2}), queue("b")]
    harness = Harness(gpu_node("new", "H100"), gpu_node("old", "T4"), *queues, *running)
    harness.apply(*(gpu_pod(f"a-{i}") for i in range(3))).run()
    assert [name[:5] for name in harness.evicted()] == ["b-new", "b-new"]
