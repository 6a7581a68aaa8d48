"""What queues take back from each other, and what they protect."""

import pytest

from berth.model import volcano
from berth.model.quotas import MIN_RUNTIME
from tests.support.engine import Harness
from tests.support.gangs import gang
from tests.support.manifests import created, node, pod, timestamp, with_metadata
from tests.support.queues import queue, queued_pod
from tests.support.quotas import quota, team_pod
from tests.support.rules import with_status


def running(name, count=4, on="n", **fields):
    return [queued_pod(f"{name}-{i}", on=on, **fields) for i in range(count)]


RECLAIMS = {
    "up to what it deserves": ([queue("a", deserved=2), queue("b")], 2),
    "a weight evicts nothing": ([queue("a", weight=99), queue("b")], 0),
    "a priority evicts nothing": ([queue("a", priority=9), queue("b")], 0),
    "a guarantee is deserved too": ([queue("a", guarantee=1), queue("b")], 1),
    "only what is borrowed": ([queue("a", deserved=4), queue("b", deserved=3)], 1),
    "not below a guarantee": ([queue("a", deserved=4), queue("b", guarantee=3)], 1),
    "not reclaimable": ([queue("a", deserved=4), queue("b", reclaimable=False)], 0),
    "for its parent": ([queue("p", deserved=3), queue("a", parent="p"), queue("b")], 3),
    "not from a sibling, for their parent": (
        [queue("p", deserved=9), queue("a", parent="p"), queue("b", parent="p")],
        0,
    ),
    "from a sibling": (
        [queue("p", deserved=4), queue("a", parent="p", deserved=2), queue("b", parent="p")],
        2,
    ),
    "not from under a parent within its own": (
        [queue("a", deserved=4), queue("p", deserved=3), queue("b", parent="p")],
        1,
    ),
    "not from under a parent that is not reclaimable": (
        [queue("a", deserved=4), queue("p", reclaimable=False), queue("b", parent="p")],
        0,
    ),
}


@pytest.mark.parametrize(("queues", "evictions"), RECLAIMS.values(), ids=RECLAIMS)
def test_reclaim(queues, evictions):
    harness = Harness(node("n"), *queues, *running("b", priority=9))
    harness.apply(*(queued_pod(f"a-{i}") for i in range(4))).run()
    victims = harness.evicted()
    assert len(victims) == evictions
    replacements = [queued_pod(f"{name}-again", priority=9) for name in victims]
    started = harness.delete(*map(queued_pod, victims)).apply(*replacements).binds(30)
    assert ([name[0] for name in started], harness.evicted()) == (["a"] * evictions, victims)


def test_the_victim_is_told_the_figures():
    harness = Harness(node("n"), queue("a", deserved=1), queue("b", deserved=2), *running("b"))
    harness.apply(queued_pod("a-0"), queued_pod("a-1")).run()
    assert [*harness.causes().values()] == [
        "Reclaimed for default/a-0: b used 4 cpu, deserved share 2"
    ]
    assert "a would use 2 cpu, 1 over its deserved share of 1." in harness.report("a-1").message


def test_a_sibling_that_fills_the_parents_capability_is_reclaimed_from():
    queues = [queue("p", capability=4), queue("a", parent="p", deserved=1), queue("b", parent="p")]
    harness = Harness(node("n", cpu=9), *queues, *running("b"), queued_pod("a-0"))
    harness.run()
    [victim] = harness.evicted()
    assert harness.delete(queued_pod(victim)).binds() == {"a-0": "n"}


def test_the_queue_of_higher_priority_is_reclaimed_from_last():
    queues = [queue("a", deserved=8), queue("b", priority=1), queue("c")]
    placed = [queued_pod("b-0", 4, on="n"), queued_pod("c-0", 4, on="m", priority=9)]
    harness = Harness(node("n"), node("m"), *queues, *placed)
    harness.apply(queued_pod("a-0", 4), queued_pod("a-1", 4)).run()
    assert harness.evicted() == ["c-0", "b-0"]


def test_a_gang_reclaims_only_if_its_whole_minimum_is_deserved():
    members = gang("g", 3, annotations={volcano.QUEUE_NAME: "a"})
    harness = Harness(node("n"), queue("a", deserved=2), queue("b"), *running("b"), *members)
    harness.run()
    assert harness.evicted() == []
    harness.apply(queue("a", deserved=3)).run()
    assert len(harness.evicted()) == 3


def test_a_reclaim_goes_ahead_once_the_other_queue_starts_to_borrow():
    queues = [queue("a", deserved=4), queue("b", deserved=4)]
    harness = Harness(node("n"), node("m", cpu=3), *queues, queued_pod("b-0", 4, on="n"))
    harness.apply(queued_pod("a-0", 4)).run()
    assert harness.evicted() == []
    harness.apply(queued_pod("b-1", 1)).run()
    assert harness.evicted() == ["b-0"]


def test_a_queue_reclaims_what_an_elastic_quota_borrows_and_no_more():
    placed = [team_pod(f"b{i}", on="n") for i in range(4)]
    harness = Harness(node("n"), queue("a", deserved=4), quota("b", min=3), *placed)
    harness.apply(queued_pod("a-0"), queued_pod("a-1")).run()
    assert len(harness.evicted()) == 1


