"""Who gets the reservation, where, and who may use its room meanwhile."""

import pytest

from berth.model import volcano
from tests.support.engine import Harness
from tests.support.explaining import explained
from tests.support.gangs import gang
from tests.support.manifests import created, manifest, node, pod, timestamp, with_metadata
from tests.support.preemption import STRICT, WEB, budget
from tests.support.queues import queue, queued_pod
from tests.support.rules import with_status

EVICTABLE = {volcano.PREEMPTABLE: "true"}
KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
KUEUE_QUEUE = {"kueue.x-k8s.io/queue-name": "main"}


def running(name, cpu, on, ends_at=None, **fields):
    """It started at 500, and a Harness begins at 1000."""
    made = queued_pod(name, cpu, on, activeDeadlineSeconds=ends_at and ends_at - 500, **fields)
    return with_status(made, startTime=timestamp(500))


def reserved(harness):
    return sorted(
        (hold.owner[8:], hold.pod.node_name) for hold in harness.cluster.holds.by_uid.values()
    )


def started(*manifests, **options):
    harness = Harness(queue("a"), queue("b"), *manifests, **options)
    harness.run()
    return harness


LARGE = {
    "pod": created(900, queued_pod("big", 4, queue="a")),
    "gang": created(900, *gang("big", 2, cpu=2, annotations={volcano.QUEUE_NAME: "a"})),
}
for_each_large_job = pytest.mark.parametrize("large", LARGE.values(), ids=LARGE)


def job(name, limit=None, labels=None, began=None):
    status = {"startTime": timestamp(began)} if began else {}
    spec = {"activeDeadlineSeconds": limit}
    return manifest("batch/v1", "Job", name, labels=labels, spec=spec, status=status)


def of_job(name, made):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}
    return with_metadata(made, ownerReferences=[owner | {"uid": f"Job/default/{name}"}])


@for_each_large_job
def test_the_reservation_is_on_the_node_that_limits_free_soonest(large):
    placed = [
        running("b-unknown", 3, "unknown"),
        running("b-late", 3, "late", 9000),
        running("b-soon", 2, "soon", 2000),
        running("b-sooner", 2, "soon", 1500),
    ]
    harness = started(node("unknown"), node("late"), node("soon"), *placed, *large)
    assert {name for _, name in reserved(harness)} == {"soon"}
    assert [each.room.free_at for each in harness.scheduler.reservations.holders] == [2030]


def test_a_large_pod_gets_its_reservation_when_it_has_waited_and_then_starts():
    placed = [running(f"b-{i}", 2, "n") for i in range(2)]
    harness = started(node("n"), *placed, queued_pod("a-big", 4))
    harness.run(59)
    assert reserved(harness) == []
    harness.run(1)
    assert harness.delete(placed[0]).apply(queued_pod("a-small")).binds() == {}
    assert "had room held for the waiting pod default/a-big" in harness.report("a-small").message
    assert harness.delete(placed[1]).binds() == {"a-big": "n"}
    assert reserved(harness) == []


def test_with_no_queue_only_a_gang_gets_a_reservation():
    harness = Harness(
        node("n"), pod("running", cpu=3, nodeName="n"), *created(900, pod("big", cpu=4))
    )
    assert harness.apply(pod("small", cpu=1)).binds() == {"small": "n"}
    harness.apply(*created(901, *gang("g", 2, cpu=2))).run()
    assert reserved(harness) == [("g", "n"), ("g", "n")]


def test_a_pod_that_only_a_service_keeps_out_leaves_the_reservation_to_the_next():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    service = with_metadata(running("b-web", 7, "large"), ownerReferences=[owner])
    waiting = [*created(800, queued_pod("a-hopeless", 8)), *created(900, queued_pod("a-big", 4))]
    harness = started(node("large", cpu=8), node("n"), service, running("b-0", 4, "n"), *waiting)
    assert reserved(harness) == [("a-big", "n")]


def test_the_reservation_passes_on_when_its_pod_is_deleted():
    waiting = [*created(800, queued_pod("a-first", 4)), *LARGE["gang"]]
    harness = started(node("n"), running("b-0", 3, "n"), *waiting)
    assert reserved(harness) == [("a-first", "n")]
    harness.delete(waiting[0]).run()
    assert reserved(harness) == [("big", "n"), ("big", "n")]


