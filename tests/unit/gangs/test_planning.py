from collections import Counter

import pytest

from berth import Index
from berth.engine.instructions import Bind, Report
from berth.framework.plugin import Plugin
from berth.framework.verdicts import Refusal, Wait
from berth.model.groups import TOPOLOGY_KEY
from tests.support.engine import Harness, parsed
from tests.support.gangs import gang, in_phase, member, pod_group
from tests.support.manifests import node, pod
from tests.support.rules import HOST, apart, near, term

RACK = {TOPOLOGY_KEY: "rack"}


def nodes(*cpus):
    return [node(name, cpu=cpu) for name, cpu in zip("abcdefgh", cpus, strict=False)]


def sized(*cpus, min_member=None):
    minimum = min_member or len(cpus)
    return [member(f"g-{i}", "g", cpu=cpu, min_member=minimum) for i, cpu in enumerate(cpus)]


def racks(**sizes):
    return [
        node(f"{rack}{i}", cpu=1, labels={"rack": rack})
        for rack, size in sizes.items()
        for i in range(size)
    ]


BOUND_CASES = {
    "exact fit": ([*nodes(2, 1), *gang("g", 3)], 3),
    "one short": ([*nodes(2), *gang("g", 3)], 0),
    "enough in total, but not on one node": ([*nodes(3, 3), *sized(2, 2, 2)], 0),
    "no nodes": (gang("g", 2), 0),
    "members beyond the minimum take what is left": (
        [*nodes(3), *sized(1, 1, 1, 1, min_member=2)],
        3,
    ),
    "only the small ones make up the minimum": ([*nodes(4), *sized(4, 2, 2, min_member=2)], 2),
    "the large one came last": ([*nodes(4, 2), *sized(1, 1, 4)], 3),
    "spreading would strand one": ([*nodes(6, 6), *sized(3, 3, 2, 2, 2)], 5),
    "no sorted order works": ([*nodes(10, 10), *sized(5, 4, 4, 3, 2, 2)], 6),
    "the choosy one came last": (
        [
            *nodes(8, 4),
            member("any", "g", cpu=4, min_member=2),
            member("choosy", "g", cpu=5, nodeSelector={HOST: "a"}),
        ],
        2,
    ),
    "one to a node": (
        [
            *nodes(8, 8),
            *gang("g", 3, labels={"a": "b"}, affinity=apart(term({"a": "b"}))),
        ],
        0,
    ),
    "a worker must follow its smaller master": (
        [
            *nodes(8, 8),
            member("worker", "g", cpu=4, affinity=near(term({"role": "master"}))),
            member("master", "g", cpu=1, min_member=2, labels={"role": "master"}),
        ],
        2,
    ),
    "self-affinity needs the one rack that is large enough": (
        [
            *racks(p=2, q=2, r=3, s=2, t=2),
            *gang("g", 3, labels={"a": "b"}, affinity=near(term({"a": "b"}, "rack"))),
        ],
        3,
    ),
    "a gated member does not count": (
        [*nodes(4), *gang("g", 2)[:1], member("x", "g", schedulingGates=[{"name": "x"}])],
        0,
    ),
    "a member for another scheduler does not count": (
        [*nodes(4), *gang("g", 2)[:1], member("x", "g", schedulerName="other")],
        0,
    ),
    "a succeeded member counts": (
        [*nodes(1), in_phase(gang("g", 2)[0], "Succeeded"), gang("g", 2)[1]],
        1,
    ),
    "a failed member does not": (
        [*nodes(4), in_phase(gang("g", 2)[0], "Failed"), gang("g", 2)[1]],
        0,
    ),
    "a namesake in another namespace does not": (
        [*nodes(4), gang("g", 2)[0], gang("g", 2, namespace="other")[1]],
        0,
    ),
    "the PodGroup overrules the annotation": (
        [*nodes(2), pod_group("g", minMember=2), *gang("g", 3)],
        2,
    ),
    "no rack is large enough": ([*racks(p=2, q=2), *gang("g", 3, annotations=RACK)], 0),
    "no node has the topology label": ([*nodes(4), *gang("g", 2, annotations=RACK)], 0),
    "spaces round a value": (
        [*racks(p=2), *gang("g", 2, min_member=" 2\n", annotations={TOPOLOGY_KEY: "rack "})],
        2,
    ),
}


