"""The licence example has no code for preemption, gangs, explain or simulate, yet they work."""

from berth.testing import make_object
from examples.plugins.licence_seats import LicenceSeats
from tests.support.engine import Harness, parsed
from tests.support.explaining import explained
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.paths import ROOT
from tests.support.simulation import deployment, simulated

SOLVER = {"example.com/licence": "solver"}
NODES = node("a"), node("b")


def licence(seats):
    return make_object("example.com/v1", "Licence", "solver", spec={"seats": seats})


def user(name, seats=None, **fields):
    labels = SOLVER | ({"example.com/licence-seats": seats} if seats else {})
    return pod(name, labels=labels, **fields)


def cluster(*manifests):
    return Harness(*NODES, *manifests, plugins=[LicenceSeats])


def test_seats_are_counted_across_nodes_and_schedulers():
    theirs = user("theirs", nodeName="a", schedulerName="other")
    harness = cluster(licence(3), theirs, user("p", "2"), user("q"), pod("free"))
    assert set(harness.binds()) == {"p", "free"}
    assert harness.report("q").reason == "NoLicenceSeat"
    assert "Licence solver has 3 of 3 seats taken" in harness.report("q").message
    assert set(harness.delete(theirs).binds()) == {"q"}


def test_a_pod_waits_for_its_licence_to_exist_or_grow():
    harness = cluster(user("p", "2"))
    assert harness.binds() == harness.apply(licence(1)).binds() == {}
    assert set(harness.apply(licence(2)).binds()) == {"p"}


def test_a_relabelled_pod_gives_its_seat_back():
    harness = cluster(licence(1), user("old", nodeName="a"), user("p"))
    assert harness.binds() == {}
    assert set(harness.apply(pod("old", nodeName="a")).binds()) == {"p"}


def test_an_urgent_pod_evicts_only_a_holder_and_keeps_the_seat_from_others():
    holder = user("holder", nodeName="b")
    bystanders = pod("x", nodeName="a"), pod("y", nodeName="b")
    harness = cluster(licence(1), holder, *bystanders, user("urgent", priority=10))
    harness.run()
    assert harness.evicted() == ["holder"]
    assert harness.delete(holder).diagnose(user("rival", priority=10)).refusal is not None
    assert harness.binds() == {"urgent": "b"}


def test_a_gang_starts_only_with_a_seat_for_each_member():
    harness = cluster(licence(2), *gang("g", 3, labels=SOLVER))
    assert harness.binds() == {}
    assert harness.report("g-0").reason == "NoLicenceSeat"
    assert len(harness.apply(licence(3)).binds()) == 3


def test_a_gang_preempts_for_seats_on_several_nodes():
    holders = user("x", nodeName="a"), user("y", nodeName="b")
    harness = cluster(licence(2), *holders, *gang("g", 2, labels=SOLVER, priority=10))
    harness.run()
    assert sorted(harness.evicted()) == ["x", "y"]
    assert len(harness.delete(*holders).binds()) == 2


def test_explain_names_the_licence_a_holder_and_the_victim():
    others = *NODES, licence(1), user("holder", nodeName="b")
    answer = explained(user("p", priority=10), *others, plugins=[LicenceSeats])
    [refusal] = answer["refusals"]
    assert (refusal["plugin"], refusal["facts"]) == (
        "LicenceSeats",
        ["one holder is default/holder"],
    )
    assert [each["pod"] for each in answer["preemption"]["victims"]] == ["default/holder"]


def test_simulate_places_as_many_as_there_are_seats():
    manifests = *NODES, licence(2), deployment("solve", 3, labels=SOLVER)
    result = simulated("--plugin", ROOT / "examples/plugins/licence_seats.py", stdin=manifests)
    assert len(result["placed"]) == 2
    assert "2 of 2 seats taken" in str(result["pending"])


def test_a_mistyped_count_fails_only_its_own_pod():
    harness = cluster(licence(1), user("running", "x", nodeName="a"), user("p", "two"), user("q"))
    assert set(harness.binds()) == {"q"}
    assert "must be a whole number, not 'two'" in harness.report("p").message


def test_a_later_nominee_does_not_undo_a_placement_that_it_allowed_for():
    first = user("u", priority=10, nodeSelector={"kubernetes.io/hostname": "a"})
    harness = cluster(licence(2), user("holder", nodeName="b"), first, user("v", priority=10))
    assert (harness.binds(), harness.evicted()) == ({"u": "a"}, ["holder"])
    assert harness.scheduler.still_fits(parsed(first))
