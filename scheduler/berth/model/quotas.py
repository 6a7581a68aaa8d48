"""ElasticQuota, as scheduler-plugins defines it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from berth.model.durations import parse_duration
from berth.model.meta import ApiObject, Wire
from berth.model.quantity import Amounts, Quantity, to_amount
from berth.model.requests import check_resource_name

MIN_RUNTIME = "berth.scheduler/min-runtime"
PARENT_QUEUE = "berth.scheduler/parent-queue"
ALLOWED_NAMESPACES = "berth.scheduler/namespaces"

QUOTA_EXCEEDED = "QuotaExceeded"
"""The reason in the condition of a pod that must wait for its team's use to fall."""

MODEL_SIGN = "@"
"""`nvidia.com/gpu@A100` stands for that resource on the nodes of one model."""


def without_model(resource: str) -> str:
    return resource.partition(MODEL_SIGN)[0]


class ElasticQuotaSpec(Wire, frozen=True):
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}


class ElasticQuota(ApiObject, frozen=True):
    spec: ElasticQuotaSpec = ElasticQuotaSpec()


@dataclass(frozen=True, slots=True)
class Quota:
    """The limits of one namespace or queue."""

    name: str
    min: Amounts = field(default_factory=dict)
    max: Amounts = field(default_factory=dict)
    problem: str = ""
    """Why the limits are unknown."""
    floor: Amounts = field(default_factory=dict)
    """No other team's eviction takes its use below this."""
    reclaimable: bool = True
    priority: int = 0
    """Teams of a lower one are reclaimed from first."""
    min_runtime: float = 0.0
    """Seconds for which its pods run before they can be reclaimed."""


def parse_quota(objects: Collection[ElasticQuota]) -> Quota:
    """Should a namespace have several, the lowest of each figure applies."""
    name = ", ".join(sorted(f"{each.metadata.namespace}/{each.metadata.name}" for each in objects))
    try:
        minimum = _lowest(each.spec.min for each in objects)
        maximum = _lowest(each.spec.max for each in objects)
        runtime = min(min_runtime_of(each) or 0.0 for each in objects)
        return Quota(name, minimum, maximum, min_runtime=runtime)
    except ValueError as error:
        return Quota(name, problem=str(error))


def min_runtime_of(item: ApiObject) -> float | None:
    if (text := item.metadata.annotations.get(MIN_RUNTIME)) is None:
        return None
    try:
        return max(parse_duration(text.strip()), 0.0)
    except ValueError as error:
        raise ValueError(f"in {MIN_RUNTIME}, {error}") from error


def _lowest(lists: Iterable[Mapping[str, Quantity]]) -> Amounts:
    lowest: dict[str, int] = {}
    for quantities in lists:
        for resource, quantity in quantities.items():
            check_resource_name(resource)  # Or the limit would silently limit nothing.
            amount = to_amount(resource, quantity)
            lowest[resource] = min(amount, lowest.get(resource, amount))
    return lowest
