from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from berth import (
    Arguments,
    Change,
    ClusterApi,
    Context,
    Detail,
    Nodes,
    Obstacle,
    Plugin,
    Pod,
    Refusal,
    Rejection,
    Wakes,
)
from berth.model.kinds import CLAIMS, CSI_DRIVERS, STORAGE_CAPACITIES, STORAGE_CLASSES, VOLUMES
from berth.model.storage import Claim, PersistentVolume
from berth.model.volumes import Volume
from berth.model.wording import some
from berth.plugins.volumes.assumed import AssumedClaim, AssumedClaims
from berth.plugins.volumes.binding import BindingError, is_done, request
from berth.plugins.volumes.claims import (
    claim_names,
    claim_not_found,
    claim_refusal,
    claims_of,
    unbound_claims,
    using,
    volume_elsewhere,
    with_claim,
)
from berth.plugins.volumes.failures import ProvisioningFailures
from berth.plugins.volumes.matching import ELSEWHERE, NO_ROOM, NO_VOLUME, VolumeMatches

_NEAR_FAILURE = "node(s) were closer than others to where provisioning failed"
_TITLES = {NO_VOLUME: "No volume to bind", NO_ROOM: "Not enough storage"}


@dataclass
class _VolumeAttempt:
    matches: VolumeMatches | None = None
    """Kept from the filter, since preemption's trials and then `reserve` ask again."""
    assumed: list[AssumedClaim] = field(default_factory=list)


