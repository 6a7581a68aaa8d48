"""The sandbox's control plane, with restarts, saved state, kube-scheduler and kubectl."""

import shutil
import subprocess
from pathlib import Path

from berth.sandbox import control_plane
from berth.sandbox.api import Manifest
from berth.sandbox.binaries import control_plane_program
from berth.sandbox.process import Process
from tests.support.api import Api


class ControlPlane(control_plane.ControlPlane):
    api_type = Api

    def __init__(self, saved: Path | None = None) -> None:
        """`saved` is a folder written by `save`, whose objects the cluster starts with."""
        self._saved = saved

    def save(self, folder: Path) -> None:
        """Stop the API server and copy the cluster's objects to a new folder."""
        self.stop_api_server()
        shutil.copytree(self.directory / "etcd", folder)

    def stop_api_server(self) -> None:
        self.api_server.stop()

    def start_api_server(self) -> None:
        """Bring a stopped API server back, with the same address, certificate and data."""
        self._launch_api_server()
        self.api_server.wait_until(self._is_ready)

    def start_kube_scheduler(self, config: Manifest, *flags: str) -> Process:
        """Run kube-scheduler. Unless `config` says otherwise, it has no rate limit and no Lease."""
        connection = {"kubeconfig": str(self.kubeconfig), "qps": -1}
        complete = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **config,
            "clientConnection": connection | config.get("clientConnection", {}),
        }
        path = self._write("kube-scheduler", complete)
        return self._start("kube-scheduler", f"--config={path}", "--secure-port=0", *flags)

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """Run kubectl as the administrator and return what it printed."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'kubectl'}"]
        command = [control_plane_program("kubectl"), *options, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, arguments))}: {result.stderr}")
        return result.stdout

    def _start_etcd(self) -> None:
        if self._saved is not None:
            shutil.copytree(self._saved, self.directory / "etcd")
        super()._start_etcd()
