"""The time between choosing a node and the pod being bound to it."""

from berth.model.groups import GROUP_LABEL, MIN_MEMBER
from tests.support.devices import claim, claiming, device_class, resource_slice
from tests.support.manifests import namespace, node, pod, priority_class
from tests.support.metrics import families
from tests.support.outcomes import (
    condition_of,
    events_of,
    node_of,
    wait_for_event,
    wait_until_bound,
    wait_until_refused,
)
from tests.support.waiting import wait_for

AWKWARD = "tests.integration.runtime.awkward_plugins"


def wait_for_mark(api, name, stage):
    wait_for(lambda: stage in api.get("Pod", name)["metadata"].get("annotations", {}), stage)


def wait_for_nomination(api, name, node_name):
    def nominated():
        return api.get("Pod", name)["status"].get("nominatedNodeName") == node_name

    wait_for(nominated, f"{name} to be nominated to {node_name}")


def test_only_a_pod_that_waits_for_a_plugin_is_nominated(api, proxy, start_berth):
    api.create(node("n1", labels={"first": "yes"}))
    api.create_all([device_class(), resource_slice("n1"), claim("gpu")])
    start_berth(f"--plugin={AWKWARD}", kubeconfig=proxy.kubeconfig)
    slow_server = proxy.inject("create", "pods/binding", name="quick", hold=True)
    api.create(pod("quick"))
    wait_for(lambda: slow_server.hits, "the binding")
    slow_claim = proxy.inject("patch", "resourceclaims", hold=True)
    api.create(claiming("gpu", "gpu"))
    wait_for(lambda: slow_claim.hits, "the finalizer")
    api.create(pod("permit", labels={"unpermitted": "yes"}))
    api.create(pod("pre-bind", labels={"await-namespace": "moved"}))
    for name in ("permit", "pre-bind"):
        wait_for_nomination(api, name, "n1")
    for fault, name in ((slow_server, "quick"), (slow_claim, "gpu")):
        fault.lift()
        wait_until_bound(api, name)
    assert {each.name for each in proxy.seen("patch", "pods/status")} == {"permit", "pre-bind"}

    # It is turned back and placed again, with no report of a failure in between.
    proxy.inject("create", "pods/binding", name="pre-bind", hold=True)
    api.create(node("n2"))
    api.patch("Node", "n1", {"metadata": {"labels": {"closed": "yes"}}})
    api.create(pod("witness", nodeSelector={"first": "yes"}))
    wait_until_refused(api, "witness", "were closed")
    api.create(namespace("moved"))
    wait_for_nomination(api, "pre-bind", None)
    assert not condition_of(api, "pre-bind")


def test_after_a_restart_such_a_nomination_is_only_a_preference(api, start_berth):
    names = ("kept", "cordoned", "outranked")
    api.create(priority_class("high", 100))
    api.create_all(node(name, cpu=1, labels={name: "yes"}) for name in names)
    berth = start_berth(f"--plugin={AWKWARD}")
    for name in names:
        api.create(pod(name, cpu=1, labels={"unpermitted": "yes"}, nodeSelector={name: "yes"}))
    for name in names:
        wait_for_nomination(api, name, name)
    berth.stop()

    api.patch("Node", "cordoned", {"spec": {"unschedulable": True}})
    api.create(pod("urgent", cpu=1, priorityClassName="high", nodeSelector={"outranked": "yes"}))
    api.create(node("roomy", cpu=64, labels={"kept": "yes", "cordoned": "yes"}))
    start_berth()
    placed = {name: wait_until_bound(api, name) for name in ("kept", "cordoned", "urgent")}
    assert placed == {"kept": "kept", "cordoned": "roomy", "urgent": "outranked"}
    wait_until_refused(api, "outranked")
    wait_for_nomination(api, "outranked", None)


def test_a_users_filter_runs_again_after_a_slow_pre_bind(api, start_berth):
    api.create(node("n1"))
    start_berth(f"--plugin={AWKWARD}")
    api.create(pod("slow", labels={"await-namespace": "reopen"}))
    wait_for_mark(api, "slow", "waiting")
    api.patch("Node", "n1", {"metadata": {"labels": {"closed": "yes"}}})
    api.create(pod("witness"))
    wait_until_refused(api, "witness", "were closed")
    api.create(namespace("reopen"))
    wait_until_refused(api, "slow", "were closed")
    assert not node_of(api, "slow")


