from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from berth import Change, Index, Mask, Nodes, Plugin, Pod, Refusal, Rejection, Wakes
from berth.model.kinds import CLAIMS, STORAGE_CLASSES
from berth.model.meta import Kind
from berth.model.volumes import Mount
from berth.plugins.volumes.claims import (
    claim_names,
    claim_not_found,
    claim_refusal,
    named_claims,
    using,
)

_CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


def _contested(pod: Pod) -> list[Mount]:
    """What the pod may be unable to share: its inline disks, and its claims in the same form."""
    claims = (Mount(("claim", pod.namespace, name), False) for name in claim_names(pod))
    return [*claims, *(mount for volume in pod.storage for mount in volume.mounts)]


class VolumeRestrictions(Plugin):
    """Keep pods apart that cannot share an inline disk, or a ReadWriteOncePod claim."""

    watches = (CLAIMS, STORAGE_CLASSES)
    rechecks = "on change"
    users: Index[Mount] = Index(lambda pod: pod.storage and _contested(pod))

    def pre_filter(self, pod: Pod) -> Refusal | None:
        for name, claim in named_claims(self.context, pod) if pod.storage else ():
            if claim is None:
                return claim_refusal(self.context, pod, claim_not_found(name))
        return None

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if not pod.storage:
            return
        if rivals := list(filter(self.users.total, self._disk_rivals(pod))):
            yield Rejection(
                "node(s) had no available disk", self._among(nodes, rivals), final=False
            )
        if rivals := list(filter(self.users.total, self._claim_rivals(pod))):
            # Only an eviction on the rival's own node can help.
            yield Rejection(_CLAIM_IN_USE, nodes.mask(True), ~self._among(nodes, rivals))

    def wakes(self, change: Change) -> Wakes:
        if change.kind is CLAIMS:
            return change.new is not None and using(change.new)
        if change.vacated_node and change.old.storage:
            freed = {mount.disk for mount in _contested(change.old)}
            return lambda pod: any(mount.disk in freed for mount in _contested(pod))
        return change.adds_node and (lambda pod: any(volume.mounts for volume in pod.storage))

    def likeness(self, pod: Pod) -> Hashable:
        return pod.namespace, pod.storage

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool:
        return CLAIMS not in kinds

    def _disk_rivals(self, pod: Pod) -> Iterator[Mount]:
        for volume in pod.storage:
            for disk, read_only in volume.mounts:
                yield from (
                    Mount(disk, reads) for reads in ((False,) if read_only else (False, True))
                )

    def _claim_rivals(self, pod: Pod) -> Iterator[Mount]:
        for name, claim in named_claims(self.context, pod):
            if claim is not None and "ReadWriteOncePod" in claim.spec.access_modes:
                yield Mount(("claim", pod.namespace, name), False)

    def _among(self, nodes: Nodes, rivals: Iterable[Mount]) -> Mask:
        return reduce(np.logical_or, (self.users.count(rival, nodes) > 0 for rival in rivals))
