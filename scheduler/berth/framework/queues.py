"""Which queue each pod waits in, and what follows from that, as the queue policy says."""

import logging
import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from berth.framework.verdicts import PluginError
from berth.model.meta import Kind
from berth.model.pod import Pod

if TYPE_CHECKING:
    from berth.framework.plugin import Plugin
    from berth.framework.profile import Profile

log = logging.getLogger(__name__)


class QueueMembership(NamedTuple):
    path: tuple[str, ...]
    """The names of the pod's queue and its ancestors, from the top down."""
    priority: int
    """What the pod's priority counts for against other queues. No more than its own."""
    starvation_wait_seconds: float = 60
    """How long a pod that is in no gang waits before room may be reserved for it."""


class QueuePolicy:
    """All profiles share one order, so the first that has a policy gives it.

    A faulty policy fails the attempts of the pods that it cannot place, and nothing else.
    """

    def __init__(self, profiles: dict[str, "Profile"]) -> None:
        self.backfill_to_evict: dict[str, list[Pod]] = {}
        """By gang's name or pod's UID, the pods that are all that stands in its reserved room."""
        self.backfilled: dict[str, set[str]] = {}
        """For the evictable pods that this process has placed, the jobs whose room they took."""
        self._profiles = profiles
        self._plugin: Plugin | None = None

    def follow(self, profile: "Profile") -> None:
        # Users' plugins come after the built-in ones, and so replace them.
        self._plugin = self._plugin or next(reversed(profile.at["queuePolicy"]), None)

    def reads(self, kind: Kind[Any]) -> bool:
        return self._plugin is not None and kind in self._plugin.watches

    def membership(self, pod: Pod) -> QueueMembership | None:
        """Raises PluginError."""
        if (plugin := self._plugin) is None:
            return None
        try:
            found = plugin.queue_membership(pod)
        except Exception as error:
            raise PluginError("queuePolicy", plugin.name, error) from error
        profile = found and self._profiles.get(pod.scheduler_name)
        return None if profile and plugin.name not in profile.plugins else found

    def of(self, pod: Pod) -> QueueMembership:
        """A pod that is in no queue has an empty path."""
        try:
            return self.membership(pod) or QueueMembership((), pod.priority)
        except PluginError:
            return QueueMembership((), pod.priority)

    def outranks(self, pod: Pod, other: Pod) -> bool:
        if other.priority >= pod.priority:
            return False
        own, theirs = self.of(pod), self.of(other)
        return own.path == theirs.path or theirs.priority < own.priority

    def same_team(self, pod: Pod, other: Pod) -> bool:
        """Whether one limit can cover both, as a namespace's or that of a queue above them."""
        if pod.namespace == other.namespace:
            return True
        top = self.of(pod).path[:1]
        return bool(top) and top == self.of(other).path[:1]

    def rank(self, name: str) -> tuple[float, ...]:
        try:
            return self._plugin.queue_rank(name) if self._plugin else ()
        except Exception as error:
            self._warn(error)
            return (math.inf,)

    def reserving(self, names: Collection[str]) -> Collection[str]:
        """The empty name, which stands for no queue, is always among them."""
        try:
            named = [name for name in names if name]
            return {"", *(self._plugin.reserving_queues(named) if self._plugin and named else ())}
        except Exception as error:
            self._warn(error)
            return names

    def use_changed(self, path: tuple[str, ...]) -> None:
        try:
            if self._plugin:
                self._plugin.queue_use_changed(path)
        except Exception as error:
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        log.warning("The queue policy failed: %r", error, extra={"topic": self})
