"""What the engine asks its runtime to write to the API server."""

from dataclasses import dataclass

from berth.framework.profile import Profile
from berth.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Bind:
    """Run the profile's preBind, bind and postBind plugins for an assumed pod.

    Call `Scheduler.still_fits` just before binding, and `Scheduler.bind_failed` once it is
    certain that the pod was not bound. After a success, call `Scheduler.bind_ended`.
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

    preemptor: Pod
    node_name: str
    victims: tuple[Pod, ...]


Instruction = Bind | Report | ClearNomination | Evict
