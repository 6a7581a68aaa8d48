"""Times the standby's first binding after its leader gets SIGTERM, with default Lease settings.

Run it with `make bench-takeover`. docs/reliability.md gives the method.
"""

import argparse
import os
import re
import signal
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime
from statistics import median

from benchmarks.arena import progress
from benchmarks.latency import repeating, wait_until_quiet
from benchmarks.workloads import each_node
from tests.support.berth_process import Berth
from tests.support.control_plane import ControlPlane
from tests.support.manifests import pod
from tests.support.waiting import wait_for

_SECONDS_BETWEEN_PODS = 0.02
_PODS_A_NODE = 30
_PATIENCE_SECONDS = 600


def first_binding(berth, prefix):
    """Its Unix time, from the log."""
    line = re.compile(rf"(\S+) INFO +Bound default/{prefix}-")
    found = wait_for(lambda: line.search(berth.output), "a binding", _PATIENCE_SECONDS)
    return datetime.fromisoformat(found[1]).timestamp()


def terminate(leader):
    signalled = time.time()
    leader.send(signal.SIGTERM)
    leader.wait_for_log("Stopping")
    return signalled


def while_quiet(api, leader, standby, prefix):
    signalled = terminate(leader)
    api.create(pod(f"{prefix}-0", cpu="1m"))
    return first_binding(standby, prefix) - signalled


def while_pods_arrive(api, leader, standby, prefix):
    with repeating(lambda n: api.create(pod(f"{prefix}-{n}", cpu="1m")), _SECONDS_BETWEEN_PODS):
        first_binding(leader, prefix)
        time.sleep(1)
        signalled = terminate(leader)
        return first_binding(standby, prefix) - signalled


def takeovers(plane, samples):
    with ExitStack() as running:

        def start():
            berth = running.enter_context(Berth(plane.directory, plane.kubeconfig))
            wait_for(lambda: berth.get("/readyz")[0] == 200, "a replica", _PATIENCE_SECONDS)
            wait_until_quiet(berth.pid)
            return berth

        leader = start()
        for number, case in enumerate([while_quiet, while_pods_arrive] * samples):
            standby = start()
            yield case.__name__, case(plane.api, leader, standby, f"round{number}")
            leader.exit_status()
            leader = standby


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=30_000, help="already bound")
    parser.add_argument("--samples", type=int, default=3)
    options = parser.parse_args()
    nodes = list(each_node(options.pods // _PODS_A_NODE + 20))
    names = [each["metadata"]["name"] for each in nodes]
    with ControlPlane() as plane:
        progress("Creating the cluster")
        plane.api.create_all(nodes)
        plane.api.create_all(
            pod(f"old-{i}", cpu="1m", nodeName=names[i % len(names)]) for i in range(options.pods)
        )
        cases = defaultdict(list)
        for case, seconds in takeovers(plane, options.samples):
            cases[case.replace("_", " ")].append(seconds)
    print(f"{options.pods:,} pods, at a load average of {os.getloadavg()[0]:.1f}")
    for case, times in cases.items():
        print(f"{case}: median {median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
