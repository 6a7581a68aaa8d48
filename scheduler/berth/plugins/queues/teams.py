"""Which queue each pod belongs to, kept in step with the cluster and with trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from berth import NODES, PODS, Change, Context, Pod
from berth.model import volcano
from berth.model.gpus import models_of
from berth.model.kinds import ELASTIC_QUOTAS, NAMESPACES, QUEUES, VOLCANO_GROUPS
from berth.model.quotas import ElasticQuota, Quota
from berth.model.volcano import DEFAULT_QUEUE
from berth.plugins.queues.gpu_models import GpuModels
from berth.plugins.queues.settings import QueueSettings, read_queue, read_quotas
from berth.plugins.queues.tree import Queue, QueueTree, Tally, add_to
from berth.plugins.quotas.teams import Stage, Teams, stage_of

WATCHES = (QUEUES, ELASTIC_QUOTAS, VOLCANO_GROUPS, NAMESPACES)

_counted_fields = attrgetter(
    "node_name", "requests", "annotations", "priority", "terminating", "stuck"
)


class QueueRequest(NamedTuple):
    """All that a pod says about its queue."""

    namespace: str
    group: str = ""
    queue: str = ""
    scheduler_name: str = ""


@dataclass(slots=True)
class _Counted:
    """The placed pods that ask for one queue alike, and move from queue to queue together."""

    queue: Queue | None
    tally: Tally = field(default_factory=dict)
    last_named: str = ""
    """The queue of their PodGroup, if that has been deleted. They still count there."""


def quota_queue(namespace: str) -> str:
    """The name of the leaf that a namespace's ElasticQuota is. No Queue can have it."""
    return f"{namespace}/quota"


