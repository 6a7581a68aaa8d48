"""Whether a pod is placed by itself or with its gang, which every trial must respect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from random import Random

from msgspec.structs import replace

from berth.engine.backfill.line import WaitingJob
from berth.engine.cycle import decide
from berth.engine.groups.decision import GangDecision
from berth.framework.explaining import Fix
from berth.model.pod import Pod
from berth.planning.explain.answer import Action
from berth.planning.explain.subject import Subject
from berth.planning.explain.verdict import gates
from berth.planning.snapshot import OfflineScheduler

_EDITABLE = (
    *("gates", "requests", "scoring_requests", "footprint", "host_ports", "tolerations"),
    *("node_selector", "node_affinity", "required_nodes", "affinity", "anti_affinity", "spread"),
)
_shape = attrgetter(*_EDITABLE)
"""Members that agree in these are taken to come from one template."""


class SinglePod:
    size = 1
    """How many pods one trial places."""

    def __init__(self, engine: OfflineScheduler, pod: Pod) -> None:
        self.engine = engine
        self.profile = engine.profile_for(pod)

    def node_for(self, pod: Pod) -> str | None:
        """Where the scheduler would bind this version of the pod, without evicting anything."""
        return None if gates(self.profile, pod) else decide(self.profile, pod, Random(0)).node_name

    def open_room(self, pod: Pod) -> None:
        """In a trial, leave in force the holds that would bind the pod in its attempt."""
        reservations = self.engine.reservations
        reservations.apply_to(self.profile, pod)
        jobs = reservations.admitting(self.profile, [pod])
        if jobs and self._needs_backfill(pod, jobs):
            reservations.open(jobs)

    def _needs_backfill(self, pod: Pod, jobs: list[WaitingJob]) -> bool:
        if self.node_for(pod):
            return False
        with self.engine.cluster.trial():
            self.engine.reservations.open(jobs)
            return bool(self.node_for(pod))

    @contextmanager
    def others_placed(self) -> Iterator[None]:
        yield

    def actions(self, subject: Subject, edits: Sequence[Fix]) -> list[Action]:
        return [subject.action(edits)]


class WholeGang(SinglePod):
    """An edit is made to every pending member that is like the pod, as its template's would be."""

    def __init__(self, engine: OfflineScheduler, pod: Pod, decision: GangDecision) -> None:
        super().__init__(engine, pod)
        self.decision = decision
        self._pod = pod
        group = engine.groups.of(pod)
        assert group is not None
        self.name = group.name
        self.plugin = group.plugin
        self._missing = group.missing
        pending = (each for each in group.members.values() if each.uid in engine.queue.entries)
        self._others = [each for each in pending if each.uid != pod.uid]
        self.alike = [pod, *(each for each in self._others if _shape(each) == _shape(pod))]
        self.size = 1 + len(self._others)

    def node_for(self, pod: Pod) -> str | None:
        edits = dict(zip(_EDITABLE, _shape(pod), strict=True))
        with self.engine.cluster.trial():
            try:
                for each in self.alike:
                    self.engine.handlers.set_pod(replace(each, **edits))
                decision = self.engine.gangs.forecast(pod)
            finally:
                for each in self.alike:
                    self.engine.handlers.set_pod(each)
            if decision is None or not decision.starts:
                return None
            self.engine.cluster.release(pod.uid)
            self._place(decision.nodes)
            # A member beyond the gang's minimum follows by itself.
            return decision.nodes.get(pod.uid) or super().node_for(pod)

    @contextmanager
    def others_placed(self) -> Iterator[None]:
        """The cluster as the pod would find it, were it the last of its gang to be placed."""
        cluster = self.engine.cluster
        with cluster.trial():
            for each in self._others:
                cluster.release(each.uid)
            self._place(self.decision.nodes if self.decision.starts else {})
            for each in (
                self._others[: max(self._missing - 1, 0)] if not self.decision.starts else ()
            ):
                if node_name := super().node_for(each):
                    cluster.place_on(each, node_name)
            yield

    def _needs_backfill(self, pod: Pod, jobs: list[WaitingJob]) -> bool:
        """The gang's forecast opens them itself. This is for the verdict on each node."""
        return self.decision.starts

    def actions(self, subject: Subject, edits: Sequence[Fix]) -> list[Action]:
        action = subject.action(edits)
        if action.kind != "Pod":
            return [action]
        return [replace(action, name=each.name) for each in self.alike]

    def _place(self, nodes: dict[str, str]) -> None:
        for each in self._others:
            if each.uid in nodes:
                self.engine.cluster.place_on(each, nodes[each.uid])


def unit_of(engine: OfflineScheduler, pod: Pod) -> SinglePod:
    """Ask before the pod's hold is released: a gang's forecast reads its nominations."""
    decision = engine.gangs.forecast(pod) if pod.uid in engine.queue.entries else None
    return SinglePod(engine, pod) if decision is None else WholeGang(engine, pod, decision)
