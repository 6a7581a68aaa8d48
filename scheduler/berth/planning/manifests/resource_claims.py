"""ResourceClaims as the controller manager would make them, release them and delete them."""

from collections.abc import Collection

from msgspec.structs import asdict, replace

from berth.model.device_claims import (
    EXTENDED_RESOURCE_CLAIM,
    ClaimMeta,
    ClaimStatus,
    Consumer,
    ResourceClaim,
)
from berth.model.kinds import PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from berth.model.pod_object import PodObject, PodResourceClaim
from berth.planning.manifests.draft import Draft, owned_by
from berth.planning.manifests.pods import active


def settle_resource_claims(draft: Draft, displaced: Collection[str] = ()) -> None:
    """`displaced` are the UIDs of pods that have been taken off their nodes."""
    for claim in list(draft.of(RESOURCE_CLAIMS)):
        _release(draft, claim, displaced)
    for pod in active(each for each in draft.of(PODS) if each.spec.resource_claims):
        _fill_templates(draft, pod)


def _release(draft: Draft, claim: ResourceClaim, displaced: Collection[str]) -> None:
    def is_gone(user: Consumer) -> bool:
        # A pod that was never seen keeps its devices: a dump may hold claims and not their pods.
        pod = draft.get(PODS, user.name, claim.metadata.namespace)
        stays = pod is not None and (pod.metadata.uid == user.uid or _runs_with(pod, claim))
        return user.resource == "pods" and draft.has_held(user.uid) and not stays

    owner, users = claim.metadata.controller, claim.status.reserved_for
    if owner and owner.kind == "Pod":
        is_extended = EXTENDED_RESOURCE_CLAIM in claim.metadata.annotations
        if is_gone(Consumer("", "pods", owner.name, owner.uid)) or (
            is_extended and owner.uid in displaced
        ):
            draft.remove(RESOURCE_CLAIMS, claim)
            return
    left = tuple(each for each in users if each.uid not in displaced and not is_gone(each))
    if left != users:
        status = replace(claim.status, reserved_for=left) if left else ClaimStatus()
        draft.put(RESOURCE_CLAIMS, replace(claim, status=status))


def _runs_with(pod: PodObject, claim: ResourceClaim) -> bool:
    """A dump that is laid over its cluster gives the same pod under a new UID."""
    entries = (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)
    names = (each.resource_claim_name for each in entries)
    return bool(pod.spec.node_name) and claim.metadata.name in names


def _fill_templates(draft: Draft, pod: PodObject) -> None:
    meta = pod.metadata
    made = {each.name: each for each in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        name = entry.resource_claim_template_name
        if not name or (entry.name in made and _stands(draft, made[entry.name], pod)):
            continue
        template = draft.get(RESOURCE_CLAIM_TEMPLATES, name, meta.namespace)
        if template is None:
            lack = "There is no ResourceClaimTemplate"
            if RESOURCE_CLAIM_TEMPLATES in draft.unreadable_kinds:
                lack = "You may not read the ResourceClaimTemplate"
            draft.notes.append(f"{lack} {meta.namespace}/{name}. Add its manifest to the files.")
            continue
        claim_name = f"{meta.name}-{entry.name}"
        if draft.get(RESOURCE_CLAIMS, claim_name, meta.namespace):
            claim_name = draft.unused_name(RESOURCE_CLAIMS, f"{claim_name}-", meta.namespace)
        marks = template.spec.metadata
        own = draft.new_metadata(
            claim_name, meta.namespace, marks.labels, marks.annotations, owned_by(PODS, meta)
        )
        draft.put(RESOURCE_CLAIMS, ResourceClaim(ClaimMeta(**asdict(own)), template.spec.spec))
        made[entry.name] = PodResourceClaim(entry.name, claim_name)
    status = replace(pod.status, resource_claim_statuses=tuple(made.values()))
    draft.put(PODS, replace(pod, status=status))


def _stands(draft: Draft, made: PodResourceClaim, pod: PodObject) -> bool:
    """A status with no name says that the pod needs no claim."""
    if not made.resource_claim_name or RESOURCE_CLAIMS in draft.unreadable_kinds:
        return True
    claim = draft.get(RESOURCE_CLAIMS, made.resource_claim_name, pod.metadata.namespace)
    owner = claim.metadata.controller if claim else None
    return owner is not None and owner.uid == pod.metadata.uid
