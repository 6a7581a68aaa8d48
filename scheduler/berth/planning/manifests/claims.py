"""Claims as the controllers would make them, and as they would be bound without the scheduler."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from berth.model.kinds import CLAIMS, PODS, STORAGE_CLASSES, VOLUMES
from berth.model.meta import OwnerReference
from berth.model.pod_object import PodObject
from berth.model.selectors import NodeSelector, NodeSelectorTerm, parse_selector
from berth.model.storage import Claim, PersistentVolume, StorageClass
from berth.model.volumes import ClaimSource
from berth.planning.manifests.draft import Draft, owned_by
from berth.planning.manifests.reading import decode
from berth.planning.manifests.schema import WrittenEphemeral, WrittenSpec, WrittenVolume

_BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
_DEFAULT_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def with_stateful_claims(
    draft: Draft, templates: Iterable[Claim], pod_name: str, namespace: str, spec: WrittenSpec
) -> WrittenSpec:
    """Mount a StatefulSet pod's claims, and create those that do not exist yet."""
    volumes = {each.name: each for each in spec.volumes}
    for template in templates:
        volume, name = template.metadata.name, f"{template.metadata.name}-{pod_name}"
        volumes[volume] = WrittenVolume(name=volume, persistent_volume_claim=ClaimSource(name))
        if draft.get(CLAIMS, name, namespace) is None:
            add_claim(draft, template, name, namespace, None)
    return replace(spec, volumes=tuple(volumes.values()))


def add_ephemeral_claims(draft: Draft, pod: PodObject) -> None:
    """A pod that is made again gets new claims, which are not tied to the old volumes."""
    meta = pod.metadata
    for volume in pod.spec.volumes:
        if volume.ephemeral is None:
            continue
        name = volume.claim_name(meta.name)
        old = draft.get(CLAIMS, name, meta.namespace)
        if isinstance(volume.ephemeral, WrittenEphemeral):
            template = volume.ephemeral.volume_claim_template
        elif old is not None:
            template = Claim(spec=replace(old.spec, volume_name=""))
        else:
            continue
        add_claim(draft, template, name, meta.namespace, owned_by(PODS, meta))


def bind_new_claims(draft: Draft) -> None:
    """Give new claims the default class, and bind those that do not wait for a pod."""
    defaults = [each for each in draft.of(STORAGE_CLASSES) if _is_default(each)]
    default = max(sorted(defaults, key=_name), key=_created, default=None)
    volumes: dict[str, list[PersistentVolume]] = defaultdict(list)
    for each in sorted(draft.of(VOLUMES), key=lambda each: (not each.spec.claim_ref, each.size)):
        volumes[each.class_name].append(each)
    for claim in list(draft.of(CLAIMS)):
        if claim.is_bound or claim.metadata.resource_version:
            continue
        if default and claim.spec.storage_class_name is None and not claim.class_name:
            claim = replace(claim, spec=replace(claim.spec, storage_class_name=_name(default)))
            draft.put(CLAIMS, claim)
        if volume := _volume_for(draft, claim, volumes[claim.class_name]):
            _bind(draft, claim, volume)


def add_claim(
    draft: Draft, template: Claim, name: str, namespace: str, owner: OwnerReference | None
) -> None:
    marks = template.metadata
    meta = draft.new_metadata(name, namespace, marks.labels, marks.annotations, owner)
    draft.put(CLAIMS, Claim(meta, template.spec))


def _volume_for(
    draft: Draft, claim: Claim, stock: list[PersistentVolume]
) -> PersistentVolume | None:
    storage_class = draft.get(STORAGE_CLASSES, claim.class_name)
    if claim.spec.volume_name:
        named = draft.get(VOLUMES, claim.spec.volume_name)
        return named if named and (named.is_free or named.is_promised_to(claim)) else None
    if storage_class and storage_class.waits_for_pod:
        return None
    for position, volume in enumerate(stock):
        if _suits(volume, claim) and draft.get(VOLUMES, _name(volume)) is volume:
            return stock.pop(position)
    if storage_class is None:
        missing = f"StorageClass {claim.class_name}" if claim.class_name else "default StorageClass"
        draft.notes.append(f"There is no {missing}, so some claims stay unbound.")
        return None
    return _provisioned(draft, claim, storage_class) if storage_class.topology else None


def _suits(volume: PersistentVolume, claim: Claim) -> bool:
    if volume.size < claim.size or volume.mode_and_attributes != claim.mode_and_attributes:
        return False
    selector = claim.spec.selector
    wanted = selector is None or parse_selector(selector).matches(volume.metadata.labels)
    modes = set(claim.spec.access_modes) <= set(volume.spec.access_modes)
    return volume.is_promised_to(claim) or (volume.is_free and wanted and modes)


def _provisioned(draft: Draft, claim: Claim, storage_class: StorageClass) -> PersistentVolume:
    draft.notes.append(
        f"StorageClass {_name(storage_class)} makes volumes before their pods are placed. "
        "They are taken to be within reach of every node that it allows."
    )
    name = f"pvc-{claim.metadata.uid}"
    spec = {
        "storageClassName": _name(storage_class),
        "csi": {"driver": storage_class.provisioner, "volumeHandle": name},
    }
    volume = replace(decode({"spec": spec}, PersistentVolume), metadata=draft.new_metadata(name))
    if not storage_class.allowed_topologies:
        return volume
    terms = tuple(NodeSelectorTerm(each.requirements) for each in storage_class.topology)
    affinity = replace(volume.spec.node_affinity, required=NodeSelector(terms))
    return replace(volume, spec=replace(volume.spec, node_affinity=affinity))


def _bind(draft: Draft, claim: Claim, volume: PersistentVolume) -> None:
    meta = replace(claim.metadata, annotations=claim.metadata.annotations | _BOUND)
    draft.put(CLAIMS, Claim(meta, replace(claim.spec, volume_name=_name(volume))))
    draft.put(VOLUMES, replace(volume, status=replace(volume.status, phase="Bound")))


def _is_default(storage_class: StorageClass) -> bool:
    return any(storage_class.metadata.annotations.get(mark) == "true" for mark in _DEFAULT_MARKS)


def _name(item: StorageClass | PersistentVolume) -> str:
    return item.metadata.name


def _created(storage_class: StorageClass) -> float:
    """A class that is not applied yet has no timestamp, and counts as the newest."""
    created = storage_class.metadata.creation_timestamp
    return created.timestamp() if created else float("inf")
