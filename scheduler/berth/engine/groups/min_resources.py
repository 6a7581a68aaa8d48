"""The part of a gang's minResources that is for pods yet to come, such as Spark's executors."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from berth.cache.nodes import Nodes
from berth.engine.groups.decision import Member, total_requests
from berth.framework.groups import Group
from berth.framework.plugin import hook_of
from berth.model.groups import GroupSpec
from berth.model.quantity import Amounts
from berth.model.requests import is_extended
from berth.preemption.eviction import VictimRules

_MAX_PLACEHOLDERS = 1000


def untaken(group: Group) -> Counter[str]:
    """The part of minResources that no member has, or had before it succeeded."""
    if not isinstance(group.spec, GroupSpec) or not group.spec.min_resources:
        return Counter()
    succeeded = (group.members[uid] for uid in group.succeeded)
    if group.done > len(group.succeeded):
        return Counter()  # What the deleted members had is not known.
    if _is_refilling(group):
        return Counter()  # It may have been scaled down since, and never need the rest.
    return Counter(group.spec.min_resources) - total_requests((*group.placed(), *succeeded))


def _is_refilling(group: Group) -> bool:
    """Whether it has started once, and is now below its minimum. Trials do not change this."""
    bound = [pod for uid in group.able if (pod := group.members[uid]).node_name]
    if len(bound) + len(group.succeeded) >= group.minimum:
        return False
    return any(pod.phase == "Running" and group.plugin.context.is_ours(pod) for pod in bound)


def cannot_finish(group: Group) -> bool:
    """Whether the gang has begun, and needs more room before its pods can be expected to end."""
    has_pending = 0 < group.placed_count < len(group.able)
    return group.stranded or (has_pending and bool(untaken(group)))


def placeholder(model: Member, amounts: Amounts, number: int = 0) -> Member:
    """A pod that does not exist, with the constraints of `model`."""
    requests = {r: amount for r, amount in amounts.items() if amount and r != "pods"}
    pod = replace(
        model.pod,
        uid=f"{model.pod.uid}/{number}",
        requests=requests,
        footprint=(("pods", 1), *requests.items()),
        volumes=(),
        storage=(),
        resource_claims=(),
        extra=model.pod.extra and model.pod.extra._replace(amounts=()),
    )
    return Member(pod, model.profile)


def placeholders(model: Member, amounts: Amounts) -> list[Member]:
    """Share `amounts` among pods that are no larger than `model`, and have one GPU at most."""
    sizes = {r: 1 for r in amounts if is_extended(r)} | {"pods": 1, **model.pod.requests}
    counts = (-(-amount // sizes.get(r, amount)) for r, amount in amounts.items())
    count = min(max(counts, default=0), _MAX_PLACEHOLDERS)
    return [
        placeholder(model, {r: (total + number) // count for r, total in amounts.items()}, number)
        for number in range(count)
    ]


def obtainable(member: Member, nodes: Nodes, resource: str) -> int:
    """At most how much the member could get from all the nodes together, evictions included."""
    pod, profile = member
    room = nodes.available(resource, pod.priority)
    if pod.may_preempt and profile.at["postFilter"]:
        evictable = VictimRules(profile, pod).evictable(nodes, resource, pod.priority)
        for plugin in profile.at["postFilter"]:
            more = profile.call(
                "postFilter", plugin, hook_of(plugin, "evictable_amounts"), pod, nodes, resource
            )
            evictable = np.maximum(evictable, more)
        room = room + evictable
    return int(np.maximum(room, 0).sum(dtype=np.float64))
