"""A reader for each dialect of PodGroup. Each raises ValueError with why the gang must wait."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from berth import Context, CustomObject, GroupSpec, Membership, Pod
from berth.model import volcano
from berth.model.custom import W, read_spec
from berth.model.groups import GROUP_LABEL, MIN_MEMBER, TOPOLOGY_KEY, NativeGroupSpec, PodGroup
from berth.model.kinds import NATIVE_GROUPS, POD_GROUPS, PRIORITY_CLASSES, VOLCANO_GROUPS
from berth.model.meta import Kind
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quantity import MAX_AMOUNT, Amounts, Quantity, to_amount
from berth.model.requests import check_resource_name

_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_IN_GROUP = "its PodGroup's "


class Declaration(NamedTuple):
    """What one member says about its gang."""

    kind: Kind[Any]
    min_member: str | None
    topology_key: str | None


def membership_of(pod: Pod) -> Membership | None:
    annotations, role = pod.annotations, ""
    kind: Kind[Any]
    if name := pod.labels.get(GROUP_LABEL):
        kind = POD_GROUPS
    elif name := annotations.get(volcano.GROUP_NAME):
        kind, role = VOLCANO_GROUPS, volcano.mark(pod, volcano.ROLE)
    elif name := pod.native_group:
        kind = NATIVE_GROUPS
    else:
        return None
    declared = Declaration(kind, annotations.get(MIN_MEMBER), annotations.get(TOPOLOGY_KEY))
    return Membership(name, declared, role)


def kinds_needed(context: Context, namespace: str, member: Membership) -> list[Kind[Any]]:
    """The kinds whose objects its gang's spec is read from."""
    kind = cast(Declaration, member.settings).kind
    group = context.get(kind, member.name, namespace)
    has_class = isinstance(group, CustomObject) and group.spec.get("priorityClassName")
    return [kind, PRIORITY_CLASSES] if has_class else [kind]


def read_group(
    context: Context, namespace: str, name: str, members: Collection[Declaration], usual: GroupSpec
) -> GroupSpec:
    """The PodGroup overrules the members' annotations, and `usual` has what neither says."""
    kinds = sorted({each.kind for each in members}, key=lambda kind: kind.api_version)
    if len(kinds) > 1:
        first, second = (kind.group for kind in kinds[:2])
        raise ValueError(f"its pods name a PodGroup of both {first} and {second}. Keep one")
    # Members that have ended say nothing, and their gang's PodGroup may still be there.
    found = ((kind, context.get(kind, name, namespace)) for kind in kinds or _READERS)
    kind, group = next((each for each in found if each[1]), (kinds[0] if kinds else None, None))
    if kind is not None and group is not None:
        spec = _READERS[kind](context, group, usual)
    elif kind in (None, POD_GROUPS):
        spec = replace(usual, min_member=_min_member(each.min_member for each in members))
    else:
        raise ValueError(f"it has no PodGroup of {kinds[0].group}. Create one of that name")
    own_key = spec.topology_key or (group.metadata.annotations.get(TOPOLOGY_KEY) if group else None)
    keys = (each.topology_key for each in members) if own_key is None else [own_key]
    if (key := _agreed(TOPOLOGY_KEY, keys)) is not None and not _LABEL_KEY.fullmatch(key):
        raise ValueError(
            f"{TOPOLOGY_KEY} is {key[:80]!r}. Name a node label, such as "
            "topology.kubernetes.io/zone"
        )
    return replace(spec, topology_key=key or "")


def _scheduler_plugins(_: Context, group: PodGroup, usual: GroupSpec) -> GroupSpec:
    return replace(
        usual,
        min_member=max(group.spec.min_member, 1),
        min_resources=_min_resources(group.spec.min_resources),
        timeout_seconds=max(group.spec.schedule_timeout_seconds, 0) or usual.timeout_seconds,
    )


def _volcano(context: Context, group: CustomObject, usual: GroupSpec) -> GroupSpec:
    spec = _spec_of(group, volcano.VolcanoGroupSpec)
    roles = {role: count for role, count in spec.min_task_member.items() if count > 0}
    return replace(
        _with_class(context, spec.priority_class_name, usual),
        min_member=max(spec.min_member, 1),
        min_resources=_min_resources(spec.min_requests),
        min_roles=roles if sum(roles.values()) <= spec.min_member else {},
    )


def _native(context: Context, group: CustomObject, usual: GroupSpec) -> GroupSpec:
    spec = _spec_of(group, NativeGroupSpec)
    if spec.disruption_mode not in ("", "Pod", {}, {"single": {}}):
        raise ValueError(f"{_IN_GROUP}disruptionMode is not by pod, which is all that Berth has")
    if len(topology := spec.scheduling_constraints.topology) > 1:
        raise ValueError(f"{_IN_GROUP}schedulingConstraints has several keys. Berth takes one")
    if spec.priority is None:
        usual = _with_class(context, spec.priority_class_name, usual)
    elif spec.priority_class_name or spec.priority:  # Admission writes 0 where there is no class.
        usual = replace(usual, priority=spec.priority)
    return replace(
        usual,
        min_member=max(spec.scheduling_policy.gang.min_count, 1),
        topology_key=topology[0].key if topology else "",
        may_preempt=usual.may_preempt and spec.preemption_policy != "Never",
    )


_READERS: dict[Kind[Any], Callable[[Context, Any, GroupSpec], GroupSpec]] = {
    POD_GROUPS: _scheduler_plugins,
    VOLCANO_GROUPS: _volcano,
    NATIVE_GROUPS: _native,
}


def _spec_of(group: CustomObject, wire_type: type[W]) -> W:
    try:
        return read_spec(group, wire_type)
    except ValueError as error:
        raise ValueError(f"its PodGroup cannot be used: {error}") from error


def _with_class(context: Context, name: str, spec: GroupSpec) -> GroupSpec:
    if not name:
        return spec
    if (found := context.get(PRIORITY_CLASSES, name)) is None:
        raise ValueError(f"{_IN_GROUP}priorityClassName is {name[:80]!r}, which does not exist")
    # The API server limits who may give that priority to a pod, and would be bypassed.
    if found.value >= SYSTEM_PRIORITY:
        raise ValueError(f"{_IN_GROUP}priorityClassName is {name}. Set that on the pods instead")
    return replace(spec, priority=found.value, may_preempt=found.preemption_policy != "Never")


def _min_resources(quantities: Mapping[str, Quantity]) -> Amounts:
    try:
        for resource in quantities:
            check_resource_name(resource)
        return {r: min(to_amount(r, q), MAX_AMOUNT) for r, q in quantities.items()}
    except ValueError as error:
        raise ValueError(f"in its PodGroup's minResources, {error}") from error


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
