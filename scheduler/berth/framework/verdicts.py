"""What plugins answer, and what they are told of changes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from berth.cache.arrays import Mask
from berth.cache.blockers import Blockers
from berth.framework.explaining import Fix
from berth.model.kinds import NODES, PODS
from berth.model.meta import Kind
from berth.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"
"""The reason in a pod's condition that makes autoscalers add nodes."""
SCHEDULER_ERROR = "SchedulerError"


class _RuledOut(NamedTuple):
    reason: str
    nodes: Mask
    """True for each node that is ruled out."""
    final: Mask | bool = True
    """True where evicting pods cannot help."""


class Rejection(_RuledOut):
    """A filter's reason for ruling out some nodes. It unpacks as (reason, nodes, final)."""

    code: str = ""
    """Which of the plugin's rules is broken."""
    evidence: Any = None
    """What it is broken by, such as the port that is taken. It must be hashable."""
    blockers: Blockers | None = None
    """The pods whose eviction would lift it, so that preemption needs no trials to find them."""

    def __new__(
        cls,
        reason: str,
        nodes: Mask,
        final: Mask | bool = True,
        *,
        code: str = "",
        evidence: Hashable = None,
        blockers: Blockers | None = None,
    ) -> "Rejection":
        self = tuple.__new__(cls, (reason, nodes, final))
        self.code, self.evidence, self.blockers = code, evidence, blockers
        return self

    def on(self, nodes: Mask, final: Mask | bool | None = None) -> "Rejection":
        """The same rejection, of other nodes."""
        final = self.final if final is None else final
        return Rejection(self.reason, nodes, final, **vars(self))


@dataclass(frozen=True)
class Refusal:
    """A no that holds for every node."""

    message: str
    reason: str = UNSCHEDULABLE
    final: bool = True
    """False if evicting pods might help."""
    retry_after: float | None = None
    """Seconds after which to try again even if nothing changes."""
    _: KW_ONLY
    code: str = ""
    """Of the refusals that share one, `berth explain` shows the first."""
    evidence: tuple[str, ...] = ()
    """Lines that `berth explain` shows below the message."""
    fixes: tuple[Fix, ...] = ()

    def __post_init__(self) -> None:
        for values, kind in ((self.evidence, str), (self.fixes, Fix)):
            if not (isinstance(values, tuple | list) and all(isinstance(v, kind) for v in values)):
                raise TypeError(f"a Refusal needs a tuple of {kind.__name__}, not {values!r}")


@dataclass(frozen=True)
class Wait:
    seconds: float


@dataclass(frozen=True)
class Preemption:
    node_name: str
    victims: tuple[Pod, ...]
    _: KW_ONLY
    describe: Callable[[str, Pod], str] | None = field(default=None, compare=False)
    """From the preemptor's job and a victim to the victim's event, before any victim has gone."""
    still_allowed: Callable[[Sequence[Pod]], bool] | None = field(default=None, compare=False)
    """Whether these of the victims may still go. It is asked if the cluster changes meanwhile."""


class Candidate(NamedTuple):
    """One node on which a pod could preempt."""

    node_name: str
    victims: tuple[Pod, ...]
    broken_budgets: int = 0
    """How many of the victims a PodDisruptionBudget would protect."""


@dataclass(frozen=True, kw_only=True)
class Unreviewed(Preemption):
    """The best plan, unless the plugins that review candidates say otherwise."""

    proposer: str
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class NoRemedy:
    message: str
    keep_nomination: bool = False
    retry_after: float | None = None
    _: KW_ONLY
    evidence: str = ""
    """What `berth explain` says in place of the message."""
    note: str = ""
    """A sentence that holds for the pod's whole job, and so follows a gang's message too."""


@dataclass(frozen=True, slots=True)
class Change:
    """An object before and after. `old` is None for a new object and `new` for a deleted one.

    Pods and nodes come as `Pod` and `Node`. Only pods that take room on a node appear.
    """

    kind: Kind[Any]
    old: Any
    new: Any

    @property
    def adds_node(self) -> bool:
        return self.kind is NODES and self.old is None

    @property
    def relabels_node(self) -> bool:
        return self.alters_node("labels")

    @property
    def relabelled(self) -> set[str]:
        """The keys of the labels that a node has gained, lost or changed."""
        if not self.relabels_node:
            return set()
        return {key for key, _ in self.old.labels.items() ^ self.new.labels.items()}

    def alters_node(self, field: str) -> bool:
        return self.kind is NODES and self._alters(field)

    def alters_pod(self, field: str) -> bool:
        return self.kind is PODS and self._alters(field)

    @property
    def vacated_node(self) -> str | None:
        """The node that a pod has left, or no longer holds room on."""
        return self.old.node_name if self.kind is PODS and self.new is None else None

    def _alters(self, field: str) -> bool:
        if self.old is None or self.new is None:
            return False
        return bool(getattr(self.old, field) != getattr(self.new, field))


class PluginError(Exception):
    """A plugin raised. It fails one pod's attempt and nothing else."""

    def __init__(self, point: str, plugin: str, cause: BaseException) -> None:
        title = point[0].upper() + point[1:]
        super().__init__(f'running {title} plugin "{plugin}": {str(cause) or repr(cause)}')
