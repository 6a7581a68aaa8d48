"""Volcano's PodGroups and Queues, and the marks that its users put on pods."""

from typing import Annotated, Any

from msgspec import Meta

from berth.model.meta import Wire
from berth.model.pod import Pod
from berth.model.quantity import Quantity

API_VERSION = "scheduling.volcano.sh/v1beta1"
SCHEDULER_NAME = "volcano"

GROUP_NAME = "scheduling.k8s.io/group-name"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
ROLE = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"

ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"

_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


class VolcanoGroupSpec(Wire, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, Quantity] = {}
    queue: str = ""
    priority_class_name: str = ""

    @property
    def min_requests(self) -> dict[str, Quantity]:
        """Volcano's controllers also list the same amounts under a ResourceQuota's names."""
        repeats = ("requests.", "limits.", "count/")
        return {r: q for r, q in self.min_resources.items() if not r.startswith(repeats)}


class _Guarantee(Wire, frozen=True):
    resource: dict[str, Quantity] = {}


class QueueSpec(Wire, frozen=True):
    parent: str = ""
    weight: Annotated[int, Meta(ge=0, le=65535)] = 1
    deserved: dict[str, Quantity] = {}
    guarantee: _Guarantee = _Guarantee()
    capability: dict[str, Quantity] = {}
    reclaimable: bool = True
    priority: int = 0
    dequeue_strategy: Any = None
    """Volcano's scheduler does not read it either."""


def mark(pod: Pod, key: str) -> str:
    """Volcano reads some of its annotations from labels too."""
    return pod.annotations.get(key) or pod.labels.get(key, "")


def preemptable(pod: Pod) -> bool | None:
    """None if the pod does not say. As in Volcano, a value that is no boolean means no."""
    text = mark(pod, PREEMPTABLE)
    return _BOOLEANS.get(text.strip().lower(), False) if text else None
