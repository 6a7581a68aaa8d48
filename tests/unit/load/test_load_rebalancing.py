"""Moves off nodes that stay hot. Nodes have 10 cores, and the threshold is 8."""

from collections import Counter
from random import Random

import pytest

from tests.support.load import NAME, load_aware, read
from tests.support.manifests import node
from tests.support.rebalancing import Rebalanced, replicas

NODES = [node(name, cpu=10) for name in "abc"]


def engine_with(*pods, reasons="load", nodes=NODES, hot_for="1m"):
    options = {"reasons": reasons} if reasons else {}
    profile = load_aware(hotFor=hot_for)
    return Rebalanced(*nodes, *pods, profile=profile, holding=True, options=options)


PLANS = {
    "just enough pods move": ({"a": 9, "b": 2, "c": 5}, [2, 2, 2], [("web-0", "b")]),
    "each warms its destination": (
        {"a": 13, "b": 3, "c": 3.5},
        [3, 3, 3],
        [("web-0", "b"), ("web-1", "c")],
    ),
    "its use would not fit coolly": ({"a": 9, "b": 5, "c": 5}, [2.5, 2.5, 2.5], []),
    "an idle replica stays": ({"a": 9, "b": 2, "c": 5}, [0.1, 0.1, 4], [("web-2", "b")]),
    "its use is not measured": ({"a": 9, "b": 2, "c": 2}, [], []),
    "the destination has no reading": ({"a": 9}, [2, 2, 2], []),
    "no node is hot": ({"a": 7.9, "b": 0, "c": 0}, [2, 2, 2], []),
}


@pytest.mark.parametrize(("nodes", "use", "moves"), PLANS.values(), ids=PLANS)
def test_plans(nodes, use, moves):
    engine = engine_with(*replicas("web", "aaa", cpu="100m"), hot_for="0s")
    read(engine, nodes, {f"web-{i}": cores for i, cores in enumerate(use)})
    assert [(move.pod.name, move.destination) for move in engine.plan().moves] == moves


def test_a_spike_moves_nothing():
    engine, moved = engine_with(*replicas("web", "aa")), []
    for cores in (1, 9, 9, 7, 9, 9, 9, 9, 9):
        engine.now += 15
        moved.append(bool(read(engine, {"a": cores, "b": 0}, {"web-0": 2, "web-1": 2}).moves()))
    assert moved == [False] * 8 + [True]


def test_two_spikes_with_an_outage_between_move_nothing():
    engine, use = engine_with(*replicas("web", "aa")), {"web-0": 2, "web-1": 2}
    for nodes in ({"a": 9, "b": 0}, {}, {"a": 9, "b": 0}):
        assert read(engine, nodes, use).moves() == []
        engine.now += 70


def test_a_profile_that_packs_still_moves_a_pod_off_a_hot_node():
    profile = load_aware(hotFor="0s") | {"plugins": {"filter": {"enabled": [{"name": NAME}]}}}
    pods = replicas("web", "aaa", cpu=1)
    engine = Rebalanced(*NODES[:2], *pods, profile=profile, preset="binpack", holding=True)
    read(engine, {"a": 9.5, "b": 1}, {f"web-{i}": 3 for i in range(3)})
    assert engine.moves() == [("a", "b", "load")]


def test_a_reading_that_lags_behind_a_move_causes_no_second_one():
    use = {f"web-{i}": 2 for i in range(4)}
    engine = read(engine_with(*replicas("web", "aaaa")), {"a": 9, "b": 0}, use)
    engine.now += 60
    [move] = read(engine, {"a": 9, "b": 0}, use).plan().moves
    engine.play(move)
    assert engine.moves() == []
    assert read(engine, {"a": 9, "b": 0}, use).moves() == []


def test_no_other_reason_overheats_a_node():
    engine = engine_with(*replicas("web", "aa"), reasons="bunched", nodes=NODES[:2])
    use = {"web-0": 3, "web-1": 3}
    assert read(engine, {"a": 10, "b": 4.9}, use).moves() == []
    assert read(engine, {"a": 10, "b": 4}, use).moves() == [("a", "b", "bunched")]


@pytest.mark.parametrize("seed", range(15))
def test_passes_converge_and_never_heat_a_node(seed):
    random = Random(seed)
    pods = [
        each
        for app in range(5)
        for each in replicas(
            f"app{app}", random.choices("aabc", k=3), cpu=f"{random.randint(1, 9)}00m"
        )
    ]
    use = {each["metadata"]["name"]: random.uniform(0.1, 2.2) for each in pods}
    engine, excess = engine_with(*pods, reasons=None), []
    for _ in range(12):
        cores = Counter(dict.fromkeys("abc", 0))
        for name, each in engine.pods.items():
            cores[each["spec"]["nodeName"]] += use[name.rstrip("x")]
        excess.append(round(sum(max(each - 8, 0) for each in cores.values()), 6))
        for _ in range(2):
            engine.now += 61
            read(engine, cores, {name: use[name.rstrip("x")] for name in engine.pods})
        if not (moves := engine.plan().moves):
            break
        engine.carry_out(moves[0])
    assert (moves, excess) == ([], sorted(excess, reverse=True))
