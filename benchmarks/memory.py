"""The peak memory of `berth run` through a list and a relist of 150,000 pods.

Run it with `make bench-memory`. docs/performance.md gives the method.
"""

import json
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from benchmarks import large_cluster
from benchmarks.arena import progress
from benchmarks.large_cluster import encoded
from benchmarks.processes import cpu_seconds, resident_mib
from berth.sandbox.process import LOOPBACK
from tests.support.berth_process import Berth

_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}


class Replay(ThreadingHTTPServer):
    """Stands in for an API server, which would need many gigabytes to hold these objects."""

    def __init__(self, objects):
        super().__init__((LOOPBACK, 0), ReplayHandler)
        self.objects = objects
        self.unlisted = set(objects)
        """The kinds that have yet to be listed again."""
        self.version = 1
        self.expired = threading.Event()

    def page(self, plural, query):
        items, version = self.objects.get(plural, []), str(self.version).encode()
        start = int(query.get("continue") or 0)
        end = start + int(query.get("limit", len(items)))
        token = str(end).encode() if end < len(items) else b""
        # In the relist every object has a new version, so none can be skipped as unchanged.
        body = b",".join(items[start:end]).replace(b'Version":"1"', b'Version":"%s"' % version)
        return b'{"metadata":{"resourceVersion":"%s","continue":"%s"},"items":[%s]}' % (
            version,
            token,
            body,
        )


class ReplayHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        plural, query = url.path.rpartition("/")[2], dict(parse_qsl(url.query))
        self.send_response(404 if "x-k8s.io" in url.path else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with suppress(ConnectionError):
            if "watch" in query:
                self._watch(plural, query.get("resourceVersion", "1"))
            elif url.path == "/apis/resource.k8s.io/v1":
                self.wfile.write(json.dumps([*self.server.objects]).encode())  # discovery
            else:
                self.wfile.write(self.server.page(plural, query))

    def _watch(self, plural, version):
        if version == "1":
            self.server.expired.wait()
            self.wfile.write(json.dumps(_EXPIRED).encode() + b"\n")
            return
        self.server.unlisted.discard(plural)
        threading.Event().wait()

    def log_message(self, *_):
        pass


def large_objects():
    deployments = range(large_cluster.DEPLOYMENTS)
    return {
        "pods": [pod for each in deployments for pod in large_cluster.running_replicas(each)],
        "nodes": encoded(map(large_cluster.large_node, range(large_cluster.NODES))),
        "replicasets": encoded(map(large_cluster.replica_set, deployments)),
        "services": encoded(map(large_cluster.service, deployments)),
    }


def write_kubeconfig(directory, port):
    config = {
        "clusters": [{"name": "replay", "cluster": {"server": f"http://{LOOPBACK}:{port}"}}],
        "users": [{"name": "replay", "user": {"token": "replay"}}],
        "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
        "current-context": "replay",
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return directory / "kubeconfig"


def measure(objects):
    server = Replay(objects)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pods = server.objects["pods"]
    with tempfile.TemporaryDirectory() as name:
        kubeconfig = write_kubeconfig(Path(name), server.server_port)
        started = time.monotonic()
        with Berth(Path(name), kubeconfig, "--no-leader-elect") as berth:
            berth.wait_until(lambda: "Pods placed" in berth.output)
            synced, spent = time.monotonic() - started, cpu_seconds(berth.pid)
            if f"Pods placed: {len(pods)}." not in berth.output:
                raise SystemExit(f"Berth did not read every pod:\n{berth.output}")
            progress(f"Synced at {resident_mib(berth.pid):.0f} MiB; expiring every watch")
            server.version = 2
            server.expired.set()
            berth.wait_until(lambda: not server.unlisted)
            peak = resident_mib(berth.pid, peak=True)
    print(f"{len(pods):,} pods of {len(pods[0]):,} bytes on {large_cluster.NODES:,} nodes")
    print(f"Synced in {synced:.1f} s ({spent:.1f} s of CPU); peak resident memory {peak:.0f} MiB")


if __name__ == "__main__":
    progress("Generating the objects")
    measure(large_objects())
