"""A pod that this scheduler has yet to see bound."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.model.pod import Pod
from berth.preemption.backoff import EvictionBackoff

QueueState = Literal["active", "backoff", "unschedulable", "gated", "in flight"]


@dataclass(eq=False, slots=True)
class QueuedPod:
    pod: Pod
    profile: Profile
    first_seen: float
    queued_at: float
    """When the pod arrived or last failed. It orders pods of equal priority."""
    state: QueueState = "in flight"
    sort_key: Any = ()
    serial: int = field(default_factory=count().__next__)
    """Settles ties in the order of arrival."""
    attempts: int = 0
    attempt_started: float = 0.0
    rejections: int = 0
    errors: int = 0
    """In a row."""
    times_turned_back: int = 0
    """By reserve and permit plugins."""
    backoff_until: float = 0.0
    rejectors: tuple[Plugin, ...] = ()
    """The plugins that objected in the last attempt."""

    follows_status: bool = True
    """Whether the pod's status says where it is nominated. Once we report, we know better."""
    room_taken: bool = False
    """Whether another scheduler has put a pod on the nominated node."""
    eviction_backoff: EvictionBackoff = field(default_factory=EvictionBackoff)
