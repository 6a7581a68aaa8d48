"""Checks that no configuration can turn off."""

from collections.abc import Hashable, Iterator

from berth.cache.index import Index
from berth.cache.nodes import Nodes
from berth.framework.context import profile_of
from berth.framework.plugin import Plugin, Wakes
from berth.framework.verdicts import Change, Refusal, Rejection
from berth.model.kinds import PODS, RESOURCE_CLAIMS
from berth.model.pod import Pod


class Guard(Plugin):
    """Never guess: neither about a pod's needs nor about the room left on a node."""

    rechecks = "on change"
    unreadable = Index(lambda pod: ["pods"] if pod.unreadable else None)

    def pre_filter(self, pod: Pod) -> Refusal | None:
        if pod.unsupported:
            return Refusal(f"Berth does not support {pod.unsupported}; use another scheduler")
        profile = profile_of(self.context)
        if pod.resource_claims and not any(RESOURCE_CLAIMS in k for k in profile.watches.values()):
            return Refusal("the pod has resourceClaims, and DynamicResources is not enabled")
        return None if profile.cluster.nodes else Refusal("there are no nodes")

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if self.unreadable.total("pods"):
            closed = self.unreadable.count("pods", nodes) > 0
            yield Rejection("node(s) had a pod that Berth cannot read", closed)

    def wakes(self, change: Change) -> Wakes:
        was_unreadable = change.kind is PODS and change.old is not None and change.old.unreadable
        if change.adds_node or was_unreadable:
            return lambda pod: not pod.unsupported
        return False

    def likeness(self, pod: Pod) -> Hashable:
        return pod.unsupported, bool(pod.resource_claims)
