"""Room that an unfinished search is likely to need, which later pods must leave to it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.holds import NO_NODE, Hold
from berth.model.pod import Pod


def claims_of(owner: str, plans: Iterable[Iterable[tuple[Pod, str]]]) -> list[Hold]:
    """Enough for any one of the plans: on each node, the most pods that a plan puts there."""
    most: dict[str, list[Pod]] = {}
    for plan in plans:
        by_node = defaultdict(list)
        for pod, node_name in plan:
            by_node[node_name].append(pod)
        most |= {
            name: pods for name, pods in by_node.items() if len(pods) > len(most.get(name, ()))
        }
    return [
        Hold(replace(pod, uid=f"claim/{owner}/{name}/{number}", node_name=name), "gang", owner)
        for name, pods in most.items()
        for number, pod in enumerate(pods)
    ]


def hold_all(cluster: ClusterCache, claims: Iterable[Hold]) -> None:
    for pod, reason, owner in claims:
        if cluster.node(pod.node_name):
            cluster.hold(pod, pod.node_name, reason, owner)


def hold_quota(cluster: ClusterCache, claims: Sequence[Hold], namespace: str) -> None:
    """Hold the sum of a namespace's claims on no node, which is far quicker than holding each."""
    if own := [claim for claim in claims if claim.pod.namespace == namespace]:
        total: Counter[str] = Counter()
        for claim in own:
            total.update(claim.pod.requests)
        pod, reason, owner = own[0]
        cluster.hold(replace(pod, requests=dict(total)), NO_NODE, reason, owner)
