"""From a pod to its claims."""

from collections.abc import Callable, Iterator

from berth import Context, Detail, Obstacle, Pod, Refusal
from berth.model.kinds import CLAIMS, STORAGE_CLASSES, VOLUMES
from berth.model.storage import EVERYWHERE, Claim
from berth.model.wording import figure, requirement_text, some


def claim_names(pod: Pod) -> tuple[str, ...]:
    """Each name once, those of generic ephemeral volumes included."""
    names = (volume.claim_name(pod.name) for volume in pod.storage)
    return tuple(dict.fromkeys(filter(None, names)))


def claims_of(context: Context, pod: Pod) -> list[Claim]:
    """The pod's claims that exist."""
    return [
        claim for name in claim_names(pod) if (claim := context.get(CLAIMS, name, pod.namespace))
    ]


def named_claims(context: Context, pod: Pod) -> list[tuple[str, Claim | None]]:
    """The claims that the pod names itself, which leaves out those made for it."""
    sources = filter(None, (volume.persistent_volume_claim for volume in pod.storage))
    return [
        (each.claim_name, context.get(CLAIMS, each.claim_name, pod.namespace)) for each in sources
    ]


def claim_refusal(context: Context, pod: Pod, message: str) -> Refusal:
    """Each volume plugin has its own words for one faulty claim, so they share a code."""
    return Refusal(message, code="claim", evidence=tuple(unbound_claims(context, pod)))


def claim_not_found(name: str) -> str:
    return f'persistentvolumeclaim "{name}" not found'


def unbound_claims(context: Context, pod: Pod) -> Iterator[str]:
    for claim in (each for each in claims_of(context, pod) if not each.is_bound):
        wants = f"claim {claim.metadata.name} waits for {figure('memory', claim.size)}"
        if not (name := claim.class_name):
            yield f"{wants} and has no storage class"
        else:
            exists = context.get(STORAGE_CLASSES, name)
            yield f"{wants} of class {name}{'' if exists else ', which does not exist'}"


def volume_elsewhere(context: Context, pod: Pod) -> Obstacle:
    places = []
    for claim in claims_of(context, pod):
        if volume := context.get(VOLUMES, claim.spec.volume_name):
            labels = volume.metadata.labels
            at = [f"{key}={labels[key]}" for key in labels if key.endswith(("/zone", "/region"))]
            if volume.topology != EVERYWHERE:
                at = [
                    ",".join(map(requirement_text, each.requirements)) for each in volume.topology
                ]
            if at:
                places.append(
                    f"claim {claim.metadata.name} has volume {volume.metadata.name}, at {some(at)}"
                )
    detail = Detail("cannot reach the pod's volume")
    return Obstacle("Volume is elsewhere", lambda _: detail, note=some(places))


def using(claim: Claim) -> Callable[[Pod], bool]:
    meta = claim.metadata
    return lambda pod: pod.namespace == meta.namespace and meta.name in claim_names(pod)


def with_claim(context: Context, test: Callable[[Claim], bool]) -> Callable[[Pod], bool]:
    return lambda pod: any(map(test, claims_of(context, pod)))
