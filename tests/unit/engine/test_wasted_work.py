"""What a search or a change costs, counted in trials and attempts."""

from random import Random

import pytest

from berth import Plugin
from berth.framework.verdicts import Rejection
from tests.support.engine import Harness
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.preemption import low
from tests.support.quotas import quota, team_pod

HOST, ZONE = "kubernetes.io/hostname", "zone"
WORKER = {"role": "worker"}
NAMES = [f"n{number}" for number in range(20)]


def rule(kind, key=HOST, labels=WORKER):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def attempts(harness):
    return sum(entry.attempts for entry in harness.scheduler.pending)


def nodes_tried(*manifests):
    """The harness, and the nodes that were filtered by themselves."""
    tried = set()

    class Witness(Plugin):
        def filter(self, pod, nodes):
            tried.update(each.name for each in nodes if len(nodes) == 1)
            return ()

    harness = Harness(*manifests, plugins=[Witness])
    harness.run()
    return harness, tried


CLASHES = {
    "a port": ({"host_port": 80}, {"host_port": 80}),
    "its own anti-affinity": ({"labels": WORKER}, {"affinity": rule("podAntiAffinity")}),
    "another's anti-affinity": ({"affinity": rule("podAntiAffinity")}, {"labels": WORKER}),
}


@pytest.mark.parametrize(("holder", "seeker"), CLASHES.values(), ids=CLASHES)
@pytest.mark.parametrize(("priority", "victims"), [(0, 1), (99, 0)], ids=["evictable", "lasting"])
def test_only_the_winning_node_gets_a_trial(holder, seeker, priority, victims):
    holders = [low(f"holder-{n}", n, 1, priority, **holder) for n in NAMES]
    others = [low(f"other-{n}", n, 1, -1) for n in NAMES]
    harness, tried = nodes_tried(
        *map(node, NAMES), *holders, *others, pod("p", priority=9, **seeker)
    )
    assert harness.evicted() == [f"holder-{name}" for name in tried]
    assert len(tried) == victims


def test_no_node_gets_a_trial_if_its_zone_is_blocked_from_another():
    nodes = [node(name, labels={ZONE: "x"}) for name in NAMES]
    holders = [low(f"holder-{name}", name, 1, labels=WORKER) for name in NAMES]
    seeker = pod("p", priority=9, affinity=rule("podAntiAffinity", ZONE))
    harness, tried = nodes_tried(*nodes, *holders, seeker)
    assert (tried, harness.evicted()) == (set(), [])


def test_no_node_gets_a_trial_if_it_has_too_little_of_a_team_that_is_at_its_max():
    running = [team_pod(f"a-{name}", on=name) for name in NAMES]
    harness = Harness(*map(node, NAMES), quota("a", max=20), *running, team_pod("a", 2, priority=9))
    before = harness.cluster.table.changes
    harness.run()
    assert (harness.cluster.table.changes, harness.evicted()) == (before, [])


@pytest.mark.parametrize("seed", range(60))
def test_blockers_give_the_victims_that_trials_do(seed, monkeypatch):
    def decided():
        dice, pods = Random(seed), []
        nodes = [node(name, labels={ZONE: dice.choice("xyz")}) for name in "abcd"]
        for number in range(10):
            fields = dice.choice([{}, *(holder for holder, _ in CLASHES.values())])
            priority, home = dice.choice([0, 1, 2, 99]), dice.choice("abcd")
            pods.append(low(f"p{number}", home, 1, priority, number + 1, **fields))
        apart = rule("podAntiAffinity", dice.choice([HOST, ZONE]))
        fields = {"host_port": dice.choice([80, 81]), "labels": WORKER, "affinity": apart}
        harness = Harness(*nodes, *pods, pod("p", cpu=dice.randint(1, 4), priority=9, **fields))
        return harness.binds(), sorted(harness.evicted())

    with_blockers = decided()
    monkeypatch.setattr(Rejection, "blockers", property(lambda _: None, lambda *_: None))
    assert decided() == with_blockers


def test_alike_pods_share_a_search_that_failed():
    harness = Harness(node("a"), low("big", "a", 3, 99), low("small", "a", 1))
    harness.apply(*(pod(f"p{number}", cpu=2, priority=9) for number in range(12))).run()
    assert harness.profile.remedies_sought == 1
    assert len({harness.why_pending(f"p{number}") for number in range(12)}) == 1


def test_one_freed_slot_costs_one_attempt_however_unlike_the_backlog():
    backlog = [pod(f"p{number}", cpu=4, memory=f"{number + 1}Ki") for number in range(300)]
    harness = Harness(node("a"), low("full", "a", 4), *backlog)
    harness.run()
    assert harness.delete(pod("full")).binds() == {"p0": "a"}
    assert attempts(harness) == 301


def spread(key):
    return [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}]


WAITING_FOR_A_LABEL = {
    "pod affinity": [pod("p-0", labels=WORKER, affinity=rule("podAffinity", "rack"))],
    "a spread rule": [pod("p-0", topologySpreadConstraints=spread("rack"))],
    "a selector": [pod("p-0", nodeSelector={"rack": "1"})],
    "a gang's selector": gang("p", 2, nodeSelector={"rack": "1"}),
    "a gang's domain": gang("p", 2, annotations={"berth.scheduler/topology-key": "rack"}),
}


@pytest.mark.parametrize("pods", WAITING_FOR_A_LABEL.values(), ids=WAITING_FOR_A_LABEL)
def test_only_a_label_that_a_pod_reads_wakes_it(pods):
    harness = Harness(node("a"), *pods)
    harness.run()
    before = attempts(harness)
    harness.apply(node("a", labels={"colour": "green"})).run()
    assert attempts(harness) == before
    assert len(harness.apply(node("a", labels={"rack": "1"})).binds()) == len(pods)


def test_a_slow_plan_that_works_delays_neither_its_gang_nor_another():
    class Slow(Plugin):
        def pre_filter(self, pod):
            harness.now += 1 * (pod.priority == 9)

    cluster = [node("a"), node("b"), low("x", "a", 4), low("y", "b", 4, 99)]
    harness = Harness(*cluster, *gang("g", 2, cpu=2, priority=9), *gang("h", 2), plugins=[Slow])
    harness.run()
    assert len(harness.delete(pod("x"), pod("y")).binds()) == 4
