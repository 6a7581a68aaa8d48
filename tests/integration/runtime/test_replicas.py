"""Several replicas and one Lease."""

import os
import signal
from contextlib import suppress

import pytest

from berth.kube.writer import MOST_IN_FLIGHT
from berth.sandbox.api import SandboxApiError
from tests.support.devices import claim, claiming, device_class, resource_slice
from tests.support.gangs import gang
from tests.support.manifests import manifest, node, pod, priority_class
from tests.support.outcomes import node_of, wait_for_event, wait_until_bound, wait_until_refused
from tests.support.waiting import wait_for

QUICK = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
PATIENT = {"leaseDuration": "10m", "renewDeadline": "5m", "retryPeriod": "250ms"}
LEADING = "Scheduling pods with schedulerName berth"


def lease(api):
    with suppress(SandboxApiError):
        return api.get("Lease", "berth", "kube-system")["spec"]
    return {}


def wait_for_renewals(api, count):
    times = set()
    wait_for(lambda: times.add(lease(api)["renewTime"]) or len(times) > count, "renewals")


def test_sigterm_finishes_bindings_and_the_next_leader_catches_up(api, proxy, start_berth):
    api.create(node("n1", cpu=1))
    options = {"elect": True, "config": {"leaderElection": PATIENT}, "kubeconfig": proxy.kubeconfig}
    leader = start_berth(**options)
    leader.wait_for_log(LEADING)
    standby = start_berth(**options)

    held = proxy.inject("create", "pods/binding", name="first", hold=True)
    api.create(pod("first", cpu=1))
    wait_for(lambda: held.hits, "the binding")
    api.create(pod("second", cpu=1))
    wait_until_refused(api, "second")
    allocating = proxy.inject("patch", "resourceclaims/status", hold=True)
    api.create_all([device_class(), resource_slice("n1"), claim("gpu")])
    api.create(claiming("gpu", "gpu"))
    wait_for(lambda: allocating.hits, "the allocation")
    # The standby's watch will not tell it that the node has been filled.
    proxy.silence_watches("pods")
    leader.send(signal.SIGTERM)
    leader.wait_for_log("Stopping")
    for write, name in ((allocating, "gpu"), (held, "first")):
        wait_for_renewals(api, 1)
        assert LEADING not in standby.output
        write.lift()
        wait_until_bound(api, name)
    assert leader.exit_status() == 0

    standby.wait_for_log(LEADING)
    api.create(pod("third"))
    wait_for_event(api, "third", "Scheduled")
    assert [each.name for each in proxy.seen("create", "pods/binding")] == ["first", "gpu", "third"]
    assert len(allocating.hits) == len(proxy.seen("patch", "resourceclaims/status")) == 1


def lists(proxy):
    """Not those of Kopf's controllers, which do not page."""
    return [
        each.resource for each in proxy.requests if each.verb == "list" and "limit" in each.query
    ]


def test_a_standby_takes_over_at_once_and_without_listing(api, proxy, start_berth):
    api.create(node("n1", cpu=2))
    # The standby would not poll within the test's lifetime.
    election = {"leaseDuration": "3h", "renewDeadline": "2h", "retryPeriod": "1h"}
    options = {
        "elect": True,
        "config": {"leaderElection": election},
        "kubeconfig": proxy.kubeconfig,
    }
    leader = start_berth(**options)
    leader.wait_for_log(LEADING)
    standby = start_berth(**options)
    proxy.inject("create", "events", hold=True)
    api.create(pod("first", cpu=1))
    wait_until_bound(api, "first")
    listed = lists(proxy)

    assert leader.terminate() == 0
    standby.wait_for_log(LEADING)
    api.create(pod("second", cpu=1))
    wait_until_bound(api, "second")
    assert lists(proxy) == listed


@pytest.mark.parametrize("idle_leader_between", [False, True])
def test_a_standby_that_missed_a_binding_does_not_go_by_its_view(
    api, proxy, start_berth, idle_leader_between
):
    api.create(node("n1", cpu=1))
    options = {"elect": True, "config": {"leaderElection": PATIENT}}
    leader = start_berth(**options)
    leader.wait_for_log(LEADING)
    standby = start_berth(kubeconfig=proxy.kubeconfig, **options)
    proxy.silence_watches("pods")
    api.create(pod("first", cpu=1))
    wait_until_bound(api, "first")
    if idle_leader_between:
        kept_out = proxy.inject("update", "leases", status=409)
        leader.terminate()
        leader = start_berth(**options)
        leader.wait_for_log(LEADING)
        kept_out.lift()
    listed = len(lists(proxy))

    assert leader.terminate() == 0
    standby.wait_for_log(LEADING)
    assert lists(proxy)[listed:] == ["pods"]
    api.create(pod("second", cpu=1))
    wait_until_refused(api, "second", "Insufficient cpu")


