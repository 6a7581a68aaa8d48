"""The whole scheduler, without I/O: objects go in, instructions come out."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from random import Random
from typing import Any

from greenlet import greenlet

from berth.cache.cluster import ClusterCache
from berth.engine.asking.pauses import Pauses
from berth.engine.attempts import PodAttempts
from berth.engine.backfill.first_pick import first_pick
from berth.engine.backfill.reservations import Reservations
from berth.engine.callbacks import Callbacks
from berth.engine.event_handlers import EventHandlers
from berth.engine.evictions import Evictions
from berth.engine.groups.barrier import BindBarrier
from berth.engine.groups.tracker import Gangs
from berth.engine.instructions import Ask, Bind, Instruction
from berth.engine.placements import Placements
from berth.engine.preemption import Preemptions
from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod, QueueState
from berth.engine.recounts import Recounts
from berth.engine.replacement import ReplacementHold
from berth.engine.searches import Search, Searches
from berth.engine.shortfall import Supplies
from berth.engine.state import State
from berth.framework.answers import Answers
from berth.framework.context import Clock
from berth.framework.groups import Groups
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.queues import QueuePolicy
from berth.framework.settings import Settings
from berth.framework.slicer import Slicer
from berth.framework.verdicts import SCHEDULER_ERROR, Change, PluginError
from berth.model.kinds import NAMESPACES, NODES, PODS
from berth.model.meta import Kind
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.selectors import Selector

log = logging.getLogger(__name__)


class Scheduler:
    """Give `handlers` every object of `kinds`, call `step` while it has work, and `drain`.

    A standby calls `idle` in place of `step`. Any call can add instructions.
    """

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        random: Random,
        pool: Selector | None = None,
        *,
        explains: bool = True,
        asks: bool = False,
    ) -> None:
        """Without `explains` it decides the same, but keeps no waiting pod's message current.

        Only with `asks` does it put pods to async plugins, such as extenders.
        """
        self.settings = settings
        self.clock = clock
        self.random = random
        self.cluster = ClusterCache(pool)
        self.groups = Groups(self.cluster)
        self.profiles: dict[str, Profile] = {}
        self.answers: dict[str, Answers] = {}
        """By UID, of the attempts that have paused for an async plugin."""
        self.queues = QueuePolicy(self.profiles)
        self._state = State(settings, self.cluster, self.queues, clock, explains)
        self.queue = self._state.queue
        self.slicer = Slicer(self.cluster, self.groups, clock)
        self._searches = searches = Searches(self._state, self.slicer, self._attempt)
        self._callbacks = Callbacks(clock, self._announce)
        self.placements = Placements(self._state)
        self._replacement = ReplacementHold(self._state)
        self._evictions = evictions = Evictions(self._state, self.placements)
        self._preemptions = Preemptions(self._state, evictions, self.groups)
        self._barrier = BindBarrier(self._state, self.placements, self.groups)
        parts = (self._state, self.placements, evictions, self.profiles)
        self.reservations = Reservations(self._state, self.queues, self.profiles)
        self.placements.listeners.append(self.reservations.note_placement)
        self._pauses = Pauses(self._state, self.answers, asks=asks)
        supplies = Supplies(self._state, self.reservations)
        helpers = (searches, self.reservations, supplies, self._pauses)
        self.gangs = Gangs(*parts, self.groups, self._preemptions, *helpers)
        self._attempts = PodAttempts(
            random, self._state, self.placements, self._preemptions, self._replacement, *helpers
        )
        self._first_pick = partial(first_pick, self._state, self.reservations)
        self._restoring: greenlet | None = None
        self._holds_restored = False
        """Holds are in memory only, so they are worked out again before any pod is tried."""
        self.recounts = Recounts(self._state, self.profiles)
        self.handlers = EventHandlers(*parts, self.gangs, self.recounts)
        for profile in settings.profiles:
            self.profiles[profile.scheduler_name] = Profile(profile, self)
        for each in self.profiles.values():
            for plugin in each.rechecked["on change"]:
                self.placements.rechecked_kinds.update(plugin.watches)

    @property
    def kinds(self) -> list[Kind[Any]]:
        plugins = (plugin for each in self.profiles.values() for plugin in each.plugins.values())
        watched = (kind for plugin in plugins for kind in plugin.watches)
        return list(dict.fromkeys((NAMESPACES, NODES, PODS, *watched)))

    @property
    def pending(self) -> Collection[QueuedPod]:
        """Our pods that have not been seen bound."""
        return self.queue.entries.values()

    @property
    def arrivals(self) -> Counter[tuple[QueueState, str]]:
        """How many pods have entered each state of the queue, by cause."""
        return self.queue.arrivals

    @property
    def version(self) -> tuple[int, int]:
        """It differs whenever the cache or the set of pending pods does."""
        return self._state.changes, self.queue.turnover

    @property
    def has_ready_pods(self) -> bool:
        return self.queue.has_ready_pods

    @property
    def is_searching(self) -> bool:
        """Whether long work is under way, which the next steps will go on with."""
        return bool(self._searches or self._restoring)

    def step(self) -> bool:
        """Try one pod at most, for one slice. False if there is nothing to do before `next_due`."""
        self._callbacks.deliver()
        if self.recounts:
            self.recounts.catch_up()
            if self.recounts:
                return True
        self.placements.expire()
        self._evictions.give_up_on_overdue()
        if not self._holds_restored:
            slicer, paused = self.slicer, self._restoring
            self._restoring = slicer.resume(paused) if paused else slicer.start(self.restore_holds)
            self._holds_restored = self._restoring is None
            if not self._holds_restored:
                return True
        self.reservations.tick()
        self.gangs.tick()
        retelling = self._preemptions.retell()
        if self._pauses and self._resume_an_attempt():
            return True
        entry = None if self._searches.is_due else self.queue.pop(self._first_pick)
        if entry is not None:
            self._pauses.forget(entry)
            entry.attempts += 1
            entry.attempt_started = self.clock()
            self._searches.begin(entry)
        elif self._searches and (self._searches.is_due or not self.queue.subqueues.has_work):
            self._searches.advance()
        else:
            self._searches.pass_turn()
            waiting = self.queue.subqueues.has_work or self._pauses.calls.has_work
            return waiting or bool(self._callbacks) or retelling
        return True

    def restore_holds(self) -> None:
        """Work out from the cluster's objects what an earlier leader would be holding."""
        for entry in list(self.pending):
            self.slicer.checkpoint()
            if entry.state in ("active", "backoff"):  # It may have been listed before its queue.
                self.queue.refile(entry)
        self._attempts.reserving.restore(lambda entry: not self.gangs.decides_for(entry))
        self.gangs.restore_holds()

    def idle(self) -> None:
        """Decide nothing, but keep callbacks and wake-ups from piling up."""
        self._callbacks.deliver()
        self.recounts.catch_up()
        self.queue.subqueues.sweep()

    def take_over(self) -> None:
        """Report on every waiting pod again, since an earlier term's reports may be unwritten."""
        self._stop_long_work()
        self._holds_restored = False
        self.gangs.take_over()
        for entry in self.pending:
            entry.reported = None
        for entry in [entry for entry in self.pending if entry.state == "unschedulable"]:
            self.queue.wake(entry, "ForceActivate")

    def stand_by(self) -> None:
        """Another replica may nominate from now on, and only the pods' status will say so."""
        self._stop_long_work()
        for entry in self.queue.entries.values():
            if not entry.follows_status and entry.pod.uid not in self.placements.assumed:
                self._state.hold(entry.pod, entry.pod.nominated_node)
            entry.follows_status = True

    def next_due(self) -> float | None:
        """The time on `clock` at which to step again even if nothing has changed."""
        if self.is_searching or self.recounts or self._pauses.calls.has_work:
            return self.clock()
        heaps: tuple[Heap[Any], ...] = (self.placements.deadlines, self._evictions.deadlines)
        times = [self.queue.next_due(), self.gangs.next_due(), self._callbacks.next_due()]
        times.append(self.reservations.next_due())
        times += (heap.first_key() for heap in heaps if heap)
        # A wait can be configured to last for ever.
        return min((time for time in times if time is not None and time < math.inf), default=None)

    def drain(self) -> list[Instruction]:
        instructions, self._state.outbox = self._state.outbox, []
        return instructions

    def answered(self, ask: Ask, error: str = "") -> None:
        """An error fails the attempt that had paused for the call."""
        self._pauses.calls.answered(ask, error)

    def may_bind(self, pod: Pod) -> bool | None:
        """None while the pod's gang waits for other members' preBind. False has undone the pod."""
        return self._barrier.may_bind(pod.uid)

    def report_wait_for_gang(self, pod: Pod) -> None:
        """Call it when `may_bind` has had no answer for a while."""
        self._barrier.report_wait(pod.uid)

    def is_assumed(self, order: Bind) -> bool:
        """False once the watch has shown the pod bound, or the placement has been undone."""
        placement = self.placements.assumed.get(order.pod.uid)
        return placement is not None and placement.order is order

    def is_current(self, order: Bind) -> bool:
        """False once the pod has been taken off that node, even if it has been placed since."""
        placement = self.placements.assumed.get(order.pod.uid)
        return placement.order is order if placement else order.pod.uid in self.cluster.pods

    def still_fits(self, pod: Pod) -> bool:
        """Whether to send an assumed pod's binding. If not, it has already been dealt with."""
        return self.placements.still_fits(pod.uid)

    def bind_failed(self, pod: Pod, message: str) -> None:
        """Free the pod's room and retry it. Does nothing if it has since been bound or deleted."""
        self.placements.fail(pod.uid, message)

    def bind_abandoned(self, pod: Pod) -> None:
        """As `bind_failed`, but through no fault of the pod."""
        if placement := self.placements.assumed.get(pod.uid):
            self.placements.withdraw(placement)

    def bind_ended(self, pod: Pod) -> None:
        """Call it after the postBind plugins."""
        self.cluster.set_attempt_state(pod.uid, None)

    def holding_for_replacement(self, pod: Pod, node_name: str) -> AbstractContextManager[None]:
        return self._replacement.holding(pod, node_name)

    def on_post(self, rouse: Callable[[], object]) -> None:
        """Have `rouse` called, on the poster's thread, whenever a plugin posts a callback."""
        self._callbacks.on_post = rouse

    def on_change(self, listener: Callable[[Change], None]) -> None:
        """Have `listener` called after each change to the cache, other than those of trials."""
        self._state.listeners.append(listener)

    def eviction_failed(
        self, preemptor: Pod | None, survivors: Iterable[Pod], message: str
    ) -> None:
        self._preemptions.eviction_failed(preemptor, survivors, message)

    def post(self, callback: Callable[[], object]) -> None:
        self._callbacks.post(callback)

    def wake(self, plugin: Plugin, after: float) -> None:
        self._callbacks.wake(plugin, after)

    def recount(self, key: Hashable) -> None:
        self.recounts.mark(key)

    def offer(self, node_name: str, amounts: Amounts) -> None:
        self.recounts.offer(node_name, amounts)

    def allow(self, plugin: Plugin, uid: str) -> None:
        self.placements.allow(plugin, uid)

    def reject(self, plugin: Plugin, uid: str, message: str) -> None:
        self.placements.reject(plugin, uid, message)

    def _announce(self, plugin: Plugin) -> None:
        self._state.changes += 1
        self.queue.subqueues.announce(plugin, True)
        self._searches.announce(plugin, True)
        self._pauses.calls.announce(plugin)

    def _resume_an_attempt(self) -> bool:
        """Returns whether one had its turn."""
        if (attempt := self._pauses.pop()) is None:
            return False
        if self._pauses.go_on(attempt):
            self._searches.begin(attempt.entry)
        return True

    def _stop_long_work(self) -> None:
        self._searches.stop_all()
        self.gangs.stop_asking()
        self._pauses.stop_all()
        if self._restoring:
            self._restoring.throw()

    def _attempt(self, search: Search) -> None:
        entry = search.entry
        try:
            if problem := entry.pod.unreadable:
                self.reservations.drop(entry.pod.uid)
                self._state.report(entry, SCHEDULER_ERROR, f"cannot read the pod: {problem}")
                entry.blame([entry.profile.guard])
                self.queue.park(entry, (), alone=True)
            elif not self.gangs.attempt(search):
                self._attempts.attempt(search)
        except PluginError as error:
            self._fail(entry, str(error))
        except Exception as error:
            # Crashing would not help: the same pod would bring out the same fault after a restart.
            log.exception("Cannot decide on %s", entry.pod.key)
            if placement := self.placements.assumed.get(entry.pod.uid):
                self.placements.undo(placement)
            self._fail(entry, f"internal error: {error!r}")

    def _fail(self, entry: QueuedPod, message: str) -> None:
        """A job that cannot be planned must not keep the turn for a reservation."""
        group = self.groups.by_member.get(entry.pod.uid)
        for key in (entry.pod.uid, group.name if group else ""):
            self.reservations.drop(key)
        self._state.fail(entry, message)
