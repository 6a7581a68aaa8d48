"""What is known of one claim: its object, its pods, and what is decided or on its way."""

from dataclasses import dataclass, field
from functools import cached_property

from berth import Pod
from berth.model.device_claims import FINALIZER, Consumer, ResourceClaim
from berth.model.selectors import NodeSelector
from berth.plugins.devices.allocator import Pick, holdings_of
from berth.plugins.devices.results import node_selector
from berth.plugins.devices.usage import Holding


@dataclass(eq=False)
class AssumedAllocation:
    """An allocation that is not written yet."""

    claim: ResourceClaim
    picks: list[Pick]
    node_name: str
    users: set[str] = field(default_factory=set)

    @cached_property
    def node_selector(self) -> NodeSelector | None:
        return node_selector(self.picks, self.node_name)

    @cached_property
    def holdings(self) -> list[Holding]:
        return holdings_of(self.picks)


@dataclass(eq=False, slots=True)
class Write:
    """A change to a claim's status that has been sent, and that the cache does not show."""

    version: int
    """The claim's resourceVersion, on which it is conditional."""
    decision: AssumedAllocation | None
    lapses: float | None = None
    """If no answer ever came, the time by which it can no longer take effect."""


@dataclass(eq=False, slots=True)
class TrackedClaim:
    """Of one claim. `claim` is None while it does not exist."""

    key: str
    claim: ResourceClaim | None = None
    users: dict[str, Pod] = field(default_factory=dict)
    """The placed pods that need it."""
    started: tuple[str, ...] = ()
    """Pods that were bound or on their way to it, and so are gone once they are not placed."""
    decision: AssumedAllocation | None = None
    sent: Write | None = None
    joining: tuple[Consumer, ...] = ()
    """The pods that are waiting to be written into `reservedFor`."""
    counted: list[Holding] = field(default_factory=list)
    committed: list[Holding] = field(default_factory=list)

    @property
    def is_allocated(self) -> bool:
        """By the API server, and not about to be freed by the controller manager."""
        claim = self.claim
        if claim is None or claim.status.allocation is None:
            return False
        consumers = claim.status.reserved_for
        return not (
            consumers
            and self.users.keys() <= (self.decision.users if self.decision else set())
            and all(each.uid in self.started for each in consumers)
            and FINALIZER in claim.metadata.finalizers
        )

    @property
    def is_open(self) -> bool:
        """Whether devices have still to be found for it."""
        return not (self.decision or self.is_allocated)

    @property
    def node_selector(self) -> NodeSelector | None:
        if self.claim and self.claim.status.allocation and self.is_allocated:
            return self.claim.status.allocation.node_selector
        return self.decision.node_selector if self.decision else None

    @property
    def payer(self) -> str:
        """Of the pods that share it, the one under whose queue it counts."""
        return min(self.users.values(), key=_seniority).uid if self.users else ""


def _seniority(pod: Pod) -> tuple[float, str]:
    return pod.created, pod.uid
