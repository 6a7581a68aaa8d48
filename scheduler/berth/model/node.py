"""A node, reduced to what placement depends on."""

import sys
from collections.abc import Mapping

import msgspec

from berth.model.meta import ApiObject, Labels, Wire
from berth.model.quantity import MAX_AMOUNT, Amounts, Quantity, to_amount
from berth.model.taints import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"


class NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeImage(Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(Wire, frozen=True):
    allocatable: dict[str, Quantity] = {}
    images: tuple[NodeImage, ...] = ()
    declared_features: tuple[str, ...] = ()


class NodeObject(ApiObject, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Node(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    uid: str
    name: str
    labels: Labels
    annotations: Labels
    allocatable: Amounts
    taints: tuple[Taint, ...]
    unschedulable: bool
    images: Mapping[str, int]
    """Image name to size in bytes."""
    declared_features: tuple[str, ...]
    removed: bool = False
    """It has been deleted, and is kept only for a search that began before that."""


def parse_node(wire: NodeObject) -> Node:
    """Raises ValueError for a quantity that cannot be read."""
    meta = wire.metadata
    return Node(
        uid=meta.uid,
        name=sys.intern(meta.name),
        labels={sys.intern(key): sys.intern(value) for key, value in meta.labels.items()},
        annotations=meta.annotations,
        # Virtual nodes advertise huge amounts to mean "no limit", so these are capped, not refused.
        allocatable={
            resource: min(to_amount(resource, quantity), MAX_AMOUNT)
            for resource, quantity in wire.status.allocatable.items()
        },
        taints=wire.spec.taints,
        unschedulable=wire.spec.unschedulable,
        images={
            sys.intern(name): min(max(image.size_bytes, 0), MAX_AMOUNT)
            for image in wire.status.images
            for name in image.names or ()
        },
        declared_features=tuple(map(sys.intern, wire.status.declared_features)),
    )
