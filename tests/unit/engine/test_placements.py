"""Reserve, permit, the last check before binding, and plugins that raise."""

import pytest

from berth.framework.plugin import Plugin
from berth.framework.verdicts import Refusal, Wait
from berth.model.kinds import PODS
from tests.support.engine import Harness, parsed
from tests.support.manifests import node, pod
from tests.support.rules import apart, term, with_status

P = pod("p", cpu=3, host_port=80, labels={"app": "web"})


class Doorman(Plugin):
    def __init__(self, args, context):
        super().__init__(args, context)
        self.reserved = set()

    def reserve(self, pod, node_name):
        self.reserved.add(pod.name)
        return Refusal("no seats") if pod.name == "refused" else None

    def unreserve(self, pod, node_name):
        self.reserved.discard(pod.name)

    def permit(self, pod, node_name):
        return Wait(30)


@pytest.fixture
def waiting():
    harness = Harness(node("n"), P, plugins=[Doorman])
    assert harness.run() == []
    return harness, harness.profile.plugins["Doorman"]


def test_a_pod_at_permit_keeps_its_room_and_binds_when_allowed(waiting):
    harness, doorman = waiting
    assert harness.fitting(pod("q", cpu=2)) == []
    doorman.context.allow(parsed(P))
    assert harness.binds() == {"p": "n"}
    assert harness.run(60) == []


def test_a_pod_rejected_at_permit_gives_everything_back_until_woken(waiting):
    harness, doorman = waiting
    doorman.context.reject(parsed(P), "not today")
    harness.run()
    assert harness.report("p").message == "not today"
    assert (doorman.reserved, harness.cluster.pods) == (set(), {})
    doorman.context.wake()
    harness.run()
    assert doorman.reserved == {"p"}


def test_a_wait_at_permit_times_out(waiting):
    harness, _ = waiting
    assert harness.scheduler.next_due() == harness.now + 30
    harness.run(30)
    assert "timeout after waiting at plugin Doorman" in harness.report("p").message


def test_deleting_an_assumed_pod_unreserves_it(waiting):
    harness, doorman = waiting
    assert harness.delete(P).run(60) == []
    assert (doorman.reserved, harness.cluster.pods) == (set(), {})


def test_a_refusal_at_reserve_is_undone():
    harness = Harness(node("n"), pod("refused"), plugins=[Doorman])
    assert harness.binds() == {}
    assert harness.report("refused").message == "no seats"
    assert not harness.profile.plugins["Doorman"].reserved


SURPRISES = {
    "room taken": (pod("o", cpu=2, nodeName="n"), False),
    "room left": (pod("o", cpu=1, nodeName="n"), True),
    "port taken": (pod("o", host_port=80, nodeName="n"), False),
    "hostile pod": (pod("o", nodeName="n", affinity=apart(term({"app": "web"}))), False),
    "cordoned": (node("n", unschedulable=True), False),
    "nominated": (with_status(pod("o", cpu=2, schedulerName="x"), nominatedNodeName="n"), False),
}


@pytest.mark.parametrize(("change", "fits"), SURPRISES.values(), ids=SURPRISES)
def test_the_node_is_checked_again_before_binding(change, fits):
    harness = Harness(node("n"), P)
    assert harness.binds() == {"p": "n"}
    assert harness.apply(change, node("m")).scheduler.still_fits(parsed(P)) is fits
    assert harness.binds() == ({} if fits else {"p": "m"})


@pytest.mark.parametrize(
    "hook", ["pre_enqueue", "pre_filter", "filter", "pre_score", "score", "reserve", "permit"]
)
def test_a_plugin_that_raises_harms_only_that_pod(hook):
    def misbehave(self, pod, *args):
        if pod.name == "bad":
            raise KeyError("oops")
        return {"filter": [], "score": 0}.get(hook)

    faulty = type("Faulty", (Plugin,), {hook: misbehave})
    harness = Harness(node("m"), node("n"), pod("bad"), pod("good"), plugins=[faulty])
    assert list(harness.binds()) == ["good"]
    assert harness.report("bad").reason == "SchedulerError"
    assert """plugin "Faulty": 'oops' (KeyError in test_placements.py""" in (
        harness.report("bad").message
    )
    assert [each.name for each in harness.cluster.pods.values()] == ["good"]


def undecodable(name, node_name):
    return (
        f'{{"metadata": {{"name": "{name}", "namespace": "default", "uid": "{name}"}},'
        f' "spec": {{"schedulerName": "berth", "nodeName": "{node_name}", "containers": 7}}}}'
    ).encode()


def test_undecodable_pods_get_an_error_or_close_their_node():
    harness = Harness(node("m"), node("n"))
    harness.scheduler.handlers.unreadable(PODS, undecodable("bound", "m"), "bad containers")
    harness.scheduler.handlers.unreadable(PODS, undecodable("pending", ""), "bad containers")
    assert harness.apply(*(pod(name) for name in "abc")).binds() == dict.fromkeys("abc", "n")
    report = harness.report("pending")
    assert (report.reason, report.message) == (
        "SchedulerError",
        "cannot read the pod: bad containers",
    )
