"""What the engine remembers of one gang. None of it is needed after a restart."""

import math
from dataclasses import dataclass, field

from berth.engine.asking.calls import PausedAttempt
from berth.engine.groups.departures import Departures
from berth.engine.groups.priority import GangPriority
from berth.engine.placements import Placement
from berth.engine.queue.queued_pod import QueuedPod
from berth.framework.groups import Group, GroupKey
from berth.framework.queues import QueueMembership
from berth.model.groups import GroupSpec
from berth.model.pod import Pod
from berth.preemption.backoff import EvictionBackoff

LOWEST_PRIORITY = -(2**31)
_NO_QUEUE = QueueMembership((), LOWEST_PRIORITY)


@dataclass(eq=False, slots=True)
class Gang:
    group: Group
    priority: int = LOWEST_PRIORITY
    arrival: tuple[float, int, int] = (math.inf, 0, 0)
    """The least `QueuedPod.arrival` of the members that it has now."""

    queue: QueueMembership = _NO_QUEUE

    parked: dict[str, None] = field(default_factory=dict)
    """The UIDs of the members that wait with the gang."""
    unready: str = ""
    """The message that every member has, while the gang is not worth planning."""
    blocked_since: float | None = None
    """Since when it has had its members, while its plans fail."""
    tried: QueuedPod | None = None
    """The member whose turn began its latest plan."""
    plan_after: float = 0.0
    eviction_backoff: EvictionBackoff = field(default_factory=EvictionBackoff)
    starting: list[Placement] = field(default_factory=list)
    """Its placements, while an async or a permit plugin delays any of them."""
    asking: PausedAttempt | None = None

    placed: set[str] = field(default_factory=set)
    """The UIDs of the members on nodes, terminating ones included. Trials do not change it."""
    lost: dict[str, tuple[Pod, float]] = field(default_factory=dict)
    """Members that have left their nodes, each with the time until which its room is kept."""
    wanted: list[Pod] = field(default_factory=list)
    """Pending members, on the nodes where room is to be held for them."""

    hold_moves: tuple[int, int] = (0, 0)
    """A count of changes to the cluster, and how often its holds have moved since the last."""
    own_priority: GangPriority = field(default_factory=GangPriority)

    departures: Departures = field(init=False)
    broken_by: str = ""
    """The cause of the eviction that took it below its minimum."""
    awaits_victim: bool = False
    """Whether a victim has to end before its controller will replace it."""
    release_after: float = 0.0

    def __post_init__(self) -> None:
        self.departures = Departures(self.group)

    @property
    def rank(self) -> tuple[int, bool, tuple[float, int, int], GroupKey]:
        """A gang may take room that is held for one of a later rank, so holds cannot deadlock."""
        return (-self.queue.priority, not self.group.stranded, self.arrival, self.group.key)

    @property
    def any_member(self) -> Pod | None:
        return next(iter(self.group.members.values()), None)

    @property
    def searcher(self) -> QueuedPod | None:
        """The member that stands for a plan which is still being made."""
        return self.tried if self.tried and self.tried.state == "searching" else None

    @property
    def spec(self) -> GroupSpec:
        assert isinstance(self.group.spec, GroupSpec), "only a gang that is ready is planned"
        return self.group.spec
