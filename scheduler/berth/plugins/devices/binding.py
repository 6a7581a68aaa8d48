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
from berth.plugins.devices.accounts import AssumedAllocation, ClaimAccount, Write
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.ledger import DeviceLedger
from berth.plugins.devices.results import allocation

DOUBT_SECONDS = 120
"""Twice the API server's limit on a request."""
_PATIENCE_SECONDS = 30
_RESEND_SECONDS = 0.5
_TRIES = 8
_CONFLICT, _NOT_FOUND = 409, 404
_OVERTAKEN = (_CONFLICT, _NOT_FOUND)
_DEALLOCATED = {"allocation": None, "reservedFor": None, "devices": None}


class ClaimError(Exception):
    def __init__(self, account: ClaimAccount, problem: str) -> None:
        super().__init__(f"claim {account.key} {problem}")


class ClaimWriter:
    """For one pod."""

    def __init__(self, context: Context, pod: Pod, api: ClusterApi) -> None:
        self._context = context
        self._ledger = context.shared(DeviceLedger)
        self._inventory = context.shared(Inventory)
        self._pod = pod
        self._api = api

    async def bind(self, node_name: str) -> None:
        pod, ledger = self._pod, self._ledger
        served = ledger.served(pod, node_name)
        me = Consumer("", "pods", pod.name, pod.uid)
        for account in (accounts := ledger.of(pod)):
            account.joining += (me,)
        try:
            for account in accounts:
                await self._reserve(account, node_name)
        finally:
            for account in accounts:
                account.joining = tuple(each for each in account.joining if each is not me)
        if ledger.served(pod):
            # If the node needs no claim, this clears what an attempt on another node has left.
            status = extended.pod_status(pod, served)
            changes = {"metadata": {"uid": pod.uid}, "status": status}
            await self._api.patch(PODS, pod.namespace, pod.name, changes, subresource="status")

    async def release(self, account: ClaimAccount, *, is_stranded: bool) -> None:
        """Withdraw a waiting pod. A claim that nobody else uses gives up its devices."""
        uid = self._pod.uid
        for _ in range(_TRIES):
            await self._until_seen(account)
            claim = account.claim
            if claim is None or uid in account.users or claim.status.allocation is None:
                return
            others = [each for each in claim.status.reserved_for if each.uid != uid]
            is_mine = claim.is_reserved_for(uid)
            # Without the finalizer, somebody has allocated it by hand, to stay.
            may_clear = is_stranded or (is_mine and FINALIZER in claim.metadata.finalizers)
            if may_clear and not (others or account.users):
                await self._write(account, claim.metadata.resource_version, _DEALLOCATED)
            elif is_mine:
                status = {"reservedFor": msgspec.to_builtins(others)}
                await self._write(account, claim.metadata.resource_version, status)
            else:
                return

    async def discard(self, account: ClaimAccount) -> None:
        """Delete the claim for a waiting pod's extended resources, which suits only some nodes."""
        await self.release(account, is_stranded=True)
        if (claim := account.claim) is None or account.users or claim.status.allocation:
            return
        meta = claim.metadata
        kept = [each for each in meta.finalizers if each != FINALIZER]
        changes = {"metadata": {"resourceVersion": meta.resource_version, "finalizers": kept}}
        await self._api.patch(RESOURCE_CLAIMS, meta.namespace, meta.name, changes)
        if not account.users:
            await self._api.delete(RESOURCE_CLAIMS, meta.namespace, meta.name, meta.uid)

    async def _reserve(self, account: ClaimAccount, node_name: str) -> None:
        for _ in range(_TRIES):
            await self._until_seen(account)
            claim, decision = account.claim, account.decision
            if claim is None:
                await self._create(account)
            elif claim.metadata.deletion_timestamp is not None:
                raise ClaimError(account, "is being deleted")
            elif decision and self._pod.uid in decision.users:
                if await self._allocate(account, claim, decision):
                    return
            elif await self._join(account, claim, node_name):
                return
        raise ClaimError(account, "keeps changing")

    async def _create(self, account: ClaimAccount) -> None:
        decision, pod = account.decision, self._pod
        if decision is None or decision.claim.metadata.uid:
            raise ClaimError(account, "has been deleted")
        try:
            manifest = extended.manifest_of(decision.claim, pod)
            await self._api.create(RESOURCE_CLAIMS, pod.namespace, manifest)
        except RequestError as error:
            if not (error.outcome_unknown or error.status == _CONFLICT):
                raise
            await self._briefly_until(lambda: account.claim is not None)
        else:
            await self._until(account, lambda: account.claim is not None, "has not appeared")

    async def _allocate(
        self, account: ClaimAccount, claim: ResourceClaim, decision: AssumedAllocation
    ) -> bool:
        meta = claim.metadata
        if claim.spec != decision.claim.spec:
            raise ClaimError(account, "was made for another node")
        if claim.status.allocation or not self._is_free(account, decision):
            await self._until_vacated(account, decision)
            return False
        version = meta.resource_version
        nodes, classes = decision.node_selector, self._inventory.classes
        now = self._context.clock()
        status = {"allocation": allocation(claim, decision.picks, nodes, classes.get, now)}
        if FINALIZER not in meta.finalizers:
            # The status subresource drops finalizers. The devices are ours from this write on.
            finalizers = {"finalizers": [*meta.finalizers, FINALIZER]}
            if not (version := await self._send(account, version, finalizers, None, decision)):
                return False
            if account.decision is not decision or not self._is_free(account, decision):
                return False
        return await self._write(account, version, status | self._consumers(account), decision)

    async def _join(self, account: ClaimAccount, claim: ResourceClaim, node_name: str) -> bool:
        if claim.status.allocation is None:
            raise ClaimError(account, "has lost its devices")
        nodes = self._context.all_nodes
        position = nodes.position(node_name)
        if position is None or not nodes.matching(claim.status.allocation.node_selector)[position]:
            raise ClaimError(account, "was allocated elsewhere in the meantime")
        if not claim.is_reserved_for(self._pod.uid):
            if claim.is_full:
                raise ClaimError(account, f"already has {MAX_CONSUMERS} pods")
            version = claim.metadata.resource_version
            return await self._write(account, version, self._consumers(account))
        if account.sent:
            raise ClaimError(account, "may be about to lose its devices")
        return True

    def _consumers(self, account: ClaimAccount) -> dict[str, Any]:
        """All who wait are written at once, or a gang that shares a claim would go one by one."""
        listed = account.claim.status.reserved_for if account.claim else ()
        placed = (each for each in account.joining if each.uid in account.users)
        waiting = sorted(placed, key=lambda each: each.uid != self._pod.uid)
        consumers = [*{each.uid: each for each in (*listed, *waiting)}.values()][:MAX_CONSUMERS]
        return {"reservedFor": msgspec.to_builtins(consumers)}

    def _is_free(self, account: ClaimAccount, decision: AssumedAllocation) -> bool:
        """By the API server's account, which lags behind pods that have gone."""
        if account.sent and account.sent.decision is decision:
            return True
        devices, holdings = self._inventory.catalog.by_id, decision.holdings
        if gone := next((key[2] for key, _ in holdings if key not in devices), ""):
            raise ClaimError(account, f"was to have {gone}, which is no longer published")
        return self._ledger.committed.has_room_for((devices[key], share) for key, share in holdings)

    async def _until_vacated(self, account: ClaimAccount, decision: AssumedAllocation) -> None:
        """Wait for the controller manager to clear the claims of pods that have gone."""

        def is_clear() -> bool:
            if account.decision is not decision or account.claim is None:
                return True
            if self._is_contested(decision):
                raise ClaimError(account, "was to have a device that another claim has taken")
            return not account.claim.status.allocation and self._is_free(account, decision)

        try:
            await self._api.until(is_clear, _PATIENCE_SECONDS)
        except TimeoutError:
            pools = {key[:2] for key, _ in decision.holdings}
            for other in list(self._ledger.accounts.values()):
                is_near = other is account or any(key[:2] in pools for key, _ in other.committed)
                if is_near and other.committed and not other.is_allocated:
                    other.started = ()  # It counts again, until it is really cleared.
                    self._ledger.settle(other)
            raise ClaimError(account, "waits for devices that an ended pod still has") from None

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
        account: ClaimAccount,
        version: str,
        status: dict[str, Any],
        decision: AssumedAllocation | None = None,
    ) -> bool:
        return bool(await self._send(account, version, {}, status, decision))

    async def _send(
        self,
        account: ClaimAccount,
        version: str,
        metadata: dict[str, Any],
        status: dict[str, Any] | None,
        decision: AssumedAllocation | None,
    ) -> str:
        """Returns the claim's new version, or nothing if it has changed or may have."""
        if account.claim is None or int(account.claim.metadata.resource_version) > int(version):
            return ""
        ledger, doubted = self._ledger, account.sent and account.sent.lapses
        account.sent = write = Write(int(version), decision)
        ledger.settle(account)
        changes: dict[str, Any] = {"metadata": {"resourceVersion": version, **metadata}}
        changes |= {"status": status} if status else {}
        namespace, name = account.key.split("/")
        try:
            written = await self._api.patch(
                RESOURCE_CLAIMS, namespace, name, changes, subresource="status" if status else ""
            )
        except RequestError as error:
            if not (error.outcome_unknown or error.status in _OVERTAKEN):
                self._stop_expecting(account, write, may_land=bool(doubted))
                raise
        except BaseException as error:
            # Other errors withhold the request, but a cancellation may come after it was sent.
            self._stop_expecting(account, write, bool(doubted) or not isinstance(error, Exception))
            raise
        else:
            if written == version:  # It changed nothing, so the watch will not show it.
                self._stop_expecting(account, write, may_land=bool(doubted))
            return written
        # A webhook can answer "conflict" too, so even that does not promise a later version.
        self._stop_expecting(account, write, may_land=True)
        await self._briefly_until(lambda: account.sent is not write)
        return ""

    def _stop_expecting(self, account: ClaimAccount, write: Write, may_land: bool) -> None:
        if account.sent is not write:
            return
        if may_land:
            write.lapses = self._context.clock() + DOUBT_SECONDS
            self._ledger.in_doubt[account] = None
            self._context.wake(after=DOUBT_SECONDS + 1)
        else:
            self._ledger.end_write(account)

    async def _briefly_until(self, condition: Callable[[], bool]) -> None:
        """If a request did take effect, the cache will soon say so. If not, it is sent again."""
        with suppress(TimeoutError):
            await self._api.until(condition, _RESEND_SECONDS)

    async def _until_seen(self, account: ClaimAccount) -> None:
        def is_seen() -> bool:
            return account.sent is None or account.sent.lapses is not None

        await self._until(account, is_seen, "has a change that the watch has not yet shown")

    async def _until(
        self, account: ClaimAccount, condition: Callable[[], bool], problem: str
    ) -> None:
        if not condition():
            try:
                await self._api.until(condition, _PATIENCE_SECONDS)
            except TimeoutError:
                raise ClaimError(account, problem) from None
