"""Long searches pause, and the cluster changes while they do."""

import gc
import weakref

import pytest

from berth.engine.instructions import Bind, Evict
from berth.model.groups import TOPOLOGY_KEY
from berth.model.selectors import Selector
from tests.support import storage
from tests.support.engine import Harness
from tests.support.gangs import gang, member
from tests.support.manifests import created, node, pod, with_metadata
from tests.support.preemption import STRICT, WEB, budget, low
from tests.support.quotas import quota, team_pod


class Sliced(Harness):
    """Every search pauses at each chance that it has."""

    def __init__(self, *manifests, **options):
        super().__init__(*manifests, **options)
        self.run()
        self.scheduler.slicer.seconds = 0

    def step(self, times=1):
        for _ in range(times):
            self.scheduler.step()
            self.instructions.extend(self.scheduler.drain())
        return self

    def begin(self, *pods, pauses=3):
        """Stop in the middle of the search for these pods."""
        self.apply(*pods).step()
        while self.scheduler.slicer.pauses < pauses:
            assert self.step().scheduler.is_searching, "the search ended too soon"
        assert (self.homes(), self.evicted()) == ({}, [])
        return self

    def homes(self):
        return {i.pod.name: i.node_name for i in self.instructions if isinstance(i, Bind)}


def full(names, cpu=4, **fields):
    return [each for n in names for each in (node(n), low(f"on-{n}", n, cpu, **fields))]


URGENT = pod("urgent", cpu=4, priority=9)
SEEKERS = {"pod": [URGENT], "gang": gang("g", 2, cpu=4, priority=9)}
for_each_seeker = pytest.mark.parametrize("pods", SEEKERS.values(), ids=SEEKERS)


@for_each_seeker
def test_another_pod_binds_during_a_search_and_sees_nothing_of_its_trials(pods):
    harness = Sliced(*full("abcdef"), node("small", cpu=1)).begin(*pods)
    harness.apply(pod("ordinary", cpu=1))
    while not harness.homes():
        assert {each.name for each in harness.cluster.pods.values()} == {
            f"on-{n}" for n in "abcdef"
        }
        harness.step()
    assert (harness.homes(), harness.evicted()) == ({"ordinary": "small"}, [])
    harness.run()
    assert len(harness.evicted()) == len(pods)


@pytest.mark.parametrize("pauses", range(4))
def test_a_lower_priority_does_not_take_the_nodes_that_a_gang_will_need(pauses):
    members = gang("g", 4, cpu=4, priority=9, preemptionPolicy="Never")
    harness = Sliced(*map(node, "abcd")).begin(*members, pauses=pauses)
    assert harness.apply(pod("small", cpu=1)).binds().keys() == {f"g-{n}" for n in range(4)}


def test_a_lower_priority_does_not_take_the_quota_that_a_gang_will_need():
    members = gang("g", 4, cpu=4, priority=9, namespace="a", preemptionPolicy="Never")
    harness = Sliced(*map(node, "wxyz"), node("small", cpu=1), quota("a", max=16)).begin(*members)
    assert harness.apply(team_pod("a0")).binds().keys() == {f"g-{n}" for n in range(4)}


def test_a_higher_priority_does_not_wait_for_a_search():
    harness = Sliced(*map(node, "abcd")).begin(*gang("g", 4, cpu=4))
    assert list(harness.apply(URGENT).binds()) == ["urgent"]


@for_each_seeker
def test_room_that_is_freed_during_a_search_goes_to_it_and_spares_a_victim(pods):
    harness = Sliced(*full("abcdef")).begin(*pods)
    harness.delete(pod("on-a")).apply(pod("small", cpu=1)).run()
    assert len(harness.evicted()) == len(pods) - 1
    harness.delete(*map(pod, harness.evicted())).run()
    assert len(harness.homes()) == len(pods)
    assert "small" not in harness.homes()


@for_each_seeker
@pytest.mark.parametrize("pauses", range(2, 9))
def test_a_search_outlives_the_nodes_that_it_has_chosen(pods, pauses):
    cluster = [*full("abcd"), *full("yz", priority=5)]
    harness = Sliced(*cluster).begin(*pods, pauses=pauses)
    harness.delete(*cluster[:8]).apply(*(node(f"tiny-{n}", cpu=1) for n in range(40))).run()
    assert len(harness.evicted()) == len(pods)
    assert set(harness.evicted()) <= {"on-y", "on-z"}
    assert set(harness.cluster.table.row_of).isdisjoint("abcd")


