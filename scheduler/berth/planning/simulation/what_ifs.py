"""Changes to a snapshot's nodes: draining, removing and copying."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from berth.config.strict import unknown
from berth.model.devices import ResourceSlice
from berth.model.kinds import CSI_NODES, NODES, PODS, RESOURCE_SLICES
from berth.model.meta import InputError
from berth.model.node import HOSTNAME_LABEL, NodeObject, NodeSpec
from berth.model.pod_object import PodObject, PodStatus
from berth.model.pod_parsing import parse_pod
from berth.model.selector_text import parse_selector_text
from berth.model.taints import Taint
from berth.planning.manifests.admission import Admission
from berth.planning.manifests.claims import add_ephemeral_claims, bind_new_claims
from berth.planning.manifests.daemons import DaemonController, pinned_to, target_node
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.pods import active, check_room
from berth.planning.manifests.reading import blaming
from berth.planning.manifests.resource_claims import settle_resource_claims
from berth.planning.manifests.schema import DAEMON_SETS
from berth.planning.snapshot import Snapshot

MAX_COPIES = 10_000

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)
"""Prefixes of the taints that tell of one node's state, and that a new node would not have."""


def select_nodes(snapshot: Snapshot, choices: Sequence[str], option: str) -> set[str]:
    """Each choice is node names joined by commas, or else a label selector."""
    labels = {node.metadata.name: node.metadata.labels for node in snapshot.of(NODES)}
    chosen: set[str] = set()
    for choice in choices:
        found = {name.strip() for name in choice.split(",")}
        if strangers := found - labels.keys():
            selector = parse_selector_text(choice)
            found = {
                name for name in labels if selector.requirements and selector.matches(labels[name])
            }
        if not found and "=" in choice:
            raise InputError(f"{option}: no node has the labels {choice}.")
        if not found:
            raise InputError(f"{option}: {unknown('node', min(strangers), labels)}")
        chosen |= found
    return chosen


def vacate(snapshot: Snapshot, drained: Collection[str], removed: Collection[str]) -> Snapshot:
    """Make the nodes' pods pending again, under the same names. Their own pods stay or go."""
    draft, unowned, displaced = Draft(snapshot), 0, set()
    for devices in snapshot.of(RESOURCE_SLICES):
        if devices.spec.node_name in removed:
            draft.remove(RESOURCE_SLICES, devices)
    for node in snapshot.of(NODES):
        if node.metadata.name in removed:
            draft.remove(NODES, node)
        elif node.metadata.name in drained:
            taints = tuple(dict.fromkeys((*node.spec.taints, _CORDON)))
            draft.put(NODES, replace(node, spec=NodeSpec(unschedulable=True, taints=taints)))
    for pod in snapshot.of(PODS):
        name = target_node(pod)
        if name not in removed and name not in drained:
            continue
        if parse_pod(pod).belongs_to_node:
            if name in removed:
                draft.remove(PODS, pod)
        elif pod.spec.node_name and active([pod]):
            status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
            draft.put(PODS, replace(pod, spec=replace(pod.spec, node_name=""), status=status))
            displaced.add(pod.metadata.uid)
            add_ephemeral_claims(draft, pod)
            unowned += pod.metadata.controller is None
        elif pod.spec.node_name and pod.metadata.deletion_timestamp:
            draft.remove(PODS, pod)
    bind_new_claims(draft)
    settle_resource_claims(draft, displaced)
    if unowned:
        draft.notes.append(
            f"Displaced pods with no controller: {unowned}. They are placed again here, "
            "but nothing would recreate them."
        )
    return draft.snapshot()


class NodeCopier:
    """Adds nodes like one in `original`, which the what-ifs may since have taken away."""

    def __init__(self, original: Snapshot, name: str) -> None:
        self.name = name
        self._model = next(node for node in original.of(NODES) if node.metadata.name == name)
        known = {(d.metadata.namespace, d.metadata.name) for d in original.of(DAEMON_SETS)}
        self._residents = [
            pod
            for pod in active(original.of(PODS))
            if pod.spec.node_name == name
            and (parsed := parse_pod(pod)).belongs_to_node
            and (parsed.namespace, parsed.owner and parsed.owner.name) not in known
        ]
        """Its static pods, and the pods of DaemonSets that the snapshot lacks."""
        self._slices = [s for s in original.of(RESOURCE_SLICES) if s.spec.node_name == name]

    def add(self, snapshot: Snapshot, copies: int) -> Snapshot:
        draft = Draft(snapshot)
        with blaming(f"Adding {copies:,} copies of node {self.name}"):
            check_room(len(draft.of(PODS)) + copies * len(self._residents), "")
        nodes = [self._add_node(draft) for _ in range(copies)]
        controller = DaemonController(draft, Admission(draft), nodes)
        for daemons in draft.of(DAEMON_SETS):
            with blaming(f"DaemonSet {daemons.metadata.namespace}/{daemons.metadata.name}"):
                controller.fill(daemons, ())
        bind_new_claims(draft)
        settle_resource_claims(draft)
        return draft.snapshot()

    def _add_node(self, draft: Draft) -> NodeObject:
        model = self._model
        name = draft.unused_name(NODES, f"{self.name}-copy-")
        labels = {
            key: name if key == HOSTNAME_LABEL else value
            for key, value in model.metadata.labels.items()
        }
        taints = tuple(t for t in model.spec.taints if not t.key.startswith(_PASSING_TAINTS))
        node = NodeObject(
            draft.new_metadata(name, labels=labels, annotations=model.metadata.annotations),
            NodeSpec(taints=taints),
            replace(model.status, images=()),
        )
        draft.put(NODES, node)
        if volume_limits := draft.get(CSI_NODES, self.name):
            draft.put(CSI_NODES, replace(volume_limits, metadata=draft.new_metadata(name)))
        for devices in self._slices:
            draft.put(RESOURCE_SLICES, _copied_to(name, devices, draft))
        for pod in self._residents:
            old = pod.metadata
            meta = draft.new_metadata(
                f"{old.name}-{name}", old.namespace, old.labels, old.annotations, old.controller
            )
            draft.put(PODS, PodObject(meta, replace(pinned_to(name, pod.spec), node_name=name)))
        return node


def _copied_to(node_name: str, model: ResourceSlice, draft: Draft) -> ResourceSlice:
    """A taint tells of one device's state, and a new device would not have it."""
    spec = model.spec
    pool = replace(
        spec.pool, name=f"{node_name}/{spec.pool.name}".removesuffix(f"/{spec.node_name}")
    )
    devices = tuple(replace(each, taints=()) if each.taints else each for each in spec.devices)
    return ResourceSlice(
        draft.new_metadata(f"{node_name}-{model.metadata.name}"),
        replace(spec, node_name=node_name, pool=pool, devices=devices),
    )
