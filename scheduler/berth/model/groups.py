"""PodGroups, and the marks by which a pod joins a gang."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from berth.model.meta import ApiObject, Wire
from berth.model.quantity import Amounts, Quantity

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
MIN_MEMBER = "berth.scheduler/min-member"
TOPOLOGY_KEY = "berth.scheduler/topology-key"

DEFAULT_TIMEOUT_SECONDS = 60


class PodGroupSpec(Wire, frozen=True):
    min_member: int = 1
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int = 0


class PodGroup(ApiObject, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()


class _GangPolicy(Wire, frozen=True):
    min_count: int = 1


class _SchedulingPolicy(Wire, frozen=True):
    gang: _GangPolicy = _GangPolicy()
    """The other policy, `basic`, places members one by one."""


class _TopologyConstraint(Wire, frozen=True):
    key: str = ""


class _SchedulingConstraints(Wire, frozen=True, forbid_unknown_fields=True):
    topology: tuple[_TopologyConstraint, ...] = ()


class NativeGroupSpec(Wire, frozen=True):
    """Of Kubernetes' own PodGroup, in every version from 1.36 on."""

    scheduling_policy: _SchedulingPolicy = _SchedulingPolicy()
    scheduling_constraints: _SchedulingConstraints = _SchedulingConstraints()
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    disruption_mode: str | dict[str, Any] = ""
    pod_group_template_ref: Any = None
    workload_ref: Any = None
    """These two only record what it was made from."""


@dataclass(frozen=True)
class GroupSpec:
    """What a gang asks for."""

    min_member: int
    min_resources: Amounts = field(default_factory=dict)
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    topology_key: str = ""
    starvation_wait_seconds: float = 60
    evict_stranded: bool = True
    _: KW_ONLY
    min_roles: Mapping[str, int] = field(default_factory=dict)
    """How many members of each role the minimum must include."""
    priority: int | None = None
    """It replaces the members' own."""
    may_preempt: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.min_member, int) and self.min_member > 0):
            raise ValueError(f"its minimum is {self.min_member!r}, not a whole number from 1 up")
        for seconds in (self.timeout_seconds, self.starvation_wait_seconds):
            if not (isinstance(seconds, int | float) and seconds >= 0):
                raise ValueError(f"{seconds!r} is not a number of seconds")
        if not all(isinstance(each, int) for each in self.min_resources.values()):
            raise ValueError(f"its minimum resources, {self.min_resources}, are not whole amounts")
        counts = self.min_roles.values()
        if not all(isinstance(n, int) and n > 0 for n in counts) or sum(counts) > self.min_member:
            raise ValueError(f"its roles, {self.min_roles}, do not fit within its minimum")
        if not isinstance(self.priority, int | None):
            raise ValueError(f"its priority is {self.priority!r}, not a whole number")
