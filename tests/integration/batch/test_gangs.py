from berth.model.groups import GROUP_LABEL
from tests.support.definitions import install_definitions, remove_definition
from tests.support.gangs import gang, in_phase, member, pod_group
from tests.support.manifests import node, pod, priority_class
from tests.support.outcomes import node_of, wait_for_event, wait_until_bound, wait_until_refused
from tests.support.paths import ROOT
from tests.support.waiting import wait_for

EXAMPLES = ROOT / "examples/batch"


def homes(api, group):
    pods = api.list("Pod", labelSelector=f"{GROUP_LABEL}={group}")
    return sorted(each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"])


def wait_until_started(api, group, size):
    wait_for(lambda: len(homes(api, group)) == size, f"{size} members of {group} to be bound")
    return homes(api, group)


def set_phase(api, name, phase):
    api.patch("Pod", name, {"status": {"phase": phase}}, subresource="status")


def wait_for_status(api, name, phase, running=0, succeeded=0, failed=0):
    wanted = {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
    wait_for(lambda: api.get("PodGroup", name).get("status") == wanted, f"{name} to be {wanted}")


def pytorch_pod(role, index, cpu):
    labels = {
        "training.kubeflow.org/job-name": "mnist",
        "training.kubeflow.org/replica-type": role,
        "training.kubeflow.org/replica-index": str(index),
    }
    return member(f"mnist-{role}-{index}", "mnist", labels=labels, cpu=cpu, restartPolicy="Never")


def test_gangs_neither_deadlock_nor_evict_for_nothing(api, kubelet, start_berth):
    api.create_all([node("a"), priority_class("high", 1000), pod("full", cpu=4, nodeName="a")])
    start_berth()
    for pair in zip(gang("x", 3), gang("y", 3), strict=True):
        for each in pair:
            api.create(each)
    for name in ("x-0", "x-1", "x-2", "y-0", "y-1", "y-2"):
        assert wait_until_refused(api, name, "short of room for 3")["reason"] == "Unschedulable"
    api.delete("Pod", "full")
    wait_until_started(api, "x", 3)
    api.create(pod("later", cpu=99))  # Its verdict shows that Berth has had its turn at y.
    wait_until_refused(api, "later", "Insufficient cpu")
    api.delete("Pod", "later")
    assert homes(api, "y") == []
    for each in gang("x", 3):
        api.delete("Pod", each["metadata"]["name"])
    wait_until_started(api, "y", 3)

    api.create_all([node("b"), pod("low", cpu=4, nodeName="b")])
    api.create_all(gang("big", 3, cpu=4, priorityClassName="high"))
    for name in ("big-0", "big-1", "big-2"):
        wait_until_refused(api, name, "Insufficient cpu")
    assert not any(each["status"].get("nominatedNodeName") for each in api.list("Pod"))
    assert (homes(api, "big"), homes(api, "y"), node_of(api, "low")) == ([], ["a"] * 3, "b")
    api.create(node("c"))
    assert wait_until_started(api, "big", 3) == ["a", "b", "c"]


def test_a_training_job_with_a_late_definition_and_a_late_pod_group(api, kubelet, start_berth):
    api.create_all([node("a"), node("b")])
    start_berth()
    pods = [pytorch_pod("master", 0, 1), pytorch_pod("worker", 0, 3), pytorch_pod("worker", 1, 3)]
    names = [each["metadata"]["name"] for each in pods]
    api.create_all(pods)
    assert wait_until_refused(api, names[0], "no PodGroup")["reason"] == "WaitingForGang"
    install_definitions(api, "PodGroup")
    api.create(pod_group("mnist", minMember=3, minResources={"cpu": "7"}))
    wait_for_status(api, "mnist", "Running", running=3)
    api.patch("PodGroup", "mnist", {"status": {"phase": "Unknown"}}, subresource="status")
    wait_for_status(api, "mnist", "Running", running=3)
    for name in names:
        set_phase(api, name, "Succeeded")
    wait_for_status(api, "mnist", "Finished", succeeded=3)

    api.create_all([pod_group("next", minMember=2), member("next-0", "next")])
    wait_until_refused(api, "next-0", "until 2 of its pods exist")
    remove_definition(api, "PodGroup")
    wait_until_refused(api, "next-0", "no PodGroup")
    api.create(pod("single"))
    wait_until_bound(api, "single")
    wait_for(lambda: not api.list("CustomResourceDefinition"), "the definition to go")
    install_definitions(api, "PodGroup")
    api.create(pod_group("next", minMember=1))
    wait_for_status(api, "next", "Running", running=1)


def test_a_restart_finishes_what_was_begun_and_the_examples_run(api, control_plane, start_berth):
    install_definitions(api, "PodGroup")
    done = gang("done", 3)
    api.create_all([node("a", cpu=3), pod("eager", cpu=1), *gang("half", 2, on="a"), done[2]])
    api.create_all(in_phase(each, "Succeeded") for each in done[:2])
    start_berth(f"--config={EXAMPLES / 'kuberay-config.yaml'}")
    assert [wait_until_bound(api, name) for name in ("done-2", "half-1")] == ["a", "a"]
    wait_until_refused(api, "eager", "Insufficient cpu")

    api.create_all(gang("ray", 2, cpu=0, schedulerName="scheduler-plugins-scheduler"))
    wait_until_started(api, "ray", 2)
    for name in ("x0", "y0", "y1"):
        zone = {"topology.kubernetes.io/zone": name[0]}
        api.create(node(name, labels=zone, resources={"nvidia.com/gpu": 8}))
    with control_plane.start_controller_manager("job"):
        for name in ("job.yaml", "pod-group.yaml"):
            control_plane.kubectl("apply", "--filename", str(EXAMPLES / name))
        wait_until_started(api, "train", 4)
        assert set(wait_until_started(api, "finetune", 3)) == {"y0", "y1"}


def test_the_rest_of_a_gang_that_berth_broke_is_released(api, kubelet, start_berth):
    install_definitions(api, "PodGroup")
    api.create_all([node("a"), node("b"), priority_class("high", 1000)])
    api.create_all([pod_group("g", minMember=2, scheduleTimeoutSeconds=1), *gang("g", 2, cpu=4)])
    start_berth()
    wait_until_started(api, "g", 2)
    api.create(pod("urgent", cpu=4, priorityClassName="high"))
    wait_until_bound(api, "urgent")
    wait_for(lambda: not homes(api, "g"), "the other member to go")
    first, second = sorted(wait_for_event(api, f"g-{n}", "Preempted")["note"] for n in range(2))
    assert first.endswith("for default/urgent: priority 1000 against 0")
    assert second.startswith("Released: gang default/g has had 1 of its minimum of 2 pods for ")
    assert second.endswith(first)
