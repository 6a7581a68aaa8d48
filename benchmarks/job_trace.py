"""Replays a trace of GPU jobs on 120 nodes, under fair share and beside simpler policies."""

import argparse
import csv
import gc
import math
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random
from statistics import median

from berth.cli.main import GC_THRESHOLDS
from berth.cli.simulate import FORECASTS
from berth.cli.text import aligned
from berth.config.presets import settings_from
from berth.model import volcano
from berth.model.documents import Document
from berth.planning.manifests.apply import apply_manifests
from berth.planning.replay.replay import Replay, Waits, replay
from berth.planning.replay.trace import TraceJob, read_trace
from berth.planning.snapshot import Snapshot, kinds_read
from berth.testing import make_node, make_object

NODES = 120
HOUR, DAY = 3600, 86_400
LIMITS = (900, HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)
FLOODER = "vcvlY"
FLOOD = [TraceJob(f"flood-{n}", FLOODER, 7 * DAY, HOUR, 16) for n in range(500)]
WARM = (3 * DAY, 21 * DAY)
"""The cluster starts empty, so its use is measured from the fourth day."""

RUNS = {
    "plain": {},
    "forecasts": {"forecasts": FORECASTS},
    "flood": {"flood": True},
    "no limits": {"limits": False},
    "first come first served": {"limits": False, "teams": False, "starvation": 0},
    "no reservation": {"starvation": math.inf},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with jobs.csv and teams.csv")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=[*RUNS])
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()
    if not all((args.folder / name).is_file() for name in ("jobs.csv", "teams.csv")):
        parser.error("set TRACES to a folder with jobs.csv and teams.csv; see docs/forecasts.md")
    medians = {}
    # A process for each replay, so that its peak memory is its own.
    with ProcessPoolExecutor(args.processes, max_tasks_per_child=1) as pool:
        started = {
            name: [pool.submit(measure, args.folder, n, **RUNS[name]) for n in range(args.runs)]
            for name in args.only
        }
        for name, futures in started.items():
            results = []
            for future in futures:
                results.append(future.result())
                print(f"{name}:", *(f"{k} {v:.2f};" for k, v in results[-1].items()), flush=True)
            medians[name] = {key: median(each[key] for each in results) for key in results[0]}
    figures = dict.fromkeys(key for each in medians.values() for key in each)
    rows = ([k, *(f"{m[k]:.2f}" if k in m else "" for m in medians.values())] for k in figures)
    print("", *aligned([[f"Medians of {args.runs}", *medians], *rows]), sep="\n")


def measure(
    folder: Path,
    seed: int,
    *,
    flood: bool = False,
    limits: bool = True,
    teams: bool = True,
    starvation: float = 60,
    forecasts: int = 0,
) -> dict[str, float]:
    gc.set_threshold(*GC_THRESHOLDS)
    began = time.process_time()
    jobs = _jobs(folder, seed, flood=flood, limits=limits)
    args = {"name": "Coscheduling", "args": {"starvationWaitSeconds": starvation}}
    settings = settings_from({"profiles": [{"pluginConfig": [args]}]}, "gpu")
    cluster = apply_manifests(Snapshot(time.time()), _documents(folder), kinds_read(settings))
    submitted = jobs if teams else [job._replace(team="all") for job in jobs]
    result = replay(cluster, submitted, settings, lambda *_: None, seed=seed, forecasts=forecasts)
    if result.never_started:
        raise SystemExit(f"{len(result.never_started)} jobs never started")
    for played, job in zip(result.jobs, jobs, strict=True):
        played.job = job
    cost = {
        "CPU s": time.process_time() - began,
        "MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    return _figures(result, FLOODER if flood else "") | cost


def _jobs(folder: Path, seed: int, *, flood: bool, limits: bool) -> list[TraceJob]:
    """Each run moves every arrival by under a minute, since small shifts move the means."""
    with (folder / "jobs.csv").open("rb") as stream:
        dice, jobs = Random(seed), read_trace(stream, "jobs.csv")
    jobs = [job._replace(submit=job.submit + dice.randrange(60)) for job in jobs]
    jobs = sorted([*jobs, *(FLOOD if flood else ())], key=lambda job: job.submit)
    rounded_up = (next(limit for limit in LIMITS if limit >= job.duration) for job in jobs)
    return [j._replace(limit=n if limits else None) for j, n in zip(jobs, rounded_up, strict=True)]


def _documents(folder: Path) -> list[Document]:
    manifests = [make_node(f"gpu-{n}", resources={"nvidia.com/gpu": 8}) for n in range(NODES)]
    with (folder / "teams.csv").open(newline="") as stream:
        for team in csv.DictReader(stream):
            spec = {"weight": int(team["gpus"])}
            manifests.append(
                make_object(volcano.API_VERSION, "Queue", team["team"].lower(), spec=spec)
            )
    return [Document(each, "the cluster", n, n) for n, each in enumerate(manifests, 1)]


def _figures(result: Replay, left_out: str) -> dict[str, float]:
    waits = Waits.of([each for each in result.jobs if each.job.team != left_out])
    teams = (each.mean for team, each in result.waits_by_team().items() if team != left_out)
    figures = {
        "mean h": waits.mean / HOUR,
        "worst job h": waits.worst / HOUR,
        "worst team h": max(teams) / HOUR,
        "GPUs used %": 100 * result.utilisation(*WARM),
    }
    if (accuracy := result.accuracy()).sampled:
        figures["sampled"] = accuracy.sampled
        figures["likely close %"] = 100 * accuracy.likely_close / accuracy.sampled
        figures["latest held %"] = 100 * accuracy.latest_held / accuracy.sampled
    return figures


if __name__ == "__main__":
    main()
