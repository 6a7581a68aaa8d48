"""Two kinds of best fit, as yardsticks. Both give a pod the fullest GPUs that have room."""

from collections.abc import Callable

import numpy as np

from benchmarks.gpu_traces import MAX_PODS, Workload, pod_name

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Each node's cost, from its free CPU, its free GPU, and its fullest GPU that has room."""


def by_node(cpu: np.ndarray, gpus: np.ndarray, tightest: np.ndarray) -> np.ndarray:
    """The node with least CPU and GPU left, each as a part of what the largest node has."""
    return cpu + gpus


def by_gpu(cpu: np.ndarray, gpus: np.ndarray, tightest: np.ndarray) -> np.ndarray:
    """The fullest GPU that has room, and then the node with least GPU left."""
    return 2 * tightest + gpus


def run_best_fit(workload: Workload, rule: Rule) -> int:
    """The idle GPUs. Ties go to the node with the largest share of CPU and memory in use."""
    nodes = workload.node_rows
    sizes = np.array([[int(row["cpu_milli"]), int(row["memory_mib"])] for row in nodes])
    counts = np.array([int(row["gpu"]) for row in nodes])
    models = np.array([row["model"] for row in nodes])
    left, pods = sizes.copy(), np.zeros(len(nodes), dtype=int)
    free = 1000 * (np.arange(counts.max())[:, None] < counts)
    placed = set()
    for position, row in enumerate(workload.pod_rows):
        asked, count = (int(row["cpu_milli"]), int(row["memory_mib"])), int(row["num_gpu"])
        share = int(row["gpu_milli"]) if workload.shares else 1000
        has_room = free >= share
        fits = (left >= asked).all(axis=1) & (has_room.sum(axis=0) >= count) & (pods < MAX_PODS)
        if accepted := row.get("gpu_spec"):
            fits &= np.isin(models, accepted.split("|"))
        if not fits.any():
            continue
        offers = np.where(has_room, free, 1001)
        cpu, gpus = left[:, 0] / sizes[:, 0].max(), free.sum(axis=0) / (1000 * counts.max())
        cost = np.where(fits, rule(cpu, gpus, offers.min(axis=0) * bool(count)), np.inf)
        best = np.flatnonzero(cost == cost.min())
        node = best[(left[best] / sizes[best]).sum(axis=1).argmin()]
        free[offers[:, node].argsort()[:count], node] -= share
        left[node] -= asked
        pods[node] += 1
        placed.add(pod_name(position))
    return workload.idle_gpus(placed)
