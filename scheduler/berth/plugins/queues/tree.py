"""The queues, linked to their parents, each with what it and its descendants use."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

from berth.model.quotas import MODEL_SIGN, Quota, without_model
from berth.model.volcano import DEFAULT_QUEUE, ROOT_QUEUE
from berth.plugins.queues.settings import QueueSettings

K = TypeVar("K", bound=Hashable)

MAX_DEPTH = 5

Tally = dict[tuple[str, str | int], int]
"""Amounts by stage and resource, and numbers of pods by "priority" and their priority."""


@dataclass(eq=False, slots=True)
class Queue:
    name: str
    settings: QueueSettings
    children: list["Queue"] = field(default_factory=list)
    chain: tuple["Queue", ...] = ()
    """Itself and its ancestors, up to the root."""
    teams: tuple[str, ...] = ()
    """The names of `chain`."""
    path: tuple[str, ...] = ()
    """Those names from the top down, without the root's."""
    problem: str = ""
    """Why it takes no jobs, whether the fault is its own or an ancestor's."""
    counts: dict[str, dict[Any, int]] = field(default_factory=lambda: defaultdict(dict))
    """For each stage the amounts by resource, and under "priority" the pods by priority."""
    used: dict[str, int] = field(default_factory=dict)
    """All stages together."""
    idle: Counter[str] = field(default_factory=Counter)
    """What is guaranteed to it or its descendants, and not in use."""
    idle_below: Counter[str] = field(default_factory=Counter)
    """The sum of its children's `idle`."""

    def idle_beside(self, ancestor: "Queue", resource: str) -> int:
        """What is guaranteed and not in use in the ancestor's other branches."""
        chain = self.chain[: self.chain.index(ancestor) + 1]
        return sum(up.idle_below[resource] - low.idle[resource] for low, up in pairwise(chain))


class QueueTree:
    """A queue whose line of parents is broken hangs from the root, and takes no jobs."""

    def __init__(
        self, settings: Mapping[str, QueueSettings], models: Mapping[str, Collection[str]]
    ) -> None:
        """`models` gives, for each resource that has any, the models that nodes have."""
        built_in = dict.fromkeys((ROOT_QUEUE, DEFAULT_QUEUE), QueueSettings())
        self.queues = {name: Queue(name, each) for name, each in {**built_in, **settings}.items()}
        self.root = root = self.queues[ROOT_QUEUE]
        root.chain, root.teams, root.problem = (root,), (ROOT_QUEUE,), root.settings.problem
        self.quotas = {ROOT_QUEUE: _quota(root, 0.0, models)}
        self._models = models
        for queue in self.queues.values():
            self._link(queue)
        self.with_min = {name for name, quota in self.quotas.items() if quota.min}
        self._borrowing: dict[str, set[str]] = {}
        self.guaranteed = {r for each in settings.values() for r in each.guarantee}
        for queue in self.queues.values():
            for resource in queue.settings.guarantee:
                self._update_idle(queue, resource)

    def borrowing(self, resource: str) -> set[str]:
        """The queues beyond what they deserve, and the leaves that use some and deserve nothing."""
        if resource not in self._borrowing:
            self._borrowing[resource] = {
                name
                for name, queue in self.queues.items()
                if queue.counts["staying"].get(resource, 0) > self.quotas[name].min.get(resource, 0)
                and (
                    name in self.with_min
                    or (not queue.children and self.with_min.isdisjoint(queue.teams))
                )
            }
        return self._borrowing[resource]

    def count(self, queue: Queue, tally: Tally, sign: int) -> None:
        self._borrowing = {}
        for (view, key), amount in tally.items():
            change = sign * amount
            totals = [each.counts[view] for each in queue.chain]
            if isinstance(key, str):
                totals += [each.used for each in queue.chain]
            for amounts in totals:  # As `add_to`, whose calls would be most of the time.
                if total := amounts.get(key, 0) + change:
                    amounts[key] = total
                else:
                    amounts.pop(key, None)
        for _, resource in tally if self.guaranteed else ():
            if isinstance(resource, str) and resource in self.guaranteed:
                self._update_idle(queue, resource)

    def _update_idle(self, queue: Queue, resource: str) -> None:
        for each, parent in pairwise(queue.chain):
            own = each.settings.guarantee.get(resource, 0) - each.used.get(resource, 0)
            idle = max(own, each.idle_below[resource])
            parent.idle_below[resource] += idle - each.idle[resource]
            each.idle[resource] = idle

    def _link(self, queue: Queue) -> None:
        """Link it, and before it any ancestors that are not linked yet."""
        line: dict[Queue, None] = {}
        above: Queue | None = queue
        while above is not None and not above.chain and above not in line:
            line[above] = None
            above = self.queues.get(above.settings.parent)
        fault, top = "", next(reversed(line), queue)
        if above is None or above.settings.is_quota:
            parent = top.settings.parent[:80]
            fault = f"{_title(top)} has the parent {parent}, which does not exist"
        elif above in line:
            fault = f"Queue {above.name} is its own ancestor. Change a parent to end the cycle"
        parent_queue = self.root if fault or above is None else above
        for each in reversed(line):
            if len(parent_queue.path) == MAX_DEPTH:
                fault = f"{_title(each)} is more than {MAX_DEPTH} levels below the root"
                parent_queue = self.root
            self._attach(each, parent_queue, fault)
            parent_queue = each

    def _attach(self, queue: Queue, parent: Queue, fault: str) -> None:
        parent.children.append(queue)
        queue.chain, queue.teams = (queue, *parent.chain), (queue.name, *parent.teams)
        queue.path = (*parent.path, queue.name)
        queue.problem = queue.settings.problem or fault or parent.problem
        self.quotas[queue.name] = _quota(queue, self.quotas[parent.name].min_runtime, self._models)


def add_to(amounts: dict[K, int], key: K, amount: int) -> None:
    """Unlike a Counter, it keeps no zeros."""
    if total := amounts.get(key, 0) + amount:
        amounts[key] = total
    else:
        amounts.pop(key, None)


def _title(queue: Queue) -> str:
    if queue.settings.is_quota:
        return f"The ElasticQuota of {queue.name.partition('/')[0]}"
    return f"Queue {queue.name}"


def _quota(queue: Queue, runtime: float, models: Mapping[str, Collection[str]]) -> Quota:
    settings = queue.settings
    least = {} if settings.is_quota else dict(settings.deserved)
    # A share of one model is no share of the others.
    for resource in {without_model(r) for r in least if MODEL_SIGN in r} - least.keys():
        least = {f"{resource}{MODEL_SIGN}{each}": 0 for each in models.get(resource, ())} | least
    return Quota(
        queue.name,
        least,
        settings.capability,
        queue.problem,
        floor=settings.guarantee,
        reclaimable=settings.reclaimable,
        priority=settings.priority,
        min_runtime=runtime if settings.min_runtime is None else settings.min_runtime,
    )
