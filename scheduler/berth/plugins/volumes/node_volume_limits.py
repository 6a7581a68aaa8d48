from collections.abc import Collection, Hashable, Iterator
from typing import Any

from berth import PODS, Change, Detail, Nodes, Obstacle, Plugin, Pod, Rejection, Wakes
from berth.model.kinds import (
    CLAIMS,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
    VOLUMES,
)
from berth.model.meta import Kind
from berth.model.storage import CsiDriver
from berth.model.volumes import Disk
from berth.plugins.volumes.attached import ATTACHED, CEILINGS, INSTALLED, Attachment, disks_of
from berth.plugins.volumes.claims import claim_names, claims_of


class NodeVolumeLimits(Plugin):
    """Keep the nodes that can attach the pod's volumes, as their CSINodes tell."""

    idle_points = ("preFilter",)
    watches = (CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES, VOLUME_ATTACHMENTS, CSI_DRIVERS)
    rechecks = "on change"
    attached = ATTACHED
    ceilings = CEILINGS
    installed = INSTALLED

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if not pod.storage:
            return
        disks = self._disks_of(pod)
        drivers = sorted({disk.driver for disk in disks})
        for driver in filter(self._is_required, drivers):
            missing = self.installed.count(driver, nodes) == 0
            reason = f"{driver} CSI driver is not installed on the node"
            yield Rejection(reason, missing, code="driver", evidence=driver)
        for driver in filter(self.ceilings.total, drivers):
            mounts = (Attachment(disk, True) for disk in disks if disk.driver == driver)
            added = sum(self.attached.count(each, nodes) == 0 for each in mounts)
            in_use, ceilings = (
                self.attached.distinct(driver, nodes),
                self.ceilings.count(driver, nodes),
            )
            over = (added > 0) & (ceilings > 0) & (in_use + added >= ceilings)
            yield Rejection("node(s) exceed max volume count", over, final=False)

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        if rejection.code == "driver":
            driver = rejection.evidence
            detail = Detail(f"has no CSINode that lists {driver}")
            yield Obstacle(f"CSI driver {driver} not installed", lambda _: detail)

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        if not super().explain_without(pod, [kind for kind in kinds if kind is not CSI_DRIVERS]):
            return False
        return CSI_DRIVERS not in kinds or "preventPodSchedulingIfMissing"

    def wakes(self, change: Change) -> Wakes:
        old, new = change.old, change.new
        if change.kind is CSI_NODES:
            if old is not None and (new is None or new.limits != old.limits):
                return True
            added = new.installed - (old.installed if old else set())
            return any(map(self._is_required, added))
        if change.kind is CSI_DRIVERS:
            return _prevents_scheduling(old) and not _prevents_scheduling(new)
        if (
            change.kind is STORAGE_CLASSES and old is None
        ):  # Made again, it may name another driver.
            name = new.metadata.name
            return lambda pod: any(c.class_name == name for c in claims_of(self.context, pod))
        if change.kind is VOLUME_ATTACHMENTS:
            return new is None
        # Binding can show a claim's disk to be another driver's, or one that is counted already.
        if change.kind is CLAIMS:
            return old is not None and (new is None or new.spec.volume_name != old.spec.volume_name)
        if change.kind is VOLUMES:
            return old is None and new.spec.claim_ref is not None
        if change.kind is PODS and old is None and new.storage:
            mounted = self._disks_of(new)
            return lambda pod: not mounted.isdisjoint(self._disks_of(pod))
        return change.adds_node or bool(change.vacated_node and old.storage)

    def likeness(self, pod: Pod) -> Hashable:
        return pod.namespace, claim_names(pod), pod.storage

    def _disks_of(self, pod: Pod) -> set[Disk]:
        return set(disks_of(pod, self.context.get))

    def _is_required(self, driver: str) -> bool:
        return _prevents_scheduling(self.context.get(CSI_DRIVERS, driver))


def _prevents_scheduling(driver: CsiDriver | None) -> bool:
    return driver is not None and driver.spec.prevent_pod_scheduling_if_missing
