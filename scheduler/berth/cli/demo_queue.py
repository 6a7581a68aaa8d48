"""Sets up the demo's Berth as if it had been installed yesterday, and fills its queues."""

import json
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from berth.cli.queue_output import lines
from berth.cli.queue_view import read_view
from berth.model.kinds import PODS, QUEUES
from berth.planning.explain.choice import Flags
from berth.planning.explain.installs import CONFIG_MAPS, INSTALL_LABELS
from berth.runtime.usage.home import UsageHome
from berth.runtime.usage.record import KEY, encode_usage
from berth.sandbox import busy, sample
from berth.sandbox.api import Api, Manifest, SandboxApiError
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.process import Process

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_HOME = UsageHome("kube-system", "berth")
_CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    # Nobody watches a demo for the minute after which a job gets a reservation.
    "profiles": [
        {"pluginConfig": [{"name": "Coscheduling", "args": {"starvationWaitSeconds": 0}}]}
    ],
}


def install(plane: ControlPlane) -> Path:
    """Returns the configuration's file. The commands find its ConfigMap, as with the chart."""
    plane.api.request("POST", _DEFINITIONS, busy.queue_definition())
    config = plane.directory / "config.yaml"
    config.write_text(text := json.dumps(_CONFIG))
    labels = dict(each.split("=") for each in INSTALL_LABELS.split(","))
    record = {"metadata": {"name": "berth", "labels": labels}, "data": {"config.yaml": text}}
    past = {queue: {sample.GPU: gpus} for queue, gpus in busy.PAST_USE.items()}
    for each in (record, _HOME.holding(KEY, encode_usage(past, time.time()))):
        plane.api.request("POST", CONFIG_MAPS.path(_HOME.namespace), each)
    plane.api_server.wait_until(lambda: _serves_queues(plane.api))
    return config


def show_busy_queue(plane: ControlPlane, berth: Process) -> None:
    print(
        f"\nNow three teams share {busy.NODE_COUNT} more nodes of {busy.GPUS_PER_NODE} GPUs. "
        "Some of their jobs have finished,\nsome are running, and these have just been submitted:",
        flush=True,
    )
    busy.set_scene(plane.api, time.time())
    # Reservations go by age, and creation times are in whole seconds.
    for job in busy.WAITING[:2]:
        busy.submit(plane.api, job)
        berth.wait_until(partial(_has_come, int(time.time()) + 1))
    for job in busy.WAITING[2:]:
        busy.submit(plane.api, job)
    berth.wait_until(lambda: all(map(_was_tried, plane.api.request("GET", PODS.path())["items"])))
    view = read_view(Flags(), plane.kubeconfig, None)
    print("\n$ berth queue", *lines(view), sep="\n", flush=True)


def _has_come(second: int) -> bool:
    return time.time() >= second


def _serves_queues(api: Api) -> bool:
    with suppress(SandboxApiError):
        return bool(api.request("GET", f"/apis/{QUEUES.api_version}")["resources"])
    return False


def _was_tried(pod: Manifest) -> bool:
    return "nodeName" in pod["spec"] or "conditions" in pod["status"]
