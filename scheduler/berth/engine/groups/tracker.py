"""Follows gangs as their pods and PodGroups change. The rest of the engine calls only this."""

import logging
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import cast

from msgspec.structs import replace

from berth.cache.holds import NO_NODE
from berth.engine.asking.pauses import Pauses
from berth.engine.backfill.reservations import Reservations, is_holder_uid
from berth.engine.evictions import Evictions
from berth.engine.groups.attempts import GangAttempts, keep_place
from berth.engine.groups.decision import GangDecision, not_ready, soonest
from berth.engine.groups.gang import LOWEST_PRIORITY, Gang
from berth.engine.groups.holds import GangHolds
from berth.engine.groups.min_resources import cannot_finish
from berth.engine.groups.stranded import StrandedGangs
from berth.engine.placements import Placements
from berth.engine.preemption import Preemptions
from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.searches import Search, Searches
from berth.engine.shortfall import Supplies
from berth.engine.state import State
from berth.framework.groups import Group, GroupKey, Groups, Membership
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.verdicts import Change, PluginError
from berth.model.groups import GroupSpec
from berth.model.kinds import NODES, PODS
from berth.model.pod import Pod

log = logging.getLogger(__name__)

_MOST_HOLD_MOVES = 16
"""With no other change. Jobs that keep displacing each other must not keep the loop busy."""


