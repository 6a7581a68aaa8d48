"""The sandbox's control plane, with restarts, saved state, kube-scheduler and kubectl."""

import shutil
import subprocess
from pathlib import Path

from berth.sandbox import control_plane
from berth.sandbox.api import Manifest
from berth.sandbox.binaries import control_plane_program
from berth.sandbox.process import Process
from tests.support.api import Api

_ALPHA = (
    "DRAPartitionableDevices",
    "DRADeviceTaints",
    "DRAConsumableCapacity",
    "DRAExtendedResource",
    "DRADeviceBindingConditions",
)
# The API server and the controller manager always get this flag. Pass it to kube-scheduler.
DEVICE_GATES = "--feature-gates=" + ",".join(f"{gate}=true" for gate in _ALPHA)
# With device taints on, kube-scheduler waits for the alpha API of DeviceTaintRules.
_DEVICE_API = (DEVICE_GATES, "--runtime-config=resource.k8s.io/v1alpha3=true")


class ControlPlane(control_plane.ControlPlane):
    api_type = Api

    def __init__(self, saved: Path | None = None, *, devices: bool = True) -> None:
        """`saved` is a folder written by `save`, whose objects the cluster starts with.

        Without `devices`, the server does not offer resource.k8s.io.
        """
        self._saved = saved
        without = ("--runtime-config=resource.k8s.io/v1=false",)
        self._flags = {
            "kube-apiserver": _DEVICE_API if devices else without,
            "kube-controller-manager": (DEVICE_GATES,) if devices else (),
        }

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

    def _start(self, program: str, *flags: str) -> Process:
        return super()._start(program, *flags, *self._flags.get(program, ()))
