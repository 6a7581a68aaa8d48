"""Counts the GPUs left idle by Berth's gpu preset, by best fit and by the real kube-scheduler.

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

from benchmarks.gpu_best_fit import by_gpu, by_node, run_best_fit
from benchmarks.gpu_traces import GPU, NODE_LIST, TRACES, Workload, load_workload, pod_list
from berth.config.presets import load_settings
from berth.engine.instructions import Bind
from berth.engine.scheduler import Scheduler
from berth.model.kinds import DEVICE_CLASSES, NODES, PODS, RESOURCE_CLAIMS, RESOURCE_SLICES
from tests.support.allocations import faults, stored
from tests.support.control_plane import DEVICE_GATES, ControlPlane

MOST_ALLOCATED = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": 1} for name in ("cpu", "memory", GPU)],
}
PEERS = {
    "default profile": [],
    "MostAllocated": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": MOST_ALLOCATED}}],
}
MODES = ("whole", "shares")
BEST_FITS = {"best fit, by node": by_node, "best fit, by GPU": by_gpu}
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
    for each in workload.devices():
        add(DEVICE_CLASSES if each["kind"] == "DeviceClass" else RESOURCE_SLICES, each)
    pods, claims = workload.pods, workload.claims
    started = time.process_time()
    for pod in pods:
        if claim := claims.get(pod["metadata"]["name"]):
            add(RESOURCE_CLAIMS, claim)
        add(PODS, pod)
        while scheduler.step():
            pass
    milliseconds = 1000 * (time.process_time() - started) / len(workload.pods)
    placed = {each.pod.name for each in scheduler.drain() if isinstance(each, Bind)}
    return workload.idle_gpus(placed), milliseconds


def run_peer(workload: Workload, plugin_config: list[dict]) -> int:
    with ControlPlane() as plane:
        plane.api.create_all(
            [*workload.nodes, *workload.devices(decoys=True), *workload.claims.values()]
        )
        profile = {"schedulerName": "packer", "pluginConfig": plugin_config}
        # One worker samples nodes in turn just as sixteen do, for less CPU.
        gates = [DEVICE_GATES] if workload.shares else []
        plane.start_kube_scheduler({"profiles": [profile], "parallelism": 1}, *gates)
        placed, undecided = set(), set()
        with plane.api.watch("Pod") as watch:
            events = iter(watch)

            for position, pod in enumerate(workload.pods, 1):
                plane.api.create(pod)
                undecided.add(pod["metadata"]["name"])
                # A pod that waits at start-up loses its place, so the first proves the watch is
                # live. And 1.34 overcommits shared devices if it has a second pod in flight.
                must_wait = workload.shares or position in (1, len(workload.pods))
                while must_wait and undecided:
                    _, seen = next(events)
                    if seen["spec"].get("nodeName"):
                        placed.add(seen["metadata"]["name"])
                    if seen["status"].get("conditions"):
                        undecided.discard(seen["metadata"]["name"])
        if workload.shares and (wrong := list(faults(stored(plane.api)))):
            raise RuntimeError(f"kube-scheduler made {len(wrong)} faults, such as: {wrong[0]}")
    return workload.idle_gpus(placed)


def cached_peer(workload: Workload, plugin_config: list[dict]) -> int:
    devices = [*workload.devices(decoys=True), *workload.claims.values()]
    inputs = json.dumps([workload.nodes, workload.pods, plugin_config, *devices]).encode()
    path = CACHE / hashlib.sha256(inputs).hexdigest()
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(str(run_peer(workload, plugin_config)))
    return int(path.read_text())


def compare(arguments: argparse.Namespace, trace: str, mode: str) -> None:
    workloads = [
        load_workload(arguments.traces, trace, shuffle, mode == "shares")
        for shuffle in range(arguments.shuffles)
    ]
    print(f"{trace}, {mode}: GPUs left idle of {workloads[0].gpus}, on average and in each shuffle")
    idle, milliseconds = zip(*map(run_berth, workloads), strict=True)
    _row("Berth, gpu preset", idle, f"{mean(milliseconds):.2f} ms of CPU a pod")
    for name, rule in BEST_FITS.items():
        _rival(name, [run_best_fit(each, rule) for each in workloads], idle)
    for name in arguments.peer or PEERS:
        counts = [cached_peer(each, PEERS[name]) for each in workloads[: arguments.peer_shuffles]]
        if counts:
            _rival(f"kube-scheduler, {name}", counts, idle)


def _rival(title: str, counts, ours) -> None:
    ratio = f"Berth leaves {sum(ours[: len(counts)]) / sum(counts):.2f}x" if any(counts) else ""
    _row(title, counts, ratio)


def _row(title: str, counts, remark: str) -> None:
    each = "".join(f"{n:6}" for n in counts)
    print(f"  {title:32}{mean(counts):7.1f} |{each}   {remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"kube-scheduler's results are kept in {CACHE}."
    )
    parser.add_argument("traces", type=Path, help="the folder of cluster-trace-gpu-v2023 CSV files")
    parser.add_argument("--shuffles", type=int, choices=range(1, 21), default=3, metavar="1-20")
    parser.add_argument(
        "--peer-shuffles",
        type=int,
        choices=range(21),
        metavar="0-20",
        help="run kube-scheduler on only the first so many",
    )
    for flag, choices in (("--trace", TRACES), ("--mode", MODES), ("--peer", PEERS)):
        parser.add_argument(flag, action="append", choices=choices, help="repeatable; default: all")
    arguments = parser.parse_args()
    traces = arguments.trace or TRACES
    for name in (NODE_LIST, *map(pod_list, traces)):
        if not (arguments.traces / name).is_file():
            parser.error(f"{arguments.traces} has no {name}. See docs/gpu.md for the files.")
    # Go's programs spend much of their time collecting garbage unless given more room.
    os.environ.setdefault("GOGC", "400")
    for mode in arguments.mode or MODES:
        for trace in traces:
            compare(arguments, trace, mode)


if __name__ == "__main__":
    main()
