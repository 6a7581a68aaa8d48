"""What Berth has decided for claims that the API server does not yet show as bound."""

from dataclasses import dataclass, field

from berth import Context
from berth.model.kinds import CLAIMS
from berth.model.storage import Claim, PersistentVolume
from berth.plugins.volumes.available import AvailableStorage


@dataclass(eq=False, slots=True)
class AssumedClaim:
    """The decision for one claim, shared by the pods that use it. Objects are as they were then."""

    claim: Claim
    node_name: str
    volume: PersistentVolume | None
    """None if one is to be provisioned."""
    pod_uids: set[str] = field(default_factory=set)
    requested: bool = False
    """Whether one of the pods has begun the write."""
    failed: bool = False


class AssumedClaims:
    def __init__(self, context: Context) -> None:
        self.by_claim: dict[str, AssumedClaim] = {}
        """By the claim's UID."""
        self._available = context.shared(AvailableStorage)
        context.subscribe(CLAIMS, self._claim_changed)

    def join(
        self, pod_uid: str, claim: Claim, node_name: str, volume: PersistentVolume | None
    ) -> AssumedClaim:
        """Decide for a claim, unless another pod already has."""
        assumed = self.by_claim.get(claim.metadata.uid)
        if assumed is None:
            assumed = self.by_claim[claim.metadata.uid] = AssumedClaim(claim, node_name, volume)
            self._available.withhold(volume, True)
        assumed.pod_uids.add(pod_uid)
        return assumed

    def leave(self, pod_uid: str, assumed: AssumedClaim) -> None:
        assumed.pod_uids.discard(pod_uid)
        if not assumed.pod_uids:
            self._end(assumed)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        uid = old.metadata.uid if old else ""
        if uid in self.by_claim and (new is None or new.is_bound or new.metadata.uid != uid):
            self._end(self.by_claim[uid])

    def _end(self, assumed: AssumedClaim) -> None:
        if self.by_claim.get(assumed.claim.metadata.uid) is assumed:
            del self.by_claim[assumed.claim.metadata.uid]
            self._available.withhold(assumed.volume, False)
