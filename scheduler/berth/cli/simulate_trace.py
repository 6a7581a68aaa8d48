"""`berth simulate --trace`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from berth.cli.simulate_output import progress_bar
from berth.model.meta import InputError
from berth.planning.explain.choice import Choice
from berth.planning.replay.replay import Replay, replay
from berth.planning.replay.trace import TraceJob, read_trace
from berth.planning.simulation.scenario import Scenario, WhatIfs, doubts
from berth.planning.snapshot import Snapshot


class Replays(NamedTuple):
    by_preset: dict[str, Replay]
    """The main one is first, and only it has forecasts."""
    baseline: Replay | None
    """The main preset without the changes to the nodes, if there are any."""
    notes: list[str]

    @property
    def main(self) -> Replay:
        return next(iter(self.by_preset.values()))

    def columns(self) -> dict[str, Replay]:
        """Each under its title in a comparison."""
        if self.baseline is None:
            return self.by_preset
        after = self.by_preset if len(self.by_preset) > 1 else {"after": self.main}
        return {"before": self.baseline, **after}


def load_trace(path: str) -> list[TraceJob]:
    if path == "-":
        return read_trace(sys.stdin.buffer, "standard input")
    try:
        with Path(path).open("rb") as stream:
            return read_trace(stream, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def replay_all(
    jobs: list[TraceJob],
    snapshot: Snapshot,
    what_ifs: WhatIfs,
    choices: Mapping[str, Choice],
    seed: int,
    forecasts: int,
) -> Replays:
    changed = Scenario(snapshot, what_ifs).snapshot
    runs = [(changed, choice) for choice in choices.values()]
    runs += [(snapshot, runs[0][1])] if changed is not snapshot else []
    results: list[Replay] = []
    with progress_bar("Replaying") as bar:

        def progress(done: int, total: int) -> None:
            bar(len(results) * total + done, len(runs) * total)

        for cluster, choice in runs:
            options = {"seed": seed, "forecasts": 0 if results else forecasts}
            results.append(
                replay(cluster, jobs, choice.settings, progress, pool=choice.pool, **options)
            )
    baseline = results.pop() if changed is not snapshot else None
    notes = [*results[0].notes, *doubts(changed)]
    return Replays(dict(zip(choices, results, strict=True)), baseline, notes)
