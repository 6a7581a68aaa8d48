"""The sandbox that the demo and the other tests stand on."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from berth.model.meta import InputError
from berth.sandbox import binaries
from berth.sandbox.api import SandboxApiError
from berth.sandbox.process import Process
from tests.support.manifests import manifest, namespace, node, pod
from tests.support.waiting import wait_for


def names(objects):
    return {item["metadata"]["name"] for item in objects}


def test_real_controllers_and_scheduler_run_a_replica_set(control_plane, api, kubelet):
    api.create(node("n"))
    template = pod("web", labels={"app": "web"}, schedulerName="default-scheduler")
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
    }
    api.create(manifest("apps/v1", "ReplicaSet", "web", spec=spec))
    with (
        control_plane.start_controller_manager("replicaset"),
        control_plane.start_kube_scheduler({}),
    ):
        wait_for(
            lambda: api.get("ReplicaSet", "web")["status"].get("readyReplicas") == 2, "ready pods"
        )
    assert control_plane.kubectl("get", "pods").count("Running") == 2


def test_kubelet_finishes_a_graceful_deletion(api, kubelet):
    api.create(pod("p", nodeName="n"))
    api.delete("Pod", "p", grace=3600)
    wait_for(lambda: not api.list("Pod"), "the pod to go")


def test_watch_resumes_after_the_api_server_restarts(control_plane, api):
    api.create(node("before"))
    with api.watch("Node") as watch:
        seen = (item["metadata"]["name"] for _, item in watch)
        api.create(node("during"))
        assert [next(seen), next(seen)] == ["before", "during"]
        control_plane.stop_api_server()
        control_plane.start_api_server()
        api.create(node("after"))
        assert "after" in seen


def test_cleaning_removes_namespaces_and_finalized_objects(api, cleaner):
    held = pod("held", namespace="team", nodeName="n")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    api.create_all([namespace("team"), node("n")])
    api.create(held)
    cleaner.clean()
    assert api.list("Pod") == api.list("Node") == []
    assert "team" not in names(api.list("Namespace"))
    assert "default" in names(api.list("Namespace"))


def test_service_account_token_has_no_rights_of_its_own(control_plane, api):
    api.create(manifest("v1", "ServiceAccount", "nobody"))
    token = control_plane.kubectl("create", "token", "nobody").strip()
    with pytest.raises(RuntimeError, match='"system:serviceaccount:default:nobody" cannot list'):
        control_plane.kubectl(
            "get", "pods", "--kubeconfig", control_plane.write_kubeconfig(token=token)
        )


def test_refusal_carries_its_status(api):
    with pytest.raises(SandboxApiError, match="not found") as refusal:
        api.get("Pod", "absent")
    assert refusal.value.status == 404


def test_child_dies_when_its_parent_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from berth.sandbox.process import Process;"
        "child = Process(['sleep', '600'], pathlib.Path(sys.argv[1]));"
        "print(child.pid, flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "log"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        program = Path(f"/proc/{int(parent.stdout.readline())}/exe")
        assert program.exists()
        parent.kill()
    wait_for(lambda: not program.exists(), "the child to die")


def test_failed_start_quotes_the_log(tmp_path):
    process = Process(["sh", "-c", "echo no such flag"], tmp_path / "log")
    with pytest.raises(InputError, match=r"exited.*\nno such flag"):
        process.wait_until(lambda: False)


def test_assets_folder_without_the_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(InputError, match="no executable etcd"):
        binaries.control_plane_program("etcd")


def test_missing_extra_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(InputError, match=r"berth-scheduler\[sandbox\]"):
        binaries.install("etcd")


def test_interrupted_install_is_redone_once(monkeypatch, tmp_path):
    attempts = []

    async def download(_packages, prefix):
        attempts.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        if len(attempts) == 1:
            raise InputError("cut off")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binaries, "_download", download)
    with pytest.raises(InputError, match="cut off"):
        binaries.install("etcd")
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(binaries.install, ["etcd"] * 4))) == 1
    assert len(attempts) == 2
