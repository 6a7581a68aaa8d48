"""Several replicas and one Lease."""

import os
import signal
from contextlib import suppress

from berth.kube.writer import MOST_IN_FLIGHT
from berth.sandbox.api import SandboxApiError
from tests.support.manifests import node, pod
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
    # The standby's watch will not tell it that the node has been filled.
    proxy.silence_watches("pods")
    leader.send(signal.SIGTERM)
    leader.wait_for_log("Stopping")
    wait_for_renewals(api, 1)
    assert LEADING not in standby.output
    held.lift()
    assert leader.exit_status() == 0
    assert node_of(api, "first") == "n1"

    standby.wait_for_log(LEADING)
    api.create(pod("third"))
    wait_for_event(api, "third", "Scheduled")
    assert [request.name for request in proxy.seen("create", "pods/binding")] == ["first", "third"]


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
