from random import Random

import pytest

from berth import Plugin, Refusal
from berth.engine.instructions import Bind, Report
from berth.model.selector_text import parse_selector_text
from tests.support.churn import random_labels, random_namespace, random_node, random_pod
from tests.support.engine import Harness, parsed
from tests.support.manifests import namespace, node, pod
from tests.support.rules import ZONE, apart, near, spread, term, terminating, with_status

WEB = {"app": "web"}
BLOCKER = pod("o", cpu=4, host_port=80, labels=WEB, nodeName="n")
GATE = [{"name": "example.com/wait"}]


def test_higher_priority_goes_first_and_then_arrival():
    harness = Harness(node("n"), pod("a"), pod("b", priority=-1), pod("c", priority=1), pod("d"))
    assert list(harness.binds()) == ["c", "a", "d", "b"]


def test_only_live_pods_of_our_own_profiles_are_tried():
    harness = Harness(node("n"), pod("a", schedulerName="other"), terminating(pod("b")))
    assert harness.run() == []


def test_a_gated_pod_is_left_alone_until_its_gates_go():
    harness = Harness(node("n"), pod("p", schedulingGates=GATE))
    assert harness.run(1000) == []
    assert harness.apply(pod("p")).binds() == {"p": "n"}


WAKE_UPS = {
    "first node": ([], pod("p"), [node("n")]),
    "node grows": ([node("n", cpu=1)], pod("p", cpu=2), [node("n")]),
    "uncordon": ([node("n", unschedulable=True)], pod("p"), [node("n")]),
    "untaint": ([node("n", taints=["k:NoSchedule"])], pod("p"), [node("n")]),
    "relabel": ([node("n")], pod("p", nodeSelector=WEB), [node("n", labels=WEB)]),
    "toleration added": (
        [node("n", taints=["k:NoSchedule"])],
        pod("p"),
        [pod("p", tolerations=[{"operator": "Exists"}])],
    ),
    "pod finishes": (
        [node("n"), BLOCKER],
        pod("p", cpu=1),
        [with_status(BLOCKER, phase="Failed")],
    ),
    "pod shrinks": ([node("n"), BLOCKER], pod("p", cpu=1), [pod("o", cpu=1, nodeName="n")]),
    "peer arrives": ([node("n")], pod("p", affinity=near(term(WEB))), [BLOCKER]),
    "rival relabelled": (
        [node("n"), BLOCKER],
        pod("p", affinity=apart(term(WEB))),
        [pod("o", nodeName="n")],
    ),
    "namespace relabelled": (
        [node("n"), BLOCKER],
        pod("p", affinity=near(term(WEB, namespaceSelector={"matchLabels": WEB}))),
        [namespace("default", WEB)],
    ),
    "peer starts terminating": (
        [node("n", labels={ZONE: "a"}), BLOCKER],
        pod("p", labels=WEB, topologySpreadConstraints=[spread(WEB, minDomains=2)]),
        [terminating(BLOCKER)],
    ),
    "another scheduler's nomination ends": (
        [node("n"), with_status(pod("o", cpu=4, schedulerName="x"), nominatedNodeName="n")],
        pod("p", cpu=1),
        [pod("o", cpu=4, schedulerName="x")],
    ),
    "unreadable pod becomes readable": (
        [node("n"), pod("o", memory="9Ei", nodeName="n")],
        pod("p"),
        [pod("o", nodeName="n")],
    ),
}


@pytest.mark.parametrize(("cluster", "waiting", "changes"), WAKE_UPS.values(), ids=WAKE_UPS)
def test_a_change_that_helps_wakes_the_pod_at_once(cluster, waiting, changes):
    harness = Harness(*cluster, waiting)
    assert harness.binds() == {}
    assert harness.apply(*changes).binds() == {"p": "n"}


def test_a_node_that_joins_the_pool_wakes_pods():
    harness = Harness(node("m", cpu=1, labels=WEB), node("n"), pool=parse_selector_text("app=web"))
    assert harness.apply(pod("p", cpu=2)).binds() == {}
    assert harness.apply(node("n", labels=WEB)).binds() == {"p": "n"}