class Gangs:
    """Changes only mark a gang for review, so that a burst of them costs one attempt."""

    def __init__(
        self,
        state: State,
        placements: Placements,
        evictions: Evictions,
        profiles: dict[str, Profile],
        groups: Groups,
        preemptions: Preemptions,
        searches: Searches,
        reservations: Reservations,
        supplies: Supplies,
        pauses: Pauses,
    ) -> None:
        self.set_pod: Callable[[Pod], object] = self.observe
        """Has the whole engine learn of a member anew. The event handlers set it."""
        self._state = state
        self._evictions = evictions
        self._profiles = profiles
        self._groups = groups
        self._holds = GangHolds(state, reservations)
        self._reservations = reservations
        self._by_key: dict[GroupKey, Gang] = {}
        self._stranded = StrandedGangs(state, evictions, profiles)
        self._attempts = GangAttempts(
            state,
            placements,
            preemptions,
            searches,
            reservations,
            supplies,
            pauses,
            self._holds,
            self._stranded,
            self._by_key.values(),
            self._mark,
        )
        self._by_member: dict[str, Gang] = {}
        self._changes = 0
        self._marked: dict[Gang, None] = {}
        self._alarms: Heap[Gang] = Heap()
        state.listeners.append(self._notice)

    def observe(self, pod: Pod) -> Pod:
        """Learn the latest version of any pod, and return it with its gang's priority, if any."""
        self._file(pod)
        if (gang := self._by_member.get(pod.uid)) is None:
            return pod
        if self._is_ours(gang, pod):
            pod = gang.group.members[pod.uid] = gang.own_priority.imposed_on(pod)
        gang.priority = max(gang.priority, pod.priority)
        self._follow_priority(gang, besides=pod.uid)
        return gang.group.members[pod.uid]

    def _file(self, pod: Pod) -> None:
        try:
            found = self._groups.membership(pod)
        except PluginError:
            found = None  # The pod's own attempt reports it.
        gang = self._by_member.get(pod.uid)
        if gang is not None and found and gang.group.key[1] == found[1].name:
            before = self._standing(gang, pod.uid)
            with gang.departures.following(pod.uid, self._state.clock()):
                gang.group.remove(pod.uid)
                gang.group.add(pod, found[1])
            if self._standing(gang, pod.uid) != before:
                self._mark(gang)
            return
        if gang is not None:
            self.forget(pod.uid)
        if found:
            self._enrol(pod, *found)

    def forget(self, uid: str) -> None:
        if gang := self._by_member.pop(uid, None):
            with gang.departures.following(uid, self._state.clock()):
                gang.group.remove(uid)
            del self._groups.by_member[uid]
            gang.parked.pop(uid, None)
            gang.own_priority.forget(uid)
            gang.placed.discard(uid)
            self._mark(gang)
            if not gang.group.members:
                self._disband(gang)

    def tick(self) -> None:
        """Catch up with what has changed. Call it before each pod is taken from the queue."""
        if not self._by_key:
            return
        for gang in list(self._attempts.starting):
            self._attempts.settle(gang)
        while self._alarms.due(self._state.clock()):
            self._mark(self._alarms.first())
            self._alarms.discard(self._alarms.first())
        marked, self._marked = self._marked, {}
        for gang in marked:
            self._review(gang)

    def next_due(self) -> float | None:
        if self._marked:
            return self._state.clock()
        return self._alarms.first_key() if self._alarms else None

    def attempt(self, search: Search) -> bool:
        """Try the pod's gang. False if the pod is to be scheduled by itself."""
        entry = search.entry
        gang = self._deciding_for(entry.pod)
        if gang is None:
            self._groups.membership(entry.pod)  # Or a plugin's fault would split a gang in silence.
        plugin = gang.group.plugin_in(entry.profile) if gang else None
        if gang is None or plugin is None or entry.pod.uid not in gang.group.able:
            return False
        self._reservations.drop(entry.pod.uid)  # It may have been waiting as a spare member.
        self._update_queue(gang)
        self._attempts.attempt(gang, search, plugin)
        self._update_holds(gang)
        return True

    def decides_for(self, entry: QueuedPod) -> bool:
        """Whether the pod would be tried with its gang."""
        gang = self._deciding_for(entry.pod)
        return gang is not None and gang.group.plugin_in(entry.profile) is not None

    def forecast(self, pod: Pod) -> GangDecision | None:
        """What an attempt would do with a pending pod's gang, changing nothing.

        None if the pod is scheduled by itself: it has no gang, or one that has its minimum.
        """
        gang = self._deciding_for(pod)
        return self._attempts.forecast(gang) if gang and self._is_ours(gang, pod) else None

    def stop_asking(self) -> None:
        """Undo the gangs that wait for an async plugin."""
        self._attempts.stop_asking()

    def take_over(self) -> None:
        """Report on every member again, since earlier reports may not have been written."""
        for gang in self._by_key.values():
            gang.unready = ""
            self._mark(gang)

    def restore_holds(self) -> None:
        """Work out from the cluster's objects what an earlier leader would be holding."""
        for gang in self._by_key.values():
            # A list can show a victim before the members that say what the minimum is.
            for pod in gang.group.members.values() if gang.group.missing > 0 else ():
                self._note_if_victim(gang, pod)
            self._catch_up(gang)
        for gang in sorted(self._by_key.values(), key=attrgetter("rank")):
            if gang.group.members and not (self._is_running(gang) or gang.starting):
                try:
                    self._attempts.restore_hold(gang)
                except Exception:  # The gang's own attempt reports it.
                    log.debug("Cannot restore the hold of gang %s", gang.group.name, exc_info=True)
                gang.wanted = gang.wanted if gang.group.members else []
                self._update_holds(gang)

    def _catch_up(self, gang: Gang) -> None:
        """Bring up to date what follows from the members that the gang has now."""
        group, entries = gang.group, self._state.queue.entries
        if group.missing <= 0 or not group.placed_count:
            group.broken_at = None
        gang.departures.catch_up(self._state.clock(), partial(self._is_ours, gang))
        if group.missing > 0 and len(group.able) + group.done >= group.minimum and group.members:
            gang.arrival = min(
                (entries[uid].arrival if uid in entries else (pod.created or gang.arrival[0], 0, 0))
                for uid, pod in group.members.items()
            )
        self._update_queue(gang)

    def _update_queue(self, gang: Gang) -> None:
        if member := gang.any_member:
            gang.queue = self._state.policy.of(replace(member, priority=gang.priority))
        self._reservations.drop_if_moved(gang.group.name, gang.queue, gang.arrival)

    def _deciding_for(self, pod: Pod) -> Gang | None:
        gang = self._by_member.get(pod.uid)
        if gang in self._marked:
            self._catch_up(gang)
        return None if gang is None or self._is_running(gang) else gang

    def _is_running(self, gang: Gang) -> bool:
        group = gang.group
        return isinstance(group.spec, GroupSpec) and group.missing <= 0 and not gang.starting

    def _is_ours(self, gang: Gang, pod: Pod) -> bool:
        return gang.group.plugin_in(self._profiles.get(pod.scheduler_name)) is not None

    def _standing(self, gang: Gang, uid: str) -> tuple[object, ...]:
        group = gang.group
        pod = group.members[uid]
        # Our own bindings were planned. Only a member bound from outside changes the plan.
        bound_by_others = bool(pod.node_name) and (
            uid in gang.parked or not self._is_ours(gang, pod)
        )
        role = group.role_of.get(uid)
        return (uid in group.able, uid in group.succeeded, bound_by_others, group.spec, role)

    def _enrol(self, pod: Pod, plugin: Plugin, membership: Membership) -> None:
        key = (pod.namespace, membership.name)
        gang = self._by_key.get(key)
        if gang is None:
            group = self._groups.by_key[key] = Group(key, plugin, self._groups.placed)
            gang = self._by_key[key] = Gang(group)
        gang.arrival = min(gang.arrival, (pod.created or self._state.clock(), 0, 0))
        # Each profile has its own instance of the plugin, with its own arguments.
        own = gang.group.plugin_in(self._profiles.get(pod.scheduler_name))
        if own not in (None, gang.group.plugin):
            gang.group.plugin = own
            gang.group.reread_spec()
        with gang.departures.following(pod.uid, self._state.clock()):
            gang.group.add(pod, membership)
        self._by_member[pod.uid], self._groups.by_member[pod.uid] = gang, gang.group
        self._mark(gang)

    def _disband(self, gang: Gang) -> None:
        del self._by_key[gang.group.key], self._groups.by_key[gang.group.key]
        gang.wanted, gang.lost = [], {}
        self._update_holds(gang)
        self._holds.promises.pop(gang, None)
        self._attempts.stop_starting(gang)
        self._marked.pop(gang)
        self._alarms.discard(gang)

    def _mark(self, gang: Gang) -> None:
        if self._by_key.get(gang.group.key) is gang:
            self._marked[gang] = None

    def _notice(self, change: Change) -> None:
        self._changes += not (change.vacated_node and is_holder_uid(change.old.uid))
        if (node_name := change.vacated_node) and (self._holds.held or self._reservations.holders):
            # The filters' wake-up tests count a reservation as taken, but a nominee may use it.
            for nominee in self._state.nominees_on(node_name):
                self._state.queue.wake(nominee, "NominatedNodeChange")
        if change.kind is not PODS and change.kind is not NODES:
            meta = (change.new or change.old).metadata
            affected = [gang] if (gang := self._by_key.get((meta.namespace, meta.name))) else []
            if not change.kind.namespaced and self._groups.reads(change.kind):
                affected = list(self._by_key.values())
            for gang in affected:
                if change.kind in gang.group.plugin.watches:
                    self._reread_spec(gang)
        elif change.kind is PODS:
            self._notice_pod(change.old, change.new)

    def _reread_spec(self, gang: Gang) -> None:
        before = gang.group.spec
        gang.group.reread_spec()
        if gang.group.spec != before:
            self._mark(gang)
            self._follow_priority(gang)

    def _follow_priority(self, gang: Gang, besides: str = "") -> None:
        """`besides` is the UID of a member that the engine is in the middle of learning."""
        if gang.own_priority.follow(gang.group.spec):
            gang.priority = LOWEST_PRIORITY
            for pod in list(gang.group.members.values()):
                learn = self.observe if pod.uid == besides else self.set_pod
                learn(gang.own_priority.lifted_from(pod))

    def _notice_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = cast(Pod, new or old)
        for holder, holds in self._holds.held.items():
            # A hold must go if the gang's quota has been taken, or its room will never come.
            outranks = pod.priority > holder.priority or pod.scheduler_name not in self._profiles
            member = holder.any_member if old is None and outranks else None
            takes_quota = member is not None and self._state.policy.same_team(pod, member)
            if takes_quota or (
                pod.stuck and not {pod.node_name, NO_NODE}.isdisjoint(holds.values())
            ):
                self._mark(holder)
        if (gang := self._by_member.get(pod.uid)) is None:
            return
        if old and new and old.terminating and not new.terminating:  # Its eviction has failed.
            self._mark(gang)
        if gang.group.missing <= 0:
            gang.group.broken_at = None
        elif pod.stuck:
            self._mark(gang)
        elif not (old and old.terminating):
            # A victim with no grace period goes without ever having been seen to terminate.
            self._note_if_victim(gang, new or replace(pod, terminating=True))
        if new is not None:
            gang.placed.add(pod.uid)
        elif pod.uid in gang.placed:
            self._note_loss(gang, pod)

    def _note_if_victim(self, gang: Gang, pod: Pod) -> None:
        by, _, cause = pod.disruption.partition(": ")
        if pod.terminating and by in self._profiles:
            if gang.group.broken_at is None:
                gang.group.broken_at, gang.broken_by = self._state.clock(), cause
            self._mark(gang)

    def _note_loss(self, gang: Gang, pod: Pod) -> None:
        gang.placed.remove(pod.uid)
        self._mark(gang)
        spec = gang.group.spec
        preempted = pod.uid in self._evictions.victims
        if isinstance(spec, GroupSpec) and self._is_ours(gang, pod) and not preempted:
            gang.lost[pod.uid] = (pod, self._state.clock() + spec.timeout_seconds)
            # A standby never expires these, so their number needs a bound.
            if len(gang.lost) > spec.min_member:
                del gang.lost[next(iter(gang.lost))]

    def _review(self, gang: Gang) -> None:
        self._catch_up(gang)
        group = gang.group
        unready = not_ready(group, len(group.able) + group.done)
        release_at = self._stranded.release_time(gang, lacks_pods=bool(unready))
        if unready:  # Otherwise it first gets another try.
            self._stranded.release_if_due(gang)
        running = self._is_running(gang)
        if unready or running:
            gang.wanted, gang.blocked_since = [], None
            if searcher := gang.searcher:
                self._state.queue.retry(searcher, error=False)
        self._expire_losses(gang)
        times = [release_at, gang.departures.next_due(self._state.clock())]
        times += (until for _, until in gang.lost.values())
        if (due := soonest(*times)) is not None:
            self._alarms.push(gang, due)
        self._update_holds(gang)
        if self._holds.held and cannot_finish(group):
            self._wake_holders_beside(gang)
        if running:
            self._release_members(gang)
        elif not (unready and unready.message == gang.unready):
            self._wake(gang)

    def _expire_losses(self, gang: Gang) -> None:
        group, now = gang.group, self._state.clock()
        kept = [
            (uid, (pod, until))
            for uid, (pod, until) in gang.lost.items()
            if until > now and uid not in group.succeeded and uid not in gang.placed
        ]
        worth_keeping = group.missing > 0 and group.placed_count
        gang.lost = dict(kept[-group.missing :]) if worth_keeping else {}

    def _update_holds(self, gang: Gang) -> None:
        was_holding = gang in self._holds.held
        if not (gang.wanted or (gang.blocked_since is not None and gang.group.members)):
            self._reservations.drop(gang.group.name, keep_holds=True)
        if not self._holds.update(gang):
            return
        changes, moves = gang.hold_moves
        gang.hold_moves = (self._changes, moves + 1 if changes == self._changes else 0)
        if gang.hold_moves[1] > _MOST_HOLD_MOVES:
            gang.plan_after = self._state.clock() + self._state.settings.max_backoff_seconds
        if was_holding and gang not in self._holds.held:
            # It may be another's turn for a quota. Those in line for nodes are told of their turn.
            blocked = (each for each in self._by_key.values() if each.blocked_since is not None)
            in_line = self._reservations.get
            affected = [each for each in blocked if each.wanted or not in_line(each.group.name)]
        else:
            affected = [each for each in self._holds.held if each.rank > gang.rank]
            # Its holds may be on the nodes, or the quota, that a reserved job was counting on.
            if gang in self._holds.held and not self._reservations.is_holder(gang.group.name):
                for job in self._reservations.holders:
                    job.wake()
        for other in affected:
            if other is not gang:
                self._wake(other)

    def _wake_holders_beside(self, gang: Gang) -> None:
        """Gangs that wait for this one's pods to end must look elsewhere, now that it is stuck."""
        homes = {pod.node_name for pod in gang.group.placed()}
        for holder, holds in list(self._holds.held.items()):
            if holder is not gang and not homes.isdisjoint(holds.values()):
                self._wake(holder)

    def _release_members(self, gang: Gang) -> None:
        """Members beyond the minimum are on their own."""
        parked, gang.parked, gang.unready = gang.parked, {}, ""
        for uid in parked:
            if entry := self._state.queue.entries.get(uid):
                self._state.queue.wake(entry, "GangChange")

    def _wake(self, gang: Gang) -> None:
        ready = (each for each in self._attempts.waiting(gang) if not each.errors)
        entry = gang.searcher or next(ready, None)
        if entry is not None:
            keep_place(gang, entry)
            self._state.queue.wake(entry, "GangChange")
