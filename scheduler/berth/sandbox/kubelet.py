"""A stand-in for every node's kubelet. It runs no containers and checks nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Self

from urllib3.exceptions import HTTPError

from berth.model.kinds import PODS
from berth.sandbox.api import STRATEGIC_PATCH, Api, Manifest, SandboxApiError, Watch

_CONDITIONS = ("Initialized", "ContainersReady", "Ready")
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"


class Kubelet:
    """Marks bound pods Running and Ready, and finishes their deletion, inside a `with` block."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._watch = Watch(self._api, PODS.path(), {"fieldSelector": "spec.nodeName!="})
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._watch.close()
        self._thread.join()

    def _run(self) -> None:
        with ThreadPoolExecutor(4) as workers:
            for event, pod in self._watch:
                if event != "DELETED":
                    workers.submit(self._sync, pod)

    def _sync(self, pod: Manifest) -> None:
        """Retry through an outage. A refusal means that the pod has changed or gone."""
        while not self._stopped.is_set():
            with suppress(HTTPError):
                try:
                    return self._advance(pod)
                except SandboxApiError as error:
                    if error.status < HTTPStatus.TOO_MANY_REQUESTS:
                        return None
            self._stopped.wait(0.2)
        return None

    def _advance(self, pod: Manifest) -> None:
        meta = pod["metadata"]
        path = PODS.path(meta["namespace"], meta["name"])
        unchanged = {"resourceVersion": meta["resourceVersion"]}
        running = pod["status"]["phase"] in ("Pending", "Running")
        if "deletionTimestamp" in meta and running and _JOB_FINALIZER in meta.get("finalizers", ()):
            # A Job keeps its finalizer on a pod until the pod has ended.
            changes = {"metadata": unchanged, "status": {"phase": "Failed"}}
            self._api.request("PATCH", f"{path}/status", changes, STRATEGIC_PATCH)
        elif meta.get("deletionGracePeriodSeconds"):
            self._api.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": unchanged})
        elif pod["status"]["phase"] == "Pending":
            changes = {"metadata": unchanged, "status": _running(pod)}
            self._api.request("PATCH", f"{path}/status", changes, STRATEGIC_PATCH)


def _running(pod: Manifest) -> Manifest:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    started = {"ready": True, "started": True, "state": {"running": {"startedAt": now}}}
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": now} for name in _CONDITIONS
        ],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], **started}
            for container in pod["spec"]["containers"]
        ],
    }
