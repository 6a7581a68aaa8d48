"""Which moves are planned, and which are not."""

import pytest

from berth.planning.rebalance.fullness import Direction
from berth.planning.rebalance.planner import MovePlanner
from tests.support.engine import parsed, with_args
from tests.support.manifests import node
from tests.support.rebalancing import Rebalanced, replicas
from tests.support.rules import HOST, ZONE, apart, near, on_nodes, requirement, spread, term

SSD = {"disk": "ssd"}
WEB = {"app": "web"}
ANY_POD = {"include": "only-replicas"}


def zoned(*names):
    """Nodes in the zone of their first letter."""
    return [node(name, labels={ZONE: name[0]}) for name in names]


def foreign(node_name, cpu):
    return replicas(f"other-{node_name}", [node_name], cpu=cpu, schedulerName="other")


REASONS = {
    "node-affinity": (
        [node("a"), node("b", labels=SSD), *replicas("web", "a", nodeSelector=SSD)],
        [("a", "b")],
    ),
    "taint": ([node("a", taints=["k:NoSchedule"]), node("b"), *replicas("web", "a")], [("a", "b")]),
    "anti-affinity": (
        [
            *zoned("a", "b"),
            *replicas("db", "a"),
            *replicas("web", "a", affinity=apart(term({"app": "db"}))),
        ],
        [("a", "b")],
    ),
    "topology-spread": (
        [
            *zoned("a1", "a2", "b"),
            *replicas("web", ["a1", "a2"], topologySpreadConstraints=[spread(WEB)]),
        ],
        [("a1", "b")],
    ),
    "bunched": ([*zoned("a", "b"), *replicas("web", "aaaa", cpu="500m")], [("a", "b")] * 2),
    "utilisation": (
        [*zoned("a", "b"), *foreign("a", 2), *replicas("web", "a", cpu=1)],
        [("a", "b")],
    ),
}


@pytest.mark.parametrize("reason", REASONS)
def test_each_reason_moves_pods_only_if_it_is_selected(reason):
    objects, routes = REASONS[reason]
    expected = [(*route, reason) for route in routes]
    assert Rebalanced(*objects, options=ANY_POD).moves() == expected
    others = ",".join(REASONS.keys() - {reason})
    assert Rebalanced(*objects, options=ANY_POD | {"reasons": others}).moves() == []


STAYS = {
    "there is no room elsewhere": [
        node("a", taints=["k:NoSchedule"]),
        node("b", cpu=1),
        *replicas("web", "a", cpu=2),
    ],
    "the node is only cordoned": [
        node("a", taints=["node.kubernetes.io/unschedulable:NoSchedule"], unschedulable=True),
        node("b"),
        *replicas("web", "a"),
    ],
    "the replicas are as even as they can be": [*zoned("a", "b"), *replicas("web", "aab")],
    "the profile prefers the source": [
        node("a", labels=SSD),
        node("b"),
        *replicas("web", "aa", affinity=on_nodes([requirement("disk", "Exists")], weight=1)),
    ],
    "another pod requires its company": [
        node("a", taints=["k:NoSchedule"]),
        node("b"),
        *replicas("web", "a"),
        *replicas("cache", "a", kind=None, affinity=near(term(WEB))),
    ],
    "it would skew another pod's spread": [
        node("a", labels={ZONE: "a"}, taints=["k:NoSchedule"]),
        *zoned("b"),
        *replicas("web", "a", labels=SSD),
        *replicas("db", "b", labels=SSD, topologySpreadConstraints=[spread(SSD)]),
    ],
    "relief would bunch replicas": [
        *zoned("a", "b"),
        *foreign("a", 3),
        *replicas("web", "ab", cpu="500m"),
    ],
}


@pytest.mark.parametrize("objects", STAYS.values(), ids=STAYS)
def test_a_pod_stays_if(objects):
    assert Rebalanced(*objects, options=ANY_POD).moves() == []


@pytest.mark.parametrize("holding", [False, True])
@pytest.mark.parametrize("prefers_full_node", [False, True])
def test_a_pod_too_large_for_any_node_to_be_under_the_threshold_never_loops(
    holding, prefers_full_node
):
    objects, rules = [node(name, memory="10Gi") for name in "ab"], {}
    if prefers_full_node:
        rules = {"affinity": on_nodes([requirement("disk", "Exists")], weight=100)}
        objects += [
            node("c", memory="10Gi", labels=SSD),
            *replicas("db", "c", memory="10Gi", kind=None),
        ]
    objects += replicas("web", "a", memory="8Gi", **rules)
    cluster = Rebalanced(*objects, holding=holding, options=ANY_POD | {"high-threshold": "70"})
    assert [cluster.moves() for _ in range(5)] == [[]] * 5
    # Nothing else protects the pod: it goes as soon as a node can take it and stay under.
    assert cluster.apply(node("d", memory="20Gi")).moves() == [("a", "d", "utilisation")]


