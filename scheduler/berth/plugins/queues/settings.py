"""What a Queue or an ElasticQuota says about its place in the tree."""

import re
from dataclasses import dataclass, field
from fnmatch import translate

from berth import CustomObject
from berth.model.custom import read_spec
from berth.model.quantity import Amounts, Quantity, to_amount
from berth.model.quotas import (
    ALLOWED_NAMESPACES,
    PARENT_QUEUE,
    ElasticQuota,
    min_runtime_of,
    parse_quota,
    without_model,
)
from berth.model.requests import check_resource_name
from berth.model.volcano import ROOT_QUEUE, QueueSpec

_MOST_PATTERNS = 1000


@dataclass(frozen=True, slots=True)
class QueueSettings:
    parent: str = ROOT_QUEUE
    weight: int = 1
    deserved: Amounts = field(default_factory=dict)
    """It is no less than `guarantee`."""
    guarantee: Amounts = field(default_factory=dict)
    capability: Amounts = field(default_factory=dict)
    reclaimable: bool = True
    priority: int = 0
    min_runtime: float | None = None
    """None takes the parent's."""
    namespaces: re.Pattern[str] | None = None
    """None admits all."""
    state: str = "Open"
    is_quota: bool = False
    """An ElasticQuota's min and max are kept by CapacityScheduling, so here it has only a share."""
    problem: str = ""


def read_queue(queue: CustomObject) -> QueueSettings:
    """One that is invalid keeps its parent if it can, and holds the jobs under it."""
    name, parent = queue.metadata.name, queue.spec.get("parent")
    parent = parent if parent and isinstance(parent, str) else ROOT_QUEUE
    try:
        spec = read_spec(queue, QueueSpec)
        guarantee, deserved = _amounts(spec.guarantee.resource), _amounts(spec.deserved)
        deserved |= {r: max(amount, deserved.get(r, 0)) for r, amount in guarantee.items()}
        is_root = name == ROOT_QUEUE  # Volcano's scheduler writes the cluster's size there.
        return QueueSettings(
            parent,
            spec.weight or 1,
            {} if is_root else deserved,
            {} if is_root else guarantee,
            _amounts(spec.capability),
            spec.reclaimable or is_root,
            spec.priority,
            min_runtime_of(queue),
            _namespaces(queue.metadata.annotations.get(ALLOWED_NAMESPACES)),
            str(queue.status.get("state") or "Open"),
        )
    except ValueError as error:
        return QueueSettings(parent, problem=f"Queue {name} cannot be used: {error}")


def read_quotas(quotas: list[ElasticQuota]) -> QueueSettings:
    """Those of one namespace."""
    parents = (each.metadata.annotations.get(PARENT_QUEUE, "").strip() for each in quotas)
    quota = parse_quota(quotas)
    return QueueSettings(
        min(filter(None, parents), default=ROOT_QUEUE),
        deserved=quota.min,
        min_runtime=quota.min_runtime or None,
        is_quota=True,
    )


def _amounts(quantities: dict[str, Quantity]) -> dict[str, int]:
    for resource in quantities:
        check_resource_name(without_model(resource))  # Or a limit would silently limit nothing.
    return {resource: to_amount(resource, quantity) for resource, quantity in quantities.items()}


def _namespaces(text: str | None) -> re.Pattern[str] | None:
    if text is None:
        return None
    patterns = text.replace(",", " ").split()
    if len(patterns) > _MOST_PATTERNS:
        raise ValueError(f"{ALLOWED_NAMESPACES} has over {_MOST_PATTERNS} names. Use * in some")
    for each in patterns:
        if not re.fullmatch(r"[a-z0-9*-]{1,63}", each):
            raise ValueError(f"{ALLOWED_NAMESPACES} has {each[:80]!r}, which names no namespace")
    return re.compile("|".join(map(translate, patterns)) or "(?!)")
