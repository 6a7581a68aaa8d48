"""Measures how long the engine's worst searches hold the loop, and an ordinary pod beside them.

Run it with `make bench-stalls`. docs/performance.md gives the method.
"""

import argparse
import gc
import time
from random import Random

import numpy as np
from msgspec.structs import replace

from benchmarks.stall_cases import CASES, ordinary_pod
from berth.cli.main import GC_THRESHOLDS
from berth.config.presets import settings_from
from berth.engine.instructions import Bind, Evict
from berth.engine.scheduler import Scheduler
from berth.testing import _stored
from tests.support.engine import parsed

ARRIVAL_SECONDS = 0.02
MOST_SECONDS = 120


class Cluster:
    """The engine, with idle time skipped. Bindings succeed, and victims go, after the step."""

    def __init__(self):
        self._skipped = 1_800_000_000.0
        self.scheduler = Scheduler(settings_from({}), self.now, Random(0))
        self.handlers = self.scheduler.handlers
        self.bound, self.evicted, self.steps = {}, [], []
        self._kinds = {kind.name: kind for kind in self.scheduler.kinds}

    def now(self):
        return self._skipped + time.monotonic()

    def skip_to(self, moment):
        self._skipped += max(moment - self.now(), 0)

    def apply(self, *manifests):
        for each in manifests:
            self.handlers.upsert(kind := self._kinds[each["kind"]], _stored(kind, each))

    def fill(self, manifest, node_names, count=1):
        """Place copies of one pod, without the cost of parsing each."""
        model = parsed(manifest)
        for node_name in node_names:
            for number in range(count):
                name = f"{model.name}-{node_name}-{number}"
                self.handlers.set_pod(replace(model, uid=name, name=name, node_name=node_name))

    def step(self):
        began = time.thread_time()
        busy, orders = self.scheduler.step(), self.scheduler.drain()
        self.steps.append(time.thread_time() - began)
        for order in orders:
            if isinstance(order, Bind):
                self.bound[order.pod.name] = self.now()
                self.handlers.set_pod(replace(order.pod, node_name=order.node_name))
            elif isinstance(order, Evict):
                self.evicted += order.victims
                for victim in order.victims:
                    self.handlers.remove_pod(victim.uid)
        return busy or bool(orders)

    def settle(self):
        while self.step():
            pass


def measure(case, pods_per_node):
    """The case sets the cluster up, yields, begins the trouble, and yields until it is over."""
    cluster = Cluster()
    script = case(cluster, pods_per_node)
    next(script)
    cluster.settle()
    cluster.steps.clear()
    gc.collect()
    began, created = cluster.now(), {}
    due, idle = began, False
    while next(script, "ended") != "ended" or not idle:
        assert cluster.now() < began + MOST_SECONDS, "the scenario never came to its end"
        while due <= cluster.now():
            created[name := f"ordinary-{len(created)}"] = due
            cluster.handlers.set_pod(replace(ordinary_pod(), uid=name, name=name, created=due))
            due += ARRIVAL_SECONDS
        if idle := not cluster.step():
            cluster.skip_to(due)
    waits = [cluster.bound.get(name, cluster.now()) - at for name, at in created.items()]
    return sum(cluster.steps), max(cluster.steps), np.percentile(waits, 99)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Run the rows whose name contains this.")
    parser.add_argument("--pods-per-node", type=int, default=30)
    options = parser.parse_args()
    gc.set_threshold(*GC_THRESHOLDS)
    print("| Scenario | CPU in all, s | Longest step, ms | Ordinary pod's wait, ms |")
    print("|---|---|---|---|")
    for name, case in CASES.items():
        if options.only in name:
            busy, step, wait = measure(case, options.pods_per_node)
            row = f"{busy:.2f} | {step * 1000:.0f} | {wait * 1000:.0f}"
            print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