@for_each_large_job
def test_a_team_that_floods_does_not_get_the_reservation_even_as_its_pods_end(large):
    placed = [running(f"b-{i}", 1, "n") for i in range(4)]
    harness = started(
        node("n"), *placed, *created(800, *(queued_pod(f"b-flood{i}", 2) for i in range(9)))
    )
    assert reserved(harness) == [("b-flood0", "n")]
    harness.apply(*large).run()
    binds = [harness.delete(each).binds(20) for each in placed]
    assert binds == [{}, {}, {}, {each["metadata"]["name"]: "n" for each in large}]


SMALL = queued_pod("b-small")
CANDIDATES = {
    "no limit": ([SMALL], False),
    "its own limit": ([queued_pod("b-small", activeDeadlineSeconds=900)], True),
    "too long a limit": ([queued_pod("b-small", activeDeadlineSeconds=1001)], False),
    "too long a grace period": (
        [queued_pod("b-small", activeDeadlineSeconds=900, terminationGracePeriodSeconds=200)],
        False,
    ),
    "its Job's limit": ([job("j", 900), of_job("j", SMALL)], True),
    "its Job's limit, nearly spent": ([job("j", 1800, began=100), of_job("j", SMALL)], True),
    "too long a Job's limit": ([job("j", 1800), of_job("j", SMALL)], False),
    "Kueue's limit": (
        [job("j", labels=KUEUE_QUEUE | {KUEUE_LIMIT: "900"}), of_job("j", SMALL)],
        True,
    ),
    "Kueue's limit on the pod": (
        [queued_pod("b-small", labels=KUEUE_QUEUE | {KUEUE_LIMIT: "900"})],
        True,
    ),
    "Kueue's label, outside Kueue": ([queued_pod("b-small", labels={KUEUE_LIMIT: "900"})], False),
    "opted in": ([queued_pod("b-small", annotations=EVICTABLE)], True),
    "opted in, but older": (
        created(800, queued_pod("b-small", annotations=EVICTABLE, priority=-1)),
        False,
    ),
    "opted in, but not reclaimable": (
        [queue("b", reclaimable=False), queued_pod("b-small", annotations=EVICTABLE)],
        False,
    ),
    "opted in, but under a strict budget": (
        [budget(0), queued_pod("b-small", annotations=EVICTABLE, labels=WEB)],
        False,
    ),
    "a priority in another queue": ([queued_pod("b-small", priority=9)], False),
    "a gang with a limit": (gang("b-g", 2, activeDeadlineSeconds=900), True),
    "a gang with one member that has none": (
        [gang("b-g", 2, activeDeadlineSeconds=900)[0], gang("b-g", 2)[1]],
        False,
    ),
}


@for_each_large_job
@pytest.mark.parametrize(("candidate", "starts"), CANDIDATES.values(), ids=CANDIDATES)
def test_who_may_backfill(large, candidate, starts):
    harness = started(node("n"), running("a-0", 2, "n", 2000), *large, profile=STRICT)
    assert bool(harness.apply(*candidate).binds()) == starts


def test_no_limit_is_short_enough_while_the_start_is_unknown():
    unknown = running("a-unknown", 1, "n")
    harness = started(node("n"), running("a-0", 2, "n", 2000), unknown, *LARGE["pod"])
    assert harness.apply(queued_pod("b-small", activeDeadlineSeconds=1)).binds() == {}
    assert harness.delete(unknown).binds() == {"b-small": "n"}


def test_a_limit_that_is_set_later_wakes_the_pod():
    harness = started(
        node("n"), running("a-0", 2, "n", 2000), *LARGE["pod"], job("j"), of_job("j", SMALL)
    )
    assert harness.apply(job("j", 60)).binds() == {"b-small": "n"}


def test_backfill_prefers_room_that_is_not_reserved():
    harness = started(node("n"), node("other", cpu=1), running("a-0", 1, "n", 2000), *LARGE["pod"])
    assert harness.apply(queued_pod("b-small", annotations=EVICTABLE)).binds() == {
        "b-small": "other"
    }


@pytest.mark.parametrize("policy", ["PreemptLowerPriority", "Never"])
@pytest.mark.parametrize("restarts", [False, True])
@for_each_large_job
def test_evictable_backfill_goes_once_nothing_else_is_in_the_way(large, restarts, policy):
    large = [each | {"spec": each["spec"] | {"preemptionPolicy": policy}} for each in large]
    blocker, small = running("a-0", 3, "n"), queued_pod("b-small", annotations=EVICTABLE)
    harness = started(node("n"), blocker, *large)
    assert harness.apply(small).binds() == {"b-small": "n"}
    if restarts:
        harness = started(
            node("n"), blocker, *large, queued_pod("b-small", on="n", annotations=EVICTABLE)
        )
    harness.run(30)
    assert harness.evicted() == []
    harness.delete(blocker).run()
    assert harness.causes()["b-small"].startswith("Backfill ended for default/big")
    harness.apply(node("unrelated", cpu=0)).run(15)
    again = queued_pod("b-again", annotations=EVICTABLE)
    assert len(harness.delete(small).apply(again).binds()) == len(large)
    assert harness.evicted() == ["b-small"]


