"""When a pod held its room. No decision needs its conditions' times, so `PodObject` lacks them."""

import math
from datetime import datetime

from berth.model.meta import ApiObject, Kind, Wire
from berth.model.pod_object import ContainerStatus


class _TimedCondition(Wire, frozen=True):
    type: str = ""
    last_transition_time: datetime | None = None


class _TimedStatus(Wire, frozen=True):
    phase: str = ""
    start_time: datetime | None = None
    conditions: tuple[_TimedCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodTimes(ApiObject, frozen=True):
    status: _TimedStatus = _TimedStatus()

    @property
    def start(self) -> float:
        """When the kubelet took it, or else when it was bound, or else made."""
        status = self.status
        bound = (c.last_transition_time for c in status.conditions if c.type == "PodScheduled")
        known = filter(None, (status.start_time, *bound, self.metadata.creation_timestamp))
        return next((time.timestamp() for time in known), math.inf)

    @property
    def end(self) -> float:
        """When its last container ended. A pod that was lost with its node has only conditions."""
        status = self.status
        if status.phase not in ("Succeeded", "Failed"):
            return math.inf
        main, init = (
            [each.state.terminated.finished_at for each in containers if each.state.terminated]
            for containers in (status.container_statuses, status.init_container_statuses)
        )
        changes = [each.last_transition_time for each in status.conditions]
        times = [*init, *(main if any(main) else changes)]
        return max((time.timestamp() for time in times if time), default=self.start)


POD_TIMES = Kind("Pod", "v1", "pods", PodTimes)
