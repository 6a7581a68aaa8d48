"""What plugins tell `berth explain` and `berth rebalance`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from berth.cache.arrays import Ints, Mask
from berth.model.node import Node
from berth.model.pod import Pod

Spec = dict[str, Any]
"""A pod's spec, as it stands in a manifest."""


@dataclass(frozen=True)
class Fix:
    """One small change: to the pod's spec, to a node, or the deletion of another pod."""

    type: str
    text: str
    cost: float = 1
    """How much it asks of the user. A harmless change costs 1."""
    _: KW_ONLY
    subject: str = ""
    """With `type`, what is changed, whatever the node or the amount."""
    edit: Callable[[Spec], None] | None = None
    """It must find its target by value and not by position, so that fixes can be combined."""
    in_place: bool = False
    """Whether the API server accepts `edit` on a pod that exists."""
    deletes: Pod | None = None
    node: tuple[Node, list[dict[str, Any]]] | None = None
    """A node as it would become, and the JSON Patch that makes it so."""
    gentler: "tuple[range, Callable[[int], Fix | None]] | None" = None
    """Other amounts for the same fix, from this one up, and how to make it with each."""

    def __post_init__(self) -> None:
        if not (self.edit or self.deletes or self.node):
            raise TypeError("a Fix needs one of edit, deletes and node")


class Detail(NamedTuple):
    """An obstacle on one node."""

    text: str
    distance: float = 3
    """How far the node is from passing. A change of one field is 1."""
    blockers: Sequence[Pod] = ()


@dataclass(frozen=True)
class Obstacle:
    """One specific thing that keeps a pod off some nodes, such as one taint or one resource."""

    title: str
    detail: Callable[[int], Detail]
    """Given a node's position."""
    fixes: Callable[[int, Spec], Iterable[Sequence[Fix]]] = lambda at, spec: ()
    """Given a node's position, the ways to remove the obstacle there."""
    _: KW_ONLY
    note: str = ""
    """What there is to say of all its nodes together. By default, their names."""
    nodes: Mask | bool = True
    """Which of the rejected nodes it is on."""


class Violation(NamedTuple):
    """How far a running pod breaks one rule, on each node."""

    counts: Ints | Mask
    required: bool = True
    moves: bool = True
    """False if it can forbid a move, but is no reason for one."""