def test_a_pod_that_was_running_before_the_job_starved_is_no_backfill():
    harness = started(node("n"), running("b-0", 4, "n", annotations=EVICTABLE), *LARGE["pod"])
    harness.run(100)
    assert harness.evicted() == []


@for_each_large_job
def test_a_new_leader_reserves_before_any_pod_takes_the_room(large):
    harness = Harness(SMALL, node("n"), running("a-0", 2, "n"), *large, queue("a"), queue("b"))
    assert harness.binds() == {}


def test_explain_agrees_on_who_may_backfill():
    cluster = [queue("a"), queue("b"), node("n"), running("a-0", 2, "n", 10**10), *LARGE["pod"]]
    assert explained(queued_pod("b-small", activeDeadlineSeconds=60), *cluster)["node"] == "n"
    assert "held for the waiting pod default/big" in explained(SMALL, *cluster)["message"]


def test_a_pod_of_higher_priority_is_no_backfill():
    harness = started(node("n"), running("a-0", 3, "n"), *LARGE["pod"])
    assert harness.apply(queued_pod("a-high", annotations=EVICTABLE, priority=1)).binds()
    harness.delete(queued_pod("a-0")).run(100)
    assert harness.evicted() == []


def test_backfill_that_has_the_first_turn_goes_by_the_start_as_it_is_now():
    placed = [running("a-early", 1, "n", 9000), running("a-0", 3, "n", 2000)]
    harness = started(
        node("n"), *placed, *LARGE["pod"], queued_pod("b-small", activeDeadlineSeconds=5000)
    )
    assert harness.delete(placed[0]).binds(10) == {}


@for_each_large_job
def test_small_pods_within_what_their_queue_deserves_leave_its_reservation_alone(large):
    harness = started(node("n"), queue("a", deserved=4), running("a-0", 2, "n"), *large)
    assert harness.apply(queued_pod("a-small")).binds(10) == {}


def test_a_gang_gets_a_reservation_beside_an_idle_guarantee():
    placed = [running(f"b-{on}{i}", 1, on) for on in "mno" for i in range(3)]
    members = created(900, *gang("big", 2, cpu=4, annotations={volcano.QUEUE_NAME: "a"}))
    harness = started(*map(node, "mno"), queue("idle", guarantee=3), *placed, *members)
    assert len(reserved(harness)) == 2


def test_a_pod_that_only_a_hold_on_another_node_keeps_out_does_not_spin():
    queues = [queue("idle", guarantee=2), queue("c", deserved=1)]
    harness = started(node("n"), node("m", cpu=2), *queues, running("a-0", 1, "n"), *LARGE["pod"])
    harness.apply(queued_pod("c-0")).run()
    assert len(harness.instructions) < 10


def test_a_limit_that_nothing_enforces_does_not_keep_the_reservation_on_its_node():
    placed = [running("b-overdue", 4, "n", 600), running("b-0", 1, "m")]
    assert reserved(started(node("n"), node("m"), *placed, *LARGE["pod"])) == [("big", "m")]


def test_a_higher_priority_passes_a_reservation_whose_own_counts_only_in_its_queue():
    harness = started(
        node("n"), running("b-0", 3, "n"), *created(900, queued_pod("a-big", 4, priority=9))
    )
    assert harness.apply(pod("service", cpu=1, priority=5)).binds() == {"service": "n"}


def test_a_pod_that_had_the_reservation_itself_is_no_backfill_to_the_next():
    twins = created(900, *(queued_pod(f"a-{i}", 4, annotations=EVICTABLE) for i in range(2)))
    harness = started(node("n"), running("b-0", 4, "n"), *twins)
    assert list(harness.delete(queued_pod("b-0")).binds()) == ["a-0"]
    harness.run(400)
    assert harness.evicted() == []


def test_a_queue_that_is_back_within_what_it_deserves_takes_another_teams_idle_room():
    own, placed = queue("c", deserved=2), [running("c-0", 1, "small"), running("a-0", 1, "n")]
    cluster = [node("n"), node("small", cpu=1), queue("a", deserved=1), own, *placed]
    harness = started(*cluster, *LARGE["pod"], queued_pod("c-1", 2))
    assert harness.delete(placed[0]).binds(10) == {"c-1": "n"}
