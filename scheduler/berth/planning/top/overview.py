"""Each node's room and GPUs, and their sums by model. It is also the command's JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from berth.cache.arrays import Ints
from berth.cache.holds import Hold
from berth.framework.settings import Settings
from berth.framework.verdicts import PluginError
from berth.model.gpus import models_of
from berth.model.kinds import PODS
from berth.model.load import MeasuredLoad
from berth.model.meta import InputError
from berth.model.pod_object import PodObject
from berth.model.quantity import Amounts
from berth.model.selectors import Selector
from berth.planning.snapshot import OfflineScheduler, Snapshot
from berth.planning.top.demand import GpuDemand, GpuKind, NamedGpus
from berth.planning.top.devices import ClaimedGpus, tallies

STATES = ("used", "held", "free", "stranded", "closed")


class Gpus(msgspec.Struct, kw_only=True, rename="camel"):
    """The `STATES` add up to `total`, unless pods ask for more than a node has.

    They are whole numbers, except where claims share or partition a GPU.
    """

    resource: str
    """For the devices of claims, their driver."""
    model: str
    total: int = 0
    used: float = 0
    held: float = 0
    """Only the idle ones. A hold can also be on GPUs that are still in use."""
    free: float = 0
    stranded: float = 0
    closed: float = 0
    fully_used: int = 0
    partly_used: int = 0


class NodeGpus(Gpus, kw_only=True):
    startable: int = 0
    """The most that a new pod could have. It includes those that only the waiting cannot use."""
    closed_by: str = ""


class LargestJob(msgspec.Struct, rename="camel"):
    """The largest pod that has room, as many times as it has."""

    gpus: int
    pods: int
    gpus_per_pod: int
    gpus_in_any_pods: int


class ModelGpus(Gpus, kw_only=True):
    nodes: int
    largest_job: LargestJob


class NodeOverview(msgspec.Struct, rename="camel"):
    name: str
    allocatable: Amounts
    requested: Amounts
    held: Amounts
    held_for: list[str]
    cordoned: bool
    gpus: list[NodeGpus]
    load: MeasuredLoad | msgspec.UnsetType = msgspec.UNSET
    """Only where a profile measures load."""


class Overview(msgspec.Struct):
    nodes: list[NodeOverview]
    models: list[ModelGpus]


def overview(snapshot: Snapshot, settings: Settings, pool: Selector | None = None) -> Overview:
    engine = _engine_with_holds(snapshot, settings, pool)
    cluster, nodes = engine.cluster, engine.cluster.nodes
    holds = [cluster.holds_on(node.name) for node in nodes]
    held = list(map(_amounts_held, holds))
    gpus: list[list[NodeGpus]] = [[] for _ in held]

    @cache
    def room(resource: str) -> Ints:
        kept = np.array([each.get(resource, 0) for each in held], dtype=np.int64)
        return (nodes.free(resource) - kept).clip(min=0)

    by_model: dict[tuple[str, str], list[NodeGpus]] = defaultdict(list)
    on_nodes = Counter[tuple[str, str]]()
    for position, each in chain(_named_gpus(engine, room), _claimed_gpus(engine, room)):
        by_model[each.resource, each.model].append(each)
        if position is not None:
            gpus[position].append(each)
            on_nodes[each.resource, each.model] += 1
    requested = cache(lambda resource: nodes.requested(resource).tolist())
    rows = [
        NodeOverview(
            node.name,
            node.allocatable,
            {r: requested(r)[at] for r in node.allocatable},
            {**dict.fromkeys(node.allocatable, 0), **held[at]},
            list(dict.fromkeys(hold.purpose for hold in holds[at])),
            node.unschedulable,
            gpus[at],
        )
        for at, node in enumerate(nodes)
    ]
    rows.sort(key=lambda row: row.name)
    return Overview(rows, [_summed(by_model[key], on_nodes[key]) for key in sorted(by_model)])


def _engine_with_holds(
    snapshot: Snapshot, settings: Settings, pool: Selector | None
) -> OfflineScheduler:
    """Other schedulers' waiting pods are added last, so that they get no reservation."""
    ours = {profile.scheduler_name for profile in settings.profiles}
    known: list[PodObject] = []
    foreign: list[PodObject] = []
    for pod in snapshot.of(PODS):
        (known if pod.spec.node_name or pod.spec.scheduler_name in ours else foreign).append(pod)
    engine = OfflineScheduler(snapshot.replacing(PODS, known), settings, pool=pool)
    for pod in foreign:
        engine.handlers.upsert(PODS, pod)
    try:
        engine.restore_holds()
    except PluginError as error:
        raise InputError(f"Cannot work out which room is held: {error}") from error
    return engine


