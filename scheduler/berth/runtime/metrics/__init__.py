"""What the process tells Prometheus. Events are counted here; states are read at each scrape.

A name that starts with `scheduler_` has the type, labels and buckets of kube-scheduler's.
"""

import platform
from collections.abc import Callable, Collection, Sequence
from functools import cache
from importlib.metadata import version
from itertools import product
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from berth.engine.groups.decision import WAITING_FOR_GANG
from berth.engine.instructions import Bind, Evict, Report
from berth.engine.scheduler import Scheduler
from berth.framework.verdicts import SCHEDULER_ERROR
from berth.kube.errors import Call
from berth.kube.informer import Informer
from berth.model.pod import Pod
from berth.planning.rebalance.policy import Reason
from berth.runtime.controllers.kubelet_rejections import KubeletRejection
from berth.runtime.metrics.cluster import ClusterCollector
from berth.runtime.metrics.extension_points import ExtensionPoints
from berth.runtime.metrics.load import LoadCollector
from berth.runtime.metrics.queue import QueueCollector
from berth.runtime.metrics.replica import ReplicaCollector
from berth.runtime.metrics.series import LabelLimit, RecentMaximum, doubling
from berth.runtime.metrics.teams import TeamCollector
from berth.runtime.rebalancing.moves import Result

_ATTEMPT_RESULTS = ("scheduled", "unschedulable", "error")
_MANY_ATTEMPTS = 15


