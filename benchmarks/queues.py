"""Measures the engine with 1,000 queues and 20,000 waiting pods, against the same pods in none.

Run it with `make bench-queue-decisions`. docs/performance.md gives the method.
"""

import argparse
import gc
import time
from random import Random
from statistics import median

from msgspec.structs import replace
from prometheus_client import generate_latest

from benchmarks.stalls import Cluster
from berth.cli.main import GC_THRESHOLDS
from berth.model import volcano
from berth.planning.forecast.run_times import JobKind, RunTimes
from berth.runtime.forecaster import Forecaster
from berth.runtime.health import _Collected
from tests.support.engine import parsed
from tests.support.manifests import manifest, node, pod
from tests.support.metrics import followed
from tests.support.quotas import GPU

NODES, LEAVES, WAITING = 5000, 1000, 20_000
DECISIONS, BATCH = 4000, 50
FREED_SLOTS, RECLAIMS, SCRAPES = 20, 10, 10
TREES = {
    "Flat, weights": (1, False),
    "Flat, deserved and capability": (1, True),
    "Three levels, weights": (3, False),
    "Three levels, deserved and capability": (3, True),
}


def queue(name, parent, leaves, has_limits, weight=1):
    """An even share is 40 GPUs for each of the leaves under it."""
    spec = {"parent": parent, "weight": weight}
    if has_limits:
        spec |= {"deserved": {GPU: 32 * leaves}, "capability": {GPU: 64 * leaves}}
    return manifest(volcano.API_VERSION, "Queue", name, spec=spec)


