"""Whose turn is next."""

from collections import Counter
from random import Random

import pytest

import berth
from berth.engine.queue.turns import Turns
from berth.model import volcano
from tests.support.engine import Harness, with_args
from tests.support.gangs import gang
from tests.support.manifests import created, manifest, node, pod
from tests.support.queues import queue, queued_pod
from tests.support.quotas import GPU, quota, team_pod

DAY = 86400


def backlog(name, count, **fields):
    return [queued_pod(f"{name}-{i}", **fields) for i in range(count)]


def by_queue(binds):
    return Counter(name.partition("-")[0] for name in binds)


SPLITS = {
    "equal weights": ([queue("a"), queue("b"), queue("c")], {"a": 4, "b": 4, "c": 4}),
    "unequal weights": (
        [queue("a", weight=3), queue("b", weight=2), queue("c")],
        {"a": 6, "b": 4, "c": 2},
    ),
    "level by level": (
        [queue("p"), queue("a", parent="p", weight=2), queue("b", parent="p"), queue("c")],
        {"a": 4, "b": 2, "c": 6},
    ),
    "what is deserved, and the rest by weight": (
        [queue("a", deserved=6), queue("b"), queue("c")],
        {"a": 8, "b": 2, "c": 2},
    ),
    "what a capability leaves over": (
        [queue("a", weight=9, capability=2), queue("b"), queue("c")],
        {"a": 2, "b": 5, "c": 5},
    ),
    "priority": ([queue("a"), queue("b"), queue("c", priority=1)], {"c": 12}),
    "priority, after what others deserve": (
        [queue("a", deserved=2), queue("b"), queue("c", priority=1)],
        {"a": 2, "c": 10},
    ),
}


@pytest.mark.parametrize("when", ["at start", "on a new node", "before their queues"])
@pytest.mark.parametrize(("queues", "expected"), SPLITS.values(), ids=SPLITS)
def test_contended_room_is_divided(queues, expected, when):
    pods, room = [*backlog("a", 12), *backlog("b", 12), *backlog("c", 12)], node("n", cpu=12)
    first, later = {
        "at start": ([*pods, *queues, room], []),
        "on a new node": ([node("full", cpu=0), *queues, *pods], [room]),
        "before their queues": ([*pods, room], queues),
    }[when]
    harness = Harness(*first)
    assert by_queue(harness.binds() | harness.apply(*later).binds()) == expected


def test_a_team_over_its_share_does_not_take_freed_room_by_asking_first():
    running = [team_pod(f"a{i}", on="n") for i in range(12)]
    harness = Harness(node("n", cpu=12), quota("a", min=5), quota("b", min=5), *running)
    harness.apply(*created(990, *(team_pod(f"a-more{i}") for i in range(5))))
    harness.apply(*created(992, *(team_pod(f"b{i}", preemptionPolicy="Never") for i in range(9))))
    harness.run()
    turns = [name[0] for each in running[:9] for name in harness.delete(each).binds()]
    assert "".join(turns[:5]) == "bbbbb"
    assert Counter(turns) == {"b": 6, "a": 3}


def test_gangs_take_turns_too():
    def job(name):
        return gang(name, 2, annotations={volcano.QUEUE_NAME: name[0]})

    jobs = [each for name in ("a-1", "a-2", "a-3", "b-1", "b-2") for each in job(name)]
    harness = Harness(node("n", cpu=8), queue("a"), queue("b"), *jobs)
    assert by_queue(harness.binds()) == {"a": 4, "b": 4}


def test_use_is_by_dominant_resource():
    room = node("n", cpu=20, resources={GPU: 4})
    running = [queued_pod("a-gpus", on="n", requests={GPU: 3}), queued_pod("b-cpus", 10, on="n")]
    harness = Harness(room, queue("a"), queue("b"), *running)
    assert harness.apply(queued_pod("a-next", 9), queued_pod("b-next", 9)).binds() == {
        "b-next": "n"
    }


@pytest.mark.parametrize(
    ("profile", "idle_days", "winner"),
    [
        (None, 0, "b"),
        (None, 1, "b"),
        (None, 4, "a"),
        (with_args("QueueFairShare", halfLife="1h"), 1, "a"),
    ],
)
def test_past_use_counts_and_decays(profile, idle_days, winner):
    """Queue a had all 8 CPUs for a day, and b holds 1 by the end."""
    past = queued_pod("a-past", 8, on="n")
    harness = Harness(node("n", cpu=8), queue("a"), queue("b"), past, profile=profile)
    harness.run(DAY)
    harness.delete(past).run(idle_days * DAY)
    harness.apply(queued_pod("b-now", 1, on="n"), queued_pod("a-next", 7), queued_pod("b-next", 7))
    assert list(harness.binds()) == [f"{winner}-next"]


def test_a_gangs_trials_count_as_no_use():
    harness = Harness(
        node("n"), queue("a"), *gang("g", 2, cpu=3, annotations={volcano.QUEUE_NAME: "a"})
    )
    harness.run(DAY)
    harness.run(DAY)
    plugin = harness.profile.plugins["QueueFairShare"]
    plugin.record_all()
    assert plugin.history.averages() == {}