class VolumeBinding(Plugin):
    """Keep the nodes where each of the pod's claims has a volume or can get one, and get it."""

    class Args(Arguments, frozen=True):
        bind_timeout_seconds: int = 600

        def __post_init__(self) -> None:
            if self.bind_timeout_seconds < 0:
                raise ValueError("bindTimeoutSeconds must not be negative")

    args: Args
    idle_points = ("preScore", "score")
    watches = (CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_DRIVERS, STORAGE_CAPACITIES)
    reports_every_reason = True
    rechecks = "on change"

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self._assumed = context.shared(AssumedClaims)
        self._failures = context.shared(ProvisioningFailures)

    def pre_filter(self, pod: Pod) -> Refusal | None:
        if not pod.storage:
            return None
        for volume in pod.storage:
            if problem := self._check_claim(pod, volume):
                return claim_refusal(self.context, pod, problem)
        if all(each.is_bound or self._waits_for_pod(each) for each in claims_of(self.context, pod)):
            return None
        return claim_refusal(self.context, pod, "pod has unbound immediate PersistentVolumeClaims")

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if not pod.storage:
            return
        matches, possible = self._matches(pod), nodes.mask(True)
        for reason, faulty in matches.faults.items():
            possible &= ~nodes.take(faulty)
            yield Rejection(reason, nodes.take(faulty), code=reason)
        if len(nodes) > 1 and (failures := self._failures.near(matches.unbound, nodes)) is not None:
            # Of the nodes that would do, keep those with the fewest failures nearby. A score would
            # lose to spreading, and a plain ban would strand a pod that has nowhere else to go.
            possible &= self.context.fitting(pod, nodes)
            if possible.any():
                yield Rejection(_NEAR_FAILURE, possible & (failures > failures[possible].min()))

    def reserve(self, pod: Pod, node_name: str) -> Refusal | None:
        if not pod.storage:
            return None
        matches, at = self._matches(pod), cast(int, self.context.all_nodes.position(node_name))
        attempt = self.context.state(pod, _VolumeAttempt)
        attempt.matches, attempt.assumed = None, []
        for reason, faulty in matches.faults.items():
            if faulty[at]:
                return Refusal(reason, retry_after=0)
        for claim in matches.unbound:
            assumed = self._assumed.join(pod.uid, claim, node_name, matches.volume_for(claim, at))
            attempt.assumed.append(assumed)
            self.context.on_undo(partial(self._assumed.leave, pod.uid, assumed))
        return None

    async def pre_bind(self, pod: Pod, node_name: str, api: ClusterApi) -> None:
        if not (pod.storage and (claims := self.context.state(pod, _VolumeAttempt).assumed)):
            return

        def unbound() -> list[Claim]:
            return [r.claim for r in claims if not is_done(self.context, r, node_name)]

        for assumed in claims:
            if not is_done(self.context, assumed, node_name):
                await request(assumed, api)
        seconds = self.args.bind_timeout_seconds
        try:
            await api.until(lambda: not unbound(), seconds)
        except TimeoutError:
            if late := unbound():
                raise BindingError(late[0], f"was not bound within {seconds}s") from None

    def wakes(self, change: Change) -> Wakes:
        kind, old, new = change.kind, change.old, change.new
        if kind is CLAIMS:
            return new is not None and using(new)
        if kind is VOLUMES:
            return with_claim(self.context, lambda claim: _may_help(old, new, claim))
        if kind is STORAGE_CLASSES and new is not None:
            return self._with_unbound(lambda claim: claim.class_name == new.metadata.name)
        if kind is STORAGE_CAPACITIES and new is not None:
            return self._with_unbound(
                lambda claim: claim.class_name == new.storage_class_name and claim.size <= new.size
            )
        # A pod that leaves before it has started may have given up an assumed claim.
        if kind is CSI_DRIVERS or (change.vacated_node and old.storage and old.started is None):
            return self._with_unbound(self._waits_for_pod)
        return change.adds_node or change.relabels_node

    def likeness(self, pod: Pod) -> Hashable:
        return pod.namespace, claim_names(pod)

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        if rejection.code == ELSEWHERE:
            yield volume_elsewhere(self.context, pod)
        elif title := _TITLES.get(rejection.code):
            detail, wants = (
                Detail(rejection.reason.removeprefix("node(s) ")),
                unbound_claims(self.context, pod),
            )
            yield Obstacle(title, lambda _: detail, note=some(list(wants)))

    def _matches(self, pod: Pod) -> VolumeMatches:
        attempt = self.context.state(pod, _VolumeAttempt)
        if attempt.matches is None:
            attempt.matches = VolumeMatches(self.context, claims_of(self.context, pod))
        return attempt.matches

    def _check_claim(self, pod: Pod, volume: Volume) -> str | None:
        name = volume.claim_name(pod.name)
        if not name:
            return None
        claim = self.context.get(CLAIMS, name, pod.namespace)
        quoted = f'persistentvolumeclaim "{name}"'
        if claim is None and volume.ephemeral:
            return f"waiting for ephemeral volume controller to create the {quoted}"
        if claim is None:
            return claim_not_found(name)
        if claim.status.phase == "Lost":
            lost = claim.spec.volume_name
            return f'{quoted} bound to non-existent persistentvolume "{lost}"'
        if claim.metadata.deletion_timestamp is not None:
            return f"{quoted} is being deleted"
        owner = claim.metadata.controller
        if volume.ephemeral and (owner is None or owner.uid != pod.uid):
            return (
                f"PVC {pod.namespace}/{name} was not created for pod {pod.key} (pod is not owner)"
            )
        return None

    def _waits_for_pod(self, claim: Claim) -> bool:
        storage_class = self.context.get(STORAGE_CLASSES, claim.class_name)
        return bool(storage_class and storage_class.waits_for_pod and not claim.spec.volume_name)

    def _with_unbound(self, test: Callable[[Claim], bool]) -> Wakes:
        return with_claim(self.context, lambda claim: not claim.is_bound and test(claim))


def _may_help(old: PersistentVolume | None, new: PersistentVolume | None, claim: Claim) -> bool:
    if claim.is_bound:
        its_own = new is not None and new.metadata.name == claim.spec.volume_name
        return its_own and (old is None or new is None or old.topology != new.topology)
    if any(volume is not None and volume.is_promised_to(claim) for volume in (old, new)):
        return True
    if new is None or not new.is_free:
        return False
    return new.class_name == claim.class_name and new.size >= claim.size