def test_a_preferred_spread_is_mended_too():
    rules = [spread(WEB, required=False)]
    pods = replicas("web", ["a1", "a2"], topologySpreadConstraints=rules)
    assert Rebalanced(*zoned("a1", "a2", "b"), *pods).moves() == [("a1", "b", "topology-spread")]


def test_the_most_crowded_zone_gives_first_so_no_move_is_wasted():
    pods = replicas("web", "bbaaaa", topologySpreadConstraints=[spread(WEB)])
    assert Rebalanced(*zoned(*"abc"), *pods).moves() == [("a", "c", "topology-spread")] * 2


MOST_ALLOCATED = with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})


@pytest.mark.parametrize(
    ("setup", "direction"),
    [
        ({"preset": "default"}, Direction.SPREAD),
        ({"preset": "classic"}, Direction.SPREAD),
        ({"preset": "binpack"}, Direction.PACK),
        ({"preset": "gpu"}, Direction.PACK),
        ({"profile": MOST_ALLOCATED}, Direction.PACK),
        ({"profile": {"plugins": {"score": {"disabled": [{"name": "*"}]}}}}, None),
    ],
)
@pytest.mark.parametrize("resources", [{}, {"nvidia.com/gpu": 8}])
def test_the_direction_comes_from_the_scores(setup, direction, resources):
    cluster = Rebalanced(node("a", resources=resources), **setup)
    assert cluster.evaluator().direction is direction
    assert [each.name for each in cluster.cluster.nodes] == ["a"]


@pytest.mark.parametrize("preset", ["binpack", "gpu"])
def test_packing_empties_a_light_node_only_if_every_pod_can_go(preset):
    objects = [*zoned(*"abc"), *foreign("b", 2), *replicas("agent", "abc", kind="DaemonSet")]
    objects += replicas("web", "aa", cpu="500m")
    assert Rebalanced(*objects, preset=preset).moves() == [("a", "b", "utilisation")] * 2
    pinned = replicas("zoo", "a", kind=None)
    assert Rebalanced(*objects, *pinned, preset=preset).moves() == []


def test_a_move_that_a_tie_could_undo_needs_a_hold():
    objects = [*zoned("a", "b"), *replicas("web", "ab", cpu=1)]
    assert Rebalanced(*objects, preset="binpack", holding=True).moves() == [
        ("a", "b", "utilisation")
    ]
    plan = Rebalanced(*objects, preset="binpack").plan()
    assert (plan.moves, "live rebalancer" in plan.spared["default/web-0"]) == ([], True)


@pytest.mark.parametrize(
    ("option", "moves"), [("max-moves", 2), ("max-per-namespace", 4), ("max-per-node", 6)]
)
def test_caps(option, moves):
    objects = [node("good"), *(node(name, taints=["k:NoSchedule"]) for name in "abc")]
    objects += replicas("web", "aabbcc") + replicas("db", "aabbcc", namespace="other")
    assert len(Rebalanced(*objects, options={option: "2"}).moves()) == moves


def test_a_plan_made_in_slices_is_the_same_and_leaves_no_trace():
    cluster = Rebalanced(*zoned(*"abc"), *replicas("web", "aaaaaa", cpu="500m"))
    before, planner = dict(cluster.cluster.pods), MovePlanner(cluster.evaluator())
    while not planner.advance(0):
        assert cluster.cluster.pods == before
    assert len(planner.moves) == 4
    assert planner.moves == cluster.plan().moves


def test_planning_outlasts_a_cluster_that_vanishes_between_slices():
    objects = [*zoned(*"abc"), *replicas("web", "aaaaaa", cpu="500m")]
    cluster = Rebalanced(*objects)
    planner = MovePlanner(cluster.evaluator())
    while not planner.moves:
        planner.advance(0)
    cluster.delete(*objects)
    assert planner.advance()
    assert (len(planner.moves), cluster.cluster.pods) == (1, {})


def test_a_pod_that_was_orphaned_and_then_deleted_leaves_nothing_behind():
    constraints = [spread({"app": "web"}, HOST)]
    pods = replicas("web", "aaa", topologySpreadConstraints=constraints)
    [gone] = replicas("old", "a", topologySpreadConstraints=[spread({"app": "old"})])
    cluster = Rebalanced(node("a"), node("b"), gone, *pods)
    before = cluster.moves()
    gone["metadata"] |= {"ownerReferences": []}
    gone["spec"]["tolerations"] = [{"operator": "Exists"}]
    assert cluster.apply(gone).delete(gone).moves() == before != []
    assert not cluster.profile.plugins["PodTopologySpread"].placed_rules.selecting(parsed(gone))
