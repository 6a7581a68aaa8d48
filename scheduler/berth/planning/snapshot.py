"""A cluster at one moment, and an engine that holds it with no API server behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

from berth.engine.scheduler import Scheduler
from berth.framework.profile import Profile
from berth.framework.settings import Settings
from berth.model.kinds import NODES, PODS
from berth.model.meta import Kind, T
from berth.model.pod import Pod
from berth.model.selectors import Selector


class Undecodable(NamedTuple):
    kind: Kind[Any]
    raw: bytes
    problem: str


class LeftOut(NamedTuple):
    """An object of the files whose pods, if it has any, were not made."""

    kind: str
    name: str
    why: str


@dataclass(frozen=True)
class Snapshot:
    now: float
    """When it was taken, in seconds since 1970."""
    objects: dict[Kind[Any], list[Any]] = field(default_factory=dict)
    undecodable: list[Undecodable] = field(default_factory=list)
    unreadable_kinds: list[Kind[Any]] = field(default_factory=list)
    """The kinds that the user may not list."""
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out in making it, in sentences for the user."""
    default_namespace: str = "default"
    """Where `kubectl apply` would put a manifest that names none."""
    left_out: list[LeftOut] = field(default_factory=list)

    def of(self, kind: Kind[T]) -> Sequence[T]:
        return self.objects.get(kind, ())

    def replacing(self, kind: Kind[T], items: Iterable[T]) -> "Snapshot":
        return replace(self, objects=self.objects | {kind: list(items)})


class OfflineScheduler(Scheduler):
    """The engine with a snapshot loaded. Time stands still until `now` is moved.

    Pending pods are queued whatever their schedulerName. Nothing is decided until `step`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        seed: int = 0,
        pool: Selector | None = None,
        *,
        explains: bool = True,
    ) -> None:
        self.now = snapshot.now
        super().__init__(settings, self.read_clock, Random(seed), pool, explains=explains)
        self.own_names = frozenset(self.profiles)
        """The configured scheduler names. `profiles` gains the others as they are met."""
        self._first_profile = next(iter(self.profiles.values()))
        for kind in self.kinds:
            for item in snapshot.of(kind) if kind is not PODS else ():
                self.handlers.upsert(kind, item)
        # Bound pods come first, so that every pending pod meets the whole cluster.
        for pod in sorted(snapshot.of(PODS), key=lambda pod: not pod.spec.node_name):
            if not pod.spec.node_name:
                self.profiles.setdefault(pod.spec.scheduler_name, self._first_profile)
            self.handlers.upsert(PODS, pod)
        for kind, raw, problem in snapshot.undecodable:
            self.handlers.unreadable(kind, raw, problem)
        self.finish_recounts()

    def finish_recounts(self) -> None:
        """Settle who pays for shared claims, since a view may never call `step`."""
        while self.recounts:
            self.read_clock()
            self.recounts.catch_up()

    def read_clock(self) -> float:
        return self.now

    def profile_for(self, pod: Pod) -> Profile:
        """The profile that the pod names, or else the first."""
        return self.profiles.get(pod.scheduler_name, self._first_profile)


def kinds_read(*settings: Settings) -> list[Kind[Any]]:
    """The kinds that a snapshot must hold for these configurations to decide."""
    engines = (OfflineScheduler(Snapshot(0), each) for each in settings)
    return list(dict.fromkeys([NODES, PODS, *(kind for each in engines for kind in each.kinds)]))