def test_plugins_that_wait_or_raise_hold_up_nobody(api, start_berth):
    api.create(node("n1", cpu=4))
    berth = start_berth(f"--plugin={AWKWARD}")

    api.create(pod("slow", cpu=2, labels={"await-namespace": "go"}))
    wait_for_mark(api, "slow", "waiting")
    api.create_all([pod("broken", labels={"raise": "yes"}), pod("quick", cpu=1)])
    wait_for_mark(api, "quick", "bound")
    condition = wait_until_refused(api, "broken", 'running PreBind plugin "Awkward": first line')
    assert condition["reason"] == "SchedulerError"
    assert "first line\\n\\x1b[31mforged line" in berth.output

    # Another scheduler takes the room, and the check just before binding notices.
    api.create(pod("intruder", cpu=2, nodeName="n1"))
    api.create(pod("witness", cpu=1))
    wait_until_refused(api, "witness")
    api.delete("Pod", "witness")
    api.create(namespace("go"))
    wait_until_refused(api, "slow", "Insufficient cpu")
    api.delete("Pod", "intruder")
    assert wait_until_bound(api, "slow") == "n1"

    api.create(pod("forever", labels={"await-namespace": "never"}))
    wait_for_mark(api, "forever", "waiting")
    assert berth.terminate() == 0
    assert "may still land" not in berth.output


def test_a_hung_loop_fails_livez_and_lets_the_lease_go(api, start_berth):
    election = {"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "200ms"}
    berth = start_berth(f"--plugin={AWKWARD}", elect=True, config={"leaderElection": election})
    api.create_all([node("n1"), pod("p", labels={"hang": "yes"})])
    berth.wait_for_log("Lost the Lease")
    wait_for(lambda: berth.get("/livez")[0] == 503, "/livez to fail")
    assert "the loop has not run" in berth.get("/livez")[1]


def test_a_refused_binding_frees_the_room_and_a_lost_reply_does_not(api, proxy, start_berth):
    gpu = {"nvidia.com/gpu": 1}
    api.create_all([node("n1", resources=gpu), pod("refused", requests=gpu)])
    refusals = proxy.inject("create", "pods/binding", name="refused", status=403)
    start_berth(kubeconfig=proxy.kubeconfig)
    condition = wait_until_refused(api, "refused", 'running Bind plugin "DefaultBinder"')
    assert condition["reason"] == "SchedulerError"
    assert "403" in condition["message"]
    wait_for(lambda: len(refusals.hits) > 1, "a second attempt")
    assert refusals.hits[1].at - refusals.hits[0].at >= 1
    api.create(pod("next", requests=gpu))
    assert wait_until_bound(api, "next") == "n1"
    assert not events_of(api, "refused", "Scheduled")

    # The server commits the binding, and neither a reply nor the watch says so.
    held = proxy.inject("create", "pods/binding", name="lost", hold=True, drop_reply=True)
    api.create(pod("lost", cpu=3))
    wait_for(lambda: held.hits, "the binding")
    api.create(pod("rival", cpu=3))
    wait_until_refused(api, "rival", "Insufficient cpu")
    proxy.silence_watches("pods")
    held.lift()
    wait_for_event(api, "lost", "Scheduled")
    assert (node_of(api, "lost"), node_of(api, "rival")) == ("n1", None)
    assert condition_of(api, "lost")["status"] == "True"


def test_a_pod_binds_in_the_middle_of_a_gangs_long_plan(api, start_berth):
    api.create_all([node(f"n{number}", cpu=64) for number in range(3)])
    berth = start_berth(f"--plugin={AWKWARD}")
    together = {
        "labels": {GROUP_LABEL: "g", "slow-until": "hurry"},
        "annotations": {MIN_MEMBER: "150"},
    }
    api.create_all(pod(f"member-{n}", cpu="10m", **together) for n in range(150))

    def longest_step():
        return families(berth.get("/metrics")[1])["berth_longest_step_seconds"].samples[0].value

    wait_for(lambda: longest_step() >= 0.3, "the plan to begin")
    api.create(pod("ordinary"))
    wait_until_bound(api, "ordinary")
    assert len(api.list("Pod", fieldSelector="spec.nodeName=")) == 150

    api.create(namespace("hurry"))
    wait_for(lambda: not api.list("Pod", fieldSelector="spec.nodeName="), "the gang")
