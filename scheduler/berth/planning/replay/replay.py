"""A trace played on a cluster, and the figures that sum it up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from berth.framework.settings import Settings
from berth.model.devices import IMPLICIT_RESOURCE_PREFIX
from berth.model.gpus import gpu_classes, models_of
from berth.model.kinds import DEVICE_CLASSES
from berth.model.meta import InputError
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import DEVICES_SUFFIX
from berth.model.selectors import Selector
from berth.model.taints import Taint, Toleration, untolerated
from berth.model.wording import counted, some, taint_text
from berth.planning.replay.player import PlayedJob, Player
from berth.planning.replay.sample import Sample
from berth.planning.replay.teams import with_teams
from berth.planning.replay.trace import TraceJob
from berth.planning.simulation.outcome import Progress
from berth.planning.snapshot import OfflineScheduler, Snapshot

CLOSE_SECONDS = 600
CLOSE_FACTOR = 2

_OUT_OF_SERVICE = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
)
"""How the keys of such taints begin. Any other is taken to keep a node for jobs like these."""


class Waits(NamedTuple):
    """In seconds, of the jobs that started."""

    jobs: int
    mean: float
    median: float
    p95: float
    worst: float

    @classmethod
    def of(cls, jobs: Sequence[PlayedJob]) -> "Waits":
        waits = [wait for each in jobs if (wait := each.wait) is not None]
        if not waits:
            return cls(0, 0, 0, 0, 0)
        return cls(len(waits), float(np.mean(waits)), *np.percentile(waits, [50, 95, 100]).tolist())


class Accuracy(NamedTuple):
    """Counts of sampled jobs that started. One that got no figure is a miss."""

    sampled: int
    likely_close: int
    latest_given: int
    latest_held: int


@dataclass(frozen=True)
class Replay:
    jobs: list[PlayedJob]
    """In order of submission."""
    nodes: int
    gpus: int
    notes: list[str]

    @property
    def never_started(self) -> list[PlayedJob]:
        return [each for each in self.jobs if each.start is None]

    @property
    def busy_period(self) -> tuple[float, float]:
        """Until the last start, after which the cluster only drains, unless all start at once."""
        first = self.jobs[0].job.submit
        last_start = max((start for start, _, _ in self.runs()), default=first)
        last_end = max((end for _, end, _ in self.runs()), default=first)
        return first, last_start if last_start > first else last_end

    def runs(self) -> Iterator[tuple[float, float, TraceJob]]:
        """Each start and end, those of evicted runs included."""
        for each in self.jobs:
            yield from ((start, end, each.job) for start, end in each.evicted_runs)
            if each.start is not None and each.end is not None:
                yield each.start, each.end, each.job

    def utilisation(self, since: float, until: float) -> float:
        """The share of all GPUs that the trace's jobs held."""
        held = sum(
            max(min(end, until) - max(start, since), 0) * job.gpus_taken
            for start, end, job in self.runs()
        )
        return held / (self.gpus * (until - since)) if until > since else 0.0

    def waits_by_team(self) -> dict[str, Waits]:
        """The longest mean first."""
        by_team = defaultdict(list)
        for each in self.jobs:
            by_team[each.job.team].append(each)
        waits = {team: Waits.of(jobs) for team, jobs in by_team.items()}
        return dict(sorted(waits.items(), key=lambda item: -item[1].mean))

    def accuracy(self) -> Accuracy:
        sampled = [(j, j.start) for j in self.jobs if j.is_sampled and j.start is not None]
        latest = [start <= j.latest_start for j, start in sampled if j.latest_start is not None]
        return Accuracy(
            len(sampled), sum(is_close(j) for j, _ in sampled), len(latest), sum(latest)
        )


def is_close(played: PlayedJob) -> bool:
    """Whether the likely wait was within ten minutes or a factor of two of the real one."""
    if played.likely_start is None or (wait := played.wait) is None:
        return False
    less, more = sorted((wait, played.likely_start - played.job.submit))
    return more - less <= CLOSE_SECONDS or more <= CLOSE_FACTOR * less


def replay(
    snapshot: Snapshot,
    jobs: Sequence[TraceJob],
    settings: Settings,
    progress: Progress,
    *,
    pool: Selector | None = None,
    seed: int = 0,
    forecasts: int = 0,
) -> Replay:
    snapshot, teams = with_teams(snapshot, (job.team for job in jobs))
    engine = OfflineScheduler(snapshot, settings, seed, pool, explains=False)
    nodes = engine.cluster.nodes
    in_service = list(filter(_is_in_service, nodes))
    resource, counts = _commonest_gpu(engine, in_service)
    _require_counted(engine, resource)
    gpus, with_gpus = counts.total(), (node for node in in_service if counts[node.name])
    taints = dict.fromkeys(taint for node in with_gpus for taint in untolerated(node.taints, ()))
    tolerations = tuple(Toleration(t.key, "Equal", t.value, t.effect) for t in taints)
    player = Player(engine, jobs, teams, resource, tolerations)
    played = player.play(Sample(forecasts, len(jobs), seed), progress)
    notes = _notes(played, [each for each in taints if each.key != resource])
    return Replay(played, len(nodes), gpus, [*snapshot.notes, *notes])


def _is_in_service(node: Node) -> bool:
    keys = (taint.key for taint in untolerated(node.taints, ()))
    return not (node.unschedulable or any(key.startswith(_OUT_OF_SERVICE) for key in keys))


def _commonest_gpu(engine: OfflineScheduler, nodes: Sequence[Node]) -> tuple[str, Counter[str]]:
    """The resource to request, and how many each node has. A class serves one without a claim."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for node in nodes:
        for resource in models_of(node):
            counts[resource][node.name] = node.allocatable[resource]
    for each in engine.cluster.objects(DEVICE_CLASSES).all():
        name, offers = each.metadata.name, engine.cluster.table.offers
        resource = each.spec.extended_resource_name or IMPLICIT_RESOURCE_PREFIX + name
        for node in nodes if gpu_classes([each]) else ():
            if not node.allocatable.get(resource):
                thousandths = offers.get(node.name, {}).get(name + DEVICES_SUFFIX, 0)
                counts[resource][node.name] = thousandths // 1000
    if not any(each.total() for each in counts.values()):
        raise InputError(
            "A trace needs nodes with GPUs, such as nvidia.com/gpu in status.allocatable, or a "
            "DeviceClass and ResourceSlices. Give them with -f FILE or --from-cluster."
        )
    return max(counts.items(), key=lambda item: item[1].total())


def _require_counted(engine: OfflineScheduler, resource: str) -> None:
    if resource not in engine.profile_for(pod := Pod(requests={resource: 1})).needs(pod):
        raise InputError(
            f"This configuration does not count {resource}, so no job would wait. "
            "Replay the trace without ignoredByScheduler or ignoredResources for it."
        )


def _notes(played: Sequence[PlayedJob], tolerated: Sequence[Taint]) -> Iterator[str]:
    if tolerated:
        yield f"The jobs are taken to tolerate {some([*map(taint_text, tolerated)])}."
    kinds = {
        "never started, for lack of room or by a queue's rules": [
            each for each in played if each.start is None
        ],
        "ran into a limit, and ended there": [
            each for each in played if each.end and 0 < (each.job.limit or 0) < each.job.duration
        ],
        "had to start afresh after an eviction": [each for each in played if each.evicted_runs],
    }
    for what, jobs in kinds.items():
        if jobs:
            yield f"{counted(len(jobs), 'job')} {what}: {some([each.job.name for each in jobs])}."
