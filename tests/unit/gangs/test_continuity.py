"""No member is lost or forgotten, and order and holds outlast a restart."""

import pytest

from berth.engine.instructions import Bind
from tests.support.engine import Harness
from tests.support.forecasts import told
from tests.support.gangs import gang, in_phase, member, pod_group
from tests.support.manifests import created, node, pod, with_metadata


def unlike(*cpus, min_member, **fields):
    return [
        created(900 + n, member(f"m{n}", "g", min_member=min_member, cpu=cpu, **fields))[0]
        for n, cpu in enumerate(cpus)
    ]


@pytest.mark.parametrize(
    "filler", [[], [pod("low", cpu=4, nodeName="a")]], ids=["free", "evicting"]
)
def test_a_member_that_is_left_out_waits_and_then_binds(filler):
    harness = Harness(node("a"), *filler, *unlike(8, 1, 1, min_member=2, priority=1))
    assert harness.binds() | harness.delete(*filler).binds() == {"m1": "a", "m2": "a"}
    report = harness.report("m0")
    assert (report.reason, report.nominated_node) == ("Unschedulable", "")
    assert harness.apply(node("large", cpu=64)).binds() == {"m0": "large"}


def test_older_members_are_preferred():
    harness = Harness(node("a", cpu=6), *reversed(unlike(1, 2, 2, 2, min_member=3)))
    assert harness.binds().keys() == {"m0", "m1", "m2"}


def test_members_of_higher_priority_are_preferred_to_older_ones():
    members = unlike(2, 2, 2, 1, min_member=3)
    members[3]["spec"]["priority"] = 1
    assert Harness(node("a", cpu=6), *members).binds().keys() == {"m0", "m1", "m3"}


RUNNING = gang("g", 3, on="aaa")
AGAIN = [member(f"again-{n}", "g", min_member=3, cpu=1) for n in range(3)]


def after_one_has_finished():
    harness = Harness(node("a"), *RUNNING)
    harness.run()
    harness.apply(in_phase(RUNNING[0], "Succeeded")).delete(RUNNING[0]).run()
    return harness


def test_a_member_that_succeeded_counts_after_it_is_deleted():
    harness = after_one_has_finished().apply(in_phase(RUNNING[1], "Failed"), AGAIN[0])
    assert harness.binds() == {"again-0": "a"}


def test_a_member_that_succeeded_counts_after_a_restart():
    assert Harness(node("a"), RUNNING[2], AGAIN[0]).binds() == {"again-0": "a"}


def test_a_gang_that_restarts_whole_is_still_all_or_nothing():
    harness = after_one_has_finished().apply(AGAIN[0]).delete(*RUNNING[1:]).apply(AGAIN[1])
    assert harness.binds(600) == {}
    assert len(harness.apply(AGAIN[2]).binds()) == 3


def test_a_member_that_succeeded_counts_after_a_restart_beside_the_one_that_failed():
    failed = in_phase(RUNNING[1], "Failed")
    assert Harness(node("a"), failed, RUNNING[2], AGAIN[0]).binds() == {"again-0": "a"}


def test_a_member_that_succeeded_before_a_restart_counts_when_another_is_preempted():
    harness = Harness(node("a", cpu=2), *RUNNING[1:], pod("urgent", cpu=1, priority=1))
    harness.run()
    harness.delete(*map(pod, harness.evicted())).run()
    assert harness.apply(node("b"), AGAIN[0]).binds() == {"again-0": "b"}


@pytest.mark.parametrize("restarted", [False, True])
def test_failed_members_never_count(restarted):
    harness = Harness(node("a"), RUNNING[0], *([] if restarted else RUNNING[1:]))
    if not restarted:
        harness.run()
    harness.apply(*(in_phase(each, "Failed") for each in RUNNING[1:]), AGAIN[0])
    assert harness.binds() | harness.binds(600) | harness.binds(600) == {}
    assert len(harness.apply(AGAIN[1]).binds()) == 2


def test_a_minimum_that_is_raised_must_be_met():
    harness = Harness(node("a"), pod_group("g", minMember=2), *RUNNING[:2])
    harness.run()
    harness.apply(pod_group("g", minMember=4), AGAIN[0])
    assert harness.binds() | harness.binds(600) == {}


def test_a_pod_that_takes_a_finished_members_place_uses_it_up():
    harness = after_one_has_finished()
    assert list(harness.apply(AGAIN[0]).binds()) == ["again-0"]
    harness.apply(*(in_phase(each, "Failed") for each in (AGAIN[0], *RUNNING[1:])), *AGAIN[1:])
    assert harness.binds() == {}


def assumed_pair():
    harness = Harness(node("a"), *gang("g", 2))
    return harness.scheduler, *(each.pod for each in harness.run() if isinstance(each, Bind))


def test_no_member_may_bind_until_all_are_through_pre_bind():
    scheduler, first, second = assumed_pair()
    answers = [scheduler.may_bind(each) for each in (first, first, second, first)]
    assert answers == [None, None, True, True]


def test_a_failure_in_pre_bind_turns_the_other_members_back():
    scheduler, first, second = assumed_pair()
    assert scheduler.may_bind(first) is None
    scheduler.bind_failed(second, "no volume")
    assert scheduler.may_bind(first) is False
    assert not scheduler.cluster.pods


ORDERS = {
    "by creation": [created(900 + n, pod(name, cpu=4))[0] for n, name in enumerate("mza")],
    "in one second": [
        with_metadata(*created(900, pod(name, cpu=4)), resourceVersion=str(9 + n))
        for n, name in enumerate("mza")
    ],
    "in one second, and told their positions": [
        told(*created(900, pod("m", cpu=4)), position=1, version=12),
        told(*created(900, pod("z", cpu=4)), position=2, version=11),
        with_metadata(*created(900, pod("a", cpu=4)), resourceVersion="10"),
    ],
    "gangs": [created(990 + n, *gang(name, 1, cpu=4))[0] for n, name in enumerate("mza")],
}


@pytest.mark.parametrize("waiting", ORDERS.values(), ids=ORDERS)
def test_order_outlasts_a_restart(waiting):
    last = pod("full", cpu=4, nodeName="n")
    harness = Harness(node("n"), last, *sorted(waiting, key=lambda each: each["metadata"]["name"]))
    harness.run()
    for expected in waiting:
        assert list(harness.delete(last).binds(1)) == [expected["metadata"]["name"]]
        last = expected


def test_a_starvation_hold_outlasts_a_restart_even_against_an_older_pod():
    starving, busy = created(900, *gang("g", 2, cpu=4)), pod("busy", cpu=4, nodeName="b")
    harness = Harness(node("a"), node("b"), busy, *created(800, pod("older", cpu=4)), *starving)
    assert harness.binds() == {}
    assert harness.delete(busy).binds().keys() == {"g-0", "g-1"}