def tree(levels, has_limits):
    if levels == 3:
        yield from (queue(f"org-{i}", "root", 100, has_limits) for i in range(LEAVES // 100))
        for i in range(LEAVES // 10):
            yield queue(f"unit-{i}", f"org-{i // 10}", 10, has_limits)
    for i in range(LEAVES):
        parent = f"unit-{i // 10}" if levels == 3 else "root"
        yield queue(f"team-{i}", parent, 1, has_limits, weight=1 + i % 3)


class Teams(Cluster):
    """Each leaf has a namespace, and pods that are alike. With no queues they are plain pods."""

    def __init__(self, queues, gpus, limit=None):
        super().__init__()
        self.queues = queues
        self.attempts = 0
        self.apply(
            *(node(f"n{i}", cpu=64, memory="512Gi", resources={GPU: 8}) for i in range(NODES)),
            *queues,
        )
        self._models = []
        for team in (f"team-{i}" for i in range(LEAVES)):
            each = pod(team, namespace=team, cpu=1, memory="4Gi", requests={GPU: gpus})
            each["metadata"]["annotations"] = {volcano.QUEUE_NAME: team} if queues else {}
            each["spec"]["activeDeadlineSeconds"] = limit
            self._models.append(parsed(each))
        drain = self.scheduler.drain

        def counting_drain():
            self.attempts += len(orders := drain())
            return orders

        self.scheduler.drain = counting_drain

    def add(self, name, number, **fields):
        name = f"{name}-{number}"
        model = self._models[number % LEAVES]
        self.handlers.set_pod(replace(model, uid=name, name=name, **fields))

    def add_waiting(self):
        """They are an hour old, and so all are in line for a reservation."""
        for number in range(WAITING):
            self.add("waiting", number, created=self.now() - 3600 + number / 100)

    def cost(self, change):
        """The CPU, the attempts and the longest step, from a change until the engine is idle."""
        self.steps, self.attempts = [], 0
        began = time.thread_time()
        change()
        self.steps.append(time.thread_time() - began)
        self.settle()
        return sum(self.steps), self.attempts, max(self.steps)


def pods_that_fit(shapes):
    """The clusters take turns in small batches, so that the machine's noise falls on all alike."""
    clusters = {name: Teams(queues, gpus=1) for name, queues in shapes.items()}
    for each in clusters.values():
        each.add_waiting()
        while not each.bound:
            each.step()
        each.steps.clear()
    gc.collect()
    for target in range(BATCH, DECISIONS + 1, BATCH):
        for each in clusters.values():
            while len(each.bound) <= target:
                assert each.step()
    print("| Pods that fit | ms a decision | Ratio | Longest step, ms |\n|---|---|---|---|")
    plain = sum(clusters["No queues"].steps)
    for name, each in clusters.items():
        spent, longest = sum(each.steps), max(each.steps)
        print(
            f"| {name} | {spent / DECISIONS * 1000:.2f} | {spent / plain:.1f}x | {_ms(longest)} |"
        )


def full_cluster(queues, running_teams=LEAVES, limit=None):
    cluster = Teams(queues, gpus=4, limit=limit)
    began = cluster.now() - 7200
    for slot in range(2 * NODES):
        number = slot // running_teams * LEAVES + slot % running_teams
        cluster.add("running", number, node_name=f"n{slot // 2}", started=began - slot % 600)
    cluster.add_waiting()
    gc.collect()
    return cluster


def free_slots(cluster):
    costs = []
    for number in Random(0).sample(range(2 * NODES), FREED_SLOTS):
        cluster.skip_to(cluster.now() + 1)
        costs.append(cluster.cost(lambda n=number: cluster.handlers.remove_pod(f"running-{n}")))
    assert len(cluster.bound) >= FREED_SLOTS - 1, "only a reservation may keep a slot idle"
    spent, attempts, longest = zip(*costs, strict=True)
    return sum(spent) / FREED_SLOTS, sum(attempts) / FREED_SLOTS, max(longest)


def edit_queue(cluster):
    last = cluster.queues[-1]
    return cluster.cost(lambda: cluster.apply(last | {"spec": last["spec"] | {"weight": 7}}))


def when_full(shapes):
    print("| Full cluster | Event | CPU, ms | Attempts | Longest step, ms |\n|---|---|---|---|---|")
    for name, queues in shapes.items():
        cluster = full_cluster(queues)
        costs = {"A new leader starts": cluster.cost(cluster.scheduler.take_over)}
        costs["A pod ends"] = free_slots(cluster)
        if queues:
            costs["A Queue is edited"] = edit_queue(cluster)
        for event, (spent, attempts, longest) in costs.items():
            row = f"{event} | {_ms(spent)} | {attempts:,.0f} | {_ms(longest)}"
            print(f"| {name} | {row} |", flush=True)


def reclaims(_):
    """Only the first few searches, since there would be thousands."""
    lending = list(tree(1, has_limits=True))
    promising = [each | {"spec": each["spec"] | {"deserved": {GPU: 48}}} for each in lending]
    cases = {
        "Half of the queues have borrowed the other half's GPUs": (lending, LEAVES // 2),
        "Every queue is short of what it deserves, and none borrows": (promising, LEAVES),
    }
    print("| Reclaim | CPU for each search, ms | Longest step, ms |\n|---|---|---|")
    for name, case in cases.items():
        cluster = full_cluster(*case)
        [profile] = cluster.scheduler.profiles.values()
        while not cluster.attempts:
            cluster.step()
        before, searches = len(cluster.steps), profile.remedies_sought
        while profile.remedies_sought < searches + RECLAIMS:
            assert cluster.step()
        steps = cluster.steps[before:]
        print(f"| {name} | {_ms(sum(steps) / RECLAIMS)} | {_ms(max(steps))} |", flush=True)


def scrapes(_):
    registry = followed(full_cluster(list(tree(3, has_limits=True)))).registry
    reading, writing = [], []
    for _ in range(SCRAPES):
        began = time.thread_time()
        collected = _Collected(list(registry.collect()))
        reading.append(time.thread_time() - began)
        generate_latest(collected)
        writing.append(time.thread_time() - began - reading[-1])
    series = sum(len(each.samples) for each in collected.families)
    print(
        f"A scrape of {series:,} series takes {_ms(median(reading))} ms on the loop, "
        f"and {_ms(median(writing))} ms on another thread."
    )


def forecasts(_):
    """One round of the live forecaster, which may pause wherever it calls `pause`."""
    cluster = full_cluster(list(tree(3, has_limits=False)), limit=4 * 3600)
    cluster.settle()
    gc.collect()
    scheduler, gaps = cluster.scheduler, [0.0]
    runs = RunTimes((JobKind(f"team-{i}", 4 * 3600, 4, 1), [9000]) for i in range(LEAVES))
    cluster.skip_to(cluster.now() + 5)
    began = last = time.thread_time()

    def pause():
        nonlocal last
        before, last = last, time.thread_time()
        if last - before > 0.001:
            gaps.append(last - before)

    told = Forecaster(scheduler, runs, None, None).rewrites(pause)
    pause()
    assert any("Likely start" in text for _, text in told)
    print(
        f"A forecast for all that wait takes {last - began:.0f} s, "
        f"and at most {_ms(max(gaps))} ms between two chances to pause."
    )


def _ms(seconds):
    return f"{seconds * 1000:,.0f}"


def main():
    parts = {"fit": pods_that_fit, "full": when_full, "reclaim": reclaims, "scrape": scrapes}
    parts["forecast"] = forecasts
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Run the trees whose name contains this.")
    parser.add_argument("--part", choices=parts, help="Print only this table.")
    options = parser.parse_args()
    gc.set_threshold(*GC_THRESHOLDS)
    shapes = {name: list(tree(*shape)) for name, shape in TREES.items() if options.only in name}
    for name, part in parts.items():
        if options.part in (None, name):
            part({"No queues": [], **shapes})
            print(flush=True)


if __name__ == "__main__":
    main()
