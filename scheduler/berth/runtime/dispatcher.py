"""Carries out the engine's instructions in the background, so scheduling never waits on I/O."""

import asyncio
import logging
from collections.abc import Coroutine

from berth.engine.instructions import Ask, Bind, ClearNomination, Evict, Instruction, Report
from berth.engine.scheduler import Scheduler
from berth.framework.checking import is_built_in
from berth.framework.cluster_api import Reader
from berth.framework.verdicts import SCHEDULER_ERROR, PluginError
from berth.kube import pods
from berth.kube.errors import ApiError, NotLeadingError
from berth.kube.events import (
    FAILED_SCHEDULING,
    KUBELET_REJECTED,
    PREEMPTED,
    SCHEDULED,
    EventRecorder,
)
from berth.kube.status import StatusWriter
from berth.kube.writer import Rank, Writer
from berth.model.outlook import split_outlook
from berth.model.pod import Pod
from berth.runtime.binding import Binding
from berth.runtime.controllers.kubelet_rejections import KubeletRejection
from berth.runtime.informers import Informers
from berth.runtime.metrics import Metrics
from berth.runtime.nominations import WaitNominator
from berth.runtime.plugin_api import AlreadyBoundError, CleanUpApi, Connections, PluginApi

log = logging.getLogger(__name__)

# Deciding further ahead would only make an urgent pod queue behind older decisions.
_MOST_WAITING_BINDINGS = 128
_ANSWER_SECONDS = 60
"""For users' async plugins. An extender has a timeout of its own."""


