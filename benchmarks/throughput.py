"""Drains the same backlog with kube-scheduler, Berth, and a client that decides nothing.

Run it with `make bench`. docs/performance.md gives the method.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.arena import SCHEDULERS, drain, progress, saved_cluster, start_ceiling
from benchmarks.chart import bar_chart
from benchmarks.validity import require_valid
from benchmarks.workloads import WORKLOADS, each_node
from tests.support.control_plane import ControlPlane

CONTENDERS = {**SCHEDULERS, "ceiling": start_ceiling}


def run_once(saved, contender, pod_count):
    """Pods a second to the last binding and to the last event, and milliseconds of CPU a pod."""
    with ControlPlane(saved) as plane:
        result = drain(plane, CONTENDERS[contender], pod_count)
        events = len(plane.api.list("Event", fieldSelector="reason=Scheduled"))
        if contender in SCHEDULERS:
            require_valid(plane.api)
    if contender == "Berth" and events != pod_count:
        raise SystemExit(f"Berth wrote {events} Scheduled events for {pod_count} pods")
    binding_rate, rate = pod_count / result.seconds_to_bind, pod_count / result.seconds
    cpu_ms = 1000 * result.cpu_seconds / pod_count
    progress(
        f"  {contender}: {binding_rate:.0f} pods/s, {rate:.0f} with its {events} events, "
        f"{cpu_ms:.2f} ms of CPU a pod, {result.start_up_seconds:.1f} s to start"
    )
    return binding_rate, rate, cpu_ms


def measure(options):
    """By workload and contender, the medians of what `run_once` gives."""
    results = {}
    progress(f"Creating {options.nodes} nodes")
    with saved_cluster(each_node(options.nodes)) as bare:
        for workload in options.workload or WORKLOADS:
            progress(f"Creating {options.pods} pods: {workload}")
            runs = defaultdict(list)
            with saved_cluster(map(WORKLOADS[workload], range(options.pods)), base=bare) as saved:
                for repeat in range(options.repeats):
                    progress(f"{workload}, round {repeat + 1} of {options.repeats}")
                    for contender in CONTENDERS:
                        runs[contender].append(run_once(saved, contender, options.pods))
            results[workload] = {
                name: [median(figures) for figures in zip(*each, strict=True)]
                for name, each in runs.items()
            }
    return results


def tables(results):
    lines = []
    for column, title in enumerate(("Pods/s to the last binding", "Pods/s to the last event")):
        lines += [
            f"| {title} | kube-scheduler | Berth | Ceiling | Ratio | Of the ceiling |",
            "|---|---|---|---|---|---|",
        ]
        for workload, figures in results.items():
            kube, berth, ceiling = (each[column] for each in figures.values())
            lines.append(
                f"| {workload} | {kube:.0f} | {berth:.0f} | {ceiling:.0f} "
                f"| {berth / kube:.1f}x | {berth / ceiling:.0%} |"
            )
        lines.append("")
    lines += [
        "| CPU ms a pod | kube-scheduler | Berth | Ceiling | Ratio |",
        "|---|---|---|---|---|",
    ]
    for workload, figures in results.items():
        kube, berth, ceiling = (each[2] for each in figures.values())
        lines.append(
            f"| {workload} | {kube:.2f} | {berth:.2f} | {ceiling:.2f} | {berth / kube:.2f}x |"
        )
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--output", type=Path, default=Path("build", "bench"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    results = measure(options)
    rates = {
        workload: {name: rate for name, (_, rate, _) in figures.items()}
        for workload, figures in results.items()
    }
    title = f"Pods a second, events included: {options.pods:,} pods on {options.nodes:,} nodes"
    (options.output / "throughput.svg").write_text(bar_chart(title, rates))
    (options.output / "throughput.md").write_text(tables(results))
    print(tables(results))
    progress(f"Wrote throughput.md and throughput.svg to {options.output}")


if __name__ == "__main__":
    main()
