"""Random clusters, with each plan played out by the real engine."""

from collections import Counter
from contextlib import nullcontext
from random import Random

import pytest

from berth.planning.rebalance.evaluator import Move
from berth.planning.rebalance.policy import Reason
from berth.planning.rebalance.protections import Protections
from tests.support.manifests import node
from tests.support.rebalancing import Rebalanced, replicas
from tests.support.rules import HOST, ZONE, apart, spread, term

REASONS = [reason for reason in Reason if reason != Reason.LOAD]

CLUSTERS = 25
MOST_PASSES = 12


def random_rules(random, app):
    labels = random.choice([{"app": app}, {"app": app}, {"tier": "x"}])
    key = random.choice([HOST, ZONE])
    return random.choice(
        [
            {},
            {},
            {"nodeSelector": {ZONE: "a"}},
            {"tolerations": [{"operator": "Exists"}]},
            {"affinity": apart(term(labels, key))},
            {"topologySpreadConstraints": [spread(labels, key, maxSkew=random.choice([1, 2]))]},
            {"topologySpreadConstraints": [spread(labels, key, required=False)]},
        ]
    )


def random_cluster(random):
    """Pods sit wherever there is room, whatever their rules say."""
    free = {f"n{number}": random.choice([4, 8, 16]) for number in range(random.randint(3, 7))}
    objects = [
        node(
            name,
            cpu=cpu,
            labels={ZONE: random.choice("abc")},
            taints=["k:NoSchedule"] * (random.random() < 0.15),
        )
        for name, cpu in free.items()
    ]
    for app in "pqrst":
        cpu, homes = random.choice([1, 1, 2]), []
        for name in random.choices(random.sample(list(free), 3), k=random.randint(2, 5)):
            if free[name] >= cpu:
                free[name] -= cpu
                homes.append(name)
        labels = {"tier": random.choice("xy")}
        objects += replicas(app, homes, cpu=cpu, labels=labels, **random_rules(random, app))
    return objects


def broken_rules(cluster, objects):
    """By workload, how badly its required rules are broken. It shares no code with the planner."""
    nodes = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
    pods, broken = list(cluster.pods.values()), Counter()

    def domain(pod, key):
        return nodes[pod["spec"]["nodeName"]]["metadata"]["labels"][key]

    def selected(rule):
        wanted = rule["labelSelector"]["matchLabels"].items()
        return [each for each in pods if wanted <= each["metadata"]["labels"].items()]

    for pod in pods:
        spec, app = pod["spec"], pod["metadata"]["labels"]["app"]
        broken[app, "zone"] += "nodeSelector" in spec and domain(pod, ZONE) != "a"
        tainted = nodes[spec["nodeName"]]["spec"]["taints"]
        broken[app, "taint"] += bool(tainted) and "tolerations" not in spec
        for [rule] in spec.get("affinity", {}).get("podAntiAffinity", {}).values():
            key, others = rule["topologyKey"], [p for p in selected(rule) if p is not pod]
            broken[app, "apart"] += sum(domain(p, key) == domain(pod, key) for p in others)
        for rule in spec.get("topologySpreadConstraints", ()):
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                key = rule["topologyKey"]
                counts = Counter({each["metadata"]["labels"][key]: 0 for each in nodes.values()})
                counts.update(domain(each, key) for each in selected(rule))
                room = min(counts.values()) + rule["maxSkew"]
                broken[app, "skew"] = sum(max(count - room, 0) for count in counts.values())
    return broken


def play_pass(cluster, objects):
    """Return the reasons of the moves that were planned."""
    moves, evaluator, on_course = cluster.plan().moves, cluster.evaluator(), True
    for planned in moves:
        protections = Protections(cluster.scheduler, cluster.policy)
        move = evaluator.consider(planned.pod, planned.reason, protections, planned.destination)
        assert move == planned or not on_course
        if isinstance(move, Move):
            before = broken_rules(cluster, objects)
            hold = cluster.scheduler.holding_for_replacement(move.pod, move.destination)
            with hold if cluster.holding else nullcontext():
                landed = cluster.play(move)
            assert landed != move.source
            assert landed == move.destination or not cluster.holding
            assert not broken_rules(cluster, objects) - before
            on_course &= landed == planned.destination
    return [move.reason for move in moves]


@pytest.mark.parametrize("holding", [False, True], ids=["apply", "live"])
@pytest.mark.parametrize("preset", ["default", "binpack"])
def test_passes_converge_break_no_rule_and_leave_no_pod_pending(preset, holding):
    seen = set()
    for seed in range(CLUSTERS):
        random = Random(seed)
        objects = random_cluster(random)
        reasons = random.choice([REASONS, random.sample(REASONS, 3)])
        options = {"reasons": ",".join(reasons), "high-threshold": random.choice(["50", "70"])}
        cluster = Rebalanced(*objects, preset=preset, holding=holding, options=options, seed=seed)
        for _ in range(MOST_PASSES):
            if not (moved := play_pass(cluster, objects)):
                break
            seen.update(moved)
        assert cluster.moves() == [], f"seed {seed}"
        assert not cluster.evicted()
    assert seen == set(REASONS) - ({Reason.BUNCHED} if preset == "binpack" else set())
