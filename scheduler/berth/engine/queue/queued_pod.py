"""A pod that this scheduler has yet to see bound."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from berth.cache.holds import Hold
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.verdicts import NoRemedy
from berth.model.outlook import read_outlook
from berth.model.pod import Pod
from berth.preemption.backoff import EvictionBackoff

QueueState = Literal["active", "backoff", "unschedulable", "gated", "searching", "in flight"]

_BEFORE_ANY_VERSION = -(10**9)


def first_version(pod: Pod, resource_version: str) -> int:
    """Writing a position raises the resourceVersion, so the position stands for the lost one.

    Positions are written from the front, so the pods that have one come first.
    """
    if pod.unscheduled and (outlook := read_outlook(pod.unscheduled.message)):
        return _BEFORE_ANY_VERSION + outlook.position
    return int(resource_version) if resource_version.isdecimal() else 0


@dataclass(eq=False, slots=True)
class QueuedPod:
    pod: Pod
    profile: Profile
    first_seen: float
    queued_at: float
    """It orders pods of equal priority. It is the pod's creation time, or its gang's."""
    version: int = 0
    """Its `first_version` when first seen, which orders the pods created in one second."""
    state: QueueState = "in flight"
    subqueue_key: tuple[int | str, ...] = ()
    """Its priority against other queues, and its queue's path. Empty if it is in no queue."""
    sort_key: Any = ()
    """Its place within that subqueue."""
    serial: int = field(default_factory=count().__next__)
    """Settles the remaining ties in the order of arrival."""
    attempts: int = 0
    attempt_started: float = 0.0
    rejections: int = 0
    errors: int = 0
    """In a row."""
    times_turned_back: int = 0
    """By reserve, permit and async plugins."""
    turned_down: bool = False
    """Whether an async plugin objected in the last attempt that asked one."""
    backoff_until: float = 0.0
    rejectors: tuple[Plugin, ...] = ()
    """The plugins that may wake it."""
    muted: Callable[[], Collection[Plugin]] = tuple
    """Gives those of them that cannot help just now, whatever they say."""
    objectors: tuple[str, ...] = ()
    """The names of those that objected in the last attempt."""
    holds: frozenset[tuple[str, str]] = frozenset()
    """The reason and the owner of each hold that its last message named."""
    reported: tuple[str, str, str] | None = None
    """The reason, message and nomination that were last written."""

    failure: tuple[str, NoRemedy] | None = None
    """The filters' message and the postFilter plugins' answer in its last attempt."""

    search: object = None
    """Its unfinished attempt."""
    woken: bool = False
    """Whether something that could help it has happened since that attempt began."""
    searched_in_vain: bool = False
    """Whether its last attempt outlasted a slice, and found nothing."""

    follows_status: bool = True
    """Whether the pod's status says where it is nominated. Once we report, we know better."""
    room_taken: bool = False
    """Whether another scheduler has put a pod on the nominated node."""
    eviction_backoff: EvictionBackoff = field(default_factory=EvictionBackoff)

    @property
    def arrival(self) -> tuple[float, int, int]:
        """Its place in the order of creation."""
        return self.pod.created or self.first_seen, self.version, self.serial

    def blame(self, plugins: Iterable[Plugin], holds: Iterable[Hold] = ()) -> None:
        self.objectors = tuple(dict.fromkeys(plugin.name for plugin in plugins))
        self.holds = frozenset((hold.reason, hold.owner) for hold in holds)
