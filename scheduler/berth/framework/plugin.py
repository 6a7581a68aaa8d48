"""The extension points. A plugin takes part in each one whose method it defines."""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import msgspec

from berth.cache.arrays import Ints
from berth.cache.nodes import Nodes
from berth.framework.cluster_api import ClusterApi, Reader
from berth.framework.explaining import Obstacle, Violation
from berth.framework.groups import Membership
from berth.framework.queues import QueueMembership
from berth.framework.verdicts import (
    Candidate,
    Change,
    NoRemedy,
    Preemption,
    Refusal,
    Rejection,
    Wait,
)
from berth.model.groups import GroupSpec
from berth.model.kinds import NODES, PODS
from berth.model.meta import Kind
from berth.model.pod import ExtraRequests, Pod
from berth.model.quantity import Amounts

if TYPE_CHECKING:
    from berth.framework.context import Context
    from berth.framework.diagnosis import Diagnosis

MAX_SCORE = 100

HOOKS = {
    "queueSort": "sort_key",
    "preEnqueue": "pre_enqueue",
    "preFilter": "pre_filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "pre_score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}
"""Each extension point, as the config file names it, with its method."""

OWN_HOOKS = {
    "needs": "resource_needs",
    "requests": "extra_requests",
    "cleanUp": "clean_up",
    "victimRule": "victim_rule",
    "group": "group_membership",
    "rebalance": "rule_violations",
    "queuePolicy": "queue_membership",
    "backfill": "latest_end",
    "review": "review_candidates",
    "poll": "poll",
}
"""The points that kube-scheduler lacks. They come with their plugin, and no file names them."""

ALL_HOOKS = HOOKS | OWN_HOOKS

PAUSING_POINTS = ("filter", "score", "review")
"""An async method at one of these pauses the pod's attempt, and runs in no trial."""

Wakes = bool | Callable[[Pod], bool]
"""Which of the pods that a plugin rejected to try again: all, none, or those that pass a test."""


