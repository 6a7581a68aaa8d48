import pytest

from berth.model.meta import InputError
from berth.plugins.gpu.demand import MAX_REMEMBERED, MAX_WEIGHED, MEMORY, Demand
from berth.plugins.gpu.shapes import Shape
from berth.plugins.gpu.supply import MAX_SCORED
from tests.support.engine import Harness, parsed, with_args
from tests.support.manifests import node, pod
from tests.support.quotas import GPU
from tests.support.rules import on_nodes, requirement

TOLERANT = [{"key": "reserved", "operator": "Exists"}]


def machine(name, gpus, cpu=32, **fields):
    return node(name, cpu=cpu, resources={GPU: gpus}, **fields)


def job(name, gpus, cpu=1, **fields):
    return pod(name, cpu=cpu, requests={GPU: gpus}, **fields)


# Each has a pod that is known from running elsewhere, the nodes, and the pod to place on "best".
CASES = {
    "a large node stays whole": (
        job("seen", 8),
        [machine("best", 4), machine("b", 8)],
        job("p", 1),
    ),
    "a pair is not split": (job("seen", 2), [machine("best", 3), machine("b", 2)], job("p", 1)),
    "the CPU that GPUs need is left to them": (
        job("seen", 1, cpu=8),
        [machine("best", 4, cpu=32), machine("b", 2, cpu=12)],
        job("p", 1, cpu=8),
    ),
    "a pod without GPUs keeps off GPU nodes": (
        job("seen", 1),
        [node("best"), machine("b", 1)],
        pod("p", cpu=1),
    ),
    "or takes CPU that the GPUs can spare": (
        job("seen", 1, cpu=8),
        [machine("best", 2, cpu=32), machine("b", 1, cpu=10)],
        pod("p", cpu=4),
    ),
    "a selected model is kept for those who select it": (
        job("seen", 1, nodeSelector={"model": "a100"}),
        [machine("best", 4), machine("b", 2, labels={"model": "a100"})],
        job("p", 1),
    ),
    "so is one named by affinity": (
        job("seen", 1, affinity=on_nodes([requirement("model", "In", "a100")])),
        [machine("best", 4), machine("b", 2, labels={"model": "a100"})],
        job("p", 1),
    ),
    "a tolerant pod takes the GPUs that others cannot": (
        job("seen", 1),
        [machine("best", 4, taints=["reserved:NoSchedule"]), machine("b", 2)],
        job("p", 1, tolerations=TOLERANT),
    ),
}


@pytest.mark.parametrize(("seen", "nodes", "incoming"), CASES.values(), ids=CASES)
def test_the_pod_goes_where_it_strands_least(seen, nodes, incoming):
    placed = seen | {"spec": seen["spec"] | {"nodeName": "elsewhere"}}
    harness = Harness(*nodes, placed, preset="gpu")
    assert harness.scores(incoming, "GPUFragmentation") == {"best": 100, "b": 0}
    assert harness.apply(incoming).binds() == {"p": "best"}


def running(count, name, gpus, **fields):
    return [job(f"{name}-{n}", gpus, nodeName="elsewhere", **fields) for n in range(count)]


@pytest.mark.parametrize(("others", "best"), [(0, "large"), (20, "small")])
def test_a_node_is_kept_for_rare_pods_once_few_others_could_take_them(others, best):
    # On the small node, the pod would leave too little CPU for the common pods.
    nodes = [machine("large", 2, cpu=64), machine("small", 2, cpu=20)]
    nodes += [machine(f"other-{n}", 2, cpu=20) for n in range(others)]
    seen = running(8, "common", 1, cpu=12) + running(1, "rare", 2, cpu=60)
    scores = Harness(*nodes, *seen, preset="gpu").scores(job("p", 1, cpu=12), "GPUFragmentation")
    assert scores[best] == 100


def test_scarcity_follows_the_nodes():
    small = [machine(f"small-{n}", 2, cpu=20) for n in range(20)]
    seen = running(8, "common", 1, cpu=12) + running(1, "rare", 2, cpu=60)
    harness = Harness(machine("large", 2, cpu=64), *small, *seen, preset="gpu")
    assert harness.scores(job("p", 1, cpu=12), "GPUFragmentation")["large"] == 0
    harness.delete(*small[1:])
    assert harness.scores(job("p", 1, cpu=12), "GPUFragmentation")["large"] == 100