class Metrics:
    """The registry is collected on the scheduler's loop, so collectors may read its state."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        build = Info("berth_build", "The versions that are running.", registry=self.registry)
        build.info({"version": version("berth-scheduler"), "python": platform.python_version()})
        self.extension_points = ExtensionPoints(self.registry)
        self.steps = RecentMaximum(60)
        Gauge(
            "berth_longest_step_seconds",
            "The longest that deciding has held the loop in the last minute or two.",
            registry=self.registry,
        ).set_function(self.steps.value)
        self._teams: TeamCollector | None = None
        self._define_scheduling()
        self._define_disruptions()
        self._define_outside_calls()
        self._requests = self._counter(
            "berth_api_requests",
            "Requests to the API server. The code is 0 when no reply came.",
            ["verb", "resource", "code"],
        )
        self._request_seconds = self._histogram(
            "berth_api_request_duration_seconds",
            "Time until the API server began its reply.",
            ["verb", "resource"],
            (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15),
        )

    def follow(
        self, scheduler: Scheduler, informers: Collection[Informer[Any]], term: Callable[[], int]
    ) -> None:
        """Report on this scheduler. `term` is 0 while it stands by."""
        self.registry.register(ReplicaCollector(scheduler, informers, term))
        self.registry.register(QueueCollector(scheduler, term))
        self.registry.register(ClusterCollector(scheduler, term))
        self.registry.register(LoadCollector(scheduler, term))
        self._teams = TeamCollector(scheduler, term)
        self.registry.register(self._teams)
        # Start each series at 0, or Prometheus's increase() would miss its first event.
        for profile in scheduler.profiles.values():
            self.extension_points.declare(profile)
            self._creation_to_binding(profile.name)
            for plugin, result in product(profile.at["poll"], ("success", "error")):
                self._polls(profile.name, plugin.name, result)
            for result in _ATTEMPT_RESULTS:
                self._attempts(profile.name, result)
                self._attempt_seconds(profile.name, result)
        self._arrival_to_binding(1)
        for reason, outcome in product(Reason, Result):
            self._moves(reason, outcome)

    def api_request(self, call: Call, status: int, seconds: float) -> None:
        """Also called from the Lease's thread."""
        self._requests(call.verb, call.resource, status).inc()
        self._request_seconds(call.verb, call.resource).observe(seconds)

    def endpoint_request(self, url: str, status: int, seconds: float) -> None:
        self._endpoint_requests(url := self._urls.admit(url), status).inc()
        self._endpoint_seconds(url).observe(seconds)

    def polled(self, profile: str, plugin: str, succeeded: bool) -> None:
        self._polls(profile, plugin, "success" if succeeded else "error").inc()

    def bound(self, bind: Bind, now: float) -> None:
        profile, attempts = bind.profile.name, bind.attempts
        self._attempts(profile, "scheduled").inc()
        self._attempt_seconds(profile, "scheduled").observe(now - bind.attempt_started)
        self._attempts_needed().observe(attempts)
        label = attempts if attempts < _MANY_ATTEMPTS else f"{_MANY_ATTEMPTS}+"
        self._arrival_to_binding(label).observe(now - bind.first_seen)
        # The API server's clock may be ahead of ours.
        self._creation_to_binding(profile).observe(max(now - bind.pod.created, 0))
        if self._teams:
            self._teams.bound(bind.pod, now)

    def reported(self, report: Report, now: float) -> None:
        profile = report.pod.scheduler_name
        result = "error" if report.reason == SCHEDULER_ERROR else "unschedulable"
        self._attempts(profile, result).inc()
        # Time only reports that end an attempt. Early errors and gang updates do not.
        if report.attempt_started and report.reason != WAITING_FOR_GANG:
            self._attempt_seconds(profile, result).observe(now - report.attempt_started)

    def preempting(self, order: Evict) -> None:
        self._victims().observe(len(order.victims))

    def preempted(self, victim: Pod) -> None:
        self._preempted(self._victim_namespaces.admit(victim.namespace)).inc()

    def kubelet_rejected(self, rejection: KubeletRejection) -> None:
        reason = self._rejection_reasons.admit(rejection.reason)
        self._rejections(rejection.scheduler_name, reason).inc()

    def rebalance_move(self, reason: str, result: Result) -> None:
        self._moves(reason, result).inc()

    def _define_scheduling(self) -> None:
        self._attempts = self._counter(
            "scheduler_schedule_attempts",
            "Attempts to schedule a pod, by result.",
            ["profile", "result"],
        )
        self._attempt_seconds = self._histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "The length of an attempt, with its binding.",
            ["profile", "result"],
            doubling(0.001, 15),
        )
        self._attempts_needed = self._histogram(
            "scheduler_pod_scheduling_attempts", "Attempts a bound pod took.", [], doubling(1, 5)
        )
        self._arrival_to_binding = self._histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from first seeing a pod to binding it.",
            ["attempts"],
            doubling(0.01, 20),
        )
        self._creation_to_binding = self._histogram(
            "berth_pod_creation_to_binding_seconds",
            "Time from a pod's creationTimestamp, which is in whole seconds, to its binding.",
            ["profile"],
            doubling(1, 17),
        )

    def _define_disruptions(self) -> None:
        self._victims = self._histogram(
            "scheduler_preemption_victims", "Victims chosen in a preemption.", [], doubling(1, 7)
        )
        self._victim_namespaces = LabelLimit(100)
        self._preempted = self._counter(
            "berth_preempted_pods", "Pods deleted to make room for another.", ["pod_namespace"]
        )
        self._rejection_reasons = LabelLimit(20)
        self._rejections = self._counter(
            "berth_kubelet_rejections",
            "Pods that were bound and that the kubelet then refused.",
            ["profile", "reason"],
        )
        self._moves = self._counter(
            "berth_rebalance_moves", "Moves that the rebalancer tried.", ["reason", "result"]
        )

    def _define_outside_calls(self) -> None:
        self._urls = LabelLimit(50)
        self._endpoint_requests = self._counter(
            "berth_endpoint_requests",
            "Requests to extenders and other endpoints. The code is 0 when no whole reply came.",
            ["url", "code"],
        )
        self._endpoint_seconds = self._histogram(
            "berth_endpoint_request_duration_seconds",
            "Time until an endpoint's reply had ended.",
            ["url"],
            doubling(0.004, 14),
        )
        self._polls = self._counter(
            "berth_plugin_polls", "Readings of a plugin's source.", ["profile", "plugin", "result"]
        )

    def _counter(self, name: str, text: str, labels: list[str]) -> Callable[..., Counter]:
        """Return a cached `labels`, because prometheus_client's own lookup is slow."""
        return cache(Counter(name, text, labels, registry=self.registry).labels)

    def _histogram(
        self, name: str, text: str, labels: list[str], buckets: Sequence[float]
    ) -> Callable[..., Histogram]:
        histogram = Histogram(name, text, labels, buckets=buckets, registry=self.registry)
        return cache(histogram.labels) if labels else lambda: histogram
