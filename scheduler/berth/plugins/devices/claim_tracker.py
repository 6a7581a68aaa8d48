"""Which devices each claim has: by the API server's account, or by a decision not yet written.

Devices follow the pods in the cache, through trials too. A pod that is placed has its claims
allocated, and one that is taken off its node frees what only it was using. That is all that
preemption, gangs and forecasts need to know of devices.
"""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from berth import PODS, Context, Nodes, Pod
from berth.model.device_claims import ResourceClaim
from berth.model.kinds import DEVICE_CLASSES, RESOURCE_CLAIMS
from berth.plugins.devices import extended
from berth.plugins.devices.allocator import (
    AllocationError,
    Pick,
    SearchTooLongError,
    allocate,
    holdings_of,
)
from berth.plugins.devices.catalog import Published
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.selection import Wanted
from berth.plugins.devices.tracked_claims import AssumedAllocation, TrackedClaim
from berth.plugins.devices.usage import Holding, Usage, holding_of

BOUND = "bound"
"""Among a pod's extra keys, it tells one that the API server has bound from one that is assumed."""

_REMEMBERED = 4096


class _TakenOff(NamedTuple):
    pod: Pod
    decisions: dict[str, AssumedAllocation]


class ClaimTracker:
    def __init__(self, context: Context) -> None:
        self.claims: dict[str, TrackedClaim] = {}
        """By the claim's namespace and name."""
        self.committed = Usage()
        """What the API server has, or may have by now. Only this guards against double use."""
        self.in_doubt: dict[TrackedClaim, None] = {}
        self.holders: dict[str, Pod] = {}
        """By UID, those that a trial has placed in their held room. `owed` finds their devices."""
        self._context = context
        self._inventory = context.shared(Inventory)
        self._used: dict[str, list[TrackedClaim]] = {}
        """By the UID of a placed pod."""
        self._taken_off: OrderedDict[int, _TakenOff] = OrderedDict()
        """By the identity of a `Pod`, since undoing a trial brings back that very object."""
        self._follows_pods = False
        context.subscribe(RESOURCE_CLAIMS, self._claim_changed)
        context.subscribe(DEVICE_CLASSES, lambda *_: self._follow_pods())

    def of(self, pod: Pod) -> list[TrackedClaim]:
        """Those of a placed pod."""
        return self._used.get(pod.uid, [])

    def named_by(self, pod: Pod) -> list[TrackedClaim]:
        """Those of a pod's `resourceClaims`, whether the claims exist or not."""
        keys = dict.fromkeys(f"{pod.namespace}/{each.name}" for each in pod.resource_claims)
        return [self.claims.get(key) or TrackedClaim(key) for key in keys]

    def served(self, pod: Pod, node_name: str = "") -> dict[str, str]:
        """The pod's extended resources that classes serve, less those that its node reports."""
        serving = self._inventory.classes.serving
        found = {r: serving[r] for r in pod.requests if r in serving}
        if found and node_name:
            node = self._context.node(node_name)
            return {r: name for r, name in found.items() if node and not node.allocatable.get(r)}
        return found

    def owed(self, pod: Pod, node: Nodes, own: Sequence[Wanted]) -> list[Holding]:
        """What a pod that asks for `own` must leave to those that its node is held for.

        One that cannot be served yet has first call on every device that suits it.
        """
        name, inventory = node[0].name, self._inventory
        holders = [each for each in self.holders.values() if each.node_name == name]
        holders += (h.pod for h in self._context.holds(name) if h.pod.priority >= pod.priority)
        if not (holders := [each for each in holders if each.extra and each.uid != pod.uid]):
            return []
        devices, seen = inventory.reachable(node), {each.key for each in self.named_by(pod)}
        found: list[Holding] = []
        servable: list[Wanted] = []
        awaited: dict[Published, None] = {}
        for holder in holders:
            claims = [a.claim for a in self.named_by(holder) if a.claim and a.is_open]
            claims = [each for each in claims if each.key not in seen]
            seen.update(each.key for each in claims)
            if served := self.served(holder, name):
                claims.append(extended.claim_for(holder, served))
            with suppress(ValueError, AllocationError, SearchTooLongError):
                wanted = [inventory.selections.wanted(each.spec_key) for each in claims]
                with inventory.usage.also(found):
                    solution = allocate(wanted, devices, inventory.usage)
                if solution:
                    found += holdings_of(solution.picks)
                    servable += wanted
                else:
                    awaited |= dict.fromkeys(d for each in wanted for d in each.suiting(devices))
        with suppress(AllocationError, SearchTooLongError):
            # The holders make do with other devices, if that leaves the pod enough.
            if servable and (together := allocate([*servable, *own], devices, inventory.usage)):
                found = holdings_of([p for p in together.picks if p.claim < len(servable)])
        return found + [(each.id, None) for each in awaited]

    def set_started(self, pod: Pod, started: bool) -> None:
        for tracked in self.of(pod):
            others = tuple(uid for uid in tracked.started if uid != pod.uid)
            tracked.started = (*others, pod.uid) if started else others

    def end_write(self, tracked: TrackedClaim) -> None:
        tracked.sent = None
        self.in_doubt.pop(tracked, None)
        self.settle(tracked)

    def expire(self) -> bool:
        """Forget the writes that can no longer take effect. Returns whether there were any."""
        now = self._context.clock()
        due = [each for each in self.in_doubt if each.sent and (each.sent.lapses or now) < now]
        for tracked in due:
            self.end_write(tracked)
        return bool(due)

    def settle(self, tracked: TrackedClaim) -> None:
        """Bring both usages into line with a claim that has changed."""
        claim, decision = tracked.claim, tracked.decision
        sent = tracked.sent and tracked.sent.decision
        if decision and not decision.users and decision is not sent:
            decision = tracked.decision = None
        allocation = claim and claim.status.allocation
        results = allocation.devices.results if allocation else ()
        written = [holding_of(each) for each in results if not each.admin_access]
        counted = written if tracked.is_allocated else []
        counted = counted + decision.holdings if decision else counted
        if counted != tracked.counted:
            self._inventory.count(tracked.counted, -1)
            self._inventory.count(counted, 1)
            tracked.counted = counted
        if (committed := written + sent.holdings if sent else written) != tracked.committed:
            for holding in tracked.committed:
                self.committed.remove(*holding)
            for holding in committed:
                self.committed.add(*holding)
            tracked.committed = committed
        if not (claim or tracked.users or tracked.sent):
            self.claims.pop(tracked.key, None)

    def _tracked(self, key: str) -> TrackedClaim:
        return self.claims.get(key) or self.claims.setdefault(key, TrackedClaim(key))

    def _follow_pods(self) -> None:
        """A cluster without devices pays nothing for this."""
        if not self._follows_pods:
            self._follows_pods = True
            self._context.subscribe(PODS, self._pod_changed)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        tracked = self._tracked(next(each.key for each in (new, old) if each))
        tracked.claim = new
        is_gone = old is not None and (new is None or new.metadata.uid != old.metadata.uid)
        before, after = (each and each.status.allocation for each in (old, new))
        write = tracked.sent
        if write and (is_gone or (new and int(new.metadata.resource_version) > write.version)):
            tracked.sent = None
            self.in_doubt.pop(tracked, None)
        if is_gone or (after and after != before):
            tracked.decision = None
        consumers = {each.uid for each in new.status.reserved_for} if new else ()
        tracked.started = tuple(u for u in tracked.started if u in consumers or u in tracked.users)
        self.settle(tracked)
        self._follow_pods()
        if standing(old) != standing(new):
            self._context.recount((RESOURCE_CLAIMS, tracked.key))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.holders.pop(old.uid, None)
        if old and old.uid in self._used:
            if new and new.node_name == old.node_name:
                self._place(new)
                return
            self._take_off(old)
        if new and (new.resource_claims or self.served(new, new.node_name)):
            if (hold := self._context.hold_for(new)) and hold.pod is new:
                self.holders[new.uid] = new
            else:
                self._place(new)

    def _place(self, pod: Pod) -> None:
        keys = [f"{pod.namespace}/{each.name}" for each in pod.resource_claims if each.name]
        implied = None
        is_written = any(not each.entry for each in pod.resource_claims)
        if not is_written and (served := self.served(pod, pod.node_name)):
            implied = extended.claim_for(pod, served)
            keys.append(implied.key)
        before, entries = self.of(pod), [*map(self._tracked, dict.fromkeys(keys))]
        self._used[pod.uid] = entries
        for tracked in before:
            if tracked not in entries:
                self._leave(pod, tracked)
        new = [each for each in entries if each not in before]
        # A pod that is in `reservedFor` comes back to the devices that it had.
        unserved = {each: each.claim for each in new if each.is_open and not _reserves(each, pod)}
        if implied and entries[-1] in unserved:
            unserved[entries[-1]] = entries[-1].claim or implied
        for tracked in self._restore(pod, unserved):
            del unserved[tracked]
        self._decide(pod, {tracked: claim for tracked, claim in unserved.items() if claim})
        for tracked in entries:
            if tracked in new and tracked.decision and not _reserves(tracked, pod):
                tracked.decision.users.add(pod.uid)
            self._set_user(tracked, pod.uid, pod)
        if pod.extra and BOUND in pod.extra.keys:
            self.set_started(pod, True)

    def _take_off(self, pod: Pod) -> None:
        entries = self._used.pop(pod.uid)
        decisions = {each.key: each.decision for each in entries if each.decision}
        for tracked in entries:
            self._leave(pod, tracked)
        if decisions:
            self._taken_off[id(pod)] = _TakenOff(pod, decisions)
            if len(self._taken_off) > _REMEMBERED:
                self._taken_off.popitem(last=False)

    def _restore(self, pod: Pod, unserved: Iterable[TrackedClaim]) -> list[TrackedClaim]:
        """Give a pod what it had, even if a trial has given that away, which then shows."""
        if (earlier := self._taken_off.pop(id(pod), None)) is None:
            return []
        had = {
            each: earlier.decisions[each.key] for each in unserved if each.key in earlier.decisions
        }
        for tracked, decision in had.items():
            tracked.decision = decision
            decision.users.add(pod.uid)
            self.settle(tracked)
        return list(had)

    def _leave(self, pod: Pod, tracked: TrackedClaim) -> None:
        if tracked.decision:
            tracked.decision.users.discard(pod.uid)
        if not _reserves(tracked, pod):
            tracked.started = tuple(uid for uid in tracked.started if uid != pod.uid)
        self._set_user(tracked, pod.uid, None)

    def _set_user(self, tracked: TrackedClaim, uid: str, pod: Pod | None) -> None:
        is_shared = not (tracked.claim is None or _is_a_pods_own(tracked.claim))
        payer = is_shared and tracked.payer
        if pod:
            tracked.users[uid] = pod
        else:
            del tracked.users[uid]
        self.settle(tracked)
        if is_shared and tracked.payer != payer:
            self._context.recount((RESOURCE_CLAIMS, tracked.key))

    def _decide(self, pod: Pod, claims: dict[TrackedClaim, ResourceClaim]) -> None:
        """If nothing is found, the claims stay open, and `reserve` refuses the pod."""
        nodes = self._context.all_nodes
        if not claims or (position := nodes.position(pod.node_name)) is None:
            return
        node = nodes.only(position)
        with suppress(ValueError, AllocationError, SearchTooLongError):
            wanted = [self._inventory.selections.wanted(c.spec_key) for c in claims.values()]
            with self._inventory.usage.also(owed := self.owed(pod, node, wanted)):
                picks = self._search(pod, node, wanted)
            if picks is None and owed:  # It was let past the holds, as a short job is.
                picks = self._search(pod, node, wanted)
            if picks is not None:
                for index, (tracked, claim) in enumerate(claims.items()):
                    own = [pick for pick in picks if pick.claim == index]
                    tracked.decision = AssumedAllocation(claim, own, pod.node_name)

    def _search(self, pod: Pod, node: Nodes, wanted: list[Wanted]) -> list[Pick] | None:
        inventory = self._inventory
        listed = inventory.reachable(node)
        preferred = inventory.prefer(pod, list(listed)) if inventory.prefer else listed
        # A device whose pod has gone is not ours to write until its claim has been cleared.
        held, used = self.committed.shares, inventory.usage.shares
        preferred = sorted(preferred, key=lambda each: each.id in held and each.id not in used)
        with suppress(AllocationError, SearchTooLongError):
            if solution := allocate(wanted, preferred, inventory.usage):
                return solution.picks
        # The filter searched in this order, and so may have missed a fault or a long detour.
        solution = allocate(wanted, listed, inventory.usage) if preferred != listed else None
        return solution.picks if solution else None


def standing(claim: ResourceClaim | None) -> object:
    """All of a claim that can change whether its pods may start, or what they count as."""
    if claim is None:
        return None
    meta, status = claim.metadata, claim.status
    is_deleted = meta.deletion_timestamp is not None
    return meta.uid, meta.controller, is_deleted, status.allocation is not None, claim.is_full


def _is_a_pods_own(claim: ResourceClaim) -> bool:
    owner = claim.metadata.controller
    return owner is not None and owner.kind == "Pod"


def _reserves(tracked: TrackedClaim, pod: Pod) -> bool:
    return tracked.claim is not None and tracked.claim.is_reserved_for(pod.uid)