def test_sigterm_finishes_the_nominations_of_its_evictions(api, proxy, start_berth):
    size = 24
    api.create(priority_class("high", 100))
    api.create_all(node(f"n{n}", cpu=1) for n in range(2 * size))
    lingering = {"cpu": 1, "terminationGracePeriodSeconds": 300}
    api.create_all(pod(f"low-{n}", nodeName=f"n{n}", **lingering) for n in range(2 * size))
    leader = start_berth(
        elect=True, config={"leaderElection": PATIENT}, kubeconfig=proxy.kubeconfig
    )
    leader.wait_for_log(LEADING)
    proxy.inject("patch", "pods/status", delay=0.1, when=lambda r: b"nominatedNodeName" in r.body)
    api.create_all(gang("g", size, priorityClassName="high"))
    wait_for(lambda: proxy.seen("delete", "pods"), "the first eviction")
    leader.terminate()

    pods = api.list("Pod")
    emptied = {p["spec"]["nodeName"] for p in pods if "deletionTimestamp" in p["metadata"]}
    assert len(emptied) == size
    assert {p["status"].get("nominatedNodeName") for p in pods} - {None} == emptied


def test_a_leader_that_never_caught_up_hands_nothing_over(api, proxy, start_berth):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 600}
    api.create(
        manifest("coordination.k8s.io/v1", "Lease", "berth", namespace="kube-system", spec=spec)
    )
    berth = start_berth(elect=True, kubeconfig=proxy.kubeconfig, config={"leaderElection": PATIENT})
    catching_up = proxy.inject("list", "pods", hold=True, when=lambda r: "limit" in r.query)
    api.patch("Lease", "berth", {"spec": {"holderIdentity": ""}}, "kube-system")
    wait_for(lambda: catching_up.hits, "the new leader to list")
    assert berth.terminate() == 0
    assert not lease(api)["holderIdentity"]
    assert "annotations" not in api.get("Lease", "berth", "kube-system")["metadata"]


def test_a_frozen_leader_drops_what_it_had_queued(api, proxy, start_berth):
    names = [f"p{i}" for i in range(MOST_IN_FLIGHT + 20)]
    api.create_all([node("n1"), *map(pod, names)])
    held = proxy.inject("create", "pods/binding", hold=True)
    options = {"elect": True, "config": {"leaderElection": QUICK}}
    leader = start_berth(kubeconfig=proxy.kubeconfig, **options)
    wait_for(lambda: len(held.hits) >= MOST_IN_FLIGHT, "bindings to queue up")
    leader.send(signal.SIGSTOP)
    # It will wake knowing nothing of what happened, so only the Lease can stop it.
    proxy.silence_watches()

    standby = start_berth(**options)
    for name in names:
        wait_until_bound(api, name)
    sent = len(proxy.seen("create", "pods/binding"))
    held.lift()
    leader.send(signal.SIGCONT)
    leader.wait_for_log("Lost the Lease")
    wait_for_renewals(api, 4)
    assert len(proxy.seen("create", "pods/binding")) == sent

    proxy.heal()
    standby.stop()
    api.create(pod("late"))
    assert wait_until_bound(api, "late") == "n1"


def test_berth_and_kube_scheduler_take_turns_on_one_lease(api, control_plane, start_berth):
    api.create(node("n1"))
    election = {"leaderElect": True, "resourceName": "berth", "resourceNamespace": "kube-system"}
    election |= PATIENT
    upstream_config = {"leaderElection": election, "profiles": [{"schedulerName": "upstream"}]}
    berth = start_berth(elect=True, config={"leaderElection": election})
    berth.wait_for_log(LEADING)

    with control_plane.start_kube_scheduler(upstream_config) as upstream:
        upstream.wait_until(lambda: "acquire leader lease" in upstream.log.read_text())
        api.create_all([pod("theirs", schedulerName="upstream"), pod("ours")])
        wait_until_bound(api, "ours")
        wait_for_renewals(api, 4)
        assert not node_of(api, "theirs")
        assert berth.terminate() == 0
        wait_until_bound(api, "theirs")

        api.create(pod("ours-again"))
        start_berth(elect=True, config={"leaderElection": election})
        wait_for_renewals(api, 4)
        assert not node_of(api, "ours-again")
        os.kill(upstream.pid, signal.SIGTERM)
        wait_until_bound(api, "ours-again")
    assert lease(api)["leaseTransitions"] == 2
