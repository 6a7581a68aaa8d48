"""Plans a gang when one of its members comes up in the queue, and acts on the plan."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from berth.cache.holds import Hold
from berth.engine.asking.pauses import Pauses
from berth.engine.backfill.line import WaitingJob
from berth.engine.backfill.reservations import Reservations
from berth.engine.backfill.waiting_for_room import Room
from berth.engine.claims import hold_all
from berth.engine.cycle import renew_state
from berth.engine.groups.asking import GangQuestions
from berth.engine.groups.decision import (
    WAITING_FOR_GANG,
    GangDecision,
    Member,
    not_ready,
    soonest,
    turned_back,
)
from berth.engine.groups.gang import Gang
from berth.engine.groups.holds import GangHolds
from berth.engine.groups.planner import GangPlanner
from berth.engine.groups.starvation import Starvation
from berth.engine.groups.stranded import StrandedGangs
from berth.engine.placements import Placement, Placements
from berth.engine.preemption import Preemptions
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.searches import Search, Searches
from berth.engine.shortfall import Shortfall, Supplies
from berth.engine.state import State
from berth.framework.plugin import Plugin
from berth.framework.verdicts import UNSCHEDULABLE
from berth.model.pod import Pod, is_same_request
from berth.preemption.backoff import doubled
from berth.preemption.budgets import STATUS_LAG_SECONDS

_SHARE_FOR_FAILURES = 0.25
"""The most of the scheduler's time that failed plans may take. Any freed room sets them off."""
_BURST_SECONDS = 2.0


