"""The storage indexes, after any history, against plain loops and against a fresh start."""

from random import Random

import pytest

from berth.model.kinds import VOLUMES
from berth.model.storage import covers
from berth.plugins.volumes.attached import ATTACHED, CEILINGS
from berth.plugins.volumes.available import AvailableStorage
from berth.plugins.volumes.claims import claims_of
from berth.plugins.volumes.matching import VolumeMatches
from tests.support import storage
from tests.support.engine import Harness, parsed
from tests.support.manifests import node
from tests.support.storage import DRIVER, HOSTNAME, ZONE, affinity, claim, pod_using

NODES, ZONES = "abcde", "123"
WANTS = [
    claim("x", "100"),
    claim("y", "200", selector={"matchLabels": {"speed": "fast"}}),
    claim("z", "300"),
]
PROBE = pod_using("probe", "x", "y", "z")


def any_object(random):
    pick, number = random.choice, random.randrange(14)
    where = pick(
        (
            affinity(HOSTNAME, *random.sample(NODES, 2)),
            affinity(ZONE, pick(ZONES), operator=pick(("In", "NotIn"))),
            {},
        )
    )
    size, labels = str(random.randrange(60) * 14 + number), {"speed": pick(("fast", "slow"))}
    volume = storage.volume(f"v{number}", size, nodeAffinity=where, labels=labels)
    return pick(
        (
            *[volume] * 4,
            storage.volume(f"v{number}", promised_to="c0"),
            node(pick(NODES), labels={ZONE: pick(ZONES)}),
            claim(f"c{number % 4}", bound_to=pick((None, f"v{number}"))),
            pod_using(f"r{number}", f"c{number % 4}", f"c{number % 3}", nodeName=pick(NODES)),
            storage.attachment(f"v{number % 3}", pick(NODES)),
            storage.csi_node(pick(NODES), {DRIVER: random.randrange(2, 7)}),
            storage.storage_class(),
        )
    )


def smallest_volumes(context, labels):
    """The rule, one node at a time."""
    free = [v for v in context.objects(VOLUMES) if v.is_free and covers(v.topology, labels)]
    for wanted in claims_of(context, parsed(PROBE)):
        fast_only = wanted.spec.selector is not None
        suitable = [
            each
            for each in free
            if each.size >= wanted.size
            and (each.metadata.labels["speed"] == "fast" or not fast_only)
        ]
        best = min(suitable, key=lambda each: each.size, default=None)
        free = [each for each in free if each is not best]
        yield best


@pytest.mark.parametrize("seed", range(10))
def test_any_history(seed):
    random, harness, alive = Random(seed), Harness(*WANTS), {}
    cluster, context = harness.cluster, harness.profile.plugins["VolumeBinding"].context
    for step in range(300):
        item = any_object(random)
        key = item["kind"], item["metadata"]["name"]
        if random.random() < 0.2:
            harness.delete(alive.pop(key, item))
        else:
            harness.apply(item)
            alive[key] = item
        plan = VolumeMatches(context, claims_of(context, parsed(PROBE)))
        for at, each in enumerate(cluster.nodes):
            chosen = [plan.volume_for(wanted, at) for wanted in plan.unbound]
            assert chosen == list(smallest_volumes(context, each.labels))
        if step % 10 == 0:
            fresh = Harness(*WANTS, *random.sample(list(alive.values()), len(alive)))
            assert harness.fitting(PROBE) == fresh.fitting(PROBE)

    harness.delete(*alive.values())
    available = context.shared(AvailableStorage)
    assert not available._topologies.pairs().size
    for state in (available, cluster.counts(ATTACHED), cluster.counts(CEILINGS)):
        assert not [name for name, kept in vars(state).items() if isinstance(kept, dict) and kept]
