"""Submits a trace's jobs at their times, and ends each once it has run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from berth.engine.backfill.terms import latest_end
from berth.model import groups, volcano
from berth.model.pod import Pod, TimeLimits
from berth.model.pod_object import Container, PodObject, PodSpec, Resources
from berth.model.pod_parsing import parse_pod
from berth.model.taints import Toleration
from berth.planning.forecast.run_times import RunTimes
from berth.planning.forecast.starts import forecast
from berth.planning.replay.sample import Sample
from berth.planning.replay.teams import Team
from berth.planning.replay.trace import GPUS_PER_NODE, TraceJob
from berth.planning.simulation.outcome import Progress
from berth.planning.snapshot import OfflineScheduler
from berth.planning.timeline import Timeline

MOST_STARTS = 150
"""Fewer than in a live forecast, since a replay makes hundreds."""


@dataclass(eq=False, slots=True)
class PlayedJob:
    """Times are the trace's. An evicted job starts afresh, and has those of its last run."""

    job: TraceJob
    start: float | None = None
    end: float | None = None
    nodes: list[str] = field(default_factory=list)
    evicted_runs: list[tuple[float, float]] = field(default_factory=list)
    is_sampled: bool = False
    likely_start: float | None = None
    latest_start: float | None = None
    pods: list[Pod] = field(default_factory=list)
    """While it waits or runs."""

    @property
    def wait(self) -> float | None:
        return None if self.start is None else self.start - self.job.submit


class Player(Timeline):
    """The engine learns of a duration only as the job ends."""

    def __init__(
        self,
        engine: OfflineScheduler,
        jobs: Sequence[TraceJob],
        teams: Mapping[str, Team],
        resource: str,
        tolerations: tuple[Toleration, ...],
    ) -> None:
        super().__init__(engine)
        self._played = [PlayedJob(job) for job in jobs]
        self._teams = teams
        self._resource = resource
        self._tolerations = tolerations
        self._zero = math.ceil(engine.now) - math.floor(jobs[0].submit)
        """The engine's time at the trace's second 0."""
        self._job_of: dict[str, PlayedJob] = {}
        self._run_times = RunTimes()
        self._submissions = self._finished = 0
        self._template = cache(self._make_template)

    def play(self, sample: Sample, progress: Progress) -> list[PlayedJob]:
        for pod in self.engine.cluster.pods.values():
            self._end_at_limit(pod)
        self.settle()
        to_come = self._played[::-1]
        while self._finished < len(self._played):
            arrival = self._zero + to_come[-1].job.submit if to_come else math.inf
            if (time := min(arrival, self.next_time())) == math.inf:
                break
            self.move_to(time)
            new = []
            while to_come and self._zero + to_come[-1].job.submit <= time:
                new.append(to_come.pop())
                self._submit(new[-1])
            self.settle()
            waiting = [each for each in new if each.start is None]
            if sample.takes(len(new), len(waiting)):
                self._forecast(waiting)
            progress(self._finished, len(self._played))
        return self._played

    def started(self, pod: Pod) -> None:
        if (played := self._job_of.get(pod.uid)) is None:
            self._end_at_limit(pod)
            return
        played.nodes.append(pod.node_name)
        if len(played.nodes) == (job := played.job).pods:
            played.start = self._trace_time(self.engine.now)
            self.ends.push(pod.uid, self.engine.now + min(job.duration, job.limit or math.inf))

    def evicted(self, victims: Sequence[Pod]) -> None:
        for victim in victims:
            if played := self._job_of.get(victim.uid):
                self._remove(played)
                if played.start is not None:
                    played.evicted_runs.append((played.start, self._trace_time(self.engine.now)))
                played.start, played.nodes = None, []
                self._submit(played)
            else:
                self.engine.handlers.remove_pod(victim.uid)

    def ended(self, pod: Pod) -> None:
        pod = replace(pod, phase="Succeeded")
        self._run_times.record(self.engine, pod, self.engine.now)
        if played := self._job_of.get(pod.uid):
            played.end = self._trace_time(self.engine.now)
            self._finished += 1
            self._remove(played)
        else:
            self.engine.handlers.set_pod(pod)

    def _trace_time(self, time: float) -> float:
        """Without the noise that fractions gain beside a large number."""
        seconds = round(time - self._zero, 5)
        return int(seconds) if seconds == int(seconds) else seconds

    def _end_at_limit(self, pod: Pod) -> None:
        if (end := latest_end(self.engine.profile_for(pod), pod)) < math.inf:
            self.ends.push(pod.uid, end)

    def _submit(self, played: PlayedJob) -> None:
        job, team = played.job, self._teams[played.job.team]
        self._submissions += 1
        name = f"trace-job-{self._submissions}"
        annotations = {volcano.QUEUE_NAME: team.queue} if team.queue else {}
        if job.pods > 1:
            annotations[groups.MIN_MEMBER] = str(job.pods)
        model = replace(
            self._template(min(job.gpus, GPUS_PER_NODE)),
            namespace=team.namespace,
            labels={groups.GROUP_LABEL: name} if job.pods > 1 else {},
            annotations=annotations,
            created=self.engine.now,
            time_limits=TimeLimits(job.limit, 0),
        )
        names = (f"{name}-{number}" for number in range(job.pods))
        played.pods = [replace(model, uid=each, name=each) for each in names]
        for pod in played.pods:
            self._job_of[pod.uid] = played
            self.engine.handlers.set_pod(pod)

    def _remove(self, played: PlayedJob) -> None:
        while played.pods:
            del self._job_of[(pod := played.pods.pop()).uid]
            self.ends.discard(pod.uid)
            self.engine.handlers.remove_pod(pod.uid)

    def _forecast(self, jobs: list[PlayedJob]) -> None:
        by_uid = {each.pods[0].uid: each for each in jobs}
        for uid, found in forecast(self.engine, self._run_times, by_uid, None, MOST_STARTS).items():
            played = by_uid[uid]
            played.is_sampled = True
            played.likely_start, played.latest_start = (
                None if start.time is None else self._trace_time(start.time) for start in found
            )

    def _make_template(self, gpus: int) -> Pod:
        spec = PodSpec(
            scheduler_name=next(iter(self.engine.profiles)),
            containers=(Container("job", resources=Resources({self._resource: gpus})),),
            tolerations=self._tolerations,
        )
        return parse_pod(PodObject(spec=spec))
