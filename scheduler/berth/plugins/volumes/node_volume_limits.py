from collections.abc import Hashable, Iterator

from berth import PODS, Change, Nodes, Plugin, Pod, Rejection, Wakes
from berth.model.kinds import CLAIMS, CSI_NODES, STORAGE_CLASSES, VOLUME_ATTACHMENTS, VOLUMES
from berth.model.volumes import Disk
from berth.plugins.volumes.attached import ATTACHED, CEILINGS, Attachment, disks_of
from berth.plugins.volumes.claims import claim_names


class NodeVolumeLimits(Plugin):
    """Keep the nodes that can attach the pod's volumes, by the limits in their CSINodes."""

    idle_points = ("preFilter",)
    watches = (CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES, VOLUME_ATTACHMENTS)
    rechecks = "on change"
    attached = ATTACHED
    ceilings = CEILINGS

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        if not pod.storage:
            return
        disks = self._disks_of(pod)
        for driver in filter(self.ceilings.total, {disk.driver for disk in disks}):
            mounts = (Attachment(disk, True) for disk in disks if disk.driver == driver)
            added = sum(self.attached.count(each, nodes) == 0 for each in mounts)
            in_use, ceilings = (
                self.attached.distinct(driver, nodes),
                self.ceilings.count(driver, nodes),
            )
            over = (added > 0) & (ceilings > 0) & (in_use + added >= ceilings)
            yield Rejection("node(s) exceed max volume count", over, final=False)

    def wakes(self, change: Change) -> Wakes:
        old, new = change.old, change.new
        if change.kind is CSI_NODES:
            return old is not None and (new is None or new.limits != old.limits)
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