def _amounts_held(holds: Sequence[Hold]) -> Amounts:
    return dict(sum((Counter(hold.pod.demand) for hold in holds), Counter()))


def _demand(engine: OfflineScheduler, kind: GpuKind, room: Callable[[str], Ints]) -> GpuDemand:
    waiting = [entry.pod for entry in engine.pending if not entry.pod.gates]
    return GpuDemand(kind, engine.cluster.pods.values(), waiting, room)


def _named_gpus(
    engine: OfflineScheduler, room: Callable[[str], Ints]
) -> Iterator[tuple[int, NodeGpus]]:
    nodes = engine.cluster.nodes
    offers: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for position, node in enumerate(nodes):
        for resource, model in models_of(node).items():
            if node.allocatable[resource]:
                offers[resource].append((position, model))
    for resource, offering in offers.items():
        demand = _demand(engine, NamedGpus(resource, room(resource)), room)
        starved, unwanted = demand.starved(nodes), demand.unwanted(nodes)
        totals, used = nodes.allocatable(resource).tolist(), nodes.requested(resource).tolist()
        for at, model in offering:
            spare, closure = int(room(resource)[at]), demand.closure(nodes[at])
            state = "closed" if closure else "stranded" if starved[at] or unwanted[at] else "free"
            gpus = NodeGpus(resource=resource, model=model, total=totals[at], used=used[at])
            gpus.fully_used, gpus.held = used[at], max(totals[at] - used[at], 0) - spare
            gpus.startable, gpus.closed_by = 0 if closure or starved[at] else spare, closure
            setattr(gpus, state, spare)
            yield at, gpus


def _claimed_gpus(
    engine: OfflineScheduler, room: Callable[[str], Ints]
) -> Iterator[tuple[int | None, NodeGpus]]:
    """With no position for those that are reached over the network."""
    if not (found := list(tallies(engine))):
        return
    cluster, nodes, kind = engine.cluster, engine.cluster.nodes, ClaimedGpus(engine)
    demand = _demand(engine, kind, room)
    starved, unwanted = demand.starved(nodes), demand.unwanted(nodes)
    to_hold = cache(lambda name: sum(kind.of(hold.pod) for hold in cluster.holds_on(name)))
    held: dict[str, float] = defaultdict(float)
    for gpu, tally in found:
        if (at := nodes.position(gpu.node_name)) is None and gpu.node_name:
            continue
        gpus = NodeGpus(resource=gpu.driver, model=gpu.model, total=tally.total)
        idle = tally.total - tally.used - tally.tainted
        kept = min(idle, to_hold(gpu.node_name) - held[gpu.node_name]) if gpu.node_name else 0
        held[gpu.node_name] += kept
        amounts = {"used": tally.used, "held": kept, "closed": tally.tainted}
        closure, state = "", "free"
        if at is not None:
            closure = demand.closure(nodes[at])
            state = "closed" if closure else "stranded" if starved[at] or unwanted[at] else "free"
        amounts[state] = amounts.get(state, 0) + idle - kept
        for name, amount in amounts.items():
            setattr(gpus, name, _rounded(amount))
        if at is None or not (closure or starved[at]):
            gpus.startable = min(tally.untouched, int(_rounded(idle - kept)))
        gpus.fully_used, gpus.partly_used = tally.fully_used, tally.partly_used
        gpus.closed_by = closure or tally.taint
        yield at, gpus


def _rounded(gpus: float) -> Any:
    """To thousandths. A whole number stays one in the JSON."""
    return int(rounded) if (rounded := round(gpus, 3)) == int(rounded) else rounded


def _summed(nodes: Sequence[NodeGpus], count: int) -> ModelGpus:
    startable = [each.startable for each in nodes]
    size = max(startable)
    pods = startable.count(size) if size else 0
    summed = ("total", "fully_used", "partly_used", *STATES)
    return ModelGpus(
        resource=nodes[0].resource,
        model=nodes[0].model,
        nodes=count,
        largest_job=LargestJob(pods * size, pods, size, sum(startable)),
        **{name: _rounded(sum(getattr(each, name) for each in nodes)) for name in summed},
    )
