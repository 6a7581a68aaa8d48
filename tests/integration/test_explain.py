"""`berth explain` against a real API server, and against what `berth run` then does."""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path
from random import Random

import pytest

from berth.cli.main import main
from berth.sandbox.binaries import control_plane_program
from tests.support.definitions import install_definitions
from tests.support.explaining import carried_out
from tests.support.gangs import gang, in_phase, member, pod_group
from tests.support.manifests import manifest, namespace, node, pod, priority_class
from tests.support.outcomes import condition_of, node_of, wait_until_bound, wait_until_refused
from tests.support.paths import ROOT
from tests.support.rules import apart
from tests.support.stuck_clusters import stuck_cluster, term
from tests.support.volcano import GROUP, group, members, queue, queued
from tests.support.waiting import wait_for
from tests.support.workloads import workload

RBAC = "rbac.authorization.k8s.io"
INSTALL = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "config"}


@pytest.fixture
def explain(control_plane, monkeypatch, capsys):
    """Runs the command, and returns its exit status with its JSON, text or error."""

    def run(*arguments, kubeconfig=control_plane.kubeconfig, output="json"):
        flags = [f"--kubeconfig={kubeconfig}", "-o", output]
        monkeypatch.setattr(sys, "argv", ["berth", "explain", *map(str, arguments), *flags])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main()
        status, (out, error) = exited.value.code, capsys.readouterr()
        return status, error if status == 2 else json.loads(out) if output == "json" else out

    return run


