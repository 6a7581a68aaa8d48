from collections.abc import Collection
from functools import cache, cached_property, partial
from typing import Any, Self

from berth import Arguments, Context, Plugin, Pod, QueueMembership
from berth.model.durations import parse_duration
from berth.model.meta import Kind
from berth.model.pod import SYSTEM_PRIORITY
from berth.model.quantity import Amounts
from berth.model.quotas import without_model
from berth.model.volcano import DEFAULT_QUEUE
from berth.plugins.podgroups.coscheduling import Coscheduling
from berth.plugins.queues.history import History, PastUse
from berth.plugins.queues.shares import Shares
from berth.plugins.queues.teams import WATCHES, QueueTeams
from berth.plugins.queues.tree import Queue

_FLOOD_RATIO = 1.5
"""Past this many times its share, a queue's jobs leave the reservation to other queues'."""


class QueueFairShare(Plugin):
    """Give the next turn to the queue that has used least of its share, now and in the past."""

    class Args(Arguments, frozen=True):
        half_life: str = "24h"

        def __post_init__(self) -> None:
            if parse_duration(self.half_life) < 1:
                raise ValueError("halfLife must be 1s or more")

    args: Args
    watches = WATCHES

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self.teams = context.shared(QueueTeams)
        self.history = History(parse_duration(args.half_life))
        self._regroupings = 0
        self._asked: dict[str, Amounts] = {}
        """By queue, the requests of the waiting pod that was last looked at."""

    @cached_property
    def _starvation_wait(self) -> float:
        gangs = self.context.plugin(Coscheduling)
        return (gangs.args if gangs else Coscheduling.Args()).starvation_wait_seconds

    @property
    def shares(self) -> Shares:
        tree = self.teams.tree
        return self.context.memo(tree, lambda: Shares(self.context, tree))

    def queue_membership(self, pod: Pod) -> QueueMembership | None:
        if (queue := self.teams.queue_of(pod)) is None:
            return None
        if not pod.node_name:
            self._asked.update(dict.fromkeys(queue.teams, pod.requests))
        # Or a team could jump every other queue, and evict from it, by naming a priority class.
        counts_everywhere = (
            queue.name == DEFAULT_QUEUE
            or queue.settings.is_quota
            or pod.priority >= SYSTEM_PRIORITY
        )
        priority = pod.priority if counts_everywhere else min(pod.priority, 0)
        return QueueMembership(queue.path or (queue.name,), priority, self._starvation_wait)

    def queue_rank(self, name: str) -> tuple[float, ...]:
        """One that is short of what it deserves goes first, as it would evict for that anyway."""
        if (queue := self.teams.tree.queues.get(name)) is None:
            return ()
        past, settings, shares = self._record(queue), queue.settings, self.shares
        use = {
            resource: (past.current.get(resource, 0) + past.average.get(resource, 0.0)) / 2
            for resource in {*past.current, *past.average}
        }
        asked = (r for r in settings.deserved if without_model(r) in self._asked.get(name, ()))
        deserved = [(past.current.get(r, 0), n) for r in asked if (n := settings.deserved[r])]
        is_owed = bool(deserved) and all(held < amount for held, amount in deserved)
        dominant = shares.dominant(use) / settings.weight
        return (not is_owed, -settings.priority, shares.ratio(queue, use), dominant)

    def queue_use_changed(self, path: tuple[str, ...]) -> None:
        if queue := self.teams.tree.queues.get(path[-1]):
            recorded, is_regrouped = self.history.by_queue, self._is_regrouped
            for each in queue.chain:
                past = recorded.get(each.name)
                if is_regrouped or past is None or past.current != each.used:
                    self._record(each)

    def reserving_queues(self, names: Collection[str]) -> Collection[str]:
        queues, load = self.teams.tree.queues, cache(partial(self._load, self.shares))
        chains = ((name, queues[name].chain[:-1]) for name in names if name in queues)
        loads = {name: max(map(load, chain), default=0.0) for name, chain in chains}
        most = _FLOOD_RATIO * max(min(loads.values(), default=0.0), 1.0)
        return [name for name in names if loads.get(name, 0.0) <= most]

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool:
        """The order of turns bears on no verdict."""
        return True

    def copy_for_forecast(self, original: Self) -> None:
        now = self.context.clock()
        for name, past in list(original.history.by_queue.items()):
            self.history.by_queue[name] = PastUse(past.at, past.current, past.average)
            self.history.record(name, past.current, now)
        self.record_all()

    def record_all(self) -> None:
        """Bring `history` up to date, and drop the queues that are gone. Not for use in a trial."""
        queues, now = self.teams.tree.queues, self.context.clock()
        self._regroupings = self.teams.regroupings
        self._asked = {name: each for name, each in self._asked.items() if name in queues}
        for name in self.history.by_queue.keys() - queues.keys():
            # A queue that is made again must not start with a clean record at once.
            if not any(n >= 1 for n in self.history.record(name, {}, now).average.values()):
                del self.history.by_queue[name]
        for name, queue in queues.items():
            self.history.record(name, queue.used, now)

    @property
    def _is_regrouped(self) -> bool:
        return self._regroupings != self.teams.regroupings

    def _record(self, queue: Queue) -> PastUse:
        if self._is_regrouped:
            self.record_all()
        return self.history.record(queue.name, queue.used, self.context.clock())

    def _load(self, shares: Shares, queue: Queue) -> float:
        """How much it has of its share, now or on average, whichever is more.

        It reads only what is recorded, since a search may ask in the middle of its trials.
        """
        if (past := self.history.by_queue.get(queue.name)) is None:
            return 0.0
        return max(shares.ratio(queue, past.current), shares.ratio(queue, past.average))
