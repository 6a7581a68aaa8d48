"""The clusters that `berth rebalance` works on: a snapshot, or one that it follows and changes."""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from msgspec.structs import replace

from berth.cli.inputs import read_cluster, read_files
from berth.cli.rebalance_output import RebalanceReport
from berth.engine.scheduler import Scheduler
from berth.model.kinds import DISRUPTION_BUDGETS, PODS
from berth.model.pod_object import Condition, PodObject
from berth.model.wording import duration_text
from berth.planning.explain.blind_spots import unasked_notes
from berth.planning.explain.choice import Choice, Flags, choose
from berth.planning.rebalance.evaluator import Evaluator
from berth.planning.rebalance.planner import MovePlanner
from berth.planning.rebalance.policy import Policy
from berth.planning.snapshot import OfflineScheduler, kinds_read

if TYPE_CHECKING:
    from berth.kube.client import ApiClient

_FLUSH_SECONDS = 10


def installed_choice(
    flags: Flags, scheduler_name: str, kubeconfig: Path | None, context: str | None
) -> Choice:
    from berth.cli.installed import find_installs
    from berth.kube.client import with_client

    return choose(flags, with_client(kubeconfig, context, find_installs), scheduler_name)


def plan_offline(
    choice: Choice,
    policy: Policy,
    report: RebalanceReport,
    paths: Sequence[str],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    kinds = list(dict.fromkeys([*kinds_read(choice.settings), DISRUPTION_BUDGETS]))
    if paths:
        snapshot = read_files(paths, kinds)
        snapshot = snapshot.replacing(PODS, map(_ready_unless_stated, snapshot.of(PODS)))
    else:
        snapshot = read_cluster(kinds, kubeconfig, context)
    report.notes += snapshot.notes
    report.notes += (f"You may not list {k.title}: left out." for k in snapshot.unreadable_kinds)
    engine = OfflineScheduler(snapshot, choice.settings, pool=choice.pool)
    for budget in snapshot.of(DISRUPTION_BUDGETS):
        engine.cluster.set_object(DISRUPTION_BUDGETS, budget)
    report.notes += unasked_notes(choice.settings, polled=not paths)
    evaluator = Evaluator(engine, engine.own_names, policy, holding=False)
    if paths:
        report.add_plan(evaluator, _plan(evaluator))
        return

    from berth.cli.readings import reading_notes
    from berth.cli.rebalance_load import load_notes, seconds_to_watch, trusting_one_reading

    report.notes += reading_notes(engine, choice, kubeconfig, context)
    with trusting_one_reading(engine):
        planner = _plan(evaluator)
    report.notes += load_notes(engine, planner)
    if seconds_to_watch(engine, planner):
        report.notes.append("Load was read once. --apply moves pods only off nodes that stay hot.")
    report.add_plan(evaluator, planner)


async def apply_plan(
    choice: Choice, policy: Policy, report: RebalanceReport, client: "ApiClient"
) -> None:
    """Informers keep the engine current, so that each move is checked. It never schedules."""
    from berth.cli.readings import reader_for, take_readings
    from berth.cli.rebalance_load import load_notes, seconds_to_watch, trusting_one_reading
    from berth.kube.events import EventRecorder
    from berth.kube.status import StatusWriter
    from berth.kube.writer import Writer
    from berth.runtime.informers import Informers
    from berth.runtime.polling import Pollers
    from berth.runtime.rebalancing.moves import Mover

    await client.newest_version(PODS)  # Fail now if unreachable: informers would retry for ever.
    engine = Scheduler(choice.settings, time.time, Random(0), choice.pool)
    writer = Writer(client, term=lambda: 1)
    events = EventRecorder(writer)
    informers = Informers(engine, client, StatusWriter(writer), events)

    async def move() -> None:
        await informers.until_synced()
        evaluator = Evaluator(engine, engine.profiles, policy, holding=False)
        mover = Mover(evaluator, informers, writer, events, writer.term())
        unread = await take_readings(engine, choice, client)
        report.notes += (f"Left out {each.name}: {each.why}." for each in unread)
        report.notes += unasked_notes(choice.settings, polled=True)
        async with reader_for(choice, client) as reader:
            tasks.append(polling := asyncio.create_task(Pollers(engine, reader).run()))
            with trusting_one_reading(engine):
                planner = _plan(evaluator)
            if wait := seconds_to_watch(engine, planner):
                print(f"Watching for {duration_text(wait)} which nodes stay hot.", file=sys.stderr)
                await asyncio.sleep(wait)
                planner = _plan(evaluator)
            report.notes += load_notes(engine, planner)
            report.add_plan(evaluator, planner)
            async for outcome in mover.carry_out(planner.moves):
                report.add_outcome(outcome)
            polling.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(events.backlog.idle.wait(), _FLUSH_SECONDS)

    jobs = [move(), events.backlog.run(), *(each.run() for each in informers.by_kind.values())]
    tasks = list(map(asyncio.create_task, jobs))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _plan(evaluator: Evaluator) -> MovePlanner:
    planner = MovePlanner(evaluator)
    planner.advance()
    return planner


def _ready_unless_stated(pod: PodObject) -> PodObject:
    """A pod that was written by hand and names its node is taken to be running there."""
    if pod.metadata.resource_version or pod.status.conditions or not pod.spec.node_name:
        return pod
    return replace(pod, status=replace(pod.status, conditions=(Condition("Ready", "True"),)))