@pytest.fixture
def reader(api, control_plane):
    """Makes the kubeconfig of a ServiceAccount that may only get and list some resources."""

    def make(name, resources, in_namespace=None, groups=("*",)):
        api.create(manifest("v1", "ServiceAccount", name))
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        for scope, allowed in {None: resources, **(in_namespace or {})}.items():
            kind = "Role" if scope else "ClusterRole"
            rule = {"apiGroups": groups, "resources": allowed, "verbs": ["get", "list"]}
            role = {"apiGroup": RBAC, "kind": kind, "name": name}
            api.create(manifest(f"{RBAC}/v1", kind, name, namespace=scope, rules=[rule]))
            binding = manifest(f"{RBAC}/v1", f"{kind}Binding", name, namespace=scope, roleRef=role)
            api.create(binding | {"subjects": [subject]})
            access = {"verb": "list", "resource": allowed[0], "namespace": scope or ""}
            spec = {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": access}
            review = manifest("authorization.k8s.io/v1", "SubjectAccessReview", None, spec=spec)
            wait_for(lambda review=review: api.create(review)["status"]["allowed"], "the rights")
        path = f"/api/v1/namespaces/default/serviceaccounts/{name}/token"
        token = api.request("POST", path, {"spec": {}})["status"]["token"]
        return control_plane.write_kubeconfig(token=token)

    return make


def carry_out(api, suggestion):
    """As a script would, with the API server judging every patch."""
    for action in suggestion["actions"]:
        kind, name, scope = action["kind"], action["name"], action["namespace"]
        if action["verb"] == "patch":
            path = api.resource(kind).path(scope, name)
            api.request("PATCH", path, action["patch"], "application/json-patch+json")
            continue
        old = api.get(kind, name, scope)
        api.delete(kind, name, scope)
        if action["verb"] == "recreate":
            [new] = carried_out({"actions": [action]}, [old])
            api.create(
                manifest("v1", kind, name, labels=old["metadata"]["labels"], spec=new["spec"])
            )


def reasons(answer):
    return {each["name"]: set(each["reasons"]) for each in answer["nodes"]}


class Stage:
    """Puts a random cluster before a running scheduler, in a way that leaves no race."""

    def __init__(self, api):
        self._api = api

    def set(self, manifests):
        api = self._api
        api.request("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        api.request("DELETE", "/api/v1/nodes")
        api.create_all(manifests)
        # Nodes and pods each arrive in order, so once this pod is bound all the rest is known.
        api.create(node("marker", pods=1, labels={"marker": "yes"}))
        api.create(pod("marker", nodeSelector={"marker": "yes"}))
        wait_until_bound(api, "marker")


def test_the_scheduler_does_what_explain_said(api, explain, start_berth, tmp_path):
    start_berth(config={"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1})
    stage, file, outcomes = Stage(api), tmp_path / "pod.json", []
    for seed in range(12):
        target, others = stuck_cluster(Random(seed))
        stage.set(others)
        file.write_text(json.dumps(target))
        status, foreseen = explain("-f", file)
        assert status == (not foreseen["fits"])
        api.create(target)
        if foreseen["fits"]:
            scores = {each["name"]: each["score"] for each in foreseen["nodes"]}
            assert scores[wait_until_bound(api, "target")] == scores[foreseen["node"]], seed
            outcomes.append("bound")
            continue
        if "schedulingGates" not in target["spec"]:
            wait_until_refused(api, "target")
            assert condition_of(api, "target")["message"] == foreseen["message"], seed
        status, answer = explain("target")
        assert (status, reasons(answer)) == (1, reasons(foreseen)), seed
        for number, suggestion in enumerate(answer["suggestions"]):
            if number:
                stage.set(others)
                api.create(target)
            carry_out(api, suggestion)
            assert wait_until_bound(api, "target"), (seed, suggestion)
            outcomes.append("cured")
    assert outcomes.count("bound") >= 1
    assert outcomes.count("cured") >= 10


def test_preemption_takes_the_victims_that_explain_named(api, explain, start_berth, kubelet):
    api.create_all([priority_class("high", 100), priority_class("mid", 10), node("a"), node("b")])
    api.create(pod("precious", cpu=3, nodeName="a", priorityClassName="mid"))
    api.create_all(
        [pod("cheap", cpu=3, nodeName="b"), pod("urgent", cpu=2, priorityClassName="high")]
    )
    plan = explain("urgent")[1]["preemption"]
    assert [victim["pod"] for victim in plan["victims"]] == ["default/cheap"]
    start_berth()
    assert wait_until_bound(api, "urgent") == plan["node"]
    assert {each["metadata"]["name"] for each in api.list("Pod")} == {"precious", "urgent"}
    status, answer = explain("pod/urgent")
    assert (status, answer["state"], answer["node"]) == (0, "bound", "b")


def test_it_only_reads_and_lists_what_it_may_not(api, explain, reader, proxy):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    api.create_all([node("a"), pod("web", volumes=volumes, schedulerName="default-scheduler")])
    status, answer = explain("web", kubeconfig=reader("all", ["*"]))
    assert (status, answer["notEvaluated"]) == (1, [])
    assert 'persistentvolumeclaim "data" not found' in answer["message"]

    status, answer = explain("web", kubeconfig=reader("least", ["pods", "nodes"]))
    skipped = {each["name"] for each in answer["notEvaluated"]}
    assert status == 0
    assert {"persistentvolumeclaims", "VolumeBinding", "installed Berth"} <= skipped

    assert explain("web", kubeconfig=proxy.kubeconfig)[0] == 1
    assert {each.verb for each in proxy.requests} == {"get", "list"}
    assert node_of(api, "web") is None


@pytest.mark.parametrize(("allowed", "lacking"), [("pods", "nodes"), ("nodes", "pods")])
def test_without_pods_or_nodes_it_exits_2(api, explain, reader, allowed, lacking):
    api.create(pod("web"))
    status, error = explain("web", kubeconfig=reader("half", [allowed]))
    assert status == 2
    assert f"on '{lacking}'" in error


def test_the_installed_configuration_is_used_but_not_its_code(api, explain, reader, tmp_path):
    trap = tmp_path / "trap.py"
    trap.write_text("raise SystemExit('plugin code from the cluster was run')")
    config = {"profiles": [{"schedulerName": "batch"}]}
    data = {"config.yaml": json.dumps(config), "preset": "binpack", "nodeSelector": "pool=batch"}
    data["plugins"] = str(trap)
    api.create(namespace("berth"))
    api.create(manifest("v1", "ConfigMap", "b", namespace="berth", labels=INSTALL, data=data))
    api.create_all(
        [node("a", labels={"pool": "batch"}), node("b"), pod("job", schedulerName="batch")]
    )
    limited = reader("limited", ["pods", "nodes"], {"berth": ["configmaps"]})
    for status, answer in explain("job"), explain("job", kubeconfig=limited):
        assert (status, [each["name"] for each in answer["nodes"]]) == (0, ["a"])
        assert answer["configuration"].startswith(
            "ConfigMap berth/b, profile batch, preset binpack"
        )
        assert answer["notEvaluated"][-1]["name"] == str(trap)
    assert explain("job", "--node-selector", "pool!=batch")[1]["node"] == "b"


def test_a_workload_is_defaulted_and_its_patch_applies_to_the_file(
    api, explain, control_plane, tmp_path
):
    api.create_all([node("a"), pod("old", labels={"app": "web", "v": "1"}, nodeName="a")])
    spec = {
        "containers": [{"name": "app", "image": "app", "resources": {"limits": {"cpu": 6}}}],
        "affinity": apart(term("web") | {"matchLabelKeys": ["v"]}),
    }
    template = {"metadata": {"labels": {"app": "web", "v": "1"}}, "spec": spec}
    selector = {"matchLabels": {"app": "web"}}
    file = tmp_path / "web.json"
    web = manifest(
        "apps/v1", "Deployment", "web", spec={"selector": selector, "template": template}
    )
    file.write_text(json.dumps(web))
    status, answer = explain("-f", file)
    suggestion = answer["suggestions"][0]
    assert status == 1
    assert [each["type"] for each in suggestion["changes"]] == [
        "lowerRequest",
        "preferAntiAffinity",
    ]
    [action] = suggestion["actions"]
    patch = ["--type=json", "-p", json.dumps(action["patch"])]
    file.write_text(control_plane.kubectl("patch", "--local", "-f", file, *patch, "-o", "yaml"))
    assert explain("-f", file)[0] == 0


def test_mistakes_are_named(api, explain, tmp_path):
    both, none = tmp_path / "both.json", tmp_path / "none.json"
    both.write_text(json.dumps(pod("one")) + json.dumps(pod("two")))
    none.write_text(json.dumps(namespace("x")))
    for arguments, says in [
        ([], "Name a pod"),
        (["ghost"], "no pod ghost in the namespace default"),
        (["a/ghost", "-n", "b"], "but -n says b"),
        (["-f", both], "Pod default/one and Pod default/two. Name one"),
        (["three", "-f", both], "no pod or workload three"),
        (["-f", none], "no pod to explain"),
        (["ghost", "--node-selector", "a=("], "in the selector"),
    ]:
        status, error = explain(*arguments)
        assert (status, says in error) == (2, True), error
    assert explain("two", "-f", both)[1]["pod"] == "default/two"


def test_kubectl_finds_it_as_a_plugin(api, control_plane):
    api.create_all([node("n7", cpu="4500m"), pod("train", cpu=6)])
    scripts = Path(sysconfig.get_path("scripts"))
    path = f"{scripts}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [control_plane_program("kubectl"), "berth", "explain", "train", "-n", "default"],
        env=os.environ | {"PATH": path, "KUBECONFIG": str(control_plane.kubeconfig)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1, result.stderr
    assert "needs 6 CPU; most free is 4.5, on n7" in result.stdout


def test_a_job_is_explained_by_its_most_telling_pod(api, explain, reader, control_plane):
    api.create_all([node("a"), namespace("ml")])
    api.create(pod("train", namespace="ml", labels={"job-name": "train"}))
    with control_plane.start_controller_manager("job"):
        api.create(workload("Job", "train", {"parallelism": 3}, namespace="ml", cpu=3))
        wait_for(lambda: len(api.list("Pod", labelSelector="app=train")) == 3, "the Job's pods")
    made = [each["metadata"] for each in api.list("Pod", labelSelector="app=train")]
    made.sort(key=lambda meta: (meta["creationTimestamp"], meta["name"]))
    first, second, _ = (meta["name"] for meta in made)
    binding = manifest("v1", "Binding", first, target={"name": "a"})
    api.request("POST", f"/api/v1/namespaces/ml/pods/{first}/binding", binding)
    least = reader("least", ["pods", "nodes"])
    for kind in "job", "jobs", "job.batch", "Job", "JOBS.v1.batch":
        status, answer = explain(f"{kind}/train", "-n", "ml", kubeconfig=least)
        assert (status, answer["pod"]) == (1, f"ml/{second}")
        assert answer["notes"] == [
            "Of the 3 pods of Job ml/train, this is the oldest pending one. "
            "Others: 1 pending and 1 starting."
        ]


def test_a_gang_needs_only_its_label(api, explain, reader):
    older = api.create(member("z", "mpi", min_member=2, cpu=9))["metadata"]["creationTimestamp"]
    probe = "/api/v1/namespaces/default/pods?dryRun=All"
    wait_for(
        lambda: api.request("POST", probe, pod("p"))["metadata"]["creationTimestamp"] > older,
        "the server's next second",
    )
    done, running, waiting = gang("mpi", 3, min_member=2)
    api.create_all([node("a"), in_phase(done, "Succeeded"), in_phase(running, "Running"), waiting])
    least = reader("least", ["pods", "nodes"])
    for name, note in [
        ("z", "the oldest pending one. Others: 1 pending, 1 running and 1 succeeded."),
        ("mpi-2", "the only pending one. Others: 1 running and 1 succeeded."),
        ("mpi-1", "the only running one. Others: 1 succeeded."),
        ("mpi-0", "This is the only pod of gang default/mpi."),
    ]:
        _, answer = explain("podgroup.scheduling.x-k8s.io/mpi", kubeconfig=least)
        assert answer["pod"] == f"default/{name}"
        assert answer["notes"][-1].endswith(note)
        api.delete("Pod", name)
    for status, error in explain("podgroup/mpi"), explain("podgroup/mpi", kubeconfig=least):
        assert status == 2
        assert "no PodGroup mpi in the namespace default, and no pod there names it" in error


def test_a_job_or_group_with_no_pods_says_why(api, explain, reader, control_plane):
    install_definitions(api, "PodGroup")
    api.create_all([pod_group("new"), pod_group("old") | {"status": {"phase": "Finished"}}])
    with control_plane.start_controller_manager("job"):
        for name, spec, condition in [
            ("held", {"suspend": True}, "Suspended"),
            ("done", {"completions": 0}, "Complete"),
            ("late", {"parallelism": 0, "activeDeadlineSeconds": 0}, "Failed"),
        ]:
            api.create(workload("Job", name, spec))
            control_plane.kubectl("wait", f"job/{name}", f"--for=condition={condition}")
    api.create(workload("Job", "new"))
    least = reader("least", ["pods", "nodes"])
    for name, says in {
        "job/held": "Job default/held has no pods: it is suspended.",
        "job/done": "Job default/done has no pods: it is complete.",
        "job/late": "has no pods: it has failed (Job was active longer than specified deadline).",
        "job/new": "Job default/new has no pods. If",
        "podgroup/new": "PodGroup default/new has no pods: none has the label",
        "podgroup/old": "PodGroup default/old has no pods: it has finished.",
    }.items():
        status, error = explain(name)
        assert (status, says in error) == (2, True), error
        status, error = explain(name, kubeconfig=least)
        assert (status, f"the verb 'get' on '{name.split('/')[0]}s." in error) == (2, True), error


@pytest.mark.parametrize("prefix", ["job", "podgroups"])
def test_a_namespace_may_be_named_as_a_kind(api, explain, reader, prefix):
    api.create_all([node("a"), namespace(prefix)])
    api.create(pod("x", namespace=prefix))
    assert explain(f"{prefix}/x")[1]["pod"] == f"{prefix}/x"
    assert explain(f"{prefix}/x", "-n", prefix)[1]["pod"] == f"{prefix}/x"
    assert explain(f"{prefix}/x", kubeconfig=reader("least", ["pods", "nodes"]))[0] == 0
    assert explain(f"{prefix}/x", "-n", "default")[0] == 2
    error = explain(f"{prefix}/y")[1]
    assert " y in the namespace default" in error
    assert f"no pod y in the namespace {prefix}" in error
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "1", "controller": True}
    owned = member("x-0", "x")
    owned["metadata"]["ownerReferences"] = [owner]
    api.create(owned)
    assert explain(f"{prefix}/x")[1]["pod"] == "default/x-0"


@pytest.mark.parametrize("scheduler", ["berth", "default-scheduler"])
def test_a_victim_is_explained_as_it_goes_and_after(
    api, explain, start_berth, control_plane, scheduler
):
    api.create_all([priority_class("high", 100), node("a"), pod("cheap", cpu=3, nodeName="a")])
    api.create(pod("urgent", cpu=2, priorityClassName="high", schedulerName=scheduler))
    with ExitStack() as stack:
        if scheduler == "berth":
            start_berth()
        else:
            stack.enter_context(control_plane.start_kube_scheduler({}))
        [event] = wait_for(lambda: api.list("Event", fieldSelector="reason=Preempted"), "the event")
    conditions = {each["type"]: each for each in api.get("Pod", "cheap")["status"]["conditions"]}
    assert f"Evicted: {conditions['DisruptionTarget']['message']}" in explain("cheap")[1]["notes"]
    keys = explain("urgent")[1].keys()
    api.delete("Pod", "cheap")
    status, answer = explain("cheap")
    assert (status, answer["state"], answer["message"]) == (1, "gone", event["message"])
    assert answer.keys() == keys
    when = event["eventTime"][:19].replace("T", " ")
    assert answer["notes"] == [f"Preempted at {when} UTC, for pod default/urgent."]


def record(api, name, minute, reason, note, uid="1", kind="Pod"):
    regarding = {"kind": kind, "namespace": "default", "name": name, "uid": uid}
    fields = {"reportingController": "berth", "reportingInstance": "berth-0", "action": "Evicting"}
    fields |= {"type": "Normal", "reason": reason, "note": note, "regarding": regarding}
    time = f"2026-03-02T09:{minute}:07.000000Z"
    api.create(manifest("events.k8s.io/v1", "Event", f"e{99 - minute}", eventTime=time, **fields))


def test_the_latest_eviction_is_shown_as_plain_text(api, explain, reader):
    record(api, "db-0", 10, "Preempted", "The first")
    record(api, "db-0", 20, "Rebalanced", "[red]To\x1b[2J\nb", uid="2")
    record(api, "db-0", 21, "Killing", "Stopping", uid="2")
    record(api, "db-0", 30, "Preempted", "Not a pod", kind="Workload")
    record(api, "db-1", 31, "Preempted", "Another pod")
    text = "default/db-0 is gone. [red]To\\x1b[2J\\nb\nRebalanced at 2026-03-02 09:20:07 UTC.\n"
    core = reader("core", ["pods", "events"], groups=[""])
    assert explain("db-0", output="text") == (1, text)
    assert explain("db-0", output="text", kubeconfig=core) == (1, text)
    record(api, "db-0", 40, "Scheduled", "Assigned", uid="3")
    assert explain("db-0")[1]["notes"][-1].startswith("A later pod of this name is gone too.")


def test_without_an_eviction_event_a_pod_is_not_found(api, explain, reader):
    record(api, "calm", 10, "Scheduled", "Assigned")
    record(api, "victim", 11, "Preempted", "For another")
    for name in "calm", "victim,reason=Preempted", "a\\":
        status, error = explain(name)
        assert (status, f"no pod {name} in" in error, "events expire" in error) == (2, True, True)
    status, error = explain("victim", kubeconfig=reader("least", ["pods", "nodes"]))
    assert (status, "no pod victim in" in error, "'list' on 'events'" in error) == (2, True, True)


def test_the_example_jobs_ignore_evictions(api, explain, control_plane):
    install_definitions(api, "PodGroup")
    examples = ROOT / "examples/batch"
    answer = explain("podgroup/finetune", "-f", examples / "pod-group.yaml")[1]
    assert answer["pod"].startswith("default/finetune-launcher")
    assert answer["gang"] == "default/finetune"
    control_plane.kubectl("create", "-f", examples / "job.yaml", "-f", examples / "pod-group.yaml")
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    policy = {"rules": [{"action": "Ignore", "onPodConditions": [disrupted]}]}
    assert [each["spec"]["podFailurePolicy"] for each in api.list("Job")] == [policy] * 3


def test_volcanos_groups_and_queues(api, explain, reader, tmp_path):
    install_definitions(api, "Queue", "VolcanoPodGroup")
    api.create_all([node("a", cpu=3), queue("team", capability={"cpu": 1})])
    api.create_all([group("six", minMember=6), *members("six", 6, schedulerName="berth")])
    api.create_all([group("empty"), queued("capped", "team", cpu=2)])
    status, answer = explain("podgroup.scheduling.volcano.sh/six")
    assert (status, answer["gang"]) == (1, "default/six")
    assert "short of room for 3 of the 6" in answer["message"]
    assert "Queue team" in explain("capped")[1]["message"]
    assert "none has the annotation scheduling.k8s.io/group-name" in explain("podgroup/empty")[1]
    held = {"type": "Unschedulable", "message": "Queue x does not exist"}
    api.patch(GROUP, "empty", {"status": {"phase": "Pending", "conditions": [held]}})
    assert "is Pending: Queue x does not exist." in explain("podgroup/empty")[1]

    file = tmp_path / "new.json"
    pods = members("new", 2, schedulerName="berth")
    file.write_text(json.dumps([group("new", minMember=2, queue="team"), *pods]))
    assert "Queue team" in explain("podgroup/new", "-f", file)[1]["message"]

    least = reader("least", ["pods", "nodes"])
    status, answer = explain("podgroup/six", kubeconfig=least)
    skipped = {each["name"] for each in answer["notEvaluated"]}
    assert status == 0
    assert skipped >= {"podgroups.scheduling.volcano.sh", "Coscheduling", "QueueCapacity"}
    assert explain("capped", kubeconfig=least)[0] == 0

    # A gang is still explained to whoever may list its own kind of PodGroup.
    tenant = reader("tenant", ["pods", "nodes", "podgroups"])
    assert "short of room for 3" in explain("podgroup/six", kubeconfig=tenant)[1]["message"]
