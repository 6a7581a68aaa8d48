"""The storage that claims can still get."""

from typing import Any

from berth import Context
from berth.model.kinds import STORAGE_CAPACITIES, VOLUMES
from berth.model.storage import Claim, PersistentVolume, StorageCapacity
from berth.plugins.volumes.columns import StorageColumns, VolumeColumns
from berth.plugins.volumes.topologies import Topologies


class AvailableStorage:
    def __init__(self, context: Context) -> None:
        self.volumes: dict[str, VolumeColumns] = {}
        """The free ones, by class."""
        self.capacities: dict[str, StorageColumns[StorageCapacity]] = {}
        """By class."""
        self._topologies = Topologies(context)
        self._promised: dict[tuple[str, str], dict[str, PersistentVolume]] = {}
        self._withheld: set[str] = set()
        context.subscribe(VOLUMES, self._volume_changed)
        context.subscribe(STORAGE_CAPACITIES, self._capacity_changed)

    def promised_to(self, claim: Claim) -> PersistentVolume | None:
        """A volume whose `claimRef` already names the claim, and that could serve it."""
        meta = claim.metadata
        for volume in self._promised.get((meta.namespace, meta.name), {}).values():
            if (
                volume.is_promised_to(claim)
                and (volume.class_name, volume.mode_and_attributes)
                == (claim.class_name, claim.mode_and_attributes)
                and volume.size >= claim.size
                and volume.metadata.deletion_timestamp is None
            ):
                return volume
        return None

    def withhold(self, volume: PersistentVolume | None, withheld: bool) -> None:
        """Keep a volume from every claim, or offer it again."""
        if volume is not None:
            (self._withheld.add if withheld else self._withheld.discard)(uid := volume.metadata.uid)
            for columns in self.volumes.values():
                if uid in columns.slot_of:
                    columns.offered[columns.slot_of[uid]] = not withheld

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old is not None:
            self._remove_volume(old)
        if new is not None:
            self._add_volume(new)

    def _capacity_changed(self, old: StorageCapacity | None, new: StorageCapacity | None) -> None:
        if old is not None:
            _remove(self.capacities, old.storage_class_name, old)
        if new is not None:
            self.capacities.setdefault(
                new.storage_class_name, StorageColumns(self._topologies)
            ).add(new)

    def _add_volume(self, volume: PersistentVolume) -> None:
        uid = volume.metadata.uid
        if ref := volume.spec.claim_ref:
            self._promised.setdefault((ref.namespace, ref.name), {})[uid] = volume
        elif volume.is_free:
            if volume.class_name not in self.volumes:
                self.volumes[volume.class_name] = VolumeColumns(self._topologies)
            columns = self.volumes[volume.class_name]
            slot = columns.add(volume)
            columns.offered[slot] = uid not in self._withheld

    def _remove_volume(self, volume: PersistentVolume) -> None:
        if ref := volume.spec.claim_ref:
            del self._promised[ref.namespace, ref.name][volume.metadata.uid]
            if not self._promised[ref.namespace, ref.name]:
                del self._promised[ref.namespace, ref.name]
        elif volume.is_free:
            _remove(self.volumes, volume.class_name, volume)


def _remove(by_class: dict[str, Any], class_name: str, item: object) -> None:
    by_class[class_name].remove(item)
    if not by_class[class_name].slot_of:
        del by_class[class_name]
