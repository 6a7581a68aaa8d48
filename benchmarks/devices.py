"""Races Berth against kube-scheduler on pods with claims, and measures memory with 40,000 GPUs.

Run it with `make bench-devices`. docs/performance.md gives the method.
"""

import argparse
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import gpu_cluster, memory
from benchmarks.arena import SCHEDULERS, drain, progress
from benchmarks.validity import require_valid
from benchmarks.workloads import each_node
from tests.support import allocations
from tests.support.control_plane import ControlPlane
from tests.support.devices import claiming, template
from tests.support.waiting import wait_for


@contextmanager
def saved_backlog(nodes, pods):
    """Pending pods, each with the claim that the controller manager has made from a template."""
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as directory:
        with ControlPlane() as plane:
            api, asked = plane.api, {"cpu": "100m", "memory": "256Mi", "templates": ["gpu"]}
            api.create_all([gpu_cluster.gpu_class(), template("gpu", gpu_cluster.REQUEST)])
            api.create_all([*each_node(nodes), *map(gpu_cluster.gpus_of, range(nodes))])
            api.create_all(claiming(f"pod-{i:06}", **asked) for i in range(pods))

            def have_claims():
                return all("resourceClaimStatuses" in pod["status"] for pod in api.list("Pod"))

            with plane.start_controller_manager("resource-claim-controller"):
                wait_for(have_claims, "the claims", 600)
            plane.save(Path(directory, "etcd"))
        yield Path(directory, "etcd")


def run_once(saved, contender, pods):
    """Pods a second to the last write, and milliseconds of CPU a pod."""
    with ControlPlane(saved) as plane:
        for kind in ("ResourceSlice", "ResourceClaim"):  # These wait for the server's caches.
            plane.api.list(kind, labelSelector="absent")
        result = drain(plane, SCHEDULERS[contender], pods)
        require_valid(plane.api)
        if faults := list(allocations.faults(allocations.stored(plane.api))):
            raise SystemExit(f"{len(faults)} invalid allocations, such as: {faults[0]}")
    rate, cpu_ms = pods / result.seconds, 1000 * result.cpu_seconds / pods
    progress(
        f"  {contender}: {rate:.0f} pods/s, {cpu_ms:.2f} ms of CPU a pod, "
        f"{result.start_up_seconds:.1f} s to start"
    )
    return rate, cpu_ms


def race(options):
    progress(f"Creating {options.nodes} nodes, and {options.pods} pods with claims")
    runs = defaultdict(list)
    with saved_backlog(options.nodes, options.pods) as saved:
        for _ in range(options.repeats):
            for contender in SCHEDULERS:
                runs[contender].append(run_once(saved, contender, options.pods))
    kube, berth = ([median(f) for f in zip(*each, strict=True)] for each in runs.values())
    print("| | kube-scheduler | Berth | Ratio |\n|---|---|---|---|")
    print(f"| Pods/s | {kube[0]:.0f} | {berth[0]:.0f} | {berth[0] / kube[0]:.1f}x |")
    print(f"| CPU ms a pod | {kube[1]:.1f} | {berth[1]:.1f} | {berth[1] / kube[1]:.2f}x |")


def weigh():
    progress("Generating the objects")
    objects = memory.large_objects()
    objects |= gpu_cluster.full_of_gpus(objects["pods"])
    memory.measure(objects)
    print(f"{len(objects['resourceclaims']):,} of the pods have a claim with a GPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=1500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("speed", "memory"))
    options = parser.parse_args()
    if options.only != "memory":
        race(options)
    if options.only != "speed":
        weigh()


if __name__ == "__main__":
    main()
