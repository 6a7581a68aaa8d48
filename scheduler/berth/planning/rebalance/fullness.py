"""How full nodes are, and which way a profile would have them."""

from collections.abc import Iterable
from enum import Enum

import numpy as np
from msgspec.structs import replace

from berth.cache.arrays import Floats, Ints, Mask
from berth.cache.nodes import Nodes
from berth.cache.table import NodeTable
from berth.framework.profile import Profile
from berth.framework.verdicts import PluginError
from berth.model.meta import ObjectMeta
from berth.model.node import HOSTNAME_LABEL
from berth.model.pod import Pod
from berth.model.pod_object import Container, PodObject, PodSpec, Resources
from berth.model.pod_parsing import parse_pod
from berth.model.quantity import to_amount


class Direction(Enum):
    SPREAD = "spread"
    PACK = "pack"


def share(table: NodeTable, resource: str, adding: Pod | None = None) -> Floats:
    """For each row, requests over allocatable. It is 0 where a node has none of the resource."""
    allocatable = table.allocatable(resource)
    requested = table.requested(resource) + (adding.amount(resource) if adding else 0)
    shares: Floats = requested * (allocatable > 0) / np.maximum(allocatable, 1)
    return shares


def utilisation(table: NodeTable) -> Floats:
    """For each row, the share in use of its scarcest resource."""
    highest = np.zeros(table.length)
    for resource in _measured(table):
        highest = np.maximum(highest, share(table, resource))
    return highest


def overloaded_by(table: NodeTable, pod: Pod, threshold: int) -> Mask:
    """The rows on which something that the pod requests would be over the threshold."""
    over = np.zeros(table.length, dtype=np.bool_)
    for resource in pod.requests:
        over |= share(table, resource, pod) > threshold / 100
    return over


def overloaded_rows(table: NodeTable, rows: Ints, pod: Pod, threshold: int) -> Ints:
    """For each of `rows`, how many of the resources that the pod requests are over it now."""
    over = np.zeros(len(rows), dtype=np.int64)
    for resource in pod.requests:
        over += (
            100 * table.requested(resource)[rows] > threshold * table.allocatable(resource)[rows]
        )
    return over


def fullness_with(table: NodeTable, pod: Pod) -> Floats:
    """Pod slots count too, so that any pod makes a node strictly fuller."""
    shares = (share(table, resource, pod) for resource in (*_measured(table), "pods"))
    return sum(shares, np.zeros(table.length))


def direction_of(profile: Profile) -> Direction | None:
    """Have the profile score two copies of a node, one of them fuller. None if they tie."""
    cluster = profile.cluster
    if not cluster.nodes:
        return None
    resources = {"cpu", "memory", *_measured(cluster.table)}
    allocatable = {name: to_amount(name, _units(name, 100)) for name in resources} | {"pods": 110}
    model = cluster.nodes[0]
    with cluster.trial():
        for name, used in ("probe/emptier", 10), ("probe/fuller", 60):
            labels = {**model.labels, HOSTNAME_LABEL: name}
            copy = replace(model, uid=name, name=name, labels=labels, allocatable=allocatable)
            cluster.set_node(copy)
            cluster.place_on(_requesting(name, resources, used), name)
        rows = [cluster.table.row_of[name] for name in ("probe/emptier", "probe/fuller")]
        probes = Nodes(cluster.table, np.array(sorted(rows)))
        try:
            totals = profile.rank(_requesting("probe/pod", resources, 5), probes).totals
        except PluginError:
            return None
    emptier, fuller = totals[np.argsort(rows)]
    return None if emptier == fuller else Direction.SPREAD if emptier > fuller else Direction.PACK


def _measured(table: NodeTable) -> list[str]:
    return table.memo("measured", lambda: sorted(set(table.resources) - {"pods"}))


def _units(resource: str, count: int) -> str:
    return f"{count}Gi" if resource == "memory" else str(count)


def _requesting(name: str, resources: Iterable[str], count: int) -> Pod:
    asked = Resources({resource: _units(resource, count) for resource in resources})
    spec = PodSpec(containers=(Container(resources=asked),))
    return parse_pod(PodObject(ObjectMeta(name=name, namespace="probe", uid=name), spec))