@for_each_seeker
def test_a_search_ends_although_every_pause_brings_a_change(pods):
    harness = Sliced(*full("abcdef", cpu=3)).begin(*pods)
    for number in range(200):
        passer = pod(f"passer-{number}", memory="1Mi", nodeName="abcdef"[number % 6])
        harness.apply(passer, node(f"tiny-{number}", cpu=1)).step()
        harness.delete(passer, node(f"tiny-{number}")).step()
    assert len(harness.evicted()) == len(pods)


@for_each_seeker
def test_a_budget_that_runs_out_during_a_search_is_obeyed(pods):
    harness = Sliced(*full("abcdef", labels=WEB), budget(9), profile=STRICT).begin(*pods, pauses=8)
    harness.apply(budget(0)).run()
    assert harness.evicted() == []


@for_each_seeker
def test_a_change_during_a_search_that_then_fails_is_not_missed(pods):
    harness = Sliced(
        *full("abcdef", labels=WEB), budget(0), *full("yz", priority=99), profile=STRICT
    )
    harness.begin(*pods, pauses=4).delete(pod("on-y"), pod("on-z"))
    assert len(harness.binds()) == len(pods)


@for_each_seeker
def test_nothing_is_evicted_for_a_pod_that_was_deleted_during_its_search(pods):
    harness = Sliced(*full("abcdef")).begin(*pods).delete(pods[0])
    harness.run()
    assert (harness.evicted(), harness.scheduler.is_searching) == ([], False)
    assert len(harness.cluster.pods) == 6


def test_a_gang_whose_member_is_deleted_during_the_plan_binds_nobody():
    members = gang("g", 4, cpu=4)
    harness = Sliced(*map(node, "abcd")).begin(*members)
    harness.apply(with_metadata(members[1], deletionTimestamp="2026-01-01T00:00:00Z"))
    assert harness.binds() == {}


@for_each_seeker
def test_standing_by_ends_a_search_and_taking_over_begins_it_again(pods):
    harness = Sliced(*full("abcdef")).begin(*pods)
    harness.scheduler.stand_by()
    assert not harness.scheduler.is_searching
    harness.scheduler.take_over()
    harness.run()
    assert len(harness.evicted()) == len(pods)


def test_a_volume_that_a_paused_plan_reserved_is_not_given_to_two_members():
    together = gang("g", 2)[0]["metadata"]
    fields = {"labels": together["labels"], "annotations": together["annotations"]}
    local = storage.storage_class(provisioner=storage.NO_PROVISIONER)
    harness = Sliced(node("a"), local, storage.volume("v", on="a"), *map(storage.claim, "xy"))
    harness.apply(*(storage.pod_using(name, name, **fields) for name in "xy"))
    assert harness.binds() == {}
    assert "short of room for 1" in harness.why_pending("x")


def test_searches_that_keep_failing_do_not_starve_a_lower_one():
    hopeless = [pod(f"hopeless-{n}", cpu=4, memory=f"{n + 1}Mi", priority=9) for n in range(3)]
    guarded = [*full("abcd", labels=WEB), budget(0), node("z", cpu=2), low("on-z", "z")]
    harness = Sliced(*guarded, profile=STRICT).apply(*hopeless, pod("modest", cpu=2, priority=1))
    for _ in range(100):
        harness.apply(budget(0)).step()
    assert harness.evicted() == ["on-z"]


def test_time_that_a_search_is_paused_is_not_counted_as_its_plugins():
    harness = Sliced(*full("abcdef")).begin(URGENT)
    assert any(isinstance(each, Evict) for each in harness.run(100))
    assert harness.profile.seconds_spent["postFilter", "DefaultPreemption"] == 0


ANYWHERE = [{"operator": "Exists"}]


@pytest.mark.parametrize("size", [1, 4])
def test_a_node_that_is_deleted_during_a_search_takes_no_pod_whatever_it_tolerates(size):
    fields = {"cpu": 4, "priority": 9, "tolerations": ANYWHERE}
    pods = gang("g", size, **fields) if size > 1 else [pod("urgent", **fields)]
    harness = Sliced(*full("abcd")).begin(*pods, pauses=2 * size)
    harness.delete(node("a"), pod("on-a")).run()
    assert (harness.homes(), len(harness.evicted())) == ({}, 1 if size == 1 else 0)


