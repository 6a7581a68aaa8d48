"""Times kube-scheduler and Berth as they bind preemptors on a full cluster.

Run it with `make bench-preemption`. docs/performance.md gives the method.
"""

import argparse
from collections import defaultdict
from statistics import median

from benchmarks.arena import SCHEDULERS, drain, progress, saved_cluster
from benchmarks.validity import require_valid
from benchmarks.workloads import each_node, plain
from tests.support.control_plane import ControlPlane
from tests.support.manifests import priority_class

PODS_PER_NODE, VICTIMS_EACH = 4, 3


def cluster(node_count, preemptor_count):
    nodes = list(each_node(node_count))
    # With no grace period, a victim goes at once and needs no kubelet.
    running = [
        plain(i, cpu=8, nodeName=node["metadata"]["name"], terminationGracePeriodSeconds=0)
        for i, node in enumerate(nodes * PODS_PER_NODE)
    ]
    urgent = [
        plain(len(running) + i, cpu=8 * VICTIMS_EACH, priorityClassName="urgent")
        for i in range(preemptor_count)
    ]
    return saved_cluster([priority_class("urgent", 1000), *nodes], running, urgent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--preemptors", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    seconds = defaultdict(list)
    with cluster(options.nodes, options.preemptors) as saved:
        for name, start in [*SCHEDULERS.items()] * options.repeats:
            with ControlPlane(saved) as plane:
                result = drain(plane, start, options.preemptors)
                require_valid(plane.api)
                left = len(plane.api.list("Pod")) - options.preemptors
            evicted = options.nodes * PODS_PER_NODE - left
            progress(f"{name}: {result.seconds:.1f} s, {evicted} pods evicted")
            seconds[name].append(result.seconds)
    kube, berth = map(median, seconds.values())
    print(f"kube-scheduler {kube:.1f} s, Berth {berth:.1f} s: {kube / berth:.2f}x as fast")


if __name__ == "__main__":
    main()
