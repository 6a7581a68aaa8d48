"""What is left of a gang that cannot run does not sit on its nodes."""

import pytest

from berth.model.groups import GROUP_LABEL
from tests.support.engine import Harness, with_args
from tests.support.gangs import gang, member, pod_group
from tests.support.manifests import created, node, pod, with_metadata
from tests.support.preemption import budget, evicted_version
from tests.support.quotas import quota

NODES = [node(name) for name in "abcd"]
OFF = with_args("Coscheduling", evictStrandedGangs=False)
URGENT = pod("urgent", cpu=4, priority=10)
MEMBERS = gang("g", 3, on="abc", cpu=4)


def broken(*others, members=MEMBERS, **options):
    harness = Harness(*NODES[:3], *members, *others, URGENT, **options)
    harness.run()
    [victim] = [each for each in members if [each["metadata"]["name"]] == harness.evicted()]
    assert list(harness.delete(victim).binds()) == ["urgent"]
    return harness


def test_the_rest_of_a_broken_gang_is_released_after_its_timeout():
    harness = broken()
    assert harness.scheduler.next_due() == 1060
    harness.run(59)
    assert len(harness.evicted()) == 1
    harness.run(1)
    first, *rest = harness.causes().values()
    assert (
        rest
        == [f"Released: gang default/g has had 2 of its minimum of 3 pods for 60s. {first}"] * 2
    )


def test_the_timeout_is_the_pod_groups():
    harness = broken(pod_group("g", minMember=3, scheduleTimeoutSeconds=5))
    harness.run(5)
    assert len(harness.evicted()) == 3


def test_a_gang_that_recovers_in_time_stays():
    harness = broken()
    harness.apply(member("again", "g", min_member=3, cpu=4), NODES[3])
    assert harness.binds(30) == {"again": "d"}
    harness.run(600)
    assert len(harness.evicted()) == 1


def test_a_gang_that_lost_a_member_by_itself_stays():
    harness = Harness(*NODES[:3], *MEMBERS)
    harness.run()
    harness.delete(MEMBERS[0]).run()
    harness.run(600)
    assert harness.evicted() == []


@pytest.mark.parametrize(("scheduler", "released"), [("berth", 2), ("default-scheduler", 0)])
def test_a_new_leader_learns_from_a_terminating_victim_who_broke_the_gang(scheduler, released):
    victim = evicted_version(MEMBERS[0], due=1030, message=f"{scheduler}: Preempted")
    harness = Harness(*NODES[:3], victim, *MEMBERS[1:])
    harness.run()
    harness.delete(victim).run(60)
    assert len(harness.evicted()) == released


def test_a_release_waits_for_the_budget():
    selector = {"matchLabels": {GROUP_LABEL: "g"}}
    harness = broken(budget(0, selector))
    harness.run(60)
    assert len(harness.evicted()) == 1
    harness.apply(budget(1, selector)).run(30)
    assert len(harness.evicted()) == 2


def test_release_can_be_turned_off():
    harness = broken(profile=OFF)
    harness.run(600)
    assert len(harness.evicted()) == 1


def half_placed(**newer):
    """Two gangs that each have one of the two nodes, and need both. The newer is listed first."""
    new = created(990, *gang("new", 2, on="b", cpu=4, **newer))
    return [*NODES[:2], *new, *created(980, *gang("old", 2, on="a", cpu=4))]


def test_the_newest_of_two_half_placed_gangs_gives_way():
    harness = Harness(*half_placed())
    harness.run()
    assert harness.causes() == {
        "new-0": "Released for default/old: it has 1 of its minimum of 2 pods, and default/new "
        "has 1 of 2. Each lacks the other's room"
    }
    assert harness.delete(pod("new-0")).binds() == {"old-1": "b"}


STAYING = {
    "turned off": (half_placed(), OFF),
    "a budget": ([*half_placed(), budget(0, {"matchLabels": {GROUP_LABEL: "new"}})], None),
    "a guarantee": ([*half_placed(namespace="a"), quota("a", min=8)], None),
    "it waits for something else": (half_placed(nodeSelector={"pool": "x"}), None),
    "no use": ([*half_placed(), node("b", taints=["x:NoSchedule"])], None),
}


@pytest.mark.parametrize(("manifests", "profile"), STAYING.values(), ids=STAYING)
def test_a_half_placed_gang_stays(manifests, profile):
    harness = Harness(*manifests, profile=profile)
    harness.run()
    harness.run(600)
    assert harness.evicted() == []


def test_giving_way_waits_a_while_for_other_pods_to_end():
    harness = Harness(*half_placed(), NODES[2], pod("job", cpu=4, nodeName="c"))
    harness.run()
    harness.run(39)
    assert harness.evicted() == []
    harness.run(1)
    assert harness.evicted() == ["new-0"]


def test_one_of_two_gangs_of_the_same_second_gives_way():
    harness = Harness(*NODES[:2], *created(980, *half_placed()[2:]))
    harness.run()
    assert len(harness.evicted()) == 1


def test_a_broken_gang_gets_a_last_try():
    harness = broken()
    harness.apply(member("again", "g", min_member=3, cpu=4)).run()
    assert harness.apply(NODES[3]).binds(60) == {"again": "d"}
    assert len(harness.evicted()) == 1


def test_a_broken_gang_whose_replacement_finds_no_room_is_released():
    harness = broken()
    harness.apply(member("again", "g", min_member=3, cpu=4)).run()
    harness.run(60)
    assert len(harness.evicted()) == 3


def test_the_timeout_waits_for_a_victim_that_is_replaced_only_once_it_has_ended():
    owner = [{"kind": "Job", "name": "g", "controller": True}]
    victim = evicted_version(with_metadata(MEMBERS[0], ownerReferences=owner), due=1120)
    harness = Harness(*NODES[:3], victim, *MEMBERS[1:])
    harness.run()
    harness.run(100)
    harness.delete(victim).run(10)
    harness.run(59)
    assert harness.evicted() == []
    harness.run(1)
    assert len(harness.evicted()) == 2
