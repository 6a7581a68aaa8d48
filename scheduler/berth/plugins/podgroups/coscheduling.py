from collections.abc import Collection, Iterator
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
from berth.model.groups import DEFAULT_TIMEOUT_SECONDS
from berth.model.kinds import NATIVE_GROUPS, POD_GROUPS, PRIORITY_CLASSES, VOLCANO_GROUPS
from berth.model.meta import Kind
from berth.model.pod import node_labels_read
from berth.plugins.podgroups.readers import kinds_needed, membership_of, read_group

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
    watches = (POD_GROUPS, VOLCANO_GROUPS, NATIVE_GROUPS, PRIORITY_CLASSES)
    idle_points = ("queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
    rechecks = "never"

    def group_membership(self, pod: Pod) -> Membership | None:
        return membership_of(pod)

    def group_spec(self, namespace: str, name: str, settings: Collection[Any]) -> GroupSpec:
        usual = GroupSpec(
            1,
            timeout_seconds=self.args.permit_waiting_time_seconds or DEFAULT_TIMEOUT_SECONDS,
            starvation_wait_seconds=self.args.starvation_wait_seconds,
            evict_stranded=self.args.evict_stranded_gangs,
        )
        return read_group(self.context, namespace, name, settings, usual)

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

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool:
        return (found := membership_of(pod)) is None or not any(
            kind in kinds for kind in kinds_needed(self.context, pod.namespace, found)
        )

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
            each.storage or each.extra or not keys.isdisjoint(node_labels_read(each))
            for each in group.pending()
        )
