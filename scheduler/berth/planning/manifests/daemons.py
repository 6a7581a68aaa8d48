"""The DaemonSet controller's choice of nodes, and the pods that it makes for them."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.model.kinds import PODS
from berth.model.node import NodeObject, parse_node
from berth.model.pod_object import PodObject, PodSpec
from berth.model.pod_parsing import parse_pod
from berth.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from berth.model.taints import Toleration
from berth.planning.manifests.admission import DEFAULT_TOLERATIONS, Admission
from berth.planning.manifests.draft import Draft, owned_by
from berth.planning.manifests.pods import add_pod, check_room
from berth.planning.manifests.reading import within
from berth.planning.manifests.schema import DAEMON_SETS, Workload, WrittenSpec

S = TypeVar("S", bound=PodSpec)

_CONDITIONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


class DaemonController:
    def __init__(self, draft: Draft, admission: Admission, nodes: Iterable[NodeObject]) -> None:
        self._draft = draft
        self._admission = admission
        self._cluster = ClusterCache()
        for node in nodes:
            self._cluster.set_node(parse_node(node))

    def fill(self, daemons: Workload, existing: Iterable[PodObject]) -> None:
        """Add a pod for each chosen node that has none."""
        draft, meta = self._draft, daemons.metadata
        spec = _with_controller_tolerations(daemons.spec.template.spec)
        served = {target_node(pod) for pod in existing}
        nodes = [name for name in self._chosen(spec) if name not in served]
        if not nodes:
            return
        check_room(len(draft.of(PODS)) + len(nodes), "")
        with within("spec.template.spec"):
            spec = self._admission.admit(spec, meta.namespace)
        for node in nodes:
            name = f"{meta.name}-{node}"
            if draft.get(PODS, name, meta.namespace):
                name = draft.unused_name(PODS, f"{name}-", meta.namespace)
            add_pod(draft, daemons, owned_by(DAEMON_SETS, meta), name, pinned_to(node, spec), {})

    def _chosen(self, spec: WrittenSpec) -> list[str]:
        nodes = self._cluster.nodes
        pod = parse_pod(PodObject(spec=spec))
        chosen = nodes.where(
            nodes.matching(pod.required_nodes) & (nodes.untolerated(pod.tolerations) == 0)
        )
        return [node.name for node in chosen if spec.node_name in ("", node.name)]


def pinned_to(node: str, spec: S) -> S:
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),))
    rules = replace(spec.affinity.node_affinity, required=NodeSelector((term,)))
    return replace(spec, node_name="", affinity=replace(spec.affinity, node_affinity=rules))


def target_node(pod: PodObject) -> str:
    """The node that a pod is on or, as a DaemonSet's pod is, pinned to."""
    required = pod.spec.affinity.node_affinity.required
    pins = (
        requirement.values[0]
        for term in (required.terms if required else ())
        for requirement in term.match_fields
        if requirement.operator == "In" and len(requirement.values) == 1
    )
    return pod.spec.node_name or next(pins, "")


def _with_controller_tolerations(spec: WrittenSpec) -> WrittenSpec:
    conditions = _CONDITIONS + (("network-unavailable",) if spec.host_network else ())
    added = DEFAULT_TOLERATIONS + tuple(
        Toleration(f"node.kubernetes.io/{each}", "Exists", effect="NoSchedule")
        for each in conditions
    )
    return replace(spec, tolerations=tuple(dict.fromkeys(spec.tolerations + added)))