def test_a_priority_orders_a_queues_own_pods_and_jumps_no_other_queue():
    running = queued_pod("a-running", 2, on="n", priority=50)
    waiting = [queued_pod("a-low", 1), queued_pod("a-high", 1, priority=9), queued_pod("b-low", 1)]
    harness = Harness(node("n"), queue("a"), queue("b"), running, *waiting)
    assert list(harness.binds()) == ["b-low", "a-high"]


def test_a_pod_of_the_default_queue_keeps_its_priority_against_all_queues():
    harness = Harness(node("n"), queue("a"), pod("running", cpu=3, nodeName="n"))
    harness.apply(queued_pod("a-batch"), pod("service", cpu=1, priority=5))
    assert list(harness.binds()) == ["service"]


def test_with_no_queue_pods_go_by_priority_and_age():
    pods = [team_pod("a0"), team_pod("a1"), team_pod("b0"), team_pod("b1", priority=1)]
    assert list(Harness(node("n", cpu=3), *pods).binds()) == ["b1", "a0", "a1"]


def test_a_namespace_names_the_queue_of_its_pods():
    team = manifest("v1", "Namespace", "b", annotations={volcano.QUEUE_NAME: "small"})
    harness = Harness(node("n"), queue("small", capability=1), team_pod("b0"), team_pod("b1"), team)
    assert list(harness.binds()) == ["b0"]
    assert list(harness.apply(manifest("v1", "Namespace", "b")).binds()) == ["b1"]


def test_one_freed_slot_costs_a_few_attempts_however_many_queues_wait():
    names = [f"q{i}" for i in range(50)]
    running = pod("running", cpu=4, nodeName="n")
    pods = [each for name in names for each in backlog(name, 3, cpu=4)]
    harness = Harness(node("n"), running, *map(queue, names), *pods)
    harness.run()
    before = sum(entry.attempts for entry in harness.scheduler.pending)
    assert len(harness.delete(running).binds()) == 1
    assert sum(entry.attempts for entry in harness.scheduler.pending) - before == 2


class FewestPodsFirst(berth.Plugin):
    running = berth.Index(lambda pod: pod.namespace)

    def queue_membership(self, pod):
        return berth.QueueMembership((pod.namespace,), pod.priority)

    def queue_rank(self, name):
        return (self.running.total(name),)


def test_a_users_policy_replaces_the_built_in_one():
    pods = [team_pod(f"{team}{i}") for team in "ab" for i in range(4)]
    harness = Harness(node("n"), quota("a", min=4), *pods, plugins=[FewestPodsFirst])
    assert list(harness.binds()) == ["a0", "b0", "a1", "b1"]


@pytest.mark.parametrize("hook", ["queue_rank", "reserving_queues", "queue_use_changed"])
def test_a_policy_that_raises_stops_no_pod(hook):
    faulty = type("Faulty", (FewestPodsFirst,), {hook: lambda *_: 1 / 0})
    harness = Harness(node("n"), team_pod("a0", 3), team_pod("b0", 3), plugins=[faulty])
    assert list(harness.binds() | harness.binds(100)) == ["a0"]
    assert list(harness.delete(team_pod("a0")).binds()) == ["b0"]


def test_a_wrong_membership_fails_only_that_pod():
    def membership(self, pod):
        return berth.QueueMembership("a" if pod.namespace == "a" else ("b",), 0)

    faulty = type("Faulty", (FewestPodsFirst,), {"queue_membership": membership})
    harness = Harness(node("n"), team_pod("a0"), team_pod("b0"), plugins=[faulty])
    assert list(harness.binds()) == ["b0"]
    assert "path must be a tuple of names" in harness.report("a0").message


@pytest.mark.parametrize("seed", range(20))
def test_turns_agree_with_sorting_every_path(seed):
    dice = Random(seed)
    paths = [(x, x + y) for x in "abc" for y in "xyz"] + [("d",), ("e",)]
    ranks = {name: (dice.random(),) for path in paths for name in path}
    turns, active = Turns(ranks.__getitem__), set()
    for _ in range(200):
        path = dice.choice(paths)
        key, action = (dice.randrange(2), *path), dice.choice(["add", "add", "discard", "use"])
        if action == "add":
            turns.add(key, 0.0)
            active.add(key)
        elif action == "discard":
            turns.discard(key)
            active.discard(key)
        else:
            ranks.update((name, (dice.random(),)) for name in path)
            turns.outdate(path)
        if active:
            assert turns.first() == min(active, key=lambda k: (-k[0], *map(ranks.get, k[1:])))


def test_a_queue_that_is_owed_gpus_does_not_go_first_for_cpus():
    queues = [queue("a", deserved={GPU: 4}), queue("b", priority=1)]
    harness = Harness(node("n", resources={GPU: 8}), *queues, *backlog("a", 4), *backlog("b", 4))
    assert by_queue(harness.binds()) == {"b": 4}


def test_past_use_of_a_resource_that_has_gone_counts_for_nothing():
    past = queued_pod("a-past", 0, on="gpu", requests={GPU: 1})
    harness = Harness(node("gpu", resources={GPU: 1}), node("n"), queue("a"), queue("b"), past)
    harness.run(60)
    harness.delete(past, node("gpu")).apply(*backlog("a", 4), *backlog("b", 4))
    assert by_queue(harness.binds()) == {"a": 2, "b": 2}
