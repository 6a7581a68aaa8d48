"""What would happen to a gang, and how that is put to its owner."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Group
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.verdicts import UNSCHEDULABLE, Preemption
from berth.model.groups import GroupSpec
from berth.model.pod import Pod
from berth.model.quantity import Amounts, format_amount

WAITING_FOR_GANG = "WaitingForGang"
"""The reason in a pod's condition while more nodes would not help its gang."""


class Member(NamedTuple):
    pod: Pod
    profile: Profile


@dataclass(slots=True)
class GangDecision:
    reason: str = ""
    """For the members' PodScheduled condition. Empty if the gang starts at once."""
    summary: str = ""
    """What is said of the gang, as a sentence with no full stop."""
    nodes: dict[str, str] = field(default_factory=dict)
    """By UID, where members go: at once, or after the victims have left."""
    preemptions: dict[str, Preemption] = field(default_factory=dict)
    """By the UID of the member that needs the room."""
    stateful: set[str] = field(default_factory=set)
    """The members for which a plugin kept state while they were tried."""
    blocker: Pod | None = None
    diagnosis: Diagnosis | None = None
    """The blocker's, or that of all the members as one pod."""
    note: str = ""
    rejectors: tuple[Plugin, ...] = ()
    retry_after: float | None = None

    @property
    def starts(self) -> bool:
        return not self.reason

    @property
    def message(self) -> str:
        nodes = f"{self.diagnosis.message().removesuffix('.')}." if self.diagnosis else ""
        sequel = "preemption: room is being made for the whole gang." if self.nodes else self.note
        return " ".join(filter(None, (nodes, f"{self.summary}.", sequel)))

    @property
    def is_refused(self) -> bool:
        """Whether something that more nodes would not change, such as a quota, is in the way."""
        return self.reason not in ("", UNSCHEDULABLE, WAITING_FOR_GANG)

    @property
    def victims(self) -> list[Pod]:
        return [victim for plan in self.preemptions.values() for victim in plan.victims]


def not_ready(group: Group, present: int) -> GangDecision | None:
    """Why the gang is not worth planning, given how many members count towards its minimum."""
    spec = group.spec
    if not isinstance(spec, GroupSpec):
        return GangDecision(WAITING_FOR_GANG, f"Gang {group.name} cannot be scheduled: {spec}")
    if present >= spec.min_member:
        if (absent := group.absent_roles).total() <= group.done - len(group.succeeded):
            return None
        role = min(absent)
        summary = f"is waiting until {spec.min_roles[role]} of its pods have the role {role[:80]}"
        return GangDecision(WAITING_FOR_GANG, f"Gang {group.name} {summary}")
    # The message gives no count so far, or each arrival would outdate it on every other member.
    return GangDecision(
        WAITING_FOR_GANG,
        f"Gang {group.name} is waiting until {spec.min_member} of its pods exist. Those that are "
        "gated, failed, terminating or pending for another scheduler do not count. If the job "
        "creates its pods in stages, as with dependsOn, its minimum must leave out the later ones",
    )


def turned_back(group: Group) -> GangDecision:
    summary = f"Gang {group.name} did not start, because another member was turned back"
    return GangDecision(WAITING_FOR_GANG, summary)


def total_requests(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.demand)
    return total


def amounts_text(amounts: Amounts) -> str:
    return ", ".join(f"{name} {format_amount(name, amounts[name])}" for name in sorted(amounts))


def soonest(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)
