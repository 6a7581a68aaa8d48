"""Measures the engine alone: the CPU for a decision, and how it grows with the cluster.

Run it with `make bench-engine`. docs/performance.md gives the method.
"""

import argparse
import gc
import time
from concurrent.futures import ProcessPoolExecutor
from random import Random
from statistics import median

import msgspec

from benchmarks import large_cluster, workloads
from benchmarks.processes import resident_mib
from berth.cli.main import GC_THRESHOLDS
from berth.engine.instructions import Bind
from berth.model.kinds import PODS
from tests.support.engine import Harness

DECISIONS = 2000


def decision_ms(harness, pods):
    """From the queue to the instruction to bind, assuming the pod included."""
    harness.apply(*pods)
    gc.set_threshold(*GC_THRESHOLDS)
    started = time.process_time()
    instructions = harness.run()
    spent = time.process_time() - started
    assert [type(each) for each in instructions] == [Bind] * len(pods)
    return 1000 * spent / len(pods)


def on_empty_cluster(workload, node_count):
    pods = [workloads.WORKLOADS[workload](i) for i in range(DECISIONS)]
    before = resident_mib()
    harness = Harness()
    for node in workloads.each_node(node_count):
        harness.apply(node)
    spent = decision_ms(harness, pods)
    return spent, resident_mib() - before


def on_large_cluster(filled):
    """Decide new replicas of the cluster's own Deployments, with or without its 150,000 pods."""
    harness = Harness(*map(large_cluster.large_node, range(large_cluster.NODES)))
    decoder = msgspec.json.Decoder(PODS.wire_type)
    for deployment in range(large_cluster.DEPLOYMENTS):
        harness.apply(large_cluster.replica_set(deployment), large_cluster.service(deployment))
        for text in large_cluster.running_replicas(deployment) if filled else ():
            harness.scheduler.handlers.upsert(PODS, decoder.decode(text))
    growing = Random(0).sample(range(large_cluster.DEPLOYMENTS), DECISIONS // 5)
    pods = [large_cluster.pending_replica(each, f"new{i}") for each in growing for i in range(5)]
    return (decision_ms(harness, pods),)


def compare(repeats, measure, *cases):
    """Each case's medians. Cases take turns, each run in a process of its own."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rounds = [[pool.submit(measure, *case).result() for case in cases] for _ in range(repeats)]
    return [list(map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("| Workload | ms at 5,000 nodes | ms at 50,000 | Time ratio | Memory ratio |")
    print("|---|---|---|---|---|")
    for name in workloads.WORKLOADS:
        small, large = compare(repeats, on_empty_cluster, (name, 5000), (name, 50_000))
        ratios = f"{large[0] / small[0]:.1f}x | {large[1] / small[1]:.1f}x"
        print(f"| {name} | {small[0]:.2f} | {large[0]:.2f} | {ratios} |", flush=True)
    [empty], [full] = compare(repeats, on_large_cluster, (False,), (True,))
    print(
        f"\nAmong 150,000 pods: {full:.2f} ms against {empty:.2f} among none, {full / empty:.2f}x"
    )


if __name__ == "__main__":
    main()