@pytest.mark.parametrize(("manifests", "count"), BOUND_CASES.values(), ids=BOUND_CASES)
def test_how_many_are_bound(manifests, count):
    assert len(Harness(*manifests).binds()) == count


WAITING_CASES = {
    "no PodGroup": ([member("g-0", "g")], "it has no PodGroup"),
    "too few pods": (gang("g", 3)[:2], "waiting until 3 of its pods exist"),
    "a later stage": (gang("g", 3)[:1], "in stages, as with dependsOn, its minimum must leave out"),
    "a word": (gang("g", 1, min_member="two"), "min-member is 'two'. Use a whole number"),
    "zero": (gang("g", 1, min_member=0), "min-member is '0'"),
    "a huge number": (gang("g", 1, min_member="9" * 5000), "Use a whole number"),
    "disagreement": ([*gang("g", 1), member("x", "g", min_member=2)], "both '1' and '2'"),
    "a bad key": (gang("g", 1, annotations={TOPOLOGY_KEY: "a\nb"}), r"'a\nb'. Name a node label"),
    "a bad quantity": ([*gang("g", 1), pod_group("g", minResources={"cpu": "-1"})], "minResources"),
}


@pytest.mark.parametrize(("manifests", "text"), WAITING_CASES.values(), ids=WAITING_CASES)
def test_no_node_is_bought_for_a_gang_that_is_not_ready(manifests, text):
    harness = Harness(*nodes(8), *manifests)
    assert harness.binds() == {}
    assert harness.report("g-0").reason == "WaitingForGang"
    assert text in harness.report("g-0").message


def test_every_member_is_unschedulable_and_told_the_shortfall():
    harness = Harness(*nodes(4, 4), *sized(4, 3, 2))
    harness.run()
    reports = [harness.report(f"g-{i}") for i in range(3)]
    assert {(each.reason, each.nominated_node, each.message) for each in reports} == {
        (
            "Unschedulable",
            "",
            "0/2 nodes are available: 2 Insufficient cpu. Gang default/g cannot start: it is "
            "blocked by g-2, and is short of room for 1 of the 3 pod(s) it needs (cpu 2).",
        )
    }
    assert len(harness.apply(node("new")).binds()) == 3


def test_a_late_pod_group_starts_the_gang():
    harness = Harness(*nodes(4), member("x", "g"), member("y", "g"))
    assert harness.binds() == {}
    assert harness.apply(pod_group("g", minMember=3)).binds() == {}
    assert "until 3" in harness.report("y").message
    assert harness.apply(pod_group("g", minMember=2)).binds().keys() == {"x", "y"}


def test_deleting_the_blocker_starts_a_gang_that_can_spare_it():
    members = sized(1, 9, 1, min_member=2)
    harness = Harness(*nodes(2), *members[:2])
    assert harness.binds() == {}
    harness.delete(members[1]).run()
    assert harness.report("g-0").reason == "WaitingForGang"
    assert len(harness.apply(members[2]).binds()) == 2


def test_arrivals_and_retries_cost_one_report_a_member():
    harness = Harness(*nodes(10))
    for each in gang("g", 100):
        harness.apply(each).run()
    assert len(harness.instructions) == 99 + 100
    assert len(harness.apply(node("a", cpu=10, memory="20Gi")).run()) == 1


def test_the_tightest_domain_wins_and_later_members_stay_in_it():
    group = pod_group("g", minMember=3, annotations=RACK)
    harness = Harness(*racks(p=6, q=2, r=4, s=5), group, *gang("g", 3))
    assert {name[0] for name in harness.binds().values()} == {"r"}
    harness.apply(member("x", "g", cpu=1), member("y", "g", cpu=1))
    assert [name[0] for name in harness.binds().values()] == ["r"]
    assert "outside the gang's domain rack=r" in harness.report("y").message


def test_a_stranded_gang_stays_in_its_domain():
    harness = Harness(*racks(p=2, q=9), *gang("g", 2, on=["q0"], annotations=RACK))
    assert harness.binds()["g-1"].startswith("q")


def spark(name):
    group = pod_group(name, minMember=1, minResources={"cpu": 4}, scheduleTimeoutSeconds=30)
    return group, member(f"{name}-driver", name, cpu=1)


