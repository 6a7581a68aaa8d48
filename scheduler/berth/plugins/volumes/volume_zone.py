from collections.abc import Hashable, Iterator

import numpy as np

from berth import Change, Mask, Nodes, Obstacle, Plugin, Pod, Refusal, Rejection, Wakes
from berth.model.kinds import CLAIMS, STORAGE_CLASSES, VOLUMES
from berth.model.node import ZONE_LABEL
from berth.model.selectors import Requirement, Selector
from berth.model.storage import Claim
from berth.plugins.volumes.claims import (
    claim_not_found,
    claim_refusal,
    named_claims,
    using,
    volume_elsewhere,
    with_claim,
)

_REGION_LABEL = "topology.kubernetes.io/region"
_CURRENT_KEY = {
    "failure-domain.beta.kubernetes.io/zone": ZONE_LABEL,
    "failure-domain.beta.kubernetes.io/region": _REGION_LABEL,
    ZONE_LABEL: ZONE_LABEL,
    _REGION_LABEL: _REGION_LABEL,
}


class VolumeZone(Plugin):
    """Keep the nodes in the zones and regions that the pod's volumes are labelled with."""

    watches = (CLAIMS, VOLUMES, STORAGE_CLASSES)
    rechecks = "on change"

    def pre_filter(self, pod: Pod) -> Refusal | None:
        for name, claim in named_claims(self.context, pod) if pod.storage else ():
            if problem := claim_not_found(name) if claim is None else self._why_no_volume(claim):
                return claim_refusal(self.context, pod, problem)
        return None

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        for key, values in self._labels_of_volumes(pod) if pod.storage else ():
            yield Rejection("node(s) had no available volume zone", _outside(nodes, key, values))

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        yield volume_elsewhere(self.context, pod)

    def wakes(self, change: Change) -> Wakes:
        context, old, new = self.context, change.old, change.new
        if new is None:
            return False
        if change.kind is CLAIMS:
            return using(new)
        if change.kind is VOLUMES and (old is None or old.metadata.labels != new.metadata.labels):
            return with_claim(context, lambda claim: claim.spec.volume_name == new.metadata.name)
        if change.kind is STORAGE_CLASSES:
            return with_claim(context, lambda claim: claim.class_name == new.metadata.name)
        return change.adds_node or change.relabels_node

    def likeness(self, pod: Pod) -> Hashable:
        return pod.namespace, pod.storage

    def _why_no_volume(self, claim: Claim) -> str:
        """Empty if the claim has its volume, or is right to have none yet."""
        context = self.context
        if name := claim.spec.volume_name:
            return "" if context.get(VOLUMES, name) else f'persistentvolume "{name}" not found'
        if not claim.class_name:
            return "PersistentVolumeClaim had no pv name and storageClass name"
        storage_class = context.get(STORAGE_CLASSES, claim.class_name)
        if storage_class is None:
            return f'storageclass.storage.k8s.io "{claim.class_name}" not found'
        return "" if storage_class.waits_for_pod else "PersistentVolume had no name"

    def _labels_of_volumes(self, pod: Pod) -> Iterator[tuple[str, list[str]]]:
        context = self.context
        for _, claim in named_claims(context, pod):
            volume = claim and context.get(VOLUMES, claim.spec.volume_name)
            for key, text in volume.metadata.labels.items() if volume else ():
                # A list with an empty item is malformed, and restricts nothing.
                if key in _CURRENT_KEY and all(values := text.split("__")):
                    yield key, values


def _outside(nodes: Nodes, key: str, values: list[str]) -> Mask:
    """A node with no zone or region at all is taken to be in a cluster of one zone."""

    def having(label: str) -> Mask:
        return nodes.matching(Selector((Requirement(label, "In", tuple(values)),)))

    inside = having(key) | ((nodes.domains(key) == 0) & having(_CURRENT_KEY[key]))
    located: Mask = np.any([nodes.domains(each) != 0 for each in _CURRENT_KEY], axis=0)
    outside: Mask = located & ~inside
    return outside
