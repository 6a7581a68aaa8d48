"""Times single pods from creation to binding, when idle and beside an unschedulable backlog.

Run it with `make bench-latency`. docs/performance.md gives the method.
"""

import argparse
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from itertools import count
from statistics import median, quantiles

from benchmarks.arena import SCHEDULERS, progress, saved_cluster
from benchmarks.processes import cpu_seconds
from benchmarks.workloads import each_node, plain
from tests.support.control_plane import ControlPlane
from tests.support.manifests import namespace, node, pod
from tests.support.rules import ZONE

_SECONDS_BETWEEN_PODS = 0.03
_SECONDS_BETWEEN_CHURNS = 0.2
_WARM_UP_PODS = 20


def unschedulable(index):
    """No two are alike, so each change to a pod or a node is put to every one of them."""
    return pod(f"stuck-{index}", cpu=f"{33_000 + index}m", namespace="stuck")


@contextmanager
def repeating(action, seconds):
    """Call `action` with 0, 1 and so on, on a thread, resting `seconds` after each."""
    done = threading.Event()

    def repeat():
        for turn in count():
            action(turn)
            if done.wait(seconds):
                return

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def churning(api):
    """Five times a second, add or delete a node, and create and delete a bound pod."""

    def churn(turn):
        if turn % 2:
            api.delete("Node", "transient")
        else:
            api.create(node("transient", labels={ZONE: "zone-0"}, taints=["new:NoSchedule"]))
        api.create(pod("transient", cpu=1, namespace="stuck", nodeName=f"node-{turn:05}"))
        api.delete("Pod", "transient", "stuck")

    return repeating(churn, _SECONDS_BETWEEN_CHURNS)


def wait_until_quiet(pid):
    """Until the scheduler has worked through what it found, and uses next to no CPU."""
    before = -1.0
    while (spent := cpu_seconds(pid)) - before > 0.1:
        before = spent
        time.sleep(3)


def time_pods(api, samples, warm_up=_WARM_UP_PODS):
    """Milliseconds from sending each pod to seeing it bound."""
    with api.watch("Pod", "default", fieldSelector="spec.nodeName!=") as watch:
        bound = (each["metadata"]["name"] for _, each in watch)
        for index in range(warm_up + samples):
            time.sleep(_SECONDS_BETWEEN_PODS)
            started = time.perf_counter()
            name = api.create(plain(index))["metadata"]["name"]
            assert name in bound
            if index >= warm_up:
                yield 1000 * (time.perf_counter() - started)


def run_once(saved, start, samples, *, churn):
    with ControlPlane(saved) as plane, start(plane) as process:
        wait_until_quiet(process.pid)
        with churning(plane.api) if churn else nullcontext():
            return list(time_pods(plane.api, samples))


def summary(times):
    return f"{median(times):.1f} | {quantiles(times, n=100)[-1]:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--waiting", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    times = defaultdict(list)
    progress("Creating the clusters")
    with (
        saved_cluster([namespace("stuck"), *each_node(options.nodes)]) as idle,
        saved_cluster(map(unschedulable, range(options.waiting)), base=idle) as busy,
    ):
        cases = [("kube-scheduler", idle), ("Berth", idle), ("Berth", busy)]
        for name, saved in cases * options.repeats:
            case = f"{name}, {'backlog and churn' if saved is busy else 'idle'}"
            measured = run_once(saved, SCHEDULERS[name], options.samples, churn=saved is busy)
            progress(f"{case}: {summary(measured)}")
            times[case] += measured
    print("| Case | Median ms | 99th percentile ms |\n|---|---|---|")
    for case, measured in times.items():
        print(f"| {case} | {summary(measured)} |")


if __name__ == "__main__":
    main()
