"""Gathers what `berth queue` shows, from the cluster and from what the leader has stored."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from berth.cli.installed import read_installed
from berth.cli.queue_tree import QueueRow, queue_rows
from berth.cli.stored_use import read_stored
from berth.cli.view_notes import source_notes
from berth.config.strict import unknown
from berth.framework.settings import Settings
from berth.kube.client import with_client
from berth.model.gpus import gpu_classes
from berth.model.kinds import DEVICE_CLASSES, PODS
from berth.model.meta import InputError
from berth.model.pod_parsing import parse_pod
from berth.model.selectors import Selector
from berth.model.volcano import DEFAULT_QUEUE, ROOT_QUEUE
from berth.model.wording import counted, some
from berth.planning.explain.blind_spots import unasked_notes
from berth.planning.explain.choice import Flags
from berth.planning.forecast.overview import JobOverview, waiting_jobs
from berth.planning.forecast.run_times import RunTimes, ended_since
from berth.planning.snapshot import OfflineScheduler, Snapshot
from berth.runtime.usage.keeper import fair_share_of
from berth.runtime.usage.record import KEY, UsageRecord, decode_usage
from berth.runtime.usage.run_times_record import RUN_TIMES_KEY, decode_run_times


@dataclass(frozen=True)
class QueueView:
    now: float
    jobs: list[JobOverview]
    queues: list[QueueRow]
    notes: list[str]
    gpu_classes: Collection[str] = ()
    """The resources that count GPUs which are handed out through claims."""
    scope: str = ""
    """What it was narrowed to, as the end of a sentence."""

    def narrowed(self, namespace: str | None, queue: str | None) -> Self:
        """Positions stay those of the whole cluster."""
        jobs, queues = self.jobs, self.queues
        if namespace is not None:
            jobs = [job for job in jobs if job.name.partition("/")[0] == namespace]
        if queue not in (None, ROOT_QUEUE):
            jobs = [job for job in jobs if queue in (job.path or (DEFAULT_QUEUE,))]
            queues = [row for row in queues if queue in row.path]
            if not queues and queue != DEFAULT_QUEUE:
                names = [row.name for row in self.queues]
                raise InputError(f"--queue: {unknown('queue', str(queue), names)}")
        parts = {"namespace": namespace, "queue": queue}
        scope = " and".join(
            f" in {what} {name}" for what, name in parts.items() if name is not None
        )
        return replace(self, jobs=jobs, queues=queues, scope=scope)


def read_view(flags: Flags, kubeconfig: Path | None, context: str | None) -> QueueView:
    installed = read_installed(flags, kubeconfig, context)
    settings = installed.choice.settings
    past, why = with_client(
        kubeconfig, context, lambda api: read_stored(api, settings, KEY, decode_usage)
    )
    runs, _ = with_client(
        kubeconfig, context, lambda api: read_stored(api, settings, RUN_TIMES_KEY, decode_run_times)
    )
    view = queue_view(installed.snapshot, settings, installed.choice.pool, past, runs)
    if past is None and len(view.queues) > 1:
        view.notes.append(f"Past use does not count here, since {why}.")
    view.notes.extend((*source_notes(installed), *unasked_notes(settings)))
    return view


def queue_view(
    snapshot: Snapshot,
    settings: Settings,
    pool: Selector | None = None,
    past: UsageRecord | None = None,
    runs: tuple[RunTimes, float] | None = None,
) -> QueueView:
    ours, kept, others = {each.scheduler_name for each in settings.profiles}, [], Counter[str]()
    for pod in snapshot.of(PODS):
        if pod.spec.node_name or pod.spec.scheduler_name in ours:
            kept.append(pod)
        elif pod.status.phase == "Pending":
            others[pod.spec.scheduler_name] += 1
    engine = OfflineScheduler(snapshot.replacing(PODS, kept), settings, pool=pool)
    if past and (plugin := fair_share_of(engine)):
        plugin.record_all()
        plugin.history.restore(past.averages, past.at, snapshot.now)
    run_times, stored_at = runs or (RunTimes(), 0.0)
    finished = (parse_pod(pod) for pod in kept if pod.status.phase in ("Succeeded", "Failed"))
    for each, end in ended_since(finished, stored_at):
        run_times.record(engine, engine.recounts.complete(each), end)
    queues = queue_rows(engine)
    left_out = f"Not shown: {counted(others.total(), 'pod')} waiting for {some([*others])}."
    return QueueView(
        snapshot.now,
        waiting_jobs(engine, run_times),
        queues,
        [left_out] * bool(others),
        gpu_classes(snapshot.of(DEVICE_CLASSES)),
    )
