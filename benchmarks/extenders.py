"""Times ordinary pods beside an extender whose filter takes three seconds.

Run it with `make bench-extenders`. docs/extenders.md gives the method.
"""

import argparse
import time
from statistics import median

from benchmarks.arena import progress, saved_cluster
from benchmarks.latency import time_pods, wait_until_quiet
from benchmarks.workloads import each_node
from tests.support.berth_process import Berth
from tests.support.control_plane import ControlPlane
from tests.support.extenders import Script, offered, section, sharing
from tests.support.manifests import namespace
from tests.support.servers import Server
from tests.support.waiting import wait_for

_FILTER_SECONDS = 3


def refuse_slowly(body):
    """So that the pods come back, and the extender is never idle."""
    time.sleep(_FILTER_SECONDS)
    return {"FailedNodes": dict.fromkeys(offered(body), "no share left")}


def start_kube_scheduler(plane, config):
    return plane.start_kube_scheduler(config)


def start_berth(plane, config):
    return Berth(plane.directory, plane.kubeconfig, "--no-leader-elect", config=config)


def run_once(saved, start, samples, *, by_name):
    with ControlPlane(saved) as plane, Server(script := Script(filter=refuse_slowly)) as server:
        extender = section(server.url, nodeCacheCapable=by_name, httpTimeout="30s")
        config = {"profiles": [{"schedulerName": "berth"}], "extenders": [extender]}
        with start(plane, config) as process:
            wait_until_quiet(process.pid)
            plane.api.create_all(sharing(f"shared-{i}", namespace="shared") for i in range(8))
            wait_for(lambda: script.calls, "a filter call")
            return list(time_pods(plane.api, samples, warm_up=0)), script.most_at_once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    options = parser.parse_args()
    cases = [
        ("kube-scheduler", start_kube_scheduler, 3, True),
        ("Berth", start_berth, 400, True),
        ("Berth, sending whole nodes", start_berth, 400, False),
    ]
    progress("Creating the cluster")
    with saved_cluster([namespace("shared"), *each_node(options.nodes)]) as saved:
        print("| Scheduler | Pods | Median ms | Longest ms | Filter calls at once |")
        print("|---|---|---|---|---|")
        for name, start, samples, by_name in cases:
            times, at_once = run_once(saved, start, samples, by_name=by_name)
            print(f"| {name} | {samples} | {median(times):,.0f} | {max(times):,.0f} | {at_once} |")


if __name__ == "__main__":
    main()
