"""How one pod's claims would be met on every node."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from berth import Context, Ints, Mask
from berth.model.kinds import CSI_DRIVERS, STORAGE_CLASSES, VOLUMES
from berth.model.storage import Claim, PersistentVolume
from berth.plugins.volumes.assumed import AssumedClaim, AssumedClaims
from berth.plugins.volumes.available import AvailableStorage
from berth.plugins.volumes.columns import NO_SLOT
from berth.plugins.volumes.topologies import within

ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_ROOM = "node(s) did not have enough free storage"
_VOLUME_GONE = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"

_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class VolumeMatches:
    """Arrays have an entry for each of all the nodes.

    As in kube-scheduler, a node can have one fault from the bound claims and one from the rest:
    that of the first claim to fail on it.
    """

    def __init__(self, context: Context, claims: Sequence[Claim]) -> None:
        self.context = context
        self._nodes = context.all_nodes
        self._available = context.shared(AvailableStorage)
        self._matches: dict[str, tuple[Sequence[PersistentVolume | None], Ints]] = {}
        self.unbound = [claim for claim in claims if not claim.is_bound]
        self.faults: dict[str, Mask] = defaultdict(self._nodes.mask)
        """By reason, the nodes that it rules out."""
        self._check_bound([claim for claim in claims if claim.is_bound])
        if self.unbound:
            self._check_unbound()

    def volume_for(self, claim: Claim, position: int) -> PersistentVolume | None:
        """The existing volume that the claim would take on a node."""
        if claim.metadata.uid not in self._matches:
            return None
        volumes, slots = self._matches[claim.metadata.uid]
        return None if slots[position] == NO_SLOT else volumes[int(slots[position])]

    def _check_bound(self, claims: list[Claim]) -> None:
        for claim in claims:
            volume = self.context.get(VOLUMES, claim.spec.volume_name)
            if volume is None:
                self.faults[_VOLUME_GONE] = ~self.faults[ELSEWHERE]
                return
            self.faults[ELSEWHERE] |= ~within(self._nodes, volume.topology)

    def _check_unbound(self) -> None:
        assumed_claims = self.context.shared(AssumedClaims).by_claim
        selected, undecided = [], []
        for claim in self.unbound:
            if assumed := assumed_claims.get(claim.metadata.uid):
                self.faults[NO_VOLUME] |= ~self._may_share(assumed)
            elif claim.selected_node is not None:
                self.faults[NO_VOLUME] |= ~self._only(claim.selected_node)
                selected.append(claim)
            else:
                undecided.append(claim)
        undecided.sort(key=lambda claim: claim.size)
        self._match(undecided)
        for claim in selected + undecided:
            unmet = ~(self.faults[NO_VOLUME] | self.faults[NO_ROOM])
            if claim.metadata.uid in self._matches:
                unmet &= self._matches[claim.metadata.uid][1] == NO_SLOT
            self._check_provisioning(claim, unmet)

    def _may_share(self, assumed: AssumedClaim) -> Mask:
        """A second pod follows the first, unless the volume is known and serves many nodes."""
        if assumed.volume and _MANY_NODES.intersection(assumed.claim.spec.access_modes):
            return within(self._nodes, assumed.volume.topology)
        return self._only(assumed.node_name)

    def _match(self, claims: list[Claim]) -> None:
        by_class = defaultdict(list)
        for claim in claims:
            if volume := self._available.promised_to(claim):
                slots = np.where(within(self._nodes, volume.topology), 0, NO_SLOT)
                self._matches[claim.metadata.uid] = [volume], slots
            else:
                by_class[claim.class_name].append(claim)
        for class_name, alike in by_class.items():
            if columns := self._available.volumes.get(class_name):
                for claim, slots in zip(alike, columns.match(alike, len(self._nodes)), strict=True):
                    self._matches[claim.metadata.uid] = columns.items, slots

    def _check_provisioning(self, claim: Claim, unmet: Mask) -> None:
        storage_class = self.context.get(STORAGE_CLASSES, claim.class_name)
        allowed = within(self._nodes, storage_class.topology if storage_class else ())
        self.faults[NO_VOLUME] |= unmet & ~allowed
        driver = storage_class and self.context.get(CSI_DRIVERS, storage_class.provisioner)
        if driver and driver.spec.storage_capacity:
            short = unmet & allowed
            if columns := self._available.capacities.get(claim.class_name):
                short[columns.positions_offered(claim.size)] = False
            self.faults[NO_ROOM] |= short

    def _only(self, node_name: str) -> Mask:
        only: Mask = np.arange(len(self._nodes)) == self._nodes.position(node_name)
        return only