class GangAttempts:
    def __init__(
        self,
        state: State,
        placements: Placements,
        preemptions: Preemptions,
        searches: Searches,
        reservations: Reservations,
        supplies: Supplies,
        pauses: Pauses,
        holds: GangHolds,
        stranded: StrandedGangs,
        gangs: Collection[Gang],
        review: Callable[[Gang], None],
    ) -> None:
        self.starting: dict[Gang, None] = {}
        self._state = state
        self._placements = placements
        self._preemptions = preemptions
        self._searches = searches
        self._reservations = reservations
        self._supplies = supplies
        self._pauses = pauses
        self._questions = GangQuestions(state, placements, pauses, self._turn_back)
        self._holds = holds
        self._starvation = Starvation(state, reservations, holds, review)
        self._stranded = stranded
        self._gangs = gangs
        self._review = review
        self._paid_off_at = 0.0

    def waiting(self, gang: Gang) -> Iterator[QueuedPod]:
        """The members that are ours to place."""
        entries, assumed = self._state.queue.entries, self._placements.assumed
        for uid in gang.group.members:
            entry = entries.get(uid)
            pending = entry and uid not in assumed and uid in gang.group.able
            if pending and entry and entry.state != "gated" and gang.group.plugin_in(entry.profile):
                yield entry

    def forecast(self, gang: Gang) -> GangDecision:
        entries = list(self.waiting(gang))
        if unready := self._unready(gang, entries):
            return unready
        with self._planner(gang, entries, (), self._backfills(gang, entries)) as planner:
            return planner.plan(may_evict=True)

    def restore_hold(self, gang: Gang) -> None:
        """Work out from the cluster's objects what an earlier leader would be holding for it."""
        entries, now = list(self.waiting(gang)), self._state.clock()
        if self._unready(gang, entries) or not self._starvation.is_starving(gang, entries, now):
            return
        failure = None if self._state.explains else self._certain_failure(gang, entries)
        if failure and not self._starvation.take_turn(gang, entries):
            return
        with self._planner(gang, entries) as planner:
            entries[0].profile.slicer.checkpoint()
            if gang.group.stranded or self._starvation.take_turn(gang, entries):
                # Every pod waits for this, so the search for victims is left to the gang's turn.
                decision = failure or planner.quick_plan()
            else:
                decision = planner.refusal_of_all() or GangDecision(UNSCHEDULABLE)
            room = self._starvation.room_to_hold(gang, entries, planner, decision)
        self._starvation.hold(gang, room, decision)
        if decision.starts:  # Older pods come up in the queue before it does.
            starting = (each.pod for each in entries if each.pod.uid in decision.nodes)
            gang.wanted = [replace(pod, node_name=decision.nodes[pod.uid]) for pod in starting]

    def attempt(self, gang: Gang, search: Search, plugin: Plugin) -> None:
        group, entry, now = gang.group, search.entry, self._state.clock()
        if searcher := gang.searcher:
            searcher.woken |= entry.attempts > 1  # A first turn brings no news.
            self._park(gang, entry, (), None)
        elif gang.starting:
            self._park(gang, entry, (), None)
        elif unready := not_ready(group, len(group.able) + group.done):
            self._set_aside(gang, entry, unready)
        elif now < gang.plan_after:
            self._park(gang, entry, (), gang.plan_after - now)
        else:
            self._plan(gang, search, plugin)

    def settle(self, gang: Gang) -> None:
        """Bind the members once the plugins have allowed them all, or none if one is undone."""
        placements, assumed = gang.starting, self._still_assumed(gang)
        if len(assumed) < len(placements):
            pause = self._back_off(gang, [each.entry for each in placements])
            self._turn_back(gang, pause)
            for each in assumed:
                self._report(gang, each.entry, turned_back(gang.group), if_changed=False)
        elif gang.asking or any(len(each.waits) > 1 for each in placements):
            return
        else:
            self.stop_starting(gang)
            for each in placements:
                self._placements.allow(next(iter(each.waits)), each.entry.pod.uid)
        self._review(gang)

    def stop_starting(self, gang: Gang) -> None:
        gang.starting = []
        self.starting.pop(gang, None)
        self._questions.stop(gang)

    def stop_asking(self) -> None:
        for gang in [each for each in self.starting if each.asking]:
            self._turn_back(gang)
            self._review(gang)

    def _still_assumed(self, gang: Gang) -> list[Placement]:
        return [p for p in gang.starting if self._placements.assumed.get(p.entry.pod.uid) is p]

    def _turn_back(self, gang: Gang, retry_after: float | None = None) -> None:
        assumed = self._still_assumed(gang)
        self.stop_starting(gang)
        for each in assumed:
            self._placements.undo(each)
            self._park(gang, each.entry, (), retry_after)

    def _back_off(self, gang: Gang, entries: list[QueuedPod]) -> float:
        settings, failures = self._state.settings, max(each.attempts for each in entries) - 1
        pause = doubled(settings.initial_backoff_seconds, failures, settings.max_backoff_seconds)
        gang.plan_after = self._state.clock() + pause
        return pause

    def _unready(self, gang: Gang, entries: list[QueuedPod]) -> GangDecision | None:
        group = gang.group
        return not_ready(group, len(entries) + group.placed_count + group.done)

    def _set_aside(self, gang: Gang, entry: QueuedPod, decision: GangDecision) -> None:
        """Only the arriving member is reported on, unless the others have an outdated message."""
        entries = [entry] if gang.unready == decision.message else list(self.waiting(gang))
        gang.unready, gang.blocked_since, gang.wanted = decision.message, None, []
        for each in entries:
            self._report(gang, each, decision, if_changed=each is not entry)
            self._park(gang, each, (), None)

    @contextmanager
    def _planner(
        self,
        gang: Gang,
        entries: list[QueuedPod],
        claims: Iterable[Hold] = (),
        backfilled: Sequence[WaitingJob] = (),
    ) -> Iterator[GangPlanner]:
        cluster, members = self._state.cluster, _members(entries)
        with cluster.trial():
            hold_all(cluster, claims)
            released = (cluster.release(entry.pod.uid) for entry in entries)
            nominations = {pod.uid: pod.node_name for pod in released if pod}
            self._holds.open_to(gang, nominated=bool(nominations))
            for node_name in set(nominations.values()):
                cluster.release_unpromised(node_name)
            self._reservations.open(backfilled)
            self._reservations.apply_to(
                members[0].profile, members[0].pod, members[-1].pod, gang.queue.priority
            )
            promised, _ = self._holds.promised(gang)
            yield GangPlanner(cluster, gang.group, gang.spec, members, promised, nominations)

    def _plan(self, gang: Gang, search: Search, plugin: Plugin) -> None:
        clock, entry = self._state.clock, search.entry
        began, entries = clock(), list(self.waiting(gang))
        if unready := self._unready(gang, entries):
            self._set_aside(gang, entry, unready)
            return
        ready_at = max(each.backoff_until if each.errors else 0.0 for each in entries)
        if ready_at > began:
            self._park(gang, entry, (), ready_at - began)
            return
        newly_blocked, gang.unready = gang.blocked_since is None, ""
        since = gang.blocked_since = self._starvation.complete_since(gang, entries)
        self._note_rooms_taken(gang, entries)
        rivals, gang.tried = self._stranded.rivals(gang, self._gangs), entry
        decision, giving_way = self._decide(gang, search, entries, rivals)
        entries = list(self.waiting(gang))
        if decision is None or self._unready(gang, entries):
            self._park(gang, entry, (), None)
            self._review(gang)
            return
        if self._pauses_for(entry, entries, decision):
            return
        for each in entries:
            each.attempts += each is not entry
            each.attempt_started = entry.attempt_started
        if decision.starts:
            self._start(gang, entry, entries, decision)
            return
        now = clock()
        if not decision.nodes:
            # Its later slices took their turns with other pods.
            cost = entry.profile.slicer.seconds if search.has_paused else now - began
            self._paid_off_at = max(self._paid_off_at, now - cost) + cost / _SHARE_FOR_FAILURES
            gang.plan_after = self._paid_off_at - _BURST_SECONDS
            if any(each.pod.uid in entry.profile.answers for each in entries):
                self._back_off(gang, entries)  # Its placements, once undone, wake others like it.
        times = [gang.eviction_backoff.until]
        if not self._reservations.get(gang.group.name):  # Or else it is woken in its turn.
            times.append(since + gang.spec.starvation_wait_seconds)
        if rivals:  # Their budgets may come to allow it, which wakes nobody.
            times += [since + gang.spec.timeout_seconds, now + STATUS_LAG_SECONDS]
        delays = (at - now for at in times if at > began)
        decision.retry_after = soonest(decision.retry_after, self._holds.promised(gang)[1], *delays)
        listener = self._reject(gang, entry, entries, decision, plugin)
        if _lacks_only_room(gang, decision) and not rivals:
            listener.muted = self._shortfall(gang, entries).muted
        self._stranded.give_way(giving_way, gang, entry)
        self._stranded.release_if_due(gang)
        if giving_way or any(map(self._preemptions.is_ready, decision.preemptions.values())):
            self._review(gang)
        for other in self._gangs if newly_blocked and gang.group.stranded else ():
            if other.rank < gang.rank and other.blocked_since is not None and other.group.stranded:
                self._review(other)  # This gang may now have to give way to it.

    def _pauses_for(
        self, entry: QueuedPod, entries: list[QueuedPod], decision: GangDecision
    ) -> bool:
        if decision.starts:
            starting = [each for each in entries if each.pod.uid in decision.nodes]
            return self._questions.waits_for_turn(entry, starting)
        plans = [(each, decision.preemptions.get(each.pod.uid)) for each in entries]
        return self._pauses.for_review(entry, plans)

    def _decide(
        self, gang: Gang, search: Search, entries: list[QueuedPod], rivals: list[Gang]
    ) -> tuple[GangDecision | None, list[Gang]]:
        """The plan, or None if changes have spoilt it, and the gangs that should give way."""
        state, entry, now = self._state, search.entry, self._state.clock()
        profile, changes, giving_way = entry.profile, state.changes, []
        starving, spec = self._starvation.is_starving(gang, entries, now), gang.spec
        timed_out = now >= self._starvation.complete_since(gang, entries) + spec.timeout_seconds
        search.listen_for([each.pod for each in entries])
        points = ("group", "preFilter", "filter", "postFilter")
        search.listeners = list({plugin: 0 for point in points for plugin in profile.at[point]})
        failure = None if state.explains or rivals else self._certain_failure(gang, entries)
        if failure and not (starving and self._starvation.take_turn(gang, entries)):
            self._starvation.hold(gang, None, failure)
            return failure, []
        claims = self._searches.claims(search.ahead)
        backfilled = [] if failure else self._backfills(gang, entries, claims, search)
        with self._planner(gang, entries, claims, backfilled) as planner:
            search.find_claims = planner.claims
            may_evict = now >= gang.eviction_backoff.until and not backfilled
            decision = failure or planner.plan(may_evict=may_evict)
            if search.ahead and not decision.starts:
                self._searches.defer()
            room = (
                self._starvation.room_to_hold(gang, entries, planner, decision)
                if starving
                else Room()
            )
            # While other pods might yet end and make its room, it waits for them for a while.
            if rivals and (timed_out or not (room and room.pods)) and not decision.nodes:
                giving_way = self._stranded.giving_way(
                    planner, gang, entry, rivals, self._starts_without
                )
            while decision.nodes and (state.changes != changes or self._differs(gang, search)):
                profile.slicer.pause()  # The check cannot pause, so it starts on a fresh slice.
                changes, entries = state.changes, list(self.waiting(gang))
                search.listen_for([each.pod for each in entries])
                if (revised := planner.revised(decision, _members(entries))) is None:
                    return None, []
                decision = revised
        self._starvation.hold(gang, room, decision)
        if not starving and _lacks_only_room(gang, decision) and not search.has_paused:
            self._starvation.join_line(gang, entries)
        return decision, giving_way

    def _shortfall(self, gang: Gang, entries: list[QueuedPod]) -> Shortfall:
        return Shortfall(self._supplies, gang.group.name, entries, gang.group.missing)

    def _certain_failure(self, gang: Gang, entries: list[QueuedPod]) -> GangDecision | None:
        """With no message, if a plan could only end in a wait for room."""
        shortfall, nominations = self._shortfall(gang, entries), self._state.cluster.holds.by_uid
        if gang.group.stranded or gang.spec.min_resources or not shortfall.is_likely():
            return None
        if any(each.pod.uid in nominations for each in entries):
            return None
        self._starvation.join_line(gang, entries)
        failure = GangDecision(UNSCHEDULABLE, rejectors=shortfall.listeners)
        return failure if shortfall.is_certain() else None

    def _backfills(
        self,
        gang: Gang,
        entries: list[QueuedPod],
        claims: Sequence[Hold] = (),
        search: Search | None = None,
    ) -> list[WaitingJob]:
        """The reservations whose room the gang may use, if it can start with that alone."""
        admitting = self._reservations.admitting(entries[0].profile, [e.pod for e in entries])
        if not (jobs := [job for job in admitting if job.key != gang.group.name]):
            return []
        if (shortfall := self._shortfall(gang, entries)).lacks_free_room():
            return []
        for opened in (jobs,) if shortfall.needs_held_room() else (jobs, []):
            with self._planner(gang, entries, claims, opened) as planner:
                if search is not None:
                    search.find_claims = planner.claims
                if planner.quick_plan().starts != bool(opened):
                    return []
        return jobs

    def _starts_without(self, gang: Gang, pods: list[Pod]) -> bool:
        if self._unready(gang, entries := list(self.waiting(gang))) or gang.group.missing <= 0:
            return False
        with self._planner(gang, entries) as planner:
            return planner.starts_without(pods)

    def _differs(self, gang: Gang, search: Search) -> bool:
        """Whether a member has come, gone or been edited since the plan began."""
        if not search.has_paused:
            return False
        now = {each.pod.uid: each.pod for each in self.waiting(gang)}
        return len(now) != len(search.pods) or not all(
            pod.uid in now and is_same_request(pod, now[pod.uid]) for pod in search.pods
        )

    def _note_rooms_taken(self, gang: Gang, entries: list[QueuedPod]) -> None:
        """Pause evictions for longer each time that another scheduler refills the freed room."""
        if any(entry.room_taken for entry in entries):
            initial = self._state.settings.initial_backoff_seconds
            gang.eviction_backoff.room_lost(self._state.clock(), initial)
            for entry in entries:
                entry.room_taken = False

    def _start(
        self, gang: Gang, tried: QueuedPod, entries: list[QueuedPod], decision: GangDecision
    ) -> None:
        spec = gang.spec
        deadline = self._state.clock() + spec.timeout_seconds
        if spec.min_resources:
            self._holds.promises[gang] = deadline
        gang.blocked_since = None
        gang.lost.clear()
        by_uid = {entry.pod.uid: entry for entry in entries}
        self.starting[gang] = None
        for uid, node_name in decision.nodes.items():
            gang.parked.pop(uid, None)
            if uid in decision.stateful:
                renew_state(by_uid[uid].profile, by_uid[uid].pod, node_name)
            placement = self._placements.assume(by_uid[uid], node_name)
            gang.starting.append(placement)
            if plugin := gang.group.plugin_in(placement.entry.profile):
                placement.waits[plugin] = deadline
            if not self._placements.reserve(placement):
                break
        else:
            self._questions.begin(gang, tried, partial(self._permit, gang, spec.timeout_seconds))
        self.settle(gang)
        for entry in entries:
            # A member that was left out, or not reached, is woken by the gang's next review.
            if entry.state == "in flight" and entry.pod.uid not in self._placements.assumed:
                self._park(gang, entry, (), None)
            if gang.starting and entry.pod.uid not in decision.nodes:
                waiting = GangDecision(
                    WAITING_FOR_GANG, f"Gang {gang.group.name} is starting without it"
                )
                self._report(gang, entry, waiting, if_changed=True)

    def _permit(self, gang: Gang, timeout: float) -> None:
        deadline = self._state.clock() + timeout
        for placement in gang.starting:
            placement.waits = dict.fromkeys(placement.waits, deadline)
            # A permit plugin may have rejected a sibling.
            if placement.entry.pod.uid in self._placements.assumed:
                self._placements.permit(placement)

    def _reject(
        self,
        gang: Gang,
        tried: QueuedPod,
        entries: list[QueuedPod],
        decision: GangDecision,
        plugin: Plugin,
    ) -> QueuedPod:
        """Returns the member that listens for changes on behalf of them all."""
        for entry in entries:
            self._state.queue.take(entry)
        plans = ((each.pod, decision.preemptions.get(each.pod.uid)) for each in entries)
        self._preemptions.carry_out([(pod, plan) for pod, plan in plans if plan])
        for entry in entries:
            self._report(gang, entry, decision, if_changed=entry is not tried)
        blocker = decision.blocker and decision.blocker.uid
        listener = next((each for each in entries if each.pod.uid == blocker), tried)
        for entry in entries:
            if entry is listener:
                plugins = tuple(dict.fromkeys((plugin, *decision.rejectors)))
                self._park(gang, entry, plugins, decision.retry_after)
            else:
                self._park(gang, entry, (), None)
        return listener

    def _report(
        self, gang: Gang, entry: QueuedPod, decision: GangDecision, *, if_changed: bool
    ) -> None:
        words = (decision.reason, decision.message, decision.nodes.get(entry.pod.uid, ""))
        plugins, diagnosis = [gang.group.plugin], decision.diagnosis
        entry.blame(
            [*plugins, *diagnosis.rejectors()] if diagnosis else plugins,
            diagnosis.holds if diagnosis else (),
        )
        if if_changed and entry.reported == words:
            self._state.hold(entry.pod, words[2])
        else:
            self._state.report(entry, *words)

    def _park(
        self, gang: Gang, entry: QueuedPod, plugins: tuple[Plugin, ...], retry_after: float | None
    ) -> None:
        self._state.queue.take(entry)
        self._state.queue.park(entry, plugins, alone=True, retry_after=retry_after)
        gang.parked[entry.pod.uid] = None
        keep_place(gang, entry)


def keep_place(gang: Gang, entry: QueuedPod) -> None:
    """A gang has the place of its oldest member, and a stranded one goes to the front."""
    entry.queued_at = 0.0 if gang.group.stranded else gang.arrival[0]
    if not entry.errors:
        entry.backoff_until = 0.0


def _lacks_only_room(gang: Gang, decision: GangDecision) -> bool:
    return not (decision.nodes or decision.is_refused or gang.group.stranded)


def _members(entries: list[QueuedPod]) -> list[Member]:
    preferred = sorted(entries, key=lambda entry: (-entry.pod.priority, entry.arrival))
    return [Member(_unnominated(entry.pod), entry.profile) for entry in preferred]


def _unnominated(pod: Pod) -> Pod:
    return replace(pod, nominated_node="") if pod.nominated_node else pod
