import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from berth import (
    NODES,
    Arguments,
    Change,
    GroupSpec,
    Membership,
    Nodes,
    Plugin,
    Pod,
    Rejection,
    Wakes,
)
from berth.model.groups import (
    DEFAULT_TIMEOUT_SECONDS,
    GROUP_LABEL,
    MIN_MEMBER,
    TOPOLOGY_KEY,
    PodGroupSpec,
)
from berth.model.kinds import POD_GROUPS
from berth.model.pod import node_labels_read
from berth.model.quantity import MAX_AMOUNT, to_amount
from berth.model.requests import check_resource_name

_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_Seconds = Annotated[int, Meta(ge=0, lt=2**31)]


class Coscheduling(Plugin):
    """Read gangs from PodGroups and annotations, and keep each within its topology domain."""

    class Args(Arguments, frozen=True):
        starvation_wait_seconds: float = 60
        evict_stranded_gangs: bool = True
        permit_waiting_time_seconds: _Seconds = DEFAULT_TIMEOUT_SECONDS
        # These two pace scheduler-plugins' partly placed gangs. Here a waiting gang takes no room.
        pod_group_backoff_seconds: _Seconds = 0
        pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10

        def __post_init__(self) -> None:
            if not self.starvation_wait_seconds >= 0:
                raise ValueError("starvationWaitSeconds must be 0 or more")

    args: Args
    watches = (POD_GROUPS,)
    idle_points = ("queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
    rechecks = "never"

    def group_membership(self, pod: Pod) -> Membership | None:
        if not (name := pod.labels.get(GROUP_LABEL)):
            return None
        return Membership(
            name, (pod.annotations.get(MIN_MEMBER), pod.annotations.get(TOPOLOGY_KEY))
        )

    def group_spec(self, namespace: str, name: str, settings: Collection[Any]) -> GroupSpec:
        """The PodGroup overrules the members' annotations."""
        group = self.context.get(POD_GROUPS, name, namespace)
        spec = group.spec if group else PodGroupSpec(_min_member(each[0] for each in settings))
        own_key = group.metadata.annotations.get(TOPOLOGY_KEY) if group else None
        key = _agreed(
            TOPOLOGY_KEY, (each[1] for each in settings) if own_key is None else [own_key]
        )
        if key is not None and not _LABEL_KEY.fullmatch(key):
            raise ValueError(
                f"{TOPOLOGY_KEY} is {key[:80]!r}. Name a node label, such as "
                "topology.kubernetes.io/zone"
            )
        try:
            for resource in spec.min_resources:
                check_resource_name(resource)
            amounts = {r: min(to_amount(r, q), MAX_AMOUNT) for r, q in spec.min_resources.items()}
        except ValueError as error:
            raise ValueError(f"in its PodGroup's minResources, {error}") from error
        usual_timeout = self.args.permit_waiting_time_seconds or DEFAULT_TIMEOUT_SECONDS
        timeout = max(spec.schedule_timeout_seconds, 0) or usual_timeout
        policy = self.args.starvation_wait_seconds, self.args.evict_stranded_gangs
        return GroupSpec(max(spec.min_member, 1), amounts, timeout, key or "", *policy)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        group = self.context.group(pod)
        if group and isinstance(group.spec, GroupSpec) and (key := group.spec.topology_key):
            unlabelled = nodes.domains(key) == 0
            yield Rejection(f"node(s) didn't have the gang's topology label {key}", unlabelled)
            homes = (self.context.node(each.node_name) for each in group.placed())
            domain = next((node.labels[key] for node in homes if node and key in node.labels), None)
            if domain is not None:
                outside = ~nodes.matching({key: domain})
                yield Rejection(f"node(s) were outside the gang's domain {key}={domain}", outside)

    def wakes(self, change: Change) -> Wakes:
        # Any room can help: another member may move to it, and leave its place to the blocked one.
        if change.kind is not NODES:
            return bool(change.vacated_node) or change.alters_pod("requests")
        if (
            not (change.old and change.new)
            or replace(change.old, labels=change.new.labels) != change.new
        ):
            return True
        return partial(self._reads_any, change.relabelled)

    def _reads_any(self, keys: set[str], pod: Pod) -> bool:
        """Whether these labels of a node can bear on where the pod's gang fits."""
        group = self.context.group(pod)
        if group is None or not isinstance(group.spec, GroupSpec):
            return True
        return group.spec.topology_key in keys or any(
            each.storage or not keys.isdisjoint(node_labels_read(each)) for each in group.pending()
        )


def _min_member(values: Iterable[str | None]) -> int:
    text = _agreed(MIN_MEMBER, values)
    if text is None:
        raise ValueError(
            f"it has no PodGroup. Create one of that name, or annotate the pods with {MIN_MEMBER}"
        )
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise ValueError(f"{MIN_MEMBER} is {text[:40]!r}. Use a whole number from 1 to 999999999")
    return int(text)


def _agreed(annotation: str, values: Iterable[str | None]) -> str | None:
    distinct = sorted({value.strip() for value in values if value is not None})
    if len(distinct) > 1:
        first, second = (repr(value[:80]) for value in distinct[:2])
        raise ValueError(f"its pods set {annotation} to both {first} and {second}. Keep one")
    return distinct[0] if distinct else None