class Dispatcher:
    def __init__(
        self, scheduler: Scheduler, writer: Writer, reader: Reader, metrics: Metrics
    ) -> None:
        self.status = StatusWriter(writer)
        self.events = EventRecorder(writer)
        self.informers = Informers(scheduler, writer.client, self.status, self.events)
        self._scheduler = scheduler
        self._writer = writer
        self._connections = Connections(self.informers, writer, reader)
        self._metrics = metrics
        self._asking: dict[asyncio.Task[None], Ask] = {}
        self._tasks: dict[asyncio.Task[None], Binding | None] = {}
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def saturated(self) -> bool:
        return self._writer.waiting(Rank.BINDING) >= _MOST_WAITING_BINDINGS

    async def run(self) -> None:
        """Send status and events until cancelled. Re-raises a crash in a binding or eviction."""
        nominator = WaitNominator(self._scheduler, self.status, self._writer.term, self._preparing)
        backlogs = (self.status.backlog.run(), self.events.backlog.run())
        await asyncio.gather(*backlogs, nominator.run(), self._crash)

    def dispatch(self, term: int) -> list[Instruction]:
        """Start on all that the engine has asked for in this term of leadership, and return it."""
        orders = self._scheduler.drain()
        for order in orders:
            match order:
                case Bind():
                    binding = Binding(order, term, self._scheduler, self._connections)
                    self._spawn(self._bind(order, binding), binding)
                case Evict():
                    self._spawn(self._evict(order, term), None)
                case Ask():
                    self._asking[self._spawn(self._ask(order, term), None)] = order
                case Report() if term:
                    self._report(order)
                    self._spawn(self._clean_up(order, term), None)
                case ClearNomination() if term:
                    self.status.nominate(order.pod, "")
        return orders

    def sample_attempt(self, term: int) -> None:
        """When the metrics want a sample, run one attempt alone and time its extension points."""

        def attempt() -> list[Instruction]:
            self._scheduler.step()
            return self.dispatch(term)

        sampler = self._metrics.extension_points
        if sampler.wants_attempt:
            self.dispatch(term)
            sampler.time_attempt(self._scheduler.profiles.values(), attempt)

    def kubelet_rejected(self, pod: KubeletRejection) -> None:
        if not self._writer.term():
            return
        note = (
            f"The kubelet on {pod.node_name} rejected {pod.namespace}/{pod.name} ({pod.reason}). "
            "If another scheduler places pods on that node, give Berth its own tainted pool "
            f"with --node-selector. The kubelet said: {pod.message}"
        )
        log.warning("%s", note, extra={"pod": f"{pod.namespace}/{pod.name}", "node": pod.node_name})
        self.events.record(pod.scheduler_name, KUBELET_REJECTED, pod, note)
        self._metrics.kubelet_rejected(pod)

    async def finish(self, seconds: float) -> bool:
        """Let the writes under way end. Return False if some binding's outcome is still unknown."""
        deadline = asyncio.get_running_loop().time() + seconds
        for task, ask in self._asking.items():
            # A successor must not call an extender beside a call of ours.
            if ask.plugin.concurrent_calls > 1:
                task.cancel()
        while self._tasks and asyncio.get_running_loop().time() < deadline:
            for task, binding in self._tasks.items():
                # A successor must see any write to a claim, or it may give the device away.
                if binding is not None and not (binding.committed or binding.writes_in_doubt):
                    task.cancel()
            await asyncio.wait(self._tasks, timeout=0.1)
        return not self._tasks

    async def flush(self) -> None:
        self.dispatch(self._writer.term())
        await self.status.backlog.idle.wait()
        await self.events.backlog.idle.wait()

    def _preparing(self) -> set[str]:
        """Not those that wait for a busy API server, which more writes would only slow."""
        return {b.uid for b in self._tasks.values() if b and b.preparing and not b.sending}

    def _spawn(
        self, work: Coroutine[None, None, None], binding: Binding | None
    ) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks[task] = binding
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        self._asking.pop(task, None)
        if not task.cancelled() and (error := task.exception()) and not self._crash.done():
            self._crash.set_exception(error)
        self.informers.announce()

    async def _ask(self, order: Ask, term: int) -> None:
        problem = f"{order.plugin.name} was cancelled"
        try:
            async with asyncio.timeout(
                None if is_built_in(type(order.plugin)) else _ANSWER_SECONDS
            ):
                if term and self._writer.term() == term:
                    await order.call(PluginApi(term, self._connections))
            problem = ""
        except TimeoutError:
            problem = f"{order.plugin.name} did not answer in {_ANSWER_SECONDS}s"
        except PluginError as error:
            problem = str(error)
        finally:
            self._scheduler.answered(order, problem)

    async def _bind(self, order: Bind, binding: Binding) -> None:
        if bound := await binding.run():
            pod, node = order.pod, order.node_name
            self.informers.expect_binding(pod.uid)
            log.info("Bound %s to %s", pod.key, node, extra={"pod": pod.key, "node": node})
            note = f"Successfully assigned {pod.key} to {node}"
            self.events.record(pod.scheduler_name, SCHEDULED, pod, note)
            self._metrics.bound(order, self._scheduler.clock())
            await binding.follow_up()
            self._scheduler.bind_ended(pod)
        self._metrics.extension_points.binding_ended(order.profile, binding.seconds, bound)

    def _report(self, report: Report) -> None:
        pod = report.pod
        news = (
            pod.unscheduled is None or split_outlook(pod.unscheduled.message)[0] != report.message
        )
        level = logging.WARNING if report.reason == SCHEDULER_ERROR else logging.INFO
        log.log(
            level if news else logging.DEBUG,
            "Cannot schedule %s: %s",
            pod.key,
            report.message,
            extra={"pod": pod.key},
        )
        self.status.mark_unscheduled(pod, report.reason, report.message)
        self.status.nominate(pod, report.nominated_node)
        self.events.record(pod.scheduler_name, FAILED_SCHEDULING, pod, report.message)
        self._metrics.reported(report, self._scheduler.clock())

    async def _clean_up(self, report: Report, term: int) -> None:
        pod, scheduler = report.pod, self._scheduler
        api = CleanUpApi(pod, term, self._connections)
        for plugin in scheduler.profiles[pod.scheduler_name].at["cleanUp"]:
            try:
                if pod.uid not in scheduler.cluster.pods:
                    await plugin.clean_up(pod, report.reason, api)
            except (NotLeadingError, AlreadyBoundError):
                return
            except Exception as error:
                log.warning("%s cannot clean up after %s: %s", plugin.name, pod.key, error)

    async def _evict(self, order: Evict, term: int) -> None:
        if order.preemptor is not None:
            self._metrics.preempting(order)
        evictions = (
            self._evict_one(order.preemptor, *each, term)
            for each in zip(order.victims, order.causes, strict=True)
        )
        problems = await asyncio.gather(*evictions)
        survivors = [pod for pod, problem in zip(order.victims, problems, strict=True) if problem]
        if survivors:
            self._scheduler.eviction_failed(order.preemptor, survivors, max(problems))

    async def _evict_one(self, preemptor: Pod | None, victim: Pod, cause: str, term: int) -> str:
        """Return why the victim is still there, or nothing."""
        by = (preemptor or victim).scheduler_name
        try:
            evicted = await pods.evict(self._writer, term, victim, f"{by}: {cause}")
        except ApiError as error:
            return str(error)
        except NotLeadingError:
            return "leadership was lost before the victims were deleted"
        if evicted:
            fields = {"pod": victim.key, "node": victim.node_name}
            log.info("Preempted %s on %s. %s", victim.key, victim.node_name, cause, extra=fields)
            self.events.record(by, PREEMPTED, victim, cause, preemptor)
            self._metrics.preempted(victim)
        return ""
