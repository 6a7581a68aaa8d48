"""Plays a history: stands between the engine and the model, as the runtime would."""

import math
import types
from collections import defaultdict
from random import Random

from berth.engine.instructions import Bind, ClearNomination, Evict, Report
from tests.histories import adapter
from tests.histories.checks import LOOP, MISSED_WAKE_UP, CheckError, Checks
from tests.histories.devices import DeviceModel
from tests.histories.model import Model, RefusedError
from tests.support.engine import Harness
from tests.support.preemption import STRICT

_QUIET_SECONDS = 150
"""Longer than any wait after which the engine must act, such as a gang's timeout."""
_MOST_SECONDS_TO_SETTLE = 3000
_MOST_STEPS = 2000
_SHARE_OF_SLOW_STEPS = 0.3
_WRITE_SECONDS = (0.02, 0.05, 0.15, 0.3)


class Run:
    def __init__(self, history):
        self._history = history
        self._dice = Random(history.seed)
        self.model = Model(self._dice)
        if history.devices:
            self.model = DeviceModel(self._dice, history.devices == "shareable")
        self.checks = Checks(self)
        self.model.watcher, self.model.on_surprise = self._deliver, self.checks.disturbed
        self.restart()

    def play(self):
        with adapter.without_safety_retry():
            for name, *args in self._history.events:
                self.model.note(" ".join([name, *map(str, args)]))
                if name not in ("wait", "settle"):
                    self.checks.disturbed()
                getattr(self if hasattr(self, name) else self.model, name)(*args)
        return self

    def holds(self):
        return adapter.holds(self.harness)

    # Events

    def restart(self):
        """A crash: the writes that were on their way are lost."""
        self.binding, self.evicting, self._waiting = {}, set(), []
        self._orders, self._cleaning = {}, []
        self.model.process += 1
        profile = STRICT if self._history.strict_budgets else None
        self.harness = Harness(profile=profile, seed=self._history.seed)
        self.harness.now = self.model.now
        if self._history.sliced:
            self.harness.scheduler.slicer.seconds = 0
        manifests = self.model.manifests()
        self._dice.shuffle(manifests)
        self.harness.apply(*manifests)

    def wait(self, seconds):
        until = self.model.now + seconds
        self._run_until(lambda: until)

    def settle(self):
        model, began = self.model, self.model.now

        def quiet_at():
            if model.now > began + _MOST_SECONDS_TO_SETTLE:
                raise CheckError(LOOP, "the cluster never comes to rest")
            return max(began, model.changed_at) + _QUIET_SECONDS

        self._run_until(quiet_at, until_idle=True)
        self.checks.settled()
        model.check_for_leaks()
        self._retry()

    def _retry(self):
        """Nothing has changed since all was quiet, so a further try must achieve nothing."""
        self.model.note("waiting pods are retried")
        before = set(self.holds())
        adapter.retry(self.harness, self.checks.worth_retrying())
        self._work()
        while self.harness.scheduler.is_searching or self.harness.scheduler.has_ready_pods:
            self._work()
        # A reservation may move to a node that is as good, and leave its room to another pod.
        left = {hold.node for hold in before - set(self.holds()) if self._still_waits(hold)}
        bound = [name for name, node in self.binding.items() if node not in left]
        if self.evicting or (bound and len(bound) == len(self.binding)):
            names = ", ".join(sorted([*self.binding, *self.evicting]))
            raise CheckError(MISSED_WAKE_UP, f"only a retry binds or evicts {names}")

    def _still_waits(self, hold):
        return any(each.reserved_for == hold.reserved_for != "" for each in self.holds())

    # The loop

    def _deliver(self, manifest, exists):
        (self.harness.apply if exists else self.harness.delete)(manifest)

    def _run_until(self, deadline, until_idle=False):
        model = self.model
        while True:
            model.do_what_is_due()
            self._work()
            if model.now >= deadline() and not (until_idle and self.harness.scheduler.is_searching):
                return
            times = (model.next_due(), self.harness.scheduler.next_due(), deadline())
            soonest = min(time for time in times if time is not None)
            least = 0.02 if self.harness.scheduler.is_searching else 0.001
            model.now = self.harness.now = max(soonest, model.now + least)

    def _work(self):
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            self._resume(*each)
        self._cleaning = [each for each in self._cleaning if next(each, False) is None]
        scheduler = self.harness.scheduler
        for _ in range(_MOST_STEPS):
            self.carry_out(scheduler.drain(), [])
            holds = self.holds()
            busy, orders = scheduler.step(), scheduler.drain()
            self.carry_out(orders, holds + [h for h in self.holds() if h not in holds])
            if scheduler.is_searching and self._dice.random() < _SHARE_OF_SLOW_STEPS:
                return
            if not (busy or orders):
                self.checks.no_pod_lost(adapter.queued(self.harness))
                return
        raise CheckError(LOOP, "the engine never goes idle")

    def _later(self, action, *args):
        """A write takes a moment, and only the process that began it can finish it."""
        harness = self.harness
        seconds = self._dice.choice(_WRITE_SECONDS)
        self.model.after(seconds, lambda: self.harness is harness and action(*args))

    # Instructions

    def carry_out(self, orders, holds):
        model, evictions = self.model, defaultdict(list)
        for order in orders:
            match order:
                case Report(pod=pod, nominated_node=node):
                    if order.message.startswith(("internal error", "running ")):
                        raise AssertionError(order.message)
                    fields = {"reason": order.reason, "message": order.message}
                    model.set_status(pod.name, nominated=node, **fields)
                    self._later(self._clean_up, order)
                    if node:
                        self.checks.room_goes_to(model.pods[pod.name])
                case ClearNomination(pod=pod):
                    model.set_status(pod.name, nominated="")
                case Bind(pod=pod, node_name=node):
                    model.note(f"  Bind {pod.name} to {node}")
                    self.checks.backfill_delays_nobody(model.pods[pod.name], node, self.holds())
                    self.binding[pod.name], self._orders[pod.name] = node, order
                    self.checks.room_goes_to(model.pods[pod.name])
                    self._later(self._prepare, order)
                case Evict():
                    who = None if adapter.is_release(order) else model.pods[order.preemptor.name]
                    names = ", ".join(victim.name for victim in order.victims)
                    model.note(f"  Evict {names} for {who.name if who else 'no pod'}")
                    evictions[who and who.job].append((who, order))
                    self._later(self._evict, order)
                case _:
                    raise TypeError(f"The histories cannot carry out {order!r}")
        # A gang's evictions are judged together, since no member starts without the others.
        for batch in evictions.values():
            victims = [model.pods[each.name] for _, order in batch for each in order.victims]
            self.checks.no_eviction_loop(victims)
            # Such devices look idle to the checks, but their pod is about to be tried again.
            if (preemptor := batch[0][0]) and not model.has_stranded_devices(self.binding):
                causes = [cause for _, order in batch for cause in order.causes]
                reclaims = any(cause.startswith("Reclaimed") for cause in causes)
                self.checks.eviction_gains(preemptor, victims, holds, reclaims)
            self.evicting.update(victim.name for victim in victims)

    def _prepare(self, order):
        api = _Api(self.model, lambda: self.harness.scheduler.is_current(order))
        self._resume(order, adapter.pre_bind(self.harness.scheduler, order, api))

    def _clean_up(self, report):
        hooks = adapter.clean_up(self.harness.scheduler, report, _Api(self.model, lambda: True))
        self._cleaning.append(hooks.__await__())

    def _resume(self, order, hooks):
        if order.pod.name not in self.model.pods:
            del self.binding[order.pod.name]
            hooks.close()
            return
        try:
            hooks.send(None)
        except StopIteration as end:
            if end.value:
                self._bind(order)
            else:
                self._turn_back(order)
        except _OutdatedError:
            self._turn_back(order)
        except CheckError:
            raise
        except Exception as error:
            self._fail(order, error)
        else:
            self._waiting.append((order, hooks))

    def _turn_back(self, order):
        if self._orders.get(order.pod.name) is order:
            self.model.note(f"  {order.pod.name} is turned back")
            del self.binding[order.pod.name]

    def _bind(self, order):
        if not self.harness.scheduler.still_fits(order.pod):
            self.model.note(f"  {order.pod.name} no longer fits")
            del self.binding[order.pod.name]
            return
        try:
            self.model.bind(order.pod.name, order.node_name)
        except RefusedError as error:
            self._fail(order, error)
        else:
            del self.binding[order.pod.name]
            self.checks.nothing_overfull()

    def _fail(self, order, error):
        del self.binding[order.pod.name]
        self.checks.disturbed()
        self.harness.scheduler.bind_failed(order.pod, str(error))

    def _evict(self, order):
        survivors = []
        for victim, cause in zip(order.victims, order.causes, strict=True):
            self.evicting.discard(victim.name)
            try:
                self.model.evict(victim.name, f"{victim.scheduler_name}: {cause}")
            except RefusedError:
                survivors.append(victim)
        if survivors:
            self.harness.scheduler.eviction_failed(order.preemptor, survivors, "refused")


class _OutdatedError(Exception):
    pass


class _Api:
    """The ClusterApi of preBind hooks, which are resumed by hand whenever time has passed."""

    def __init__(self, model, is_current):
        self._model, self._is_current = model, is_current

    @types.coroutine
    def patch(self, kind, namespace, name, changes, subresource=""):
        if kind.name != "ResourceClaim":
            return self._model.patch_storage(name, changes)
        yield from self._pass(0.01)
        return self._model.patch_claim(name, changes)

    @types.coroutine
    def until(self, condition, seconds):
        # The model's provisioner always answers, so only the waits for claims need an end.
        end = self._model.now + seconds if seconds and seconds <= 30 else math.inf
        if end < math.inf:
            self._model.after(seconds, lambda: None)
        while not condition():
            if not self._is_current():
                raise _OutdatedError
            if self._model.now >= end:
                raise TimeoutError
            yield

    def _pass(self, seconds):
        end = self._model.now + seconds
        self._model.after(seconds, lambda: None)
        while self._model.now < end:
            yield