def test_a_driver_waits_until_its_executors_would_fit():
    harness = Harness(*nodes(3), *spark("s"))
    assert harness.binds() == {}
    assert harness.report("s-driver").reason == "Unschedulable"
    assert "minResources are short by cpu 1" in harness.report("s-driver").message
    assert harness.apply(node("b", cpu=1)).binds().keys() == {"s-driver"}
    executors = [member(f"e{i}", "s", cpu=1) for i in range(3)]
    assert len(harness.apply(*executors).binds()) == 3


def test_two_drivers_do_not_count_on_the_same_room():
    harness = Harness(*nodes(6), *spark("s"), *spark("t"))
    assert harness.binds().keys() == {"s-driver"}
    assert harness.binds(29) == {}
    assert harness.binds(2).keys() == {"t-driver"}


def test_min_resources_count_what_members_have_or_had():
    first, second, last = gang("g", 3)
    group = pod_group("g", minMember=3, minResources={"cpu": 3})
    harness = Harness(*nodes(2), group, in_phase(first, "Succeeded"), in_phase(second, "Running"))
    assert harness.apply(last).binds() == {"g-2": "a"}


def test_gangs_can_be_turned_off():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}
    assert len(Harness(*nodes(2), *gang("g", 3), profile=profile).binds()) == 2


def test_a_forecast_changes_nothing_and_comes_true():
    harness = Harness(*nodes(2, 2), *gang("g", 3), pod("single"))
    gangs = harness.scheduler.gangs
    outcome = gangs.forecast(parsed(gang("g", 3)[0]))
    assert outcome.starts
    assert not harness.cluster.pods
    assert gangs.forecast(parsed(pod("single"))) is None
    binds = {i.pod.uid: i.node_name for i in harness.run() if i.pod.name != "single"}
    assert binds == outcome.nodes


class TwoAtMost(Plugin):
    placed = Index(lambda pod: ["pods"])

    def pre_filter(self, pod):
        return Refusal("over quota", "OverQuota") if self.placed.total("pods") >= 2 else None


@pytest.mark.parametrize("cpu", [8, 1])
def test_a_refusal_keeps_its_reason_even_when_room_is_short_too(cpu):
    harness = Harness(*nodes(cpu), *gang("g", 3), plugins=[TwoAtMost])
    assert {i.reason for i in harness.run()} == {"OverQuota"}


class OneLicencePerNode(Plugin):
    def __init__(self, args, context):
        super().__init__(args, context)
        self.holders = {}

    def reserve(self, pod, node_name):
        taken = self.holders.setdefault(node_name, pod.uid) != pod.uid
        return Refusal("no licence") if taken else None

    def unreserve(self, pod, node_name):
        if self.holders.get(node_name) == pod.uid:
            del self.holders[node_name]


@pytest.mark.parametrize(("cpus", "count"), [((4,), 0), ((4, 4), 2)])
def test_reservations_count_while_planning_and_are_given_back(cpus, count):
    harness = Harness(*nodes(*cpus), *gang("g", 2), plugins=[OneLicencePerNode])
    assert len(harness.binds()) == count
    assert len(harness.profile.plugins["OneLicencePerNode"].holders) == count


class Doorman(Plugin):
    verdict = Wait(10)

    def permit(self, pod, node_name):
        return self.verdict if pod.name == "g-1" else None


def test_all_wait_for_a_member_that_waits_at_permit():
    harness = Harness(*nodes(4), *gang("g", 3), plugins=[Doorman])
    assert harness.binds() == {}
    harness.profile.plugins["Doorman"].context.allow(parsed(gang("g", 3)[1]))
    assert len(harness.binds()) == 3


@pytest.mark.parametrize("verdict", [Wait(10), Refusal("no")])
def test_none_is_bound_when_one_is_turned_back(verdict):
    harness = Harness(*nodes(4), *gang("g", 3), plugins=[Doorman])
    doorman = harness.profile.plugins["Doorman"]
    doorman.verdict = verdict
    kinds = Counter(type(each) for each in harness.run() + harness.run(10))
    assert kinds[Report]
    assert not kinds[Bind]
    assert not harness.cluster.pods
    doorman.verdict = None
    assert len(harness.binds(10)) == 3
