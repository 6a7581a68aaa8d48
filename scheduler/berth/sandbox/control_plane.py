"""A real etcd and kube-apiserver on loopback, and the programs that can be run beside them."""

import base64
import json
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from urllib3.exceptions import HTTPError

from berth.sandbox.api import Api, Manifest, SandboxApiError
from berth.sandbox.binaries import control_plane_program
from berth.sandbox.process import LOOPBACK, Process, free_port


class ControlPlane:
    """A cluster that lasts as long as the `with` block. Its files are in `directory`."""

    api_type = Api
    api_server: Process

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            temporary = tempfile.TemporaryDirectory(prefix="berth-sandbox-")
            self.directory = Path(self._cleanup.enter_context(temporary))
            self.port = free_port()
            self.url = f"https://{LOOPBACK}:{self.port}"
            self.token = secrets.token_urlsafe()
            self.ca_file = self.directory / "apiserver.crt"
            self.key_file = self.directory / "apiserver.key"
            (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
            self._start_etcd()
            self._launch_api_server()
            # The server signs its own certificate, and writes the key last.
            self.api_server.wait_until(self.key_file.exists)
            self.api = self.api_type(self.url, self.token, self.ca_file)
            self._cleanup.callback(self.api.close)
            self.kubeconfig = self.write_kubeconfig()
            self.api_server.wait_until(self._is_ready)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def write_kubeconfig(self, *, token: str = "", server: str = "") -> Path:
        """Write a new kubeconfig: the administrator's, unless given another token or server."""
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        name = "berth-sandbox"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token or self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        return self._write("kubeconfig", config)

    def start_controller_manager(self, *controllers: str) -> Process:
        """Run the named controllers, such as `deployment` and `replicaset`."""
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _start_etcd(self) -> None:
        self._etcd_url = f"http://{LOOPBACK}:{free_port()}"
        etcd = self._start(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls=http://{LOOPBACK}:0",
            "--quota-backend-bytes=8000000000",
            "--unsafe-no-fsync",
        )
        etcd.wait_until(lambda: b"ready to serve client requests" in etcd.log.read_bytes())

    def _launch_api_server(self) -> None:
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            # Reuse the serving key: making another would need a cryptography library.
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            # These wait for controllers to add a service account and to lift a not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )

    def _is_ready(self) -> bool:
        try:
            self.api.send("GET", "/readyz").drain_conn()
            self.api.request("GET", "/api/v1/namespaces/default")
        except (SandboxApiError, HTTPError):
            return False
        return True

    def _start(self, program: str, *flags: str) -> Process:
        log = self._new_path(program, "log")
        return self._cleanup.enter_context(Process([control_plane_program(program), *flags], log))

    def _write(self, stem: str, content: Manifest) -> Path:
        path = self._new_path(stem, "json")
        path.write_text(json.dumps(content, indent=2))
        return path

    def _new_path(self, stem: str, suffix: str) -> Path:
        return self.directory / f"{stem}-{secrets.token_hex(4)}.{suffix}"