class Arguments(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    """A plugin's `pluginConfig` arguments. Raise ValueError in `__post_init__` to refuse them."""


class VictimRule:
    """A limit on one pod's victims that no priority overrides."""

    reason = "node(s) had victims that a plugin protects"

    def protected(self, pods: Sequence[Pod]) -> Collection[str]:
        """The UIDs of those on one node that must stay, were `pods` evicted from last to first."""
        raise NotImplementedError

    def narrow(self, evictable: Ints, nodes: Nodes, resource: str, below_priority: int) -> Ints:
        """Lower a bound on what evictions could free on each node, to spare the search some."""
        return evictable


class Plugin:
    """Each profile has its own instance. Every hook runs on one thread and must not block."""

    name: ClassVar[str]
    """The name in the config file. It defaults to the class name."""

    class Args(Arguments, frozen=True):
        pass

    watches: ClassVar[tuple[Kind[Any], ...]] = ()
    """Kinds beyond pods, nodes and namespaces that the plugin needs in the cache."""

    idle_points: ClassVar[tuple[str, ...]] = ()
    """Points at which kube-scheduler's plugin of this name works and this one has no need to."""

    reports_every_reason: ClassVar[bool] = False
    """Whether a node counts under each of the filter's reasons, or only under the first."""

    rechecks: ClassVar[Literal["always", "on change", "never"] | bool | None] = None
    """When preFilter and filter run again before binding. docs/plugins.md has the default."""

    rebalance_reason: ClassVar[str] = ""
    """What `berth rebalance` calls the plugin's violations. It defaults to the plugin's name."""

    concurrent_calls: ClassVar[int] = 100
    """How many pods its async filter, score and review may be asked about at once."""

    poll_seconds: float = 15
    """The pause between two calls of `poll`."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __init__(self, args: Any, context: "Context") -> None:
        self.args = args
        self.context = context

    @classmethod
    def implements(cls, point: str) -> bool:
        name = ALL_HOOKS[point]
        return overrides(cls, name) if point in HOOKS else has_hook(cls, name)

    @classmethod
    def pauses_at(cls, point: str) -> bool:
        hook = getattr(cls, ALL_HOOKS[point])
        return point in PAUSING_POINTS and cls.implements(point) and is_async(hook)

    def applies_to(self, pod: Pod) -> bool:
        """Whether to pause the pod's attempt for this plugin's async filter, score and review."""
        return True

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[float, ...]:
        """Pods with lower keys are tried first."""
        raise NotImplementedError

    def pre_enqueue(self, pod: Pod) -> Refusal | None:
        """Refuse to keep the pod gated: it gets no attempt, event or condition."""
        raise NotImplementedError

    def pre_filter(self, pod: Pod) -> Refusal | frozenset[str] | None:
        """Refuse the pod outright, or name the only nodes worth filtering."""
        raise NotImplementedError

    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Rejection]:
        """Rule out some of `nodes`. Trials call this many times a pod, so keep it pure.

        An async filter is asked only about real attempts, and may take a third parameter, `api`.
        """
        raise NotImplementedError

    def post_filter(self, pod: Pod, diagnosis: "Diagnosis") -> Preemption | NoRemedy | None:
        """Propose a way to make room for a pod that fits nowhere. The first proposal wins."""
        raise NotImplementedError

    async def review_candidates(
        self, pod: Pod, candidates: Sequence[Candidate], api: ClusterApi
    ) -> Iterable[Candidate]:
        """Of the ways in which a pod could preempt, those that may be chosen, perhaps changed."""
        raise NotImplementedError

    async def cancel_booking(self, pod: Pod, api: ClusterApi) -> None:
        """Undo what an async filter did in accepting a pod that has not been placed after all."""

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        """Prepare for `score`, given the nodes that passed every filter."""
        raise NotImplementedError

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        """One score for each of `nodes`, or one for them all. Higher is better."""
        raise NotImplementedError

    def normalize(self, scores: Ints) -> Ints | int:
        """Bring an array from `score` into the range 0 to 100."""
        return scores

    def reserve(self, pod: Pod, node_name: str) -> Refusal | None:
        """Claim what the pod needs on its node. A gang's trials call it too, and undo it."""
        raise NotImplementedError

    def unreserve(self, pod: Pod, node_name: str) -> None:
        """Undo `reserve`. It is also called when `reserve` failed or never ran."""

    def permit(self, pod: Pod, node_name: str) -> Refusal | Wait | None:
        """Let the binding go ahead, refuse it, or wait for `context.allow`."""
        raise NotImplementedError

    async def pre_bind(self, pod: Pod, node_name: str, api: ClusterApi) -> None:
        """Do the I/O that must precede binding. Other pods go on meanwhile. Raise to give up."""
        raise NotImplementedError

    async def bind(self, pod: Pod, node_name: str, api: ClusterApi) -> bool:
        """Bind the pod, or return False to leave it to the next bind plugin."""
        raise NotImplementedError

    async def post_bind(self, pod: Pod, node_name: str, api: ClusterApi) -> None:
        """Learn that the pod is bound."""
        raise NotImplementedError

    async def clean_up(self, pod: Pod, reason: str, api: ClusterApi) -> None:
        """Give back what preBind took, now or under an earlier leader, for a pod that must wait.

        `reason` is that of the pod's condition. The pod may be tried again meanwhile.
        """
        raise NotImplementedError

    async def poll(self, api: Reader) -> None:
        """Read a source that cannot be watched. Every replica calls it, again and again."""
        raise NotImplementedError

    def extra_requests(self, pod: Pod) -> ExtraRequests | None:
        """Add to what a pod requests. It is asked of every scheduler's pods, as they change."""
        raise NotImplementedError

    def resource_needs(self, pod: Pod) -> Amounts:
        """For a filter that only compares amounts, what must be available on a node.

        Preemption and gangs then apply the filter by arithmetic, without running it.
        """
        raise NotImplementedError

    def victim_rule(self, pod: Pod) -> VictimRule | None:
        """Limit what any search may evict for this pod."""
        raise NotImplementedError

    def evictable_amounts(self, pod: Pod, nodes: Nodes, resource: str) -> Ints | int:
        """At most what `post_filter` may evict on each node, whatever its priority."""
        return 0

    def group_membership(self, pod: Pod) -> Membership | None:
        """Name the pod's gang. It may read only the pod, which can be any scheduler's."""
        raise NotImplementedError

    def group_spec(self, namespace: str, name: str, settings: Collection[Any]) -> GroupSpec:
        """What a gang asks for, given its members' distinct settings. ValueError makes it wait."""
        raise NotImplementedError

    def queue_membership(self, pod: Pod) -> QueueMembership | None:
        """Name the queue that a pod waits in, or that a placed pod counts under."""
        raise NotImplementedError

    def queue_rank(self, name: str) -> tuple[float, ...]:
        """Of the queues under one parent, the one with the lowest rank has the next turn."""
        return ()

    def queue_use_changed(self, path: tuple[str, ...]) -> None:
        """Learn that a pod of this queue has taken or freed room. Trials do not call it."""

    def reserving_queues(self, names: Collection[str]) -> Collection[str]:
        """Of the queues that have a starving job, those whose oldest may have room reserved."""
        return names

    def latest_end(self, pod: Pod) -> float | None:
        """The time by which something enforces that a pod has ended, were it placed now."""
        raise NotImplementedError

    def yields_room(self, pod: Pod) -> bool:
        """Whether the pod may use reserved room, and be evicted once that is needed."""
        return False

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterable[Obstacle]:
        """Break a rejection down. The nodes that no obstacle covers keep its reason."""
        return ()

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        """Whether the verdict stands when these kinds cannot be read, or the part that lapses."""
        return not any(kind in kinds for kind in self.watches)

    def rule_violations(self, pod: Pod, nodes: Nodes) -> Iterable[Violation]:
        """How far the running replicas of `pod` on each node break the plugin's rules."""
        return ()

    def rule_costs(self, pod: Pod, nodes: Nodes) -> Iterable[Violation]:
        """The same for a pod that has been taken off `pod.node_name`, were it on each node."""
        return self.rule_violations(pod, nodes)

    def copy_for_forecast(self, original: Self) -> None:
        """A forecast runs new instances. Take from the live one what no object says."""

    def register_handlers(self, registry: Any) -> None:
        """Add Kopf handlers to this `kopf.OperatorRegistry`. Only `berth run` calls it.

        They run on another thread, so they change the plugin's state through `context.post`.
        """

    def wakes(self, change: Change) -> Wakes:
        """Which pods that this plugin rejected might pass after `change`.

        A needless yes costs an attempt; a wrong no leaves a pod waiting for minutes.
        """
        if change.kind is PODS:
            return bool(change.vacated_node) or self.context._refiled(change)
        return change.kind is NODES or change.kind in self.watches

    def likeness(self, pod: Pod) -> Hashable:
        """All that this plugin's verdicts read from the pod.

        Waiting pods that are alike are retried one after another, until the first fails.
        """
        return pod.uid


def is_async(hook: object) -> bool:
    return inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook)


def overrides(kind: type[Plugin], name: str) -> bool:
    return getattr(kind, name) is not getattr(Plugin, name)


def has_hook(kind: type[Plugin], name: str) -> bool:
    """A plugin that is older than a hook may have a member of its own by that name."""
    if not overrides(kind, name):
        return False
    hook, member = getattr(Plugin, name), getattr(kind, name)
    _, *wanted = inspect.signature(hook).parameters
    lacks_self = isinstance(inspect.getattr_static(kind, name), staticmethod | classmethod)
    try:
        given = inspect.signature(member if lacks_self else partial(member, None))
        if list(given.parameters)[:2] == wanted[:2]:
            return True
        given.bind(*wanted)
    except (TypeError, ValueError):
        return False
    return is_async(member) == is_async(hook)


def hook_of(plugin: Plugin, name: str) -> Callable[..., Any]:
    """The plugin's, or else the default. It is for the hooks that are called on every plugin."""
    if has_hook(type(plugin), name):
        return cast(Callable[..., Any], getattr(plugin, name))
    return partial(getattr(Plugin, name), plugin)