class QueueTeams(Teams):
    """It counts no pod until there is a Queue or an ElasticQuota."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.settings: dict[str, QueueSettings] = {}
        """By name, of the queues that have an object."""
        self.models = GpuModels()
        self.protecting: set[str] = set()
        """The queues whose quota has stood in the way of a search for victims."""
        self.regroupings = 0
        """How many times pods have moved from one queue to another."""
        self._tree: QueueTree | None = None
        self._queue_objects = 0
        self._is_counting = False
        self._counted: dict[str, dict[QueueRequest, _Counted]] = defaultdict(dict)
        self._quota_objects: dict[str, dict[str, ElasticQuota]] = defaultdict(dict)
        self._namespace_queues: dict[str, str] = {}
        context.subscribe(NODES, self._node_changed)
        context.subscribe(NAMESPACES, self._namespace_changed)
        context.subscribe(VOLCANO_GROUPS, self._group_changed)
        context.subscribe(QUEUES, self._queue_changed)
        context.subscribe(ELASTIC_QUOTAS, self._quota_changed)

    @property
    def tree(self) -> QueueTree:
        """A change to any queue has it built again, when it is next read."""
        if self._tree is None:
            self._tree = QueueTree(self.settings, self.models.present)
            self.regroupings += 1
            for by_request in self._counted.values():
                for request, counted in by_request.items():
                    counted.queue = None
                    self._move(request, counted)
        return self._tree

    @property
    def quotas(self) -> dict[str, Quota]:
        return self.tree.quotas if self._queue_objects else {}

    def request_of(self, pod: Pod) -> QueueRequest:
        group = pod.annotations.get(volcano.GROUP_NAME, "")
        named = pod.annotations.get(volcano.QUEUE_NAME, "")
        return QueueRequest(pod.namespace, group, named, pod.scheduler_name)

    def may_name_queue(self, pod: Pod) -> bool:
        """A quick test, for the usual cluster that has no queues."""
        annotations = pod.annotations
        return bool(self.settings or self._namespace_queues) or (
            volcano.GROUP_NAME in annotations or volcano.QUEUE_NAME in annotations
        )

    def has_elastic_quota(self, namespace: str) -> bool:
        return namespace in self._quota_objects

    def name_for(self, request: QueueRequest) -> str:
        """The queue that it asks for, which may not exist."""
        group = request.group and self.context.get(VOLCANO_GROUPS, request.group, request.namespace)
        known = None if group else self._counted.get(request.namespace, {}).get(request)
        for name in (known.last_named if known else _queue_named_by(group), request.queue.strip()):
            if name and name != DEFAULT_QUEUE:
                return name
        return self._usual_name(request.namespace)

    def objection(self, name: str, namespace: str) -> str:
        """Why pods of the namespace cannot be in that queue. Empty if they can."""
        queue = self.tree.queues.get(name)
        if queue is None or (queue.settings.is_quota and name != self._usual_name(namespace)):
            return f"Queue {name[:80]} does not exist"
        if queue.problem:
            return queue.problem
        if queue.children:
            return f"Queue {name} has queues under it, and only a leaf takes jobs"
        for each in queue.chain:
            if (allowed := each.settings.namespaces) and not allowed.match(namespace):
                return f"Queue {each.name} does not admit the namespace {namespace}"
        return ""

    def queue_for(self, request: QueueRequest) -> Queue | None:
        """Pods cannot escape the count, nor charge another team, by naming the wrong queue."""
        queues, namespace = self.tree.queues, request.namespace
        is_ours = self.context.is_ours(Pod(scheduler_name=request.scheduler_name))
        if not (is_ours or request.group or request.queue):
            return queues.get(quota_queue(namespace))
        queue = queues.get(name := self.name_for(request))
        if queue is None or (not queue.problem and self.objection(name, namespace)):
            return queues.get(self._usual_name(namespace)) or queues[DEFAULT_QUEUE]
        return queue

    def queue_of(self, pod: Pod) -> Queue | None:
        """None for another scheduler's pod that names none, and while there are no queues."""
        if not self.settings:
            return None
        request, _ = self.request_of(pod), self.tree
        known = self._counted.get(pod.namespace, {}).get(request)
        return known.queue if known else self.queue_for(request)

    def regroups(self, change: Change) -> bool:
        """Whether a change may alter what a queue allows, or what it is counted to use."""
        old, new = change.old, change.new
        if change.kind is QUEUES:
            return not (old and new) or read_queue(old) != read_queue(new)
        if change.kind is NODES:
            return bool(self.settings and old and new) and models_of(old) != models_of(new)
        if change.kind is VOLCANO_GROUPS and _queue_named_by(old) != _queue_named_by(new):
            meta = (new or old).metadata
            return any(each.group == meta.name for each in self._counted.get(meta.namespace, ()))
        if change.kind is ELASTIC_QUOTAS:
            return not (old and new) or old.metadata.annotations != new.metadata.annotations
        return change.kind is NAMESPACES and _queue_of_namespace(old) != _queue_of_namespace(new)

    def of(self, pod: Pod) -> Sequence[str]:
        queue = self.queue_of(pod) if self._queue_objects else None
        return queue.teams if queue else ()

    def total(self, stage: Stage, team: str) -> Counter[str]:
        queue = self.tree.queues.get(team)
        return Counter(queue.counts[stage] if queue else ())

    def used(self, team: str) -> Counter[str]:
        queue = self.tree.queues.get(team)
        return Counter(queue.used if queue else ())

    def held_against(self, team: str, pod: Pod) -> Counter[str]:
        """It includes the idle guarantees of the queue's other branches."""
        held: Counter[str] = Counter()
        reasons = ("nomination",) if pod.nominated_node else ("nomination", "gang", "pod")
        for other, reason, _ in () if pod.node_name else self.context.holds():
            counts = reason in reasons and other.priority >= pod.priority and other.uid != pod.uid
            if counts and team in self.of(other):
                held.update(self.counted(other).demand)
        if self.tree.guaranteed and (own := self.queue_of(pod)):
            held.update({r: own.idle_beside(self.tree.queues[team], r) for r in pod.demand})
        return held

    def has_pods_below(self, team: str, priority: int) -> bool:
        queue = self.tree.queues.get(team)
        return queue is not None and any(each < priority for each in queue.counts["priority"])

    def counted(self, pod: Pod, node_name: str = "") -> Pod:
        return self.models.on_node(pod, node_name or pod.node_name)

    def variants(self, pod: Pod) -> Sequence[Pod]:
        return self.models.variants(pod)

    def note_protection(self, team: str) -> None:
        self.protecting.add(team)

    def _usual_name(self, namespace: str) -> str:
        own = quota_queue(namespace) if namespace in self._quota_objects else DEFAULT_QUEUE
        return self._namespace_queues.get(namespace, own)

    def _move(self, request: QueueRequest, counted: _Counted) -> None:
        if (queue := self.queue_for(request)) is not counted.queue:
            self.regroupings += 1
            for each, sign in ((counted.queue, -1), (queue, 1)):
                if each is not None:
                    self.tree.count(each, counted.tally, sign)
            counted.queue = queue

    def _regroup(self, namespace: str) -> None:
        for request, counted in self._counted.get(namespace, {}).items() if self._tree else ():
            self._move(request, counted)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and _counted_fields(old) == _counted_fields(new)):
            for pod, sign in ((new, 1), (old, -1)):
                if pod is not None:
                    self._count(pod, sign)

    def _count(self, pod: Pod, sign: int) -> None:
        request, stage, tree = self.request_of(pod), stage_of(pod), self._tree
        tally: Tally = {(stage, r): amount for r, amount in self.counted(pod).demand.items()}
        if stage == "staying":
            tally["priority", pod.priority] = 1
        by_request = self._counted[pod.namespace]
        if (counted := by_request.get(request)) is None:
            counted = by_request[request] = _Counted(self.queue_for(request) if tree else None)
        for key, amount in tally.items():
            add_to(counted.tally, key, sign * amount)
        if tree and counted.queue:
            tree.count(counted.queue, tally, sign)
        if not counted.tally:
            del by_request[request]
        if not by_request:
            del self._counted[pod.namespace]

    def _node_changed(self, old: Any, new: Any) -> None:
        name = (new or old).name
        if not self.models.would_change(name, new):
            return
        pods = self.context.pods_on(name) if self._is_counting else []
        for pod in pods:
            self._count(pod, -1)
        if self.models.set(name, new):
            self._tree = None
        for pod in pods:
            self._count(pod, 1)

    def _namespace_changed(self, old: Any, new: Any) -> None:
        if (queue := _queue_of_namespace(new)) != _queue_of_namespace(old):
            name = (new or old).metadata.name
            self._namespace_queues.pop(name, None)
            if queue:
                self._namespace_queues[name] = queue
            self._regroup(name)

    def _group_changed(self, old: Any, new: Any) -> None:
        if _queue_named_by(old) != _queue_named_by(new):
            meta = (new or old).metadata
            for request, counted in self._counted.get(meta.namespace, {}).items():
                if request.group == meta.name:
                    counted.last_named = "" if new else _queue_named_by(old)
            self._regroup(meta.namespace)

    def _queue_changed(self, old: Any, new: Any) -> None:
        self._queue_objects += (new is not None) - (old is not None)
        self._set((new or old).metadata.name, new and read_queue(new))

    def _quota_changed(self, old: Any, new: Any) -> None:
        meta = (new or old).metadata
        objects = self._quota_objects[meta.namespace]
        objects.pop(meta.name, None)
        if new is not None:
            objects[meta.name] = new
        if not objects:
            del self._quota_objects[meta.namespace]
        self._set(
            quota_queue(meta.namespace), read_quotas([*objects.values()]) if objects else None
        )

    def _set(self, name: str, settings: QueueSettings | None) -> None:
        if self.settings.get(name) == settings:
            return
        self.settings.pop(name, None)
        if settings is not None:
            self.settings[name] = settings
        self.protecting.discard(name)
        self._tree = None
        if not self._is_counting:
            self._is_counting = True
            self.context.subscribe(PODS, self._pod_changed)


def _queue_named_by(group: Any) -> str:
    name = group.spec.get("queue") if group else None
    return name.strip() if isinstance(name, str) else ""


def _queue_of_namespace(namespace: Any) -> str:
    annotations = namespace.metadata.annotations if namespace else {}
    return str(annotations.get(volcano.QUEUE_NAME, "")).strip()
