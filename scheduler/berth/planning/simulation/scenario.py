"""A question for the simulator, with its what-ifs, and the answer under each preset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from berth.framework.settings import Settings
from berth.model.kinds import NODES, PODS, RESOURCE_CLAIMS, RESOURCE_SLICES
from berth.model.meta import InputError
from berth.model.node import HOSTNAME_LABEL
from berth.model.pod_object import PodObject
from berth.model.pod_parsing import parse_pod
from berth.model.selectors import Selector
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.pods import active, workload_of
from berth.planning.simulation.outcome import Progress, Simulation, simulate
from berth.planning.simulation.sizing import fewest_copies
from berth.planning.simulation.what_ifs import MAX_COPIES, NodeCopier, select_nodes, vacate
from berth.planning.snapshot import Snapshot


@dataclass(frozen=True)
class WhatIfs:
    """As typed on the command line."""

    drain: Sequence[str] = ()
    remove: Sequence[str] = ()
    add: Sequence[str] = ()
    nodes_needed: str | None = None


@dataclass(frozen=True)
class Answer:
    outcome: Simulation
    snapshot: Snapshot
    """What the engine was given."""
    nodes_needed: int | None = None

    def workloads(self) -> dict[str, str]:
        """For each pod, the workload that it belongs to, or itself, as `Kind namespace/name`."""
        draft = Draft(self.snapshot)
        return {
            f"{pod.metadata.namespace}/{pod.metadata.name}": "{} {}/{}".format(
                *workload_of(draft, pod) or ("Pod", pod.metadata.namespace, pod.metadata.name)
            )
            for pod in draft.of(PODS)
        }

    def notes(self) -> list[str]:
        return [*self.snapshot.notes, *doubts(self.snapshot)]


class Scenario:
    def __init__(self, snapshot: Snapshot, what_ifs: WhatIfs) -> None:
        self._snapshot = snapshot
        drained = select_nodes(snapshot, what_ifs.drain, "--drain-node")
        removed = select_nodes(snapshot, what_ifs.remove, "--remove-node")
        if drained or removed:
            self._snapshot = vacate(snapshot, drained, removed)
        additions = [_parse_addition(text) for text in what_ifs.add]
        if sum(copies for _, copies in additions) > MAX_COPIES:
            raise InputError(f"--add-node: the limit is {MAX_COPIES:,} copies.")
        for name, copies in additions:
            self._snapshot = _copier(snapshot, name, "--add-node").add(self._snapshot, copies)
        needed = what_ifs.nodes_needed
        self._copier = None if needed is None else _copier(snapshot, needed, "--nodes-needed")

    @property
    def snapshot(self) -> Snapshot:
        """With the what-ifs applied."""
        return self._snapshot

    def answer(
        self, settings: Settings, seed: int, progress: Progress, pool: Selector | None = None
    ) -> Answer:
        snapshot, copier = self._snapshot, self._copier
        if copier is None:
            return Answer(simulate(snapshot, settings, seed, progress, pool), snapshot)
        copies, outcome = fewest_copies(
            lambda copies: simulate(copier.add(snapshot, copies), settings, seed, progress, pool)
        )
        return Answer(outcome, copier.add(snapshot, copies), copies)


def _parse_addition(text: str) -> tuple[str, int]:
    name, equals, copies = text.partition("=")
    if equals and not (copies.isdecimal() and len(copies) < 20):
        raise InputError(f"--add-node: write NAME or NAME=COUNT, not {text!r}.")
    return name, int(copies) if equals else 1


def _copier(snapshot: Snapshot, choice: str, option: str) -> NodeCopier:
    return NodeCopier(snapshot, min(select_nodes(snapshot, [choice], option)))


def doubts(snapshot: Snapshot) -> Iterator[str]:
    """What would make the answer surprising, most often in nodes that were written by hand."""
    nodes = {node.metadata.name: node for node in snapshot.of(NODES)}
    if not nodes:
        yield "There are no nodes. Add Node manifests to the files, or use --from-cluster."
    unreadable = dict.fromkeys(kind.title for kind in snapshot.unreadable_kinds)
    if unreadable:
        yield f"You may not list these, so they count as absent: {', '.join(unreadable)}."
    claims = {each.key for each in snapshot.of(RESOURCE_CLAIMS)}
    if claims and not snapshot.of(RESOURCE_SLICES) and RESOURCE_SLICES.title not in unreadable:
        yield "There are ResourceClaims and no ResourceSlice, so no node has devices."
    lists = {
        "Nodes with no `pods` in status.allocatable take no pods": [
            name for name, node in nodes.items() if "pods" not in node.status.allocatable
        ],
        f"Nodes with no {HOSTNAME_LABEL} label escape the rules that use it": [
            name for name, node in nodes.items() if HOSTNAME_LABEL not in node.metadata.labels
        ],
        "Some pods are bound to nodes that are not there": [
            pod.spec.node_name
            for pod in active(snapshot.of(PODS))
            if pod.spec.node_name and pod.spec.node_name not in nodes
        ],
        "Pods that are on a node take no devices for claims that are not there": [
            f"{pod.metadata.namespace}/{pod.metadata.name}"
            for pod in active(snapshot.of(PODS))
            if pod.spec.node_name and pod.spec.resource_claims and _lacks_claim(pod, claims)
        ],
        "Some ResourceSlices are for nodes that are not there": [
            name
            for each in snapshot.of(RESOURCE_SLICES)
            if (name := each.spec.node_name) and name not in nodes
        ],
    }
    for problem, names in lists.items():
        if names := list(dict.fromkeys(names)):
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            yield f"{problem}: {', '.join(names[:3])}{more}."


def _lacks_claim(pod: PodObject, known: set[str]) -> bool:
    claims = parse_pod(pod).resource_claims
    return any(f"{pod.metadata.namespace}/{each.name}" not in known for each in claims)
