from collections.abc import Collection, Hashable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from berth import (
    MAX_SCORE,
    NODES,
    PODS,
    Arguments,
    Change,
    ClusterApi,
    Context,
    ExtraRequests,
    Ints,
    Mask,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Refusal,
    Rejection,
    Wakes,
)
from berth.model.device_claims import FINALIZER, MAX_CONSUMERS, MAX_DEVICES, ResourceClaim
from berth.model.durations import parse_duration
from berth.model.kinds import DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_CLAIMS, RESOURCE_SLICES
from berth.model.meta import Kind
from berth.model.pod import PodClaim
from berth.model.requests import NO_DEVICES, shortage_of
from berth.plugins.devices import counting, extended
from berth.plugins.devices.allocator import AllocationError
from berth.plugins.devices.binding import ClaimWriter
from berth.plugins.devices.claim_tracker import ClaimTracker
from berth.plugins.devices.explaining import Unmet
from berth.plugins.devices.feasibility import ERROR, NO_ROOM, TOO_FEW, TOO_LONG, Feasibility
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.preparation import Preparation
from berth.plugins.devices.tracked_claims import TrackedClaim

_ELSEWHERE = "resourceclaim not available on the node"
_TIMED_OUT = "timed out trying to allocate devices"


class DynamicResources(Plugin):
    """Keep the nodes on which each of the pod's ResourceClaims has devices or can get them."""

    class Args(Arguments, frozen=True):
        filter_timeout: str = "10s"
        """Accepted as kube-scheduler's. Searches are limited by their steps."""

        def __post_init__(self) -> None:
            if parse_duration(self.filter_timeout) < 0:
                raise ValueError("filterTimeout must not be negative")

    idle_points = ("postFilter",)
    watches = (DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_SLICES, RESOURCE_CLAIMS)
    rechecks = "never"

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self._inventory = context.shared(Inventory)
        self._tracker = context.shared(ClaimTracker)
        self._feasibilities = lru_cache(64)(self._new_feasibility)
        self._preparation = Preparation(context)

    def extra_requests(self, pod: Pod) -> ExtraRequests | None:
        if pod.resource_claims or self._inventory.classes.serving:
            return counting.extra_requests(pod, self._tracker, self._inventory)
        return None

    def pre_enqueue(self, pod: Pod) -> Refusal | None:
        if not pod.resource_claims:
            return None
        if refusal := self._absence(pod):
            return refusal
        return None if self._is_prepared(pod) else Refusal("its selectors are being evaluated")

    def pre_filter(self, pod: Pod) -> Refusal | None:
        if self._tracker.in_doubt and self._tracker.expire():
            self.context.wake()
        if not pod.resource_claims:
            return None
        problems = (self._problem(pod, each) for each in self._tracker.named_by(pod))
        return self._absence(pod) or next(map(Refusal, filter(None, problems)), None)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if not self._wants_devices(pod):
            return
        for tracked in self._tracker.named_by(pod):
            if selector := tracked.node_selector:
                yield Rejection(_ELSEWHERE, ~nodes.matching(selector), evidence=tracked.key)
        yield from self._reported_shortages(pod, nodes)
        for where, claims, implied in self._cases(pod, nodes):
            if implied is not None:
                yield Rejection(_ELSEWHERE, where & implied)
                where = where & ~implied
            if claims and where.any():
                yield from self._unserved(pod, nodes, where, claims)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        """Prefer the nodes that serve earlier alternatives of `firstAvailable`."""
        if not (pod.resource_claims and (claims := self._open_claims(pod))):
            return 0
        if not (feasibility := self._feasibility(claims)).has_alternatives:
            return 0
        fallbacks = np.maximum(feasibility.verdicts(nodes), 0)
        worst = int(fallbacks.max())
        return MAX_SCORE * (worst - fallbacks) // worst if worst else 0

    def reserve(self, pod: Pod, node_name: str) -> Refusal | None:
        """The tracker chose the devices when the pod was placed."""
        if not (entries := self._tracker.of(pod)):
            return None
        if any(tracked.is_open for tracked in entries):
            return Refusal(NO_DEVICES, retry_after=0)
        self._tracker.set_started(pod, True)
        return None

    def unreserve(self, pod: Pod, node_name: str) -> None:
        self._tracker.set_started(pod, False)

    async def pre_bind(self, pod: Pod, node_name: str, api: ClusterApi) -> None:
        if self._tracker.of(pod) or self._tracker.served(pod):
            await ClaimWriter(self.context, pod, api).bind(node_name)

    async def clean_up(self, pod: Pod, reason: str, api: ClusterApi) -> None:
        if not self._wants_devices(pod):
            return
        writer = ClaimWriter(self.context, pod, api)
        if tracked := self._implied_tracked(pod):
            await writer.discard(tracked)
        for tracked in self._tracker.named_by(pod):
            is_stranded = reason == "Unschedulable" and self._strands(pod, tracked)
            await writer.release(tracked, is_stranded=is_stranded)

    def wakes(self, change: Change) -> Wakes:
        kind, old, new = change.kind, change.old, change.new
        if kind is PODS:
            return new is None and self._wants_devices(old)
        if kind is NODES:
            return change.adds_node or change.relabels_node or change.alters_node("allocatable")
        if kind is RESOURCE_CLAIMS:
            # A change to a pod's own claims wakes it by way of its extra requests.
            had = old and old.status.allocation
            return new is None or bool(had and had != new.status.allocation)
        return kind in self.watches

    def likeness(self, pod: Pod) -> Hashable:
        served = self._tracker.served(pod)
        if (served and self._implied_tracked(pod)) or self._absence(pod):
            return pod.uid
        entries = self._tracker.named_by(pod)
        claims = (a.claim.spec_key if a.claim and a.is_open else a.key for a in entries)
        return *claims, (served and extended.claim_for(pod, served).spec_key) or None

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        if rejection.reason == NO_DEVICES:
            for where, claims, _ in self._cases(pod, nodes):
                yield from Unmet(self.context, pod, nodes, claims).obstacles(
                    where & rejection.nodes
                )

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        return not pod.resource_claims or super().explain_without(pod, kinds)

    def _wants_devices(self, pod: Pod) -> bool:
        return bool(pod.resource_claims or self._tracker.served(pod))

    def _absence(self, pod: Pod) -> Refusal | None:
        problems = (self._why_absent(pod, each) for each in pod.resource_claims)
        return next(map(Refusal, filter(None, problems)), None)

    def _why_absent(self, pod: Pod, entry: PodClaim) -> str:
        if not entry.name:
            return (
                f'no ResourceClaim has been made from template "{entry.template}": does it exist?'
            )
        claim = self.context.get(RESOURCE_CLAIMS, entry.name, pod.namespace)
        if claim is None:
            return f'could not find ResourceClaim "{pod.namespace}/{entry.name}"'
        if claim.metadata.deletion_timestamp is not None:
            return f'resourceclaim "{entry.name}" is being deleted'
        owner = claim.metadata.controller
        if entry.template and (owner is None or owner.uid != pod.uid):
            return f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
        return ""

    def _problem(self, pod: Pod, tracked: TrackedClaim) -> str:
        if (claim := tracked.claim) is None:
            return ""
        if not tracked.is_open:
            consumers = {each.uid for each in claim.status.reserved_for} | tracked.users.keys()
            is_full = len(consumers - {pod.uid}) >= MAX_CONSUMERS
            return f"resourceclaim in use: {claim.key} has {MAX_CONSUMERS} pods" if is_full else ""
        try:
            requests = self._inventory.selections.wanted(claim.spec_key).requests
        except ValueError as error:
            return f"claim {claim.key}, {error}"
        if (
            count := sum(min(each.least for each in request) for request in requests)
        ) > MAX_DEVICES:
            return f"claim {claim.key} asks for {count} devices, and the limit is {MAX_DEVICES}"
        return ""

    def _strands(self, pod: Pod, tracked: TrackedClaim) -> bool:
        nodes = self.context.all_nodes
        excluded = ~nodes.matching(tracked.node_selector)
        if excluded.any() and tracked.claim and FINALIZER not in tracked.claim.metadata.finalizers:
            # Somebody has allocated it by hand, so it goes only if that gives the pod a node.
            excluded = self.context.fitting(pod, nodes.where(excluded))
        return bool(excluded.any())

    def _is_prepared(self, pod: Pod) -> bool:
        claims = self._open_claims(pod)
        try:
            key = tuple(claim.spec_key for claim in claims)
            return self._preparation.is_done(key, lambda: self._feasibility(claims))
        except ValueError:  # preFilter reports it.
            return True

    def _open_claims(self, pod: Pod) -> list[ResourceClaim]:
        return [each.claim for each in self._tracker.named_by(pod) if each.claim and each.is_open]

    def _implied_tracked(self, pod: Pod) -> TrackedClaim | None:
        return self._tracker.claims.get(f"{pod.namespace}/{extended.claim_name(pod)}")

    def _reports(self, resource: str, nodes: Nodes) -> Mask:
        """Such a node has a device plugin for the resource, and needs no claim.

        A kubelet goes on reporting 0 after the plugin has been removed.
        """

        def compute() -> Mask:
            return np.array([n.allocatable.get(resource, 0) > 0 for n in self.context.all_nodes])

        return nodes.take(self.context.memo(resource, compute))

    def _reported_shortages(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        """For the extended resources that NodeResourcesFit leaves to this plugin."""
        for resource in self._tracker.served(pod):
            if pod.extra and resource in pod.extra.unmetered:
                short = nodes.available(resource, pod.priority) < pod.requests[resource]
                yield Rejection(
                    shortage_of(resource), short & self._reports(resource, nodes), False
                )

    def _cases(
        self, pod: Pod, nodes: Nodes
    ) -> Iterator[tuple[Mask, list[ResourceClaim], Mask | None]]:
        """Nodes that need the same claims allocated, and which an earlier attempt's rules out."""
        claims, served = self._open_claims(pod), self._tracker.served(pod)
        if not served:
            yield nodes.mask(True), claims, None
            return
        lacking = np.array([~self._reports(resource, nodes) for resource in served])
        codes, tracked = (1 << np.arange(len(served))) @ lacking, self._implied_tracked(pod)
        earlier = tracked and (tracked.claim or (tracked.decision and tracked.decision.claim))
        for code in np.unique(codes).tolist():
            where = codes == code
            classes = {r: name for bit, (r, name) in enumerate(served.items()) if code >> bit & 1}
            implied = extended.claim_for(pod, classes)
            if earlier and (earlier.spec != implied.spec or earlier.metadata.deletion_timestamp):
                yield where, [], where
            elif tracked and not tracked.is_open:
                yield where, claims, ~nodes.matching(tracked.node_selector)
            else:
                yield where, [*claims, implied] if classes else claims, None

    def _unserved(
        self, pod: Pod, nodes: Nodes, where: Mask, claims: list[ResourceClaim]
    ) -> Iterator[Rejection]:
        feasibility, verdicts = self._feasibility(claims), np.zeros(len(nodes), dtype=np.int64)
        # A trial asks about one node, which a search settles sooner than counting all devices.
        if len(nodes) == 1 and self._fits_beside_holders(pod, nodes, feasibility):
            return
        verdicts[where] = feasibility.verdicts(nodes.where(where))
        if (faulty := verdicts == ERROR).any():
            # As upstream, only on a node that the pod could otherwise have.
            for at in np.flatnonzero(faulty & self.context.fitting(pod, nodes))[:1].tolist():
                try:
                    feasibility.solve(nodes.only(at))
                except AllocationError as error:
                    raise ValueError(f"claim {claims[error.claim].key}: {error}") from error
        for at in self._held(pod, nodes, where & (verdicts >= 0)):
            if not self._fits_beside_holders(pod, nodes.only(at), feasibility):
                verdicts[at] = NO_ROOM
        too_few = verdicts == TOO_FEW
        yield Rejection(NO_DEVICES, too_few | faulty | (verdicts == NO_ROOM), too_few)
        yield Rejection(_TIMED_OUT, verdicts == TOO_LONG)

    def _held(self, pod: Pod, nodes: Nodes, where: Mask) -> list[int]:
        """The nodes with devices held. Those that other filters rule out are spared a search."""
        holders = (*self._tracker.holders.values(), *(each.pod for each in self.context.holds()))
        if not (names := {each.node_name for each in holders if each.extra}):
            return []
        held = nodes.mask(False)
        held[[at for at in map(nodes.position, names) if at is not None]] = True
        held &= where
        if len(nodes) > 1 and held.any():
            held[held] = self.context.fitting(pod, nodes.where(held))
        return np.flatnonzero(held).tolist()

    def _fits_beside_holders(self, pod: Pod, node: Nodes, feasibility: Feasibility) -> bool:
        with self._inventory.usage.also(self._tracker.owed(pod, node, feasibility.claims)):
            return feasibility.verdict(node) >= 0

    def _feasibility(self, claims: list[ResourceClaim]) -> Feasibility:
        specs = tuple(claim.spec_key for claim in claims)
        return self._feasibilities(specs, self._inventory.classes.version)

    def _new_feasibility(self, specs: tuple[bytes, ...], _: int) -> Feasibility:
        wanted = [*map(self._inventory.selections.wanted, specs)]
        return Feasibility(self.context, self._inventory, wanted)