def test_pinned_pods_do_not_crowd_out_the_common_ones():
    hosts = [{"host": str(n)} for n in range(MAX_SCORED)]
    nodes = [machine(f"n{n}", 8, labels=labels) for n, labels in enumerate(hosts)]
    pinned = [job(f"p{n}", 8, nodeName=f"n{n}", nodeSelector=each) for n, each in enumerate(hosts)]
    free = machine("odd", 3), machine("pair", 2)
    harness = Harness(*nodes, *free, *pinned, *running(2, "seen", 2), preset="gpu")
    assert harness.apply(job("p", 1)).binds() == {"p": "odd"}


def test_a_pod_that_is_still_pending_is_planned_for():
    harness = Harness(machine("odd", 3), machine("pair", 2), preset="gpu")
    assert harness.scores(job("p", 1), "GPUFragmentation") == {"pair": 100, "odd": 0}
    harness.apply(job("waiting", 2))
    assert harness.scores(job("p", 1), "GPUFragmentation") == {"pair": 0, "odd": 100}


def test_questions_and_trials_teach_it_nothing():
    harness = Harness(machine("odd", 3), machine("pair", 2), preset="gpu")
    harness.diagnose(job("asked", 2))
    with harness.cluster.trial():
        harness.cluster.place_on(parsed(job("tried", 2)), "elsewhere")
    assert harness.scores(job("p", 1), "GPUFragmentation") == {"pair": 100, "odd": 0}


def test_a_running_pod_that_gains_a_toleration_is_forgotten_when_it_ends():
    harness = Harness(job("p", 1, nodeName="a"), job("p", 1, nodeName="a", tolerations=TOLERANT))
    demand = Demand(harness.profile.guard.context, GPU)
    harness.apply(job("p", 1, nodeName="a", tolerations=TOLERANT * 2)).delete(job("p", 1))
    assert demand.commonest() == {}


def test_arrivals_count_once_and_fade():
    demand, old, new = (
        Demand(Harness().profile.guard.context, GPU),
        parsed(job("old", 8)),
        parsed(job("new", 1)),
    )
    demand.note_arrival(old)
    demand.note_arrival(old)
    assert demand.commonest() == {Shape.of(old): 1}
    for number in range(MEMORY):
        demand.note_arrival(parsed(job(f"new-{number}", 1)))
    weights = demand.commonest()
    assert weights[Shape.of(old)] == pytest.approx(0.368, abs=0.001)
    assert weights[Shape.of(new)] == pytest.approx(0.632 * MEMORY, rel=0.001)


def test_a_common_shape_outlasts_a_flood_of_unique_ones():
    demand = Demand(Harness().profile.guard.context, GPU)
    for number in range(3 * MAX_REMEMBERED):
        cpu = 8 if number % 10 == 0 else f"{number}m"
        demand.note_arrival(parsed(job(f"p{number}", 1, cpu=cpu)))
    assert len(demand._arrived) <= MAX_REMEMBERED
    assert len(demand.commonest()) == MAX_WEIGHED
    assert next(iter(demand.commonest())) == Shape.of(parsed(job("p", 1, cpu=8)))


def test_the_resource_is_configurable():
    nodes = [node(name, resources={"amd.com/gpu": n}) for name, n in (("odd", 3), ("pair", 2))]
    seen = pod("seen", requests={"amd.com/gpu": 2}, nodeName="elsewhere")
    profile = with_args("GPUFragmentation", resourceName="amd.com/gpu")
    harness = Harness(*nodes, seen, preset="gpu", profile=profile)
    incoming = pod("p", requests={"amd.com/gpu": 1})
    assert harness.scores(incoming, "GPUFragmentation") == {"odd": 100, "pair": 0}


def test_a_name_that_no_device_plugin_could_offer_is_refused():
    with pytest.raises(InputError, match="resourceName must be an extended resource"):
        Harness(preset="gpu", profile=with_args("GPUFragmentation", resourceName="gpu"))
