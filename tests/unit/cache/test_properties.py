"""After any events, assumptions and trials, the cache equals one rebuilt from scratch."""

from random import Random

import msgspec
import pytest

from berth import Index, PodSelector
from berth.cache import selector_counts
from berth.cache.node_counts import NodeCounts
from berth.engine.instructions import Bind
from berth.model.kinds import NAMESPACES, PODS
from berth.model.node import NodeObject, parse_node
from berth.model.pod import ExtraRequests, Pod, PodClaim, TimeLimits
from berth.model.pod_object import Condition
from berth.model.requests import SCORING_COLUMNS
from berth.model.selectors import NodeAffinityRules, NodeSelector
from berth.planning.rebalance.evaluator import start_indexes
from tests.support.churn import NODE_NAMES, random_labels, random_namespace, random_node, random_pod
from tests.support.engine import Harness, identified, parsed
from tests.support.manifests import node, pod
from tests.support.rules import terminating

RESOURCES = ["pods", "cpu", "memory", "x.io/gpu", *SCORING_COLUMNS.values()]


def rebuilt(cluster):
    fresh = Harness()
    for item in cluster.objects(NAMESPACES).all():
        fresh.cluster.set_object(NAMESPACES, item)
    for each in cluster.nodes:
        fresh.cluster.set_node(each)
    for each in cluster.pods.values():
        fresh.cluster.place(each)
    for each, reason, owner in cluster.holds.by_uid.values():
        fresh.cluster.hold(each, each.node_name, reason, owner)
    return fresh


def contents(cluster):
    return dict(cluster.pods), dict(cluster.holds.by_uid), {n.name: n for n in cluster.nodes}


def derived(harness, probes):
    """Every column, and what every plugin makes of the indexes, by node name."""
    cluster, table = harness.cluster, harness.cluster.table

    def named(column):
        return {name: int(column[row]) for name, row in table.row_of.items()}

    columns = [
        named(column)
        for resource in RESOURCES
        for column in (
            table.allocatable(resource),
            table.requested(resource),
            table.held.column(resource, bool, table.length),
            table.placed.column(resource, bool, table.length),
        )
    ]
    scorers = [plugin.name for plugin in harness.profile.at["score"]] if cluster.nodes else []
    verdicts = [(harness.fitting(p), [harness.scores(p, s) for s in scorers]) for p in probes]
    return columns, verdicts


def meddle(cluster, random, depth=0):
    """Make random changes of every kind that a trial can undo."""
    for _ in range(random.randrange(6)):
        name, roll = random.choice(NODE_NAMES), random.random()
        made = parsed(random_pod(random, f"trial{random.getrandbits(64)}", priority=1))
        if roll < 0.3:
            cluster.place_on(made, name)
        elif roll < 0.5 and cluster.pods:
            cluster.remove(random.choice(list(cluster.pods)))
        elif roll < 0.6:
            cluster.hold(made, name)
        elif roll < 0.7 and cluster.holds:
            cluster.place(random.choice(list(cluster.holds.by_uid.values())).pod)
        elif roll < 0.8:
            cluster.remove_node(name)
        elif roll < 0.9:
            wire = msgspec.convert(identified(random_node(random)), NodeObject)
            cluster.set_node(parse_node(wire))
        elif depth < 2:
            with cluster.trial():
                meddle(cluster, random, depth + 1)


@pytest.mark.parametrize("seed", range(10))
def test_the_cache_equals_one_rebuilt_from_scratch(seed, monkeypatch):
    monkeypatch.setattr(selector_counts, "_TRACKED_SELECTORS", [3, 100][seed % 2])
    random, harness = Random(seed), Harness()
    probes = [random_pod(random, f"probe{i}") for i in range(8)]
    known, assumed = {}, []
    for step in range(120):
        roll, existing = random.random(), random.choice([*known.values(), None])
        if roll < 0.2:
            harness.apply(random.choice([random_node, random_node, random_namespace])(random))
        elif roll < 0.26:
            harness.delete(random.choice([random_node, random_namespace])(random))
        elif roll < 0.55 or existing is None:
            where = random.choice([{}, {}, {"nodeName": random.choice(NODE_NAMES)}])
            name = f"p{step}"
            known[name] = random_pod(random, name, priority=random.randrange(3), **where)
            harness.apply(known[name])
            assumed += [each for each in harness.run(1) if isinstance(each, Bind)]
        elif roll < 0.65:
            existing["metadata"]["labels"] = random_labels(random)
            harness.apply(random.choice([existing, terminating(existing)]))
        elif roll < 0.75:
            harness.delete(known.pop(existing["metadata"]["name"]))
        elif roll < 0.9 and assumed:
            bind = assumed.pop(random.randrange(len(assumed)))
            if bind.pod.name in known and random.random() < 0.7:
                elsewhere = random.choice(NODE_NAMES)
                known[bind.pod.name]["spec"]["nodeName"] = random.choice(
                    [bind.node_name, elsewhere]
                )
                harness.apply(known[bind.pod.name])
            harness.scheduler.bind_failed(bind.pod, "refused")
        else:
            before = contents(harness.cluster)
            with harness.cluster.trial():
                meddle(harness.cluster, random)
                assert derived(harness, probes[:2]) == derived(rebuilt(harness.cluster), probes[:2])
            assert contents(harness.cluster) == before
        if step % 20 == 19:
            assert derived(harness, probes) == derived(rebuilt(harness.cluster), probes)
        bound = {
            name: p["spec"]["nodeName"] for name, p in known.items() if "nodeName" in p["spec"]
        }
        placed = harness.cluster.pods.items()
        in_flight = harness.scheduler.placements.assumed
        assert {p.name: p.node_name for uid, p in placed if uid not in in_flight} == bound

    harness.delete(*known.values())
    for name in NODE_NAMES:
        harness.scheduler.handlers.remove_node(name)
    assert not harness.cluster.table.row_of
    assert not harness.scheduler.queue.entries