def test_another_schedulers_pod_that_names_no_queue_is_not_reclaimed():
    other = pod("other", cpu=4, nodeName="n", schedulerName="default-scheduler")
    harness = Harness(node("n"), queue("a", deserved=4), other, queued_pod("a-0"))
    harness.run()
    assert harness.evicted() == []


SHIELD = {MIN_RUNTIME: "10m"}
SHIELDED = {
    "its queue": ([queue("a", deserved=4), queue("b", annotations=SHIELD)], queued_pod),
    "the root": (
        [queue("a", deserved=4), queue("b"), queue("root", annotations=SHIELD)],
        queued_pod,
    ),
    "its quota": (
        [quota("a", min=4), with_metadata(quota("b", min=0), annotations=SHIELD)],
        team_pod,
    ),
}


@pytest.mark.parametrize(("limits", "make"), SHIELDED.values(), ids=SHIELDED)
def test_a_minimum_run_time_shields_a_pod_until_it_is_over(limits, make):
    young = with_status(make("b-0", 4, on="n"), startTime=timestamp(500))
    harness = Harness(node("n"), *limits, young, make("a-0"))
    harness.run()
    assert "minimum run time" in harness.report("a-0").message
    harness.run(99)
    assert harness.evicted() == []
    harness.run(2)
    assert harness.evicted() == ["b-0"]


BY_PRIORITY = {
    "within its queue": ("a", queued_pod("a-low", 4, on="n"), True),
    "not another queue's": ("a", queued_pod("b-low", 4, on="n"), False),
    "not the default queue's": ("a", pod("low", cpu=4, nodeName="n"), False),
    "another queue's below zero": ("a", queued_pod("b-low", 4, on="n", priority=-1), True),
    "the default queue, from a borrower": ("default", queued_pod("b-low", 4, on="n"), True),
    "the default queue, not what is deserved": ("default", queued_pod("c-low", 4, on="n"), False),
}


@pytest.mark.parametrize(("name", "victim", "evicts"), BY_PRIORITY.values(), ids=BY_PRIORITY)
def test_preemption_by_priority(name, victim, evicts):
    harness = Harness(node("n"), queue("a"), queue("b"), queue("c", deserved=4), victim)
    harness.apply(queued_pod("urgent", 4, queue=name, priority=9)).run()
    assert bool(harness.evicted()) == evicts


def test_a_priority_takes_no_room_that_another_queues_pod_has_made():
    harness = Harness(node("n"), queue("a"), queue("b"), queued_pod("b-low", 4, on="n"))
    harness.apply(queued_pod("b-middle", 4, priority=5), queued_pod("a-high", 4, priority=9)).run()
    assert harness.delete(queued_pod("b-low")).binds() == {"b-middle": "n"}


@pytest.mark.parametrize("queues", [[], [queue("default"), queue("a", deserved=4)]])
@pytest.mark.parametrize("where", ["annotations", "labels"])
def test_a_pod_that_is_not_preemptable_stays_until_its_mark_goes(where, queues):
    victim = pod("victim", cpu=4, nodeName="n")
    marked = with_metadata(victim, **{where: {volcano.PREEMPTABLE: "False"}})
    urgent = queued_pod("a-0") if queues else pod("urgent", cpu=1, priority=9)
    harness = Harness(node("n"), *queues, marked, urgent)
    harness.run()
    assert harness.evicted() == []
    harness.apply(victim).run()
    assert harness.evicted() == ["victim"]


def test_a_file_that_turned_evictions_off_still_evicts_nothing():
    disabled = [{"name": "DefaultPreemption"}, {"name": "CapacityScheduling"}]
    profile = {"plugins": {"postFilter": {"disabled": disabled}}}
    harness = Harness(node("n"), queue("a", deserved=4), queue("b"), *running("b"), profile=profile)
    harness.apply(queued_pod("a-0")).run()
    assert harness.evicted() == []


def test_a_pod_behind_its_teams_reservation_does_not_reclaim_its_quota():
    own = queue("a", deserved=4, capability=4)
    placed = [queued_pod("b-0", 4, on="n"), queued_pod("b-1", 1, on="m")]
    harness = Harness(node("n"), node("m", cpu=2), own, queue("b", reclaimable=False), *placed)
    harness.apply(*created(900, queued_pod("a-big", 4))).run()
    assert harness.apply(queued_pod("a-small")).binds() == {}


def test_a_fault_in_a_queue_gets_none_of_its_pods_evicted():
    faulty = queue("b", annotations={MIN_RUNTIME: "30 minutes"})
    harness = Harness(node("n"), queue("a", deserved=4), faulty, *running("b"), queued_pod("a-0"))
    harness.run()
    assert harness.evicted() == []


def test_a_higher_priority_does_not_retake_the_slack_that_a_reclaim_made_beside_a_guarantee():
    queues = [queue("idle", guarantee=2), queue("a", deserved=2)]
    victim = pod("victim", cpu=2, priority=5, nodeName="n")
    harness = Harness(node("n"), *queues, victim, queued_pod("a-0", 2))
    harness.run()
    assert list(harness.delete(victim).apply(pod("again", cpu=2, priority=5)).binds()) == ["a-0"]


def test_a_mark_does_not_defeat_an_elastic_quotas_min():
    marked = team_pod("b0", 4, on="n", annotations={volcano.PREEMPTABLE: "false"})
    harness = Harness(node("n"), quota("a", min=4), quota("b", min=0), marked, team_pod("a0"))
    harness.run()
    assert harness.evicted() == ["b0"]
