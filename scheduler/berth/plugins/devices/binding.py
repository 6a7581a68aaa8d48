"""Writes allocations and reservations into claims, and takes them back.

The API server would accept one device in two claims. So every write is conditional on the claim's
version, and its devices count as taken until the cache shows a later one, whatever the reply.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from berth import PODS, ClusterApi, Context, Pod, RequestError
from berth.model.device_claims import FINALIZER, MAX_CONSUMERS, Consumer, ResourceClaim
from berth.model.kinds import RESOURCE_CLAIMS
from berth.plugins.devices import extended
from berth.plugins.devices.claim_tracker import ClaimTracker
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.results import allocation
from berth.plugins.devices.tracked_claims import AssumedAllocation, TrackedClaim, Write

DOUBT_SECONDS = 120
"""Twice the API server's limit on a request."""
_PATIENCE_SECONDS = 30
_RESEND_SECONDS = 0.5
_TRIES = 8
_CONFLICT, _NOT_FOUND = 409, 404
_OVERTAKEN = (_CONFLICT, _NOT_FOUND)
_DEALLOCATED = {"allocation": None, "reservedFor": None, "devices": None}


class ClaimError(Exception):
    def __init__(self, tracked: TrackedClaim, problem: str) -> None:
        super().__init__(f"claim {tracked.key} {problem}")


