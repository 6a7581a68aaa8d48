"""The tree of queues, each with its use, its share and who is using it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from berth.engine.scheduler import Scheduler
from berth.model.kinds import ELASTIC_QUOTAS
from berth.model.quantity import Amounts
from berth.model.quotas import parse_quota
from berth.model.volcano import DEFAULT_QUEUE
from berth.plugins.queues.fair_share import QueueFairShare
from berth.plugins.queues.tree import Queue
from berth.runtime.usage.keeper import fair_share_of


@dataclass(frozen=True)
class QueueRow:
    path: tuple[str, ...]
    used: Amounts
    users: dict[str, Counter[str]]
    """By namespace, the requests of its pods here or below."""
    share: dict[str, float]
    past_use: dict[str, float] = field(default_factory=dict)
    deserved: Amounts = field(default_factory=dict)
    limit: Amounts = field(default_factory=dict)
    problem: str = ""

    @property
    def name(self) -> str:
        return self.path[-1]


def queue_rows(engine: Scheduler) -> list[QueueRow]:
    """Each after its parent. With no queues, `default` stands for all of the scheduler's pods."""
    users: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    plugin = fair_share_of(engine)
    has_tree = plugin is not None and bool(plugin.teams.settings)
    for pod in engine.cluster.pods.values():
        is_default = not has_tree and pod.scheduler_name in engine.profiles
        for name in (DEFAULT_QUEUE,) if is_default else engine.queues.of(pod).path:
            users[name][pod.namespace].update(pod.requests)
    if plugin is None or not has_tree:
        nodes, used = engine.cluster.nodes, sum(users[DEFAULT_QUEUE].values(), Counter[str]())
        offered = (r for r in engine.cluster.table.resources if r != "pods")
        share = {r: float(nodes.allocatable(r).sum(dtype=float)) for r in offered}
        return [QueueRow((DEFAULT_QUEUE,), dict(used), dict(users[DEFAULT_QUEUE]), share)]
    plugin.record_all()
    waited_in = {engine.queues.of(entry.pod).path for entry in engine.pending}
    return [
        _row(engine, plugin, queue, dict(users[queue.name]))
        for queue in _below(plugin.teams.tree.root)
        if queue.used or queue.path in waited_in or queue.name in plugin.teams.settings
    ]


def _below(parent: Queue) -> Iterator[Queue]:
    for queue in sorted(parent.children, key=lambda queue: queue.name):
        yield queue
        yield from _below(queue)


def _row(
    engine: Scheduler, plugin: QueueFairShare, queue: Queue, users: dict[str, Counter[str]]
) -> QueueRow:
    settings, limit = queue.settings, queue.settings.capability
    if settings.is_quota:
        namespace, quotas = queue.name.partition("/")[0], engine.cluster.objects(ELASTIC_QUOTAS)
        limit = parse_quota([q for q in quotas.all() if q.metadata.namespace == namespace]).max
    resources = (r for r in engine.cluster.table.resources if r != "pods")
    closure = f"It is {settings.state}" if settings.state != "Open" else ""
    return QueueRow(
        queue.path,
        {resource: amount for resource, amount in queue.used.items() if resource != "pods"},
        users,
        {resource: plugin.shares.of(queue, resource) for resource in resources},
        {r: n for r, n in plugin.history.by_queue[queue.name].average.items() if r != "pods"},
        settings.deserved,
        limit,
        queue.problem or closure,
    )
