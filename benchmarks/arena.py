"""Runs schedulers in turn, each on a fresh real control plane that holds the same objects."""

import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import cpu_seconds
from berth.sandbox.process import Process
from tests.support.berth_process import Berth
from tests.support.control_plane import ControlPlane

_POLL_SECONDS = 0.1
_STALL_SECONDS = 2
_UNBOUND = {"fieldSelector": "spec.nodeName=", "limit": "1"}
_HOUSEKEEPING_WRITES = 10
"""More than the API server writes on its own in a few seconds."""


def start_kube_scheduler(plane):
    return plane.start_kube_scheduler({"profiles": [{"schedulerName": "berth"}]})


def start_berth(plane):
    return Berth(plane.directory, plane.kubeconfig, "--no-leader-elect")


def start_ceiling(plane):
    command = [sys.executable, "-m", "benchmarks.ceiling", plane.url, plane.token, plane.ca_file]
    return Process(command, plane.directory / "ceiling.log")


SCHEDULERS = {"kube-scheduler": start_kube_scheduler, "Berth": start_berth}


def progress(message):
    print(f"[{time.strftime('%H:%M:%S')}] {message}", file=sys.stderr, flush=True)


@contextmanager
def saved_cluster(*batches, base=None):
    """A folder from which control planes can start. Each batch is created before the next."""
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as directory:
        with ControlPlane(base) as plane:
            for batch in batches:
                plane.api.create_all(batch)
            plane.save(Path(directory, "etcd"))
        yield Path(directory, "etcd")


@dataclass
class Drain:
    start_up_seconds: float
    """From starting the process to its first writes."""
    seconds_to_bind: float
    """From its first writes to its last binding, if it writes only bindings and events."""
    seconds: float
    """From its first writes to its last."""
    cpu_seconds: float
    """Of the whole process, from its start to its last write."""


def drain(plane, start, pod_count):
    """Run a scheduler until it has bound every pod and stopped writing.

    Progress is read from the cluster's resourceVersion, which counts writes. Watching the pods
    would take a share of the CPU that the contenders compete for.
    """
    for kind in ("Node", "Pod"):  # These wait until the server's caches are filled.
        plane.api.list(kind, labelSelector="absent")
    (base, old_events), launched = _writes_and_events(plane), time.monotonic()
    with start(plane) as process:
        process.wait_until(lambda: _writes_and_events(plane)[0] > base + _HOUSEKEEPING_WRITES)
        first = last = last_binding = time.monotonic()
        written = base
        while (now := time.monotonic()) - last < _STALL_SECONDS or plane.api.list(
            "Pod", **_UNBOUND
        ):
            if now - last > 120:
                raise SystemExit(f"The scheduler stalled:\n{process.log.read_text()[-2000:]}")
            version, events = _writes_and_events(plane)
            if version > written + 1:  # A lone write is the API server renewing its own Lease.
                last, spent = now, cpu_seconds(process.pid)
            written = version
            if (version - base) - (events - old_events) < pod_count:
                last_binding = now + _POLL_SECONDS
            time.sleep(_POLL_SECONDS)
    return Drain(first - launched, min(last_binding, last) - first, last - first, spent)


def _writes_and_events(plane):
    listing = plane.api.request("GET", "/api/v1/events?limit=1")
    meta = listing["metadata"]
    return int(meta["resourceVersion"]), len(listing["items"]) + meta.get("remainingItemCount", 0)