class ClaimWriter:
    """For one pod."""

    def __init__(self, context: Context, pod: Pod, api: ClusterApi) -> None:
        self._context = context
        self._tracker = context.shared(ClaimTracker)
        self._inventory = context.shared(Inventory)
        self._pod = pod
        self._api = api

    async def bind(self, node_name: str) -> None:
        pod, tracker = self._pod, self._tracker
        served = tracker.served(pod, node_name)
        me = Consumer("", "pods", pod.name, pod.uid)
        for tracked in (entries := tracker.of(pod)):
            tracked.joining += (me,)
        try:
            for tracked in entries:
                await self._reserve(tracked, node_name)
        finally:
            for tracked in entries:
                tracked.joining = tuple(each for each in tracked.joining if each is not me)
        if tracker.served(pod):
            # If the node needs no claim, this clears what an attempt on another node has left.
            status = extended.pod_status(pod, served)
            changes = {"metadata": {"uid": pod.uid}, "status": status}
            await self._api.patch(PODS, pod.namespace, pod.name, changes, subresource="status")

    async def release(self, tracked: TrackedClaim, *, is_stranded: bool) -> None:
        """Withdraw a waiting pod. A claim that nobody else uses gives up its devices."""
        uid = self._pod.uid
        for _ in range(_TRIES):
            await self._until_seen(tracked)
            claim = tracked.claim
            if claim is None or uid in tracked.users or claim.status.allocation is None:
                return
            others = [each for each in claim.status.reserved_for if each.uid != uid]
            is_mine = claim.is_reserved_for(uid)
            # Without the finalizer, somebody has allocated it by hand, to stay.
            may_clear = is_stranded or (is_mine and FINALIZER in claim.metadata.finalizers)
            if may_clear and not (others or tracked.users):
                await self._write(tracked, claim.metadata.resource_version, _DEALLOCATED)
            elif is_mine:
                status = {"reservedFor": msgspec.to_builtins(others)}
                await self._write(tracked, claim.metadata.resource_version, status)
            else:
                return

    async def discard(self, tracked: TrackedClaim) -> None:
        """Delete the claim for a waiting pod's extended resources, which suits only some nodes."""
        await self.release(tracked, is_stranded=True)
        if (claim := tracked.claim) is None or tracked.users or claim.status.allocation:
            return
        meta = claim.metadata
        kept = [each for each in meta.finalizers if each != FINALIZER]
        changes = {"metadata": {"resourceVersion": meta.resource_version, "finalizers": kept}}
        await self._api.patch(RESOURCE_CLAIMS, meta.namespace, meta.name, changes)
        if not tracked.users:
            await self._api.delete(RESOURCE_CLAIMS, meta.namespace, meta.name, meta.uid)

    async def _reserve(self, tracked: TrackedClaim, node_name: str) -> None:
        for _ in range(_TRIES):
            await self._until_seen(tracked)
            claim, decision = tracked.claim, tracked.decision
            if claim is None:
                await self._create(tracked)
            elif claim.metadata.deletion_timestamp is not None:
                raise ClaimError(tracked, "is being deleted")
            elif decision and self._pod.uid in decision.users:
                if await self._allocate(tracked, claim, decision):
                    return
            elif await self._join(tracked, claim, node_name):
                return
        raise ClaimError(tracked, "keeps changing")

    async def _create(self, tracked: TrackedClaim) -> None:
        decision, pod = tracked.decision, self._pod
        if decision is None or decision.claim.metadata.uid:
            raise ClaimError(tracked, "has been deleted")
        try:
            manifest = extended.manifest_of(decision.claim, pod)
            await self._api.create(RESOURCE_CLAIMS, pod.namespace, manifest)
        except RequestError as error:
            if not (error.outcome_unknown or error.status == _CONFLICT):
                raise
            await self._briefly_until(lambda: tracked.claim is not None)
        else:
            await self._until(tracked, lambda: tracked.claim is not None, "has not appeared")

    async def _allocate(
        self, tracked: TrackedClaim, claim: ResourceClaim, decision: AssumedAllocation
    ) -> bool:
        meta = claim.metadata
        if claim.spec != decision.claim.spec:
            raise ClaimError(tracked, "was made for another node")
        if claim.status.allocation or not self._is_free(tracked, decision):
            await self._until_vacated(tracked, decision)
            return False
        version = meta.resource_version
        nodes, classes = decision.node_selector, self._inventory.classes
        now = self._context.clock()
        status = {"allocation": allocation(claim, decision.picks, nodes, classes.get, now)}
        if FINALIZER not in meta.finalizers:
            # The status subresource drops finalizers. The devices are ours from this write on.
            finalizers = {"finalizers": [*meta.finalizers, FINALIZER]}
            if not (version := await self._send(tracked, version, finalizers, None, decision)):
                return False
            if tracked.decision is not decision or not self._is_free(tracked, decision):
                return False
        return await self._write(tracked, version, status | self._consumers(tracked), decision)

    async def _join(self, tracked: TrackedClaim, claim: ResourceClaim, node_name: str) -> bool:
        if claim.status.allocation is None:
            raise ClaimError(tracked, "has lost its devices")
        nodes = self._context.all_nodes
        position = nodes.position(node_name)
        if position is None or not nodes.matching(claim.status.allocation.node_selector)[position]:
            raise ClaimError(tracked, "was allocated elsewhere in the meantime")
        if not claim.is_reserved_for(self._pod.uid):
            if claim.is_full:
                raise ClaimError(tracked, f"already has {MAX_CONSUMERS} pods")
            version = claim.metadata.resource_version
            return await self._write(tracked, version, self._consumers(tracked))
        if tracked.sent:
            raise ClaimError(tracked, "may be about to lose its devices")
        return True

    def _consumers(self, tracked: TrackedClaim) -> dict[str, Any]:
        """All who wait are written at once, or a gang that shares a claim would go one by one."""
        listed = tracked.claim.status.reserved_for if tracked.claim else ()
        placed = (each for each in tracked.joining if each.uid in tracked.users)
        waiting = sorted(placed, key=lambda each: each.uid != self._pod.uid)
        consumers = [*{each.uid: each for each in (*listed, *waiting)}.values()][:MAX_CONSUMERS]
        return {"reservedFor": msgspec.to_builtins(consumers)}

    def _is_free(self, tracked: TrackedClaim, decision: AssumedAllocation) -> bool:
        """By the API server's account, which lags behind pods that have gone."""
        if tracked.sent and tracked.sent.decision is decision:
            return True
        devices, holdings = self._inventory.catalog.by_id, decision.holdings
        if gone := next((key[2] for key, _ in holdings if key not in devices), ""):
            raise ClaimError(tracked, f"was to have {gone}, which is no longer published")
        return self._tracker.committed.has_room_for(
            (devices[key], share) for key, share in holdings
        )

    async def _until_vacated(self, tracked: TrackedClaim, decision: AssumedAllocation) -> None:
        """Wait for the controller manager to clear the claims of pods that have gone."""

        def is_clear() -> bool:
            if tracked.decision is not decision or tracked.claim is None:
                return True
            if self._is_contested(decision):
                raise ClaimError(tracked, "was to have a device that another claim has taken")
            return not tracked.claim.status.allocation and self._is_free(tracked, decision)

        try:
            await self._api.until(is_clear, _PATIENCE_SECONDS)
        except TimeoutError:
            pools = {key[:2] for key, _ in decision.holdings}
            for other in list(self._tracker.claims.values()):
                is_near = other is tracked or any(key[:2] in pools for key, _ in other.committed)
                if is_near and other.committed and not other.is_allocated:
                    other.started = ()  # It counts again, until it is really cleared.
                    self._tracker.settle(other)
            raise ClaimError(tracked, "waits for devices that an ended pod still has") from None

    def _is_contested(self, decision: AssumedAllocation) -> bool:
        """Whether a claim that is in use has come to hold what the decision counted on."""
        usage, devices = self._inventory.usage, self._inventory.catalog.by_id
        for key, share in decision.holdings:
            usage.remove(key, share)
            has_room = key in devices and usage.has_room(devices[key], share)
            usage.add(key, share)
            if not has_room:
                return True
        return False

    async def _write(
        self,
        tracked: TrackedClaim,
        version: str,
        status: dict[str, Any],
        decision: AssumedAllocation | None = None,
    ) -> bool:
        return bool(await self._send(tracked, version, {}, status, decision))

    async def _send(
        self,
        tracked: TrackedClaim,
        version: str,
        metadata: dict[str, Any],
        status: dict[str, Any] | None,
        decision: AssumedAllocation | None,
    ) -> str:
        """Returns the claim's new version, or nothing if it has changed or may have."""
        if tracked.claim is None or int(tracked.claim.metadata.resource_version) > int(version):
            return ""
        tracker, doubted = self._tracker, tracked.sent and tracked.sent.lapses
        tracked.sent = write = Write(int(version), decision)
        tracker.settle(tracked)
        changes: dict[str, Any] = {"metadata": {"resourceVersion": version, **metadata}}
        changes |= {"status": status} if status else {}
        namespace, name = tracked.key.split("/")
        try:
            written = await self._api.patch(
                RESOURCE_CLAIMS, namespace, name, changes, subresource="status" if status else ""
            )
        except RequestError as error:
            if not (error.outcome_unknown or error.status in _OVERTAKEN):
                self._stop_expecting(tracked, write, may_land=bool(doubted))
                raise
        except BaseException as error:
            # Other errors withhold the request, but a cancellation may come after it was sent.
            self._stop_expecting(tracked, write, bool(doubted) or not isinstance(error, Exception))
            raise
        else:
            if written == version:  # It changed nothing, so the watch will not show it.
                self._stop_expecting(tracked, write, may_land=bool(doubted))
            return written
        # A webhook can answer "conflict" too, so even that does not promise a later version.
        self._stop_expecting(tracked, write, may_land=True)
        await self._briefly_until(lambda: tracked.sent is not write)
        return ""

    def _stop_expecting(self, tracked: TrackedClaim, write: Write, may_land: bool) -> None:
        if tracked.sent is not write:
            return
        if may_land:
            write.lapses = self._context.clock() + DOUBT_SECONDS
            self._tracker.in_doubt[tracked] = None
            self._context.wake(after=DOUBT_SECONDS + 1)
        else:
            self._tracker.end_write(tracked)

    async def _briefly_until(self, condition: Callable[[], bool]) -> None:
        """If a request did take effect, the cache will soon say so. If not, it is sent again."""
        with suppress(TimeoutError):
            await self._api.until(condition, _RESEND_SECONDS)

    async def _until_seen(self, tracked: TrackedClaim) -> None:
        def is_seen() -> bool:
            return tracked.sent is None or tracked.sent.lapses is not None

        await self._until(tracked, is_seen, "has a change that the watch has not yet shown")

    async def _until(
        self, tracked: TrackedClaim, condition: Callable[[], bool], problem: str
    ) -> None:
        if not condition():
            try:
                await self._api.until(condition, _PATIENCE_SECONDS)
            except TimeoutError:
                raise ClaimError(tracked, problem) from None
