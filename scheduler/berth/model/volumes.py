"""The volumes of a pod that bear on where it can run."""

from typing import NamedTuple

import msgspec

from berth.model.meta import Wire

_EBS, _GCE, _AZURE = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"
_CINDER, _PORTWORX = "cinder.csi.openstack.org", "pxd.portworx.com"

MIGRATED_DRIVERS = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
    "kubernetes.io/cinder": _CINDER,
    "kubernetes.io/portworx-volume": _PORTWORX,
}
"""The CSI driver that has taken over from each in-tree provisioner."""


class Disk(NamedTuple):
    """Something that counts against a node's attach limit for one CSI driver."""

    driver: str
    handle: str


class Mount(NamedTuple):
    """A pod's use of an inline disk that pods on one node can share only if all just read it."""

    disk: tuple[str, ...]
    read_only: bool


class _ById(Wire, frozen=True):
    volume_id: str = msgspec.field(default="", name="volumeID")


class _GceDisk(Wire, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class _AzureDisk(Wire, frozen=True):
    disk_uri: str = msgspec.field(default="", name="diskURI")


class _Iscsi(Wire, frozen=True):
    iqn: str = ""
    read_only: bool = False


class _Rbd(Wire, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class InTreeSources(Wire, frozen=True):
    """The disks that pods and PersistentVolumes could name before there was CSI."""

    aws_elastic_block_store: _ById | None = None
    gce_persistent_disk: _GceDisk | None = None
    azure_disk: _AzureDisk | None = None
    cinder: _ById | None = None
    portworx_volume: _ById | None = None

    @property
    def migrated_disk(self) -> Disk | None:
        if ebs := self.aws_elastic_block_store:
            return Disk(_EBS, ebs.volume_id.rpartition("/")[2])  # also written aws://zone/id
        if self.gce_persistent_disk:
            return Disk(_GCE, self.gce_persistent_disk.pd_name)
        if self.azure_disk:
            return Disk(_AZURE, self.azure_disk.disk_uri)
        if self.cinder:
            return Disk(_CINDER, self.cinder.volume_id)
        if self.portworx_volume:
            return Disk(_PORTWORX, self.portworx_volume.volume_id)
        return None


class ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class HostPath(Wire, frozen=True):
    path: str = ""


class Present(Wire, frozen=True):
    """A source of which only the presence matters."""


class Volume(InTreeSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    empty_dir: Present | None = None
    host_path: HostPath | None = None
    iscsi: _Iscsi | None = None
    rbd: _Rbd | None = None

    @property
    def affects_placement(self) -> bool:
        claimed = self.persistent_volume_claim or self.ephemeral
        return bool(claimed or self.iscsi or self.rbd or self.migrated_disk)

    @property
    def is_local(self) -> bool:
        """Whether its contents do not follow the pod to another node."""
        return bool(self.empty_dir or self.host_path or self.ephemeral)

    def claim_name(self, pod_name: str) -> str:
        """Empty for an inline disk."""
        if self.persistent_volume_claim:
            return self.persistent_volume_claim.claim_name
        return f"{pod_name}-{self.name}" if self.ephemeral else ""

    @property
    def mounts(self) -> list[Mount]:
        if ebs := self.aws_elastic_block_store:
            return [Mount(("ebs", ebs.volume_id), read_only=False)]  # not even readers share one
        if gce := self.gce_persistent_disk:
            return [Mount(("gce", gce.pd_name), gce.read_only)]
        if self.iscsi:
            return [Mount(("iscsi", self.iscsi.iqn), self.iscsi.read_only)]
        if rbd := self.rbd:
            return [Mount(("rbd", at, rbd.pool, rbd.image), rbd.read_only) for at in rbd.monitors]
        return []
