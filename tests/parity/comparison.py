"""Putting generated scenarios to both schedulers, and keeping the score."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field

from tests.parity.adapter import BerthSide
from tests.parity.dice import Dice
from tests.parity.oracle import start_oracle
from tests.parity.scenario import first_sentence, pod_key

SEED = int(os.environ.get("BERTH_PARITY_SEED", "1"))
CASES = int(os.environ.get("BERTH_PARITY_CASES", "200"))
_PROBES_PER_SCENARIO = 25
_MOST_EXTRA_SCENARIOS = 60


@dataclass
class NodeCounts:
    outcomes: Counter = field(default_factory=Counter)
    reached: set[str] = field(default_factory=set)
    disagreements: list[str] = field(default_factory=list)

    def summary(self):
        cases = self.outcomes.total()
        outcomes = ", ".join(f"{count} {name}" for name, count in sorted(self.outcomes.items()))
        return f"seed {SEED}: {cases} cases ({outcomes}), {cases - len(self.disagreements)} agree"


class Comparison:
    def __init__(self, control_plane, cleaner, report):
        self._control_plane = control_plane
        self._cleaner = cleaner
        self._report = report

    def check(self, generate, *, cases, goals, observe):
        """Fail unless both schedulers agree on every case, and the cases reach every goal.

        `generate(dice, name, probe_count)` makes a Scenario. `observe(pod, verdict)` names the
        goals that kube-scheduler's verdict reached. An unlucky seed gets more cases to reach them.
        """
        tally = NodeCounts()
        planned = -(-cases // _PROBES_PER_SCENARIO)
        for index in range(planned + _MOST_EXTRA_SCENARIOS):
            if index >= planned and goals <= tally.reached:
                break
            name = f"{SEED}/{index}"
            self._run(generate(Dice(name), name, _PROBES_PER_SCENARIO), tally, observe)
        self._report(tally.summary())
        if tally.disagreements:
            raise AssertionError("\n\n".join([tally.summary(), *tally.disagreements[:5]]))
        assert goals <= tally.reached, f"never reached: {sorted(goals - tally.reached)}"

    def _run(self, scenario, tally, observe):
        with start_oracle(self._control_plane, scenario) as oracle:
            berth = BerthSide(scenario.config, oracle.objects)
            for probe in scenario.probes:
                pod, expected = oracle.ask(probe)
                actual = berth.ask(pod)
                tally.outcomes[expected.outcome] += 1
                tally.reached.update(observe(pod, expected))
                if not actual.agrees_with(expected):
                    tally.disagreements.append(_describe(scenario, probe, expected, actual))
        self._cleaner.clean()


def reasons(verdict):
    """The reasons in a failure message, without their counts."""
    _, _, body = first_sentence(verdict.refusal).partition(": ")
    return {item.lstrip("0123456789 ") for item in body.split(", ") if item}


def _describe(scenario, probe, expected, actual):
    name = probe["spec"]["schedulerName"]
    profile = next(p for p in scenario.profiles if p["schedulerName"] == name)
    return (
        f"Scenario {scenario.name}, pod {pod_key(probe)}\n"
        f"{expected.contrast(actual)}\n"
        f"  pod: {json.dumps(probe)}\n  profile: {json.dumps(profile)}"
    )
