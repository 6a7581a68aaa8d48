"""A pod, reduced to what placement depends on."""

from collections.abc import Hashable
from typing import NamedTuple

import msgspec

from berth.model.meta import Labels, OwnerReference
from berth.model.pod_object import Condition, Container
from berth.model.quantity import Amounts, to_amount
from berth.model.selectors import NodeAffinityRules, NodeSelector
from berth.model.taints import Toleration
from berth.model.topology import NO_RULES, AffinityRules, SpreadConstraint
from berth.model.volumes import Volume

ANY_ADDRESS = "0.0.0.0"
_MIRROR = "kubernetes.io/config.mirror"
SYSTEM_PRIORITY = 2_000_000_000
"""Pods from here up keep a node or the cluster working."""
HASH_LABEL = "pod-template-hash"

WorkloadKey = tuple[str, str, str]
"""A kind, a namespace and a name."""


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class PodContainer(NamedTuple):
    name: str
    image: str
    requests: Amounts


class PodClaim(NamedTuple):
    entry: str
    """Its name in `spec.resourceClaims`. Empty for a bound pod's extended resources."""
    name: str
    """The ResourceClaim's. It is empty until the controller has made one from the template."""
    template: str = ""


class ExtraRequests(NamedTuple):
    """What a pod asks for by way of other objects, such as the devices of its claims."""

    amounts: tuple[tuple[str, int], ...] = ()
    """Of resources that no container names."""
    unmetered: frozenset[str] = frozenset()
    """Its resources that count for its team, but that a node's free amount says nothing about."""
    keys: tuple[Hashable, ...] = ()
    """`context.recount` with one of these has the plugin asked again."""
    basis: Hashable = None
    """A pending pod is tried again when this changes, as it is when the rest does."""


class TimeLimits(NamedTuple):
    active_seconds: int | None = None
    grace_seconds: int = 30