def other_pod(random, name):
    """A pod that has every field that an index might read, in one of several ways."""
    made = random_pod(random, name, priority=random.randrange(3), nodeName=random.choice("ab"))
    owner = {"kind": random.choice(["ReplicaSet", "DaemonSet"]), "name": "web", "controller": True}
    made["metadata"] |= {
        "ownerReferences": random.choice([[], [owner]]),
        "annotations": random.choice([{}, {"kubernetes.io/config.mirror": "x"}]),
        "creationTimestamp": f"2026-01-0{random.randint(1, 9)}T00:00:00Z",
    }
    made["metadata"]["labels"] |= random.choice([{}, {"scheduling.x-k8s.io/pod-group": "g"}])
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": random.choice("cd")}}
    made["spec"]["volumes"] = random.choice([[], [claim]])
    return msgspec.structs.replace(
        parsed(random.choice([made, terminating(made)])),
        name=random.choice("pq"),
        scheduler_name=random.choice("st"),
        may_preempt=random.random() < 0.5,
        gates=random.choice([(), ("gate",)]),
        images=(random.choice("ij"),),
        node_affinity=random.choice([Pod().node_affinity, NodeAffinityRules(NodeSelector())]),
        nominated_node=random.choice("ab"),
        phase=random.choice(["Pending", "Running"]),
        ready=random.random() < 0.5,
        started=random.random(),
        stuck=random.random() < 0.5,
        deletion_due=random.choice([None, 1.0]),
        disruption=random.choice(["", "berth: cause"]),
        unscheduled=random.choice([None, Condition()]),
        required_features=random.choice([(), ("feature",)]),
        ended=random.choice([None, 1.0]),
        extra=random.choice([None, ExtraRequests(basis=1)]),
        resource_claims=random.choice([(), (PodClaim("gpu", "claim"),)]),
        native_group=random.choice(["", "group"]),
        time_limits=TimeLimits(random.choice([None, 60])),
        unsupported=random.choice(["", "feature"]),
        unreadable=random.choice(["", "", "problem"]),
    )


def indexed(cluster, indexes):
    """What each index has under each key, by node name."""
    names = cluster.table.names
    return [
        {
            key: (
                {names[row]: n for row, n in zip(e.counts.rows, e.counts.counts, strict=True)},
                {each.uid: each for each in cluster.counts(index).members(key)},
            )
            for key, e in cluster.counts(index)._keys.items()
        }
        for index in indexes
    ]


@pytest.mark.parametrize("field", sorted(set(Pod.__struct_fields__) - {"uid"}))
def test_indexes_follow_a_change_to_any_field_of_a_placed_pod(field):
    random, harness = Random(field), Harness(node("a"), node("b"), preset="gpu")
    cluster, selector = harness.cluster, PodSelector.of({"app": "x"}, "default", terminating=False)
    start_indexes(harness.scheduler)
    cluster.counts(by_field := Index(lambda each: [repr(getattr(each, field))]))
    indexes = [index for index in cluster.indexes if PODS in index.kinds]
    for number in range(4):
        cluster.place(other_pod(random, f"p{number}"))
    values = set()
    for _ in range(30):
        old, value = random.choice([*cluster.pods.values()]), getattr(other_pod(random, "x"), field)
        cluster.place(msgspec.structs.replace(old, **{field: value}))
        fresh = rebuilt(cluster)
        assert indexed(cluster, indexes) == indexed(fresh.cluster, indexes)
        assert derived(harness, []) == derived(fresh, [])
        counted = (each.selected.count(selector, each.nodes) for each in (cluster, fresh.cluster))
        assert next(counted).tolist() == next(counted).tolist()
        values |= set(cluster.counts(by_field)._keys)
    assert len(values) > 1, "the field never changed, so other_pod must vary it"
    for uid in list(cluster.pods):
        cluster.remove(uid)
    assert indexed(cluster, indexes) == [{}] * len(indexes)
    assert not cluster.table.requested.columns


def test_a_resource_that_nothing_names_any_more_has_no_column():
    harness = Harness(node("a"))
    for number in range(20):
        amounts = {f"example.com/{number}": 1}
        passing = node("b", resources=amounts), pod("p", requests=amounts, nodeName="b")
        harness.apply(*passing).delete(*passing)
    table = harness.cluster.table
    assert {*table.allocatable.columns, *table.requested.columns} == {"cpu", "memory", "pods"}


@pytest.mark.parametrize("seed", range(5))
def test_node_counts_match_a_plain_list(seed):
    random, counts, plain = Random(seed), NodeCounts(), [0] * 8
    for _ in range(300):
        row, amount = random.randrange(8), random.choice([-1, 0, 1])
        counts.add(row, amount)
        plain[row] += amount
        assert counts.column(8).tolist() == plain == [counts[row] for row in range(8)]
        assert len(counts.rows) == sum(map(bool, plain))
