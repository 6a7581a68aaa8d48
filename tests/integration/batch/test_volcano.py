import pytest

from tests.support.definitions import install_definitions
from tests.support.manifests import node, pod
from tests.support.outcomes import node_of, wait_for_event, wait_until_bound, wait_until_refused
from tests.support.paths import ROOT
from tests.support.volcano import GROUP, PROFILE, group, members, queue, queued, wait_for_status
from tests.support.waiting import wait_for
from tests.support.workloads import running, workload

GPU = "nvidia.com/gpu"


@pytest.fixture(autouse=True)
def definitions(api):
    install_definitions(api, "Queue", "VolcanoPodGroup")


def set_state(api, name, state):
    api.patch("Queue", name, {"status": {"state": state}}, subresource="status")


def test_a_group_goes_through_its_phases_and_its_queue_closes(api, kubelet, proxy, start_berth):
    api.create_all([node("a", cpu=3), queue("org"), queue("team", parent="org")])
    start_berth(PROFILE, kubeconfig=proxy.kubeconfig)
    api.create(group("six", minMember=6, queue="team"))
    wait_for_status(api, GROUP, "six", phase="Inqueue")
    names = [each["metadata"]["name"] for each in api.create_all(members("six", 6))]
    wait_for_status(api, GROUP, "six", "short of room for 3 of the 6", phase="Inqueue")
    assert not proxy.seen("create", "pods/binding")
    wait_for_status(api, "Queue", "team", state="Open", inqueue=1)

    api.create(node("b", cpu=3))
    status = wait_for_status(api, GROUP, "six", phase="Running", running=6)
    assert [each["type"] for each in status["conditions"]] == ["Scheduled"]
    for name in ("team", "org"):
        status = wait_for_status(api, "Queue", name, inqueue=0, running=1)
        assert status["allocated"]["cpu"] == "6"

    set_state(api, "org", "Closing")
    api.create(group("late", queue="team"))
    wait_for_status(api, GROUP, "late", "Queue org is Closing", phase="Pending")
    api.delete(GROUP, "late")
    api.patch("Node", "a", {"spec": {"unschedulable": True}})
    lost = next(each for each in members("six", 6) if node_of(api, each["metadata"]["name"]) == "a")
    api.delete("Pod", lost["metadata"]["name"])
    api.create(lost)
    wait_for_status(api, GROUP, "six", "short of room for 1", phase="Unknown", running=5)
    wait_for_status(api, "Queue", "org", state="Closing", unknown=1)

    api.patch("Node", "a", {"spec": {"unschedulable": False}})
    wait_for_status(api, GROUP, "six", phase="Running", running=6)
    for name in names:
        api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")
    wait_for_status(api, GROUP, "six", phase="Completed", succeeded=6)
    assert not wait_for_status(api, "Queue", "org", state="Closed", completed=1)["allocated"]

    # Passes that admit other groups write nothing more about these.
    for name in ("first", "second"):
        written = len(proxy.requests)
        api.create(group(name))
        wait_for_status(api, GROUP, name, phase="Inqueue")
    assert [each.name for each in proxy.requests[written:] if each.verb == "patch"] == ["second"]
    assert api.get("Queue", "org")["status"]["state"] == "Closed"


def test_a_pending_group_says_why(api, start_berth):
    api.create_all([node("a"), queue("org", capability={"cpu": 4}), queue("team", parent="org")])
    held = {
        "Queue absent does not exist": group("lost", queue="absent"),
        "only a leaf takes jobs": group("inner", queue="org"),
        "it sets networkTopology": group("near", networkTopology={"mode": "hard"}),
        "cpu 5, and the capability of Queue org is 4": group(
            "big", queue="team", minResources={"cpu": 5}
        ),
    }
    api.create_all([*held.values(), queued("busy", "team", cpu=4, nodeName="a")])
    api.create_all([group("theirs"), *members("theirs", 1, schedulerName="other")])
    api.create(group("waits", queue="team", minResources={"cpu": 4}))
    start_berth(PROFILE)
    for message, each in held.items():
        wait_for_status(api, GROUP, each["metadata"]["name"], message, phase="Pending")
    wait_for_status(api, GROUP, "waits", phase="Inqueue")
    api.create(queue("absent"))
    assert "conditions" not in wait_for_status(api, GROUP, "lost", phase="Inqueue")
    assert "status" not in api.get(GROUP, "theirs")


def test_without_the_profile_groups_count_and_nothing_is_written(api, proxy, start_berth):
    api.create_all([node("a", cpu=3), queue("team"), group("six", minMember=6, queue="team")])
    api.create_all(members("six", 6, schedulerName="berth"))
    berth = start_berth(kubeconfig=proxy.kubeconfig)
    wait_until_refused(api, "six-5", "short of room for 3 of the 6")
    assert not proxy.seen("create", "pods/binding")
    api.create(node("b", cpu=3))
    for number in range(6):
        wait_until_bound(api, f"six-{number}")
    # Its polls for an absent definition measure time.
    polls = len(proxy.seen("get", ""))
    wait_for(lambda: len(proxy.seen("get", "")) > polls + 8, "some seconds to pass")
    assert berth.terminate() == 0
    assert not proxy.seen("patch", "podgroups") + proxy.seen("patch", "queues/status")


def test_the_example_lends_and_reclaims(api, control_plane, kubelet, start_berth):
    control_plane.kubectl("apply", "--filename", ROOT / "examples/batch/queues.yaml")
    api.create(node("a", resources={GPU: 16}))
    start_berth()
    for number in range(3):
        api.create(queued(f"train-{number}", "vision", requests={GPU: 4}))
        wait_until_bound(api, f"train-{number}")
    api.create(queued("more", "language", requests={GPU: 4}))
    wait_until_refused(api, "more", "research")
    api.delete("Pod", "more")
    api.create(queued("serve", "serving", requests={GPU: 8}))
    wait_until_bound(api, "serve")
    left = {each["metadata"]["name"] for each in api.list("Pod")}
    (victim,) = {"train-0", "train-1", "train-2"} - left
    assert wait_for_event(api, victim, "Preempted")["note"].startswith("Reclaimed for default/")


def test_a_job_with_a_deadline_backfills(api, control_plane, kubelet, start_berth):
    api.create_all([node("a"), pod("old", cpu=2, nodeName="a", activeDeadlineSeconds=3600)])
    arguments = [{"name": "Coscheduling", "args": {"starvationWaitSeconds": 0}}]
    start_berth(config={"profiles": [{"schedulerName": "volcano", "pluginConfig": arguments}]})
    api.create_all([group("big", minMember=2), *members("big", 2, cpu=2)])
    wait_until_refused(api, "big-0", "short of room")

    def job(name, seconds):
        limit = {"activeDeadlineSeconds": seconds}
        return workload("Job", name, limit, cpu=1, schedulerName="volcano")

    with control_plane.start_controller_manager("job"):
        api.create(job("long", 7200))
        (long,) = wait_for(lambda: api.list("Pod", labelSelector="app=long"), "its pod")
        wait_until_refused(api, long["metadata"]["name"], "room held for gang default/big")
        api.create(job("short", 600))
        (short,) = wait_for(lambda: running(api, "short"), "the short Job to run")
    for name in (short, "old"):
        api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")
    assert [wait_until_bound(api, name) for name in ("big-0", "big-1")] == ["a", "a"]
    assert not node_of(api, long["metadata"]["name"])
