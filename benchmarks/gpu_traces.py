"""Alibaba's cluster-trace-gpu-v2023, as nodes and pods."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

from tests.support.devices import DRIVER, claim, device, device_class, request, resource_slice

GPU = "nvidia.com/gpu"
MODEL_LABEL = "nvidia.com/gpu.product"
TRACES = ("default", "multigpu50", "gpuspec33")
NODE_LIST = "openb_node_list_all_node.csv"
MAX_PODS = 110
CAPACITY = "thousandths"

Row = dict[str, str]


@dataclass(frozen=True)
class Workload:
    node_rows: list[Row]
    pod_rows: list[Row]
    """In the order of submission."""
    shares: bool
    """Whether GPUs are devices that claims share, or whole units of an extended resource."""

    @property
    def gpus(self) -> int:
        return sum(int(row["gpu"]) for row in self.node_rows)

    @cached_property
    def nodes(self) -> list[dict]:
        return [_node(row, self.shares) for row in self.node_rows]

    @cached_property
    def pods(self) -> list[dict]:
        return [_pod(pod_name(n), row, self.shares) for n, row in enumerate(self.pod_rows)]

    def devices(self, decoys: bool = False) -> list[dict]:
        """The class and the slices.

        For a request's nth device, kube-scheduler 1.34 also wants room on the slice's nth
        (kubernetes/kubernetes#133705). Decoys, which are not in the class, fill those places.
        """
        slices = [_slice(row, decoys) for row in self.node_rows if int(row["gpu"])]
        gpus = device_class("gpu", f'device.attributes["{DRIVER}"].type == "gpu"')
        return [gpus, *slices] if self.shares else []

    @cached_property
    def claims(self) -> dict[str, dict]:
        """Each has the name of its pod."""
        rows = {pod_name(n): row for n, row in enumerate(self.pod_rows) if self.shares}
        return {name: _claim(name, row) for name, row in rows.items() if int(row["num_gpu"])}

    def idle_gpus(self, placed: set[str]) -> int:
        rows = (row for n, row in enumerate(self.pod_rows) if pod_name(n) in placed)
        return round(self.gpus - sum(_thousandths(row, self.shares) for row in rows) / 1000)


def pod_list(trace: str) -> str:
    return f"openb_pod_list_{trace}.csv"


def pod_name(position: int) -> str:
    return f"pod-{position}"


def load_workload(folder: Path, trace: str, shuffle: int, shares: bool = False) -> Workload:
    """Shuffled pods, up to the first with which they ask for every GPU of the cluster."""
    node_rows, pod_rows = _rows(folder / NODE_LIST), _rows(folder / pod_list(trace))
    if not any(_thousandths(row, shares) for row in pod_rows):
        raise ValueError(f"no pod in {pod_list(trace)} asks for a GPU")
    unasked, random = sum(1000 * int(row["gpu"]) for row in node_rows), Random(shuffle)
    chosen = []
    while unasked > 0:  # In shares, a whole trace can ask for less than the cluster has.
        random.shuffle(pod_rows)
        for row in pod_rows:
            if unasked > 0:
                chosen.append(row)
                unasked -= _thousandths(row, shares)
    return Workload(node_rows, chosen, shares)


def _rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _resources(row: Row, gpus: str) -> dict[str, str]:
    amounts = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
    return amounts | ({GPU: gpus} if int(gpus) else {})


def _node(row: Row, shares: bool) -> dict:
    allocatable = _resources(row, "0" if shares else row["gpu"]) | {"pods": str(MAX_PODS)}
    labels = {MODEL_LABEL: row["model"]} if row["model"] else {}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": row["sn"], "labels": labels},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def _pod(name: str, row: Row, shares: bool) -> dict:
    asked = _resources(row, "0" if shares else row["num_gpu"])
    container = {"name": "app", "image": "app", "resources": {"requests": asked, "limits": asked}}
    spec = {"schedulerName": "packer", "containers": [container]}
    if shares and int(row["num_gpu"]):
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    if models := row.get("gpu_spec"):
        accepted = {"key": MODEL_LABEL, "operator": "In", "values": models.split("|")}
        required = {"nodeSelectorTerms": [{"matchExpressions": [accepted]}]}
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _slice(row: Row, decoys: bool) -> dict:
    gpus = [
        device(f"{kind}-{n}", {"type": kind}, {CAPACITY: 1000}, allowMultipleAllocations=True)
        for kind in (("decoy", "gpu") if decoys else ("gpu",))
        for n in range(int(row["gpu"]))
    ]
    return resource_slice(row["sn"], gpus)


def _claim(name: str, row: Row) -> dict:
    return claim(name, request(count=int(row["num_gpu"]), capacity={CAPACITY: row["gpu_milli"]}))


def _thousandths(row: Row, shares: bool) -> int:
    return int(row["num_gpu"]) * (int(row["gpu_milli"]) if shares else 1000)
