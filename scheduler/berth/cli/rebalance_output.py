"""A rebalancing plan and its outcome, for people and for scripts."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from berth.cli.text import aligned, plain, print_json
from berth.planning.rebalance.evaluator import Evaluator
from berth.planning.rebalance.fullness import share, utilisation
from berth.planning.rebalance.planner import MovePlanner
from berth.planning.rebalance.policy import Reason, reason_of
from berth.planning.rebalance.workloads import Workloads

if TYPE_CHECKING:
    from berth.runtime.rebalancing.moves import MoveOutcome

_MOST_NAMED = 3
_MOST_REASONS = 10


class RebalanceReport:
    """Text is printed as things happen, and JSON at the end."""

    def __init__(self, *, as_json: bool, applying: bool) -> None:
        self.notes: list[str] = []
        self.failed = False
        self._stdout = sys.stdout  # It is redirected later, while plugins run.
        self._as_json = as_json
        self._applying = applying
        self._moves: dict[str, dict[str, str]] = {}
        self._body: dict[str, Any] = {}

    def add_plan(self, evaluator: Evaluator, planner: MovePlanner) -> None:
        for move in planner.moves:
            route = {"from": move.source, "to": move.destination, "reason": move.reason}
            result = {"result": "not-tried"} if self._applying else {}
            self._moves[move.pod.key] = {"pod": move.pod.key} | route | result
        names = sorted({name for move in planner.moves for name in (move.source, move.destination)})
        before = _picture(evaluator, names)
        with planner.as_planned():
            after = _picture(evaluator, names)
        self.notes += _caveats(evaluator)
        if planner.is_full:
            self.notes.append("The plan has reached --max-moves. Another pass may find more.")
        self._body = {"before": before, "after": after, "spared": planner.spared}
        self._say(*self._plan_lines(evaluator.policy.high_threshold))

    def add_outcome(self, outcome: "MoveOutcome") -> None:
        move, result = outcome.move, outcome.result.value
        self._moves[move.pod.key] |= {"to": move.destination, "result": result}
        if outcome.detail:
            self._moves[move.pod.key]["detail"] = outcome.detail
        self.failed |= result == "failed"
        ending = f": {outcome.detail}" if outcome.detail else f" to {move.destination}"
        self._say(f"{result.capitalize()} {move.pod.key}{ending}")

    def finish(self) -> None:
        if self._as_json:
            print_json({"moves": list(self._moves.values()), **self._body, "notes": self.notes})
        elif self.failed:
            self._say("Stopped. No further pod was touched.")
        elif self._moves and not self._applying:
            self._say("Nothing was changed. To make these moves in a cluster, use --apply.")

    def _plan_lines(self, threshold: int) -> Iterator[str]:
        if self._moves:
            fields = ("pod", "from", "to", "reason")
            rows = [[plain(move[field]) for field in fields] for move in self._moves.values()]
            yield from aligned([[field.upper() for field in fields], *rows])
            yield ""
            yield from _comparison(self._body["before"], self._body["after"], threshold)
        else:
            yield "Nothing to move."
        if remarks := [*_spared(self._body["spared"]), *self.notes]:
            yield from ("", *remarks)
        if self._moves:
            yield ""

    def _say(self, *lines: str) -> None:
        if not self._as_json:
            print(*map(plain, lines), sep="\n", file=self._stdout, flush=True)


def _picture(evaluator: Evaluator, names: list[str]) -> dict[str, Any]:
    """The pool in figures, and the named nodes in detail."""
    cluster, table = evaluator.engine.cluster, evaluator.engine.cluster.table
    busy = table.in_pool & (utilisation(table) > evaluator.policy.high_threshold / 100)
    shares = {resource: share(table, resource) for resource in ("cpu", "memory")}
    return {
        "nodesInUse": int(np.count_nonzero(table.in_pool[Workloads(cluster).tenants.rows])),
        "nodesOverThreshold": int(np.count_nonzero(busy)),
        "nodes": {
            name: {"pods": len(cluster.pods_on(name))}
            | {key: round(100 * float(used[table.row_of[name]])) for key, used in shares.items()}
            for name in names
        },
    }


def _comparison(before: dict[str, Any], after: dict[str, Any], threshold: int) -> Iterator[str]:
    rows = [["NODE", "PODS", "CPU", "MEMORY"]]
    for name, old in before["nodes"].items():
        new, units = after["nodes"][name], {"pods": "", "cpu": "%", "memory": "%"}
        rows.append([plain(name), *(f"{old[k]}{u} -> {new[k]}{u}" for k, u in units.items())])
    yield from aligned(rows)
    in_use, busy = (f"{before[k]} -> {after[k]}" for k in ("nodesInUse", "nodesOverThreshold"))
    yield f"Nodes in use: {in_use}. Nodes over {threshold}%: {busy}."


def _spared(spared: dict[str, str]) -> Iterator[str]:
    by_why = defaultdict(list)
    for pod, why in spared.items():
        by_why[why].append(pod)
    for why, pods in list(by_why.items())[:_MOST_REASONS]:
        more = f" and {len(pods) - _MOST_NAMED} more" if len(pods) > _MOST_NAMED else ""
        yield f"Left in place ({why.rstrip('.')}): {', '.join(sorted(pods)[:_MOST_NAMED])}{more}"
    if len(by_why) > _MOST_REASONS:
        yield "Others are left in place too. -o json lists them all."


def _caveats(evaluator: Evaluator) -> Iterator[str]:
    cluster, profiles = evaluator.engine.cluster, evaluator.engine.profiles.values()
    judged = {reason_of(plugin) for profile in profiles for plugin in profile.at["rebalance"]}
    if Reason.LOAD in (evaluator.policy.reasons or ()) and Reason.LOAD not in judged:
        yield "Load was left aside: no profile enables LoadAwareScheduling."
    if not any(map(evaluator.is_ours, cluster.pods.values())):
        yield "No running pod has this scheduler's name. If it has another, give --scheduler-name."
    elif cluster.nodes and evaluator.direction is None and Reason.UTILISATION in evaluator.reasons:
        yield "Utilisation was left aside: the profiles do not all spread, or all pack."
