"""Counts the GPUs left idle by Berth's gpu preset and by the real kube-scheduler.

Run it with `make bench-gpu TRACES=FOLDER`. docs/gpu.md gives the method.
"""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path
from random import Random
from statistics import mean

import msgspec

from benchmarks.gpu_traces import GPU, NODE_LIST, TRACES, Workload, load_workload, pod_list
from berth.config.presets import load_settings
from berth.engine.instructions import Bind
from berth.engine.scheduler import Scheduler
from berth.model.kinds import NODES, PODS
from tests.support.control_plane import ControlPlane

MOST_ALLOCATED = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": 1} for name in ("cpu", "memory", GPU)],
}
PEERS = {
    "default profile": [],
    "MostAllocated": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": MOST_ALLOCATED}}],
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "berth", "gpu-packing")


def run_berth(workload: Workload) -> tuple[int, float]:
    """The idle GPUs, and the milliseconds of CPU for each pod."""
    settings = load_settings(preset="gpu", scheduler_name="packer")
    scheduler = Scheduler(settings, lambda: 0.0, Random(0))

    def add(kind, manifest):
        metadata = manifest["metadata"] | {"uid": manifest["metadata"]["name"]}
        item = msgspec.convert(manifest | {"metadata": metadata}, kind.wire_type)
        scheduler.handlers.upsert(kind, item)

    for node in workload.nodes:
        add(NODES, node)
    started = time.process_time()
    for pod in workload.pods:
        add(PODS, pod)
        while scheduler.step():
            pass
    milliseconds = 1000 * (time.process_time() - started) / len(workload.pods)
    placed = {each.pod.name for each in scheduler.drain() if isinstance(each, Bind)}
    return workload.idle_gpus(placed), milliseconds


def run_peer(workload: Workload, plugin_config: list[dict]) -> int:
    with ControlPlane() as plane:
        plane.api.create_all(workload.nodes)
        profile = {"schedulerName": "packer", "pluginConfig": plugin_config}
        # One worker samples nodes in turn just as sixteen do, for less CPU.
        plane.start_kube_scheduler({"profiles": [profile], "parallelism": 1})
        placed, undecided = set(), {pod["metadata"]["name"] for pod in workload.pods}
        with plane.api.watch("Pod") as watch:
            events = iter(watch)

            def await_verdicts(until):
                while until():
                    _, pod = next(events)
                    if pod["spec"].get("nodeName"):
                        placed.add(pod["metadata"]["name"])
                    if pod["status"].get("conditions"):
                        undecided.discard(pod["metadata"]["name"])

            # A pod that waits at start-up loses its place, so the first proves the watch is live.
            first, *others = workload.pods
            plane.api.create(first)
            await_verdicts(lambda: first["metadata"]["name"] in undecided)
            for pod in others:
                plane.api.create(pod)
            await_verdicts(lambda: undecided)
    return workload.idle_gpus(placed)


def cached_peer(workload: Workload, plugin_config: list[dict]) -> int:
    inputs = json.dumps([workload.nodes, workload.pods, plugin_config]).encode()
    path = CACHE / hashlib.sha256(inputs).hexdigest()
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(str(run_peer(workload, plugin_config)))
    return int(path.read_text())


def compare(folder: Path, trace: str, shuffles: int) -> None:
    workloads = [load_workload(folder, trace, shuffle) for shuffle in range(shuffles)]
    print(f"{trace}: GPUs left idle of {workloads[0].gpus}, in each shuffle and on average")
    best_peer = min(
        _row(f"kube-scheduler, {name}", [cached_peer(each, config) for each in workloads])
        for name, config in PEERS.items()
    )
    idle, milliseconds = zip(*map(run_berth, workloads), strict=True)
    ours = _row("Berth, gpu preset", idle)
    ratio = f"{ours / best_peer:.2f}x the better peer" if best_peer else "a peer left none idle"
    print(f"  {ratio}; {mean(milliseconds):.2f} ms of CPU a pod", flush=True)


def _row(title: str, counts) -> float:
    print(f"  {title:32}{''.join(f'{n:6}' for n in counts)}{mean(counts):9.1f}", flush=True)
    return mean(counts)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"kube-scheduler's results are kept in {CACHE}."
    )
    parser.add_argument("traces", type=Path, help="the folder of cluster-trace-gpu-v2023 CSV files")
    parser.add_argument("--shuffles", type=int, choices=range(1, 21), default=3, metavar="1-20")
    arguments = parser.parse_args()
    for name in (NODE_LIST, *map(pod_list, TRACES)):
        if not (arguments.traces / name).is_file():
            parser.error(f"{arguments.traces} has no {name}. See docs/gpu.md for the files.")
    # Go's programs spend much of their time collecting garbage unless given more room.
    os.environ.setdefault("GOGC", "400")
    for trace in TRACES:
        compare(arguments.traces, trace, arguments.shuffles)


if __name__ == "__main__":
    main()
