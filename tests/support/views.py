"""GPU nodes and pods, and ways to ask `berth top` and `berth usage` about them."""

import json

import msgspec
from typer.testing import CliRunner

from berth.cli.main import app
from berth.planning.snapshot import Snapshot
from berth.planning.usage.pod_times import POD_TIMES
from tests.support.engine import identified
from tests.support.manifests import node, pod, timestamp
from tests.support.simulation import KINDS

GPU = "nvidia.com/gpu"


def gpu_node(name, gpus=8, model="H100", labels=None, **fields):
    labels = {**({f"{GPU}.product": model} if model else {}), **(labels or {})}
    return node(name, resources={GPU: gpus}, labels=labels, **{"cpu": 32} | fields)


def gpu_pod(name, gpus, on=None, **fields):
    return pod(name, requests={GPU: gpus}, **{"cpu": 1} | fields, **{"nodeName": on} if on else {})


def having_run(made, start, end=None):
    """With the status that a kubelet writes. The times are in seconds since 1970."""
    status = {"phase": "Running", "startTime": timestamp(start)}
    if end is not None:
        ended = {"terminated": {"exitCode": 0, "finishedAt": timestamp(end)}}
        container = {"name": "app", "image": "app", "state": ended}
        status |= {"phase": "Succeeded", "containerStatuses": [container]}
    return made | {"status": status}


def snapshot_of(*manifests, now=1000.0):
    snapshot = Snapshot(now)
    for each in map(identified, manifests):
        for kind in (*KINDS, POD_TIMES):
            if (kind.api_version, kind.name) == (each["apiVersion"], each["kind"]):
                snapshot.objects.setdefault(kind, []).append(msgspec.convert(each, kind.wire_type))
    return snapshot


def printed(kubeconfig, *arguments):
    """What a command prints, without the cost of a process."""
    arguments = [*map(str, arguments), f"--kubeconfig={kubeconfig}"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def json_of(kubeconfig, *arguments):
    return json.loads(printed(kubeconfig, *arguments, "--output=json"))