@pytest.mark.parametrize("changed", [{"pool": "other"}, {"rack": "other"}], ids=str)
@pytest.mark.parametrize("name", "abcd")
def test_a_gang_gets_no_node_that_left_its_pool_or_domain_during_the_plan(name, changed):
    labels = {"pool": "ours", "rack": "1"}
    harness = Sliced(*(node(n, labels=labels) for n in "abcd"), pool=Selector.of({"pool": "ours"}))
    harness.begin(*gang("g", 4, cpu=4, annotations={TOPOLOGY_KEY: "rack"}))
    harness.apply(node(name, labels=labels | changed)).run()
    assert harness.homes() == {}
    assert harness.report("g-0").reason == "Unschedulable"


def test_a_lower_priority_does_not_take_the_room_of_a_gang_that_waits_for_its_turn():
    harness = Sliced(*full("abcdefgh"), node("y", cpu=2), node("z", cpu=2))
    second = gang("second", 2, cpu=2, priority=5, preemptionPolicy="Never")
    harness.apply(URGENT, *second, pod("small", cpu=1)).run()
    assert harness.homes().keys() == {"second-0", "second-1"}


def test_a_new_leader_searches_for_no_victims_before_its_first_pod():
    starving = created(1, *gang("g", 2, cpu=4, priority=9))
    harness = Harness(*full("abcdef"), *starving, pod("first", memory="1Mi", priority=99))
    harness.scheduler.step()
    assert [each.pod.name for each in harness.scheduler.drain()] == ["first"]
    assert harness.scheduler.profiles["berth"].remedies_sought == 0


@pytest.mark.parametrize("freed", "ab")
@pytest.mark.parametrize("pauses", range(1, 12))
def test_a_domain_that_comes_free_during_a_plan_spares_the_victims_in_another(pauses, freed):
    racks = [node(name, labels={"rack": name}) for name in "ab"]
    members = gang("g", 2, cpu=2, priority=9, annotations={TOPOLOGY_KEY: "rack"})
    harness = Sliced(*racks, low("on-a", "a", 4), low("on-b", "b", 4))
    harness.begin(*members, pauses=pauses).delete(pod(f"on-{freed}")).run()
    assert (harness.homes(), harness.evicted()) == ({"g-0": freed, "g-1": freed}, [])


@pytest.mark.parametrize("pauses", range(1, 7))
def test_a_small_member_that_arrives_during_the_plan_spares_its_victims(pauses):
    large, small = (member(f"g-{cpu}", "g", min_member=1, cpu=cpu, priority=9) for cpu in (4, 1))
    harness = Sliced(*full("abc", cpu=3)).begin(large, pauses=pauses)
    harness.apply(small)
    while not (harness.homes() or harness.evicted()):
        harness.step()
    assert (list(harness.homes()), harness.evicted()) == (["g-1"], [])


@pytest.mark.parametrize("pauses", range(20, 32))
def test_nothing_is_reclaimed_from_a_team_whose_quota_is_deleted_during_the_plan(pauses):
    harness = Sliced(*full("abc", namespace="b"), quota("a", min=8), quota("b", min=0))
    harness.begin(*gang("g", 2, cpu=4, namespace="a"), pauses=pauses)
    harness.delete(quota("b")).run()
    assert harness.evicted() == []


def test_a_spare_member_stops_its_own_search_when_the_gang_comes_to_need_it():
    first = member("g-first", "g", min_member=1, cpu=4, priority=9)
    harness = Sliced(*full("abc"), node("free"), first)
    [order] = [each for each in harness.instructions if isinstance(each, Bind)]
    harness.instructions.clear()
    harness.begin(member("g-spare", "g", min_member=1, cpu=4, priority=9), pauses=1)
    harness.scheduler.bind_failed(order.pod, "refused")
    harness.step(50)
    assert (harness.homes(), harness.evicted()) == ({}, [])


def test_the_greenlet_that_is_kept_for_the_next_attempt_keeps_no_engine_alive():
    harness = Harness(node("n"), pod("p"))
    assert harness.binds() == {"p": "n"}
    cluster = weakref.ref(harness.cluster)
    del harness
    gc.collect()
    assert cluster() is None
