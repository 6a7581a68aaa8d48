"""`berth demo`."""

import shlex
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli.text import console

if TYPE_CHECKING:
    from berth.sandbox.api import Manifest

_CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "job", "garbagecollector")


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Stay up until Ctrl-C, to be used with kubectl.")
    ] = False,
) -> None:
    """Schedule a sample workload on a real, local control plane, and show a busy queue."""
    from berth.cli import demo_queue
    from berth.model.kinds import NODES, PODS
    from berth.sandbox import sample
    from berth.sandbox.binaries import control_plane_program
    from berth.sandbox.control_plane import ControlPlane
    from berth.sandbox.kubelet import Kubelet
    from berth.sandbox.process import Process

    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as running:
        print("Starting etcd, kube-apiserver and Berth on loopback ...", flush=True)
        plane = running.enter_context(ControlPlane())
        running.enter_context(Kubelet(plane.api))
        command = [sys.executable, "-m", "berth", "run", f"--kubeconfig={plane.kubeconfig}"]
        command.append(f"--config={demo_queue.install(plane)}")
        berth = running.enter_context(Process(command, plane.directory / "berth.log"))
        for node in sample.nodes():
            plane.api.request("POST", NODES.path(), node)
        for pod in sample.pods():
            plane.api.request("POST", PODS.path("default"), pod)
        list_pods = partial(plane.api.request, "GET", PODS.path())
        berth.wait_until(lambda: all(map(_is_settled, list_pods()["items"])))
        _show(list_pods()["items"], sample.WISH)
        demo_queue.show_busy_queue(plane, berth)
        if keep:
            plane.start_controller_manager(*_CONTROLLERS)
            _invite(plane.kubeconfig, control_plane_program("kubectl"), berth.log)
            while True:
                signal.pause()


def _is_settled(pod: "Manifest") -> bool:
    """Bound, or refused for a reason that the pods still to be placed will not remove."""
    return "nodeName" in pod["spec"] or "Insufficient" in _refusal(pod)


def _refusal(pod: "Manifest") -> str:
    conditions = pod["status"].get("conditions", ())
    return "".join(each.get("message", "") for each in conditions if each["type"] == "PodScheduled")


def _show(pods: "list[Manifest]", wish: str) -> None:
    from rich.table import Table

    table = Table("POD", "ASKS FOR", "NODE", box=None, pad_edge=False)
    for pod in pods:
        meta = pod["metadata"]
        table.add_row(
            meta["name"], meta["annotations"][wish], pod["spec"].get("nodeName", "Pending")
        )
    print()
    console().print(table)
    for pod in pods:
        if "nodeName" not in pod["spec"]:
            print(f"\n{pod['metadata']['name']} is Pending: {_refusal(pod)}")


def _invite(kubeconfig: Path, kubectl: Path, log: Path) -> None:
    folders = f"{kubectl.parent}:{Path(sys.executable).parent}"
    print(
        f"""
The cluster stays up until you press Ctrl-C. Paste these into another terminal:

export KUBECONFIG={shlex.quote(str(kubeconfig))}
export PATH={shlex.quote(folders)}:"$PATH"
kubectl run hello --image=hello --overrides='{{"spec": {{"schedulerName": "berth"}}}}'
kubectl get pods -o wide
kubectl berth explain report
kubectl berth queue
kubectl berth top

Berth's log is {log}. The nodes are stand-ins, so no container really runs.""",
        flush=True,
    )