class Pod(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """Replicas share their larger fields, so treat every mapping as read-only."""

    uid: str = ""
    name: str = ""
    namespace: str = ""
    labels: Labels = {}
    annotations: Labels = {}
    owner: OwnerReference | None = None
    """The controller that made the pod."""
    created: float = 0.0
    """Seconds since 1970."""

    scheduler_name: str = ""
    priority: int = 0
    may_preempt: bool = True
    gates: tuple[str, ...] = ()
    requests: Amounts = {}
    """Millicores of cpu and whole units of the rest. Zero requests are left out."""
    scoring_requests: Amounts = {}
    footprint: tuple[tuple[str, int], ...] = (("pods", 1),)
    extra: ExtraRequests | None = None
    """What plugins have added to `requests`."""
    images: tuple[str, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    container_specs: tuple[tuple[Container, ...], tuple[Container, ...]] = ((), ())
    """The containers and the init containers, which few plugins need parsed."""
    volumes: tuple[Volume, ...] = ()
    storage: tuple[Volume, ...] = ()
    """The volumes that bear on placement: claims and inline disks."""
    resource_claims: tuple[PodClaim, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Labels = {}
    node_affinity: NodeAffinityRules = NodeAffinityRules()
    required_nodes: NodeSelector | None = None
    """The node selector and the required node affinity in one."""
    affinity: AffinityRules = NO_RULES
    anti_affinity: AffinityRules = NO_RULES
    spread: tuple[SpreadConstraint, ...] = ()
    required_features: tuple[str, ...] = ()
    """What its node must declare."""
    native_group: str = ""
    """The name of its PodGroup of `scheduling.k8s.io`."""
    time_limits: TimeLimits = TimeLimits()

    node_name: str = ""
    nominated_node: str = ""
    phase: str = "Pending"
    ready: bool = False
    terminating: bool = False
    deletion_due: float | None = None
    """When its grace period ends, in seconds since 1970."""
    stuck: bool = False
    """Whether the engine has given up waiting for it to finish terminating."""
    disruption: str = ""
    """The message of its DisruptionTarget condition, if a scheduler preempted it."""
    started: float | None = None
    """Seconds since 1970."""
    ended: float | None = None
    """Of a finished pod, when its last container did."""
    unscheduled: Condition | None = None
    """The PodScheduled condition, while it is False."""

    unsupported: str = ""
    """A feature that the pod uses and Berth does not implement."""
    unreadable: str = ""
    """Why the pod could not be parsed. Its requests and rules are then unknown."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def containers(self) -> tuple[PodContainer, ...]:
        return tuple(map(_parsed, self.container_specs[0]))

    @property
    def init_containers(self) -> tuple[PodContainer, ...]:
        return tuple(map(_parsed, self.container_specs[1]))

    @property
    def demand(self) -> Amounts:
        """Its requests, and the one pod slot that it takes."""
        return {"pods": 1, **self.requests}

    @property
    def metered_demand(self) -> Amounts:
        """The part of its demand that its node must have free."""
        unmetered = self.extra.unmetered if self.extra else ()
        demand = self.demand
        return {r: n for r, n in demand.items() if r not in unmetered} if unmetered else demand

    def amount(self, resource: str) -> int:
        return 1 if resource == "pods" else self.requests.get(resource, 0)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def leaving(self) -> bool:
        """Whether its room is about to be free."""
        return self.terminating and not self.stuck

    @property
    def belongs_to_node(self) -> bool:
        """Whether it is a DaemonSet's pod or a static one, which stays as long as its node."""
        owner_kind = self.owner.kind if self.owner else ""
        return owner_kind in ("DaemonSet", "Node") or _MIRROR in self.annotations


def _parsed(container: Container) -> PodContainer:
    written = container.resources.requests if container.resources else {}
    requests = {resource: to_amount(resource, quantity) for resource, quantity in written.items()}
    return PodContainer(container.name, container.image, requests)


def unmetered_column(resource: str) -> str:
    """Where nodes sum the extra requests that their free amount says nothing about."""
    return f"{resource} unmetered"


def with_extra(pod: Pod, extra: ExtraRequests | None) -> Pod:
    """The pod with these in place of the extra requests that it has."""
    if extra == pod.extra:
        return pod
    old = dict(pod.extra.amounts) if pod.extra else {}
    requests = {resource: n for resource, n in pod.requests.items() if resource not in old}
    footprint = pod.footprint[: len(pod.footprint) - len(old)]
    if extra:
        requests.update(extra.amounts)
        # A column that no node offers, so that footprints still tell pods of two sizes apart.
        footprint += tuple(
            (unmetered_column(r) if r in extra.unmetered else r, n) for r, n in extra.amounts
        )
    return msgspec.structs.replace(pod, requests=requests, footprint=footprint, extra=extra)


def claim_sources(pod: Pod) -> tuple[str, ...]:
    """Equal for pods whose claims are the same, or are made from the same templates."""
    return tuple(each.template or each.name for each in pod.resource_claims)


def workload_key(pod: Pod) -> WorkloadKey | None:
    """The ReplicaSets of one Deployment are one workload."""
    if pod.owner is None:
        return None
    kind, name = pod.owner.kind, pod.owner.name
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{pod.labels.get(HASH_LABEL)}"):
        kind, name = "Deployment", name.removesuffix(suffix)
    return kind, pod.namespace, name


def node_labels_read(pod: Pod) -> set[str]:
    """The keys that the pod's own node selector, affinity and spread constraints require."""
    terms = (*pod.affinity.required, *pod.anti_affinity.required)
    keys = {each.topology_key for each in terms} | {each.topology_key for each in pod.spread}
    return keys | pod.required_nodes.label_keys if pod.required_nodes else keys


def is_same_request(old: Pod, new: Pod) -> bool:
    """Whether two versions of a pending pod differ only in what schedulers write."""
    written = {"unscheduled": old.unscheduled, "nominated_node": old.nominated_node}
    return old is new or msgspec.structs.replace(new, **written) == old
