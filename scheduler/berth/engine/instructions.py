"""The I/O that the engine asks of its runtime."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from berth.framework.cluster_api import ClusterApi
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Bind:
    """Run the profile's preBind, bind and postBind plugins for an assumed pod.

    After preBind, wait for `Scheduler.may_bind`. Call `Scheduler.still_fits` just before binding,
    and `Scheduler.bind_failed` once it is certain that the pod was not bound. After a success,
    call `Scheduler.bind_ended`.
    """

    pod: Pod
    node_name: str
    profile: Profile
    attempts: int
    first_seen: float
    attempt_started: float


@dataclass(frozen=True, slots=True)
class Report:
    """Set the PodScheduled condition and nominatedNodeName, and emit FailedScheduling."""

    pod: Pod
    reason: str
    message: str
    nominated_node: str
    """Empty to clear the field."""
    attempt_started: float


@dataclass(frozen=True, slots=True)
class ClearNomination:
    pod: Pod


@dataclass(frozen=True, slots=True)
class Evict:
    """Mark and delete the victims. Call `Scheduler.eviction_failed` for any that remain."""

    preemptor: Pod | None
    """None for the rest of a gang that cannot run, which makes room for no pod in particular."""
    victims: tuple[Pod, ...]
    causes: tuple[str, ...]
    """For each victim's event and condition."""


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """Await `call`, for which an attempt has paused. However it ends, call `Scheduler.answered`."""

    plugin: Plugin
    call: Callable[[ClusterApi], Awaitable[None]]
    """It raises PluginError."""


Instruction = Bind | Report | ClearNomination | Evict | Ask
