"""The CSI drivers that every node has, the disks of each, and how many it may have."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from berth import PODS, Index, Pod
from berth.model.kinds import CLAIMS, CSI_NODES, STORAGE_CLASSES, VOLUME_ATTACHMENTS, VOLUMES
from berth.model.storage import Claim, PersistentVolume, VolumeAttachment
from berth.model.volumes import MIGRATED_DRIVERS, Disk
from berth.plugins.volumes.claims import claim_names

Get = Callable[..., Any]
"""As `Context.get`."""


class Attachment(NamedTuple):
    disk: Disk
    mounted: bool
    """False keys count towards the node's limit. True keys tell which disks pods already use."""


def disks_of(pod: Pod, get: Get) -> list[Disk]:
    claimed = (_disk_of(get(CLAIMS, name, pod.namespace), get) for name in claim_names(pod))
    inline = (volume.migrated_disk for volume in pod.storage)
    return list(dict.fromkeys(filter(None, (*claimed, *inline))))


def _disk_of(claim: Claim | None, get: Get) -> Disk | None:
    if claim is None:
        return None
    if volume := get(VOLUMES, claim.spec.volume_name):
        return cast(PersistentVolume, volume).disk
    if (storage_class := get(STORAGE_CLASSES, claim.class_name)) is None:
        return None
    # A volume yet to be made counts under a handle that no real one has.
    driver = MIGRATED_DRIVERS.get(storage_class.provisioner, storage_class.provisioner)
    return Disk(driver, f"claim {claim.metadata.namespace}/{claim.metadata.name}")


def _attachments(item: Pod | VolumeAttachment, get: Get) -> list[Attachment]:
    if isinstance(item, Pod):
        disks = disks_of(item, get) if item.storage else ()
        return [Attachment(disk, mounted) for disk in disks for mounted in (False, True)]
    volume = get(VOLUMES, item.spec.source.persistent_volume_name)
    csi = volume and volume.spec.csi
    return [Attachment(Disk(item.spec.attacher, csi.volume_handle), False)] if csi else []


ATTACHED: Index[Attachment] = Index(
    _attachments,
    kinds=(PODS, VOLUME_ATTACHMENTS),
    reads=(CLAIMS, VOLUMES, STORAGE_CLASSES),
    node=lambda attachment: attachment.spec.node_name,
    group=lambda key: None if key.mounted else key.disk.driver,
)
CEILINGS: Index[str] = Index(
    lambda csi_node: {driver: limit + 1 for driver, limit in csi_node.limits.items()},
    kinds=(CSI_NODES,),
    node=lambda csi_node: csi_node.metadata.name,
)
"""By driver, the limit plus one, so that a node without a limit reads as zero."""
INSTALLED: Index[str] = Index(
    lambda csi_node: sorted(csi_node.installed),
    kinds=(CSI_NODES,),
    node=lambda csi_node: csi_node.metadata.name,
    lazy=True,
)