def test_changes_that_cannot_help_cost_no_attempt():
    small = pod("small", cpu=1, nodeName="n")
    harness = Harness(node("n"), pod("big", cpu=3, nodeName="n"), small, pod("p", cpu=2))
    harness.run()
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    harness.apply(with_status(pod("p", cpu=2), conditions=[condition]), node("tiny", cpu=1))
    assert harness.delete(small).run(60) == []


def test_a_waiting_pod_is_retried_after_five_minutes_anyway():
    harness = Harness(node("n"), pod("p", cpu=5))
    harness.run()
    assert harness.scheduler.next_due() == harness.now + 300
    assert [type(each) for each in harness.run(300)] == [Report]


def test_a_free_slot_goes_to_the_oldest_replica_and_costs_two_attempts():
    replicas = [pod(f"p{i}", cpu=4) for i in range(50)]
    harness = Harness(node("n"), BLOCKER, *replicas)
    harness.run()
    for leaving, (first, second) in zip([BLOCKER, *replicas], ["01", "12", "23"], strict=False):
        tried = [(type(each), each.pod.name) for each in harness.delete(leaving).run(20)]
        assert tried == [(Bind, f"p{first}"), (Report, f"p{second}")]
    assert len(harness.apply(node("huge", cpu=1000)).binds()) == 47


def test_a_failed_bind_frees_the_room_and_backs_off_exponentially():
    harness = Harness(node("n"), pod("p", cpu=4))
    harness.run()
    for delay in (1, 2, 4, 8, 10, 10):
        harness.scheduler.bind_failed(parsed(pod("p")), "refused")
        assert harness.binds(delay - 0.5) == {}
        assert not harness.cluster.pods
        assert harness.binds(0.5) == {"p": "n"}
    assert (harness.report("p").reason, harness.report("p").message) == (
        "SchedulerError",
        "refused",
    )


def test_the_room_of_a_failed_bind_goes_to_a_pod_that_was_rejected_meanwhile():
    harness = Harness(node("n"), pod("p", cpu=4), pod("q", cpu=4))
    assert harness.binds() == {"p": "n"}
    harness.scheduler.bind_failed(parsed(pod("p")), "refused")
    assert harness.binds() == {"q": "n"}


@pytest.mark.parametrize("seed", range(30))
def test_no_waiting_pod_is_ever_left_with_a_node_that_it_fits(seed):
    random, harness, known = Random(seed), Harness(), {}
    for step in range(80):
        roll, existing = random.random(), random.choice([*known.values(), None])
        if roll < 0.2:
            harness.apply(random.choice([random_node, random_node, random_namespace])(random))
        elif roll < 0.25:
            harness.delete(random_node(random))
        elif roll < 0.7 or existing is None:
            known[f"p{step}"] = random_pod(random, f"p{step}")
            harness.apply(known[f"p{step}"])
        elif roll < 0.8:
            existing["metadata"]["labels"] = random_labels(random)
            harness.apply(existing)
        else:
            harness.delete(known.pop(existing["metadata"]["name"]))
        harness.run()
        for entry in harness.scheduler.queue.entries.values():
            if entry.state != "in flight":
                assert harness.fitting(known[entry.pod.name]) == [], f"step {step}"


def test_the_five_minute_retry_does_not_wait_for_an_idle_queue():
    class Silent(Plugin):
        def pre_filter(self, pod):
            return (
                Refusal("not yet") if "late" in pod.name and self.context.clock() < 1100 else None
            )

        def wakes(self, change):
            return False

    harness = Harness(node("a"), *(pod(f"late{i}") for i in range(10)), plugins=[Silent])
    harness.run()
    harness.now += 301
    harness.apply(*(pod(f"new{i}") for i in range(50)))
    for _ in range(20):
        harness.scheduler.step()
    bound = [each.pod.name[:3] for each in harness.scheduler.drain()]
    assert (bound.count("lat"), bound.count("new")) == (10, 10)
