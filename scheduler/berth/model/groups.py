"""PodGroups, and the marks by which a pod joins a gang."""

from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class GroupSpec:
    """What a gang asks for."""

    min_member: int
    min_resources: Amounts = field(default_factory=dict)
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    topology_key: str = ""
    starvation_wait_seconds: float = 60
    evict_stranded: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.min_member, int) and self.min_member > 0):
            raise ValueError(f"its minimum is {self.min_member!r}, not a whole number from 1 up")
        for seconds in (self.timeout_seconds, self.starvation_wait_seconds):
            if not (isinstance(seconds, int | float) and seconds >= 0):
                raise ValueError(f"{seconds!r} is not a number of seconds")
        if not all(isinstance(each, int) for each in self.min_resources.values()):
            raise ValueError(f"its minimum resources, {self.min_resources}, are not whole amounts")
