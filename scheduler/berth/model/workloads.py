"""Objects that bear on pods: Services, controllers, disruption budgets and priority classes."""

from datetime import datetime

from berth.model.meta import ApiObject, Wire
from berth.model.selectors import NOTHING, LabelSelector, Selector, parse_selector


class _EqualitySpec(Wire, frozen=True):
    selector: dict[str, str] | None = None


class EqualitySelecting(ApiObject, frozen=True):
    """A Service or a ReplicationController."""

    spec: _EqualitySpec = _EqualitySpec()

    @property
    def selector(self) -> Selector:
        return Selector.of(self.spec.selector) if self.spec.selector else NOTHING


class SetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None


class SetSelecting(ApiObject, frozen=True):
    """A ReplicaSet or a StatefulSet."""

    spec: SetSpec = SetSpec()

    @property
    def selector(self) -> Selector:
        return parse_selector(self.spec.selector)


class BudgetStatus(Wire, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class DisruptionBudget(SetSelecting, frozen=True):
    status: BudgetStatus = BudgetStatus()


class _JobSpec(Wire, frozen=True):
    active_deadline_seconds: int | None = None


class _JobStatus(Wire, frozen=True):
    start_time: datetime | None = None


class Job(ApiObject, frozen=True):
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()


class PriorityClass(ApiObject, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"
