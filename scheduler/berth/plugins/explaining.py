"""What the filters' explanations share: naming the pods in the way, and advising their deletion."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from berth import (
    Context,
    Detail,
    Fix,
    Mask,
    Node,
    Nodes,
    Obstacle,
    Pod,
    Rejection,
    Spec,
    may_delete,
)
from berth.model.wording import sampled, some

_MOST_DELETIONS = 3

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def rejected(nodes: Nodes, rejection: Rejection) -> Iterator[tuple[int, Node]]:
    return ((at, nodes[at]) for at in np.flatnonzero(rejection.nodes).tolist())


def mask_of(nodes: Nodes, positions: Iterable[int]) -> Mask:
    mask = nodes.mask(False)
    mask[list(positions)] = True
    return mask


def holders(context: Context, pod: Pod, node_name: str | None = None) -> list[Pod]:
    """The pods for which room is held against this one."""
    held = (hold.pod for hold in context.holds(node_name))
    return [each for each in held if each.priority >= pod.priority and each.uid != pod.uid]


def neighbours(context: Context, pod: Pod, node: Node) -> list[Pod]:
    return [*context.pods_on(node.name), *holders(context, pod, node.name)]


def name_of(context: Context, pod: Pod, other: Pod, *remarks: str) -> str:
    if (group := context.group(other)) and group is context.group(pod):
        remarks += ("same gang",)
    elif hold := context.hold_for(other):
        remarks += ("nominated" if hold.is_nomination else f"held for {hold.purpose}",)
    elif other.terminating:
        remarks += ("stuck terminating" if other.stuck else "terminating",)
    return f"{other.key} ({', '.join(remarks)})" if remarks else other.key


def deleting(context: Context, pod: Pod, others: Sequence[Pod]) -> Iterator[list[Fix]]:
    if 0 < len(others) <= _MOST_DELETIONS and may_delete(context, pod, others):
        yield [Fix("deletePod", f"delete pod {each.key}", 2.4, deletes=each) for each in others]


def clash(
    context: Context,
    pod: Pod,
    nodes: Nodes,
    title: str,
    phrase: str,
    rivals: Mapping[int, list[Pod]],
    *relax: Fix,
) -> Obstacle:
    """Particular pods are in the way. `rivals` has them by the node's position."""
    name = partial(name_of, context, pod)

    def detail(at: int) -> Detail:
        pods = rivals[at]
        return Detail(f"{phrase} {sampled(map(name, pods), len(pods))}", 2 - 1 / len(pods), pods)

    def fixes(at: int, _: Spec) -> Iterator[Sequence[Fix]]:
        yield from ([fix] for fix in relax)
        yield from deleting(context, pod, rivals[at])

    # The nodes of one domain share one list.
    lists = {id(pods): pods for pods in rivals.values()}.values()
    note = f"blocked by {some(sorted(map(name, chain.from_iterable(lists))))}"
    return Obstacle(
        title, detail, fixes, note=note, nodes=mask_of(nodes, filter(rivals.get, rivals))
    )
