"""What the engine remembers of one gang. None of it is needed after a restart."""

from dataclasses import dataclass, field
from itertools import count

from berth.engine.placements import Placement
from berth.framework.groups import Group
from berth.model.pod import Pod
from berth.preemption.backoff import EvictionBackoff

UNREPORTED = ("", "", "")


@dataclass(eq=False, slots=True)
class Gang:
    group: Group
    first_seen: float
    created: float
    """When its first pod was made, in seconds since 1970."""
    priority: int
    serial: int = field(default_factory=count().__next__)

    reported: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    """By UID, the reason, message and nomination of each member that waits with the gang."""
    unready: str = ""
    """The message that every member has, while the gang is not worth planning."""
    blocked_since: float | None = None
    plan_after: float = 0.0
    eviction_backoff: EvictionBackoff = field(default_factory=EvictionBackoff)
    starting: list[Placement] = field(default_factory=list)
    """Its placements, while a permit plugin delays any of them."""

    placed: set[str] = field(default_factory=set)
    """The UIDs of the members on nodes, terminating ones included. Trials do not change it."""
    lost: dict[str, tuple[Pod, float]] = field(default_factory=dict)
    """Members that have left their nodes, each with the time until which its room is kept."""
    wanted: list[Pod] = field(default_factory=list)
    """Pending members, on the nodes where room is to be held for them."""

    @property
    def rank(self) -> tuple[int, bool, float, int]:
        """A gang may take room that is held for one of a later rank, so holds cannot deadlock."""
        return (-self.priority, not self.group.stranded, self.created, self.serial)
