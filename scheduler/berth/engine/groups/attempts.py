"""Plans a gang when one of its members comes up in the queue, and acts on the plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from berth.engine.groups.decision import WAITING_FOR_GANG, GangDecision, Member, not_ready, soonest
from berth.engine.groups.gang import UNREPORTED, Gang
from berth.engine.groups.holds import GangHolds
from berth.engine.groups.planner import GangPlanner
from berth.engine.instructions import Report
from berth.engine.placements import Placements
from berth.engine.preemption import Preemptions
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.plugin import Plugin
from berth.framework.verdicts import UNSCHEDULABLE, PluginError
from berth.model.groups import GroupSpec
from berth.model.pod import Pod
from berth.preemption.backoff import doubled

_SHARE_FOR_FAILURES = 0.25
"""The most of the scheduler's time that failed plans may take. Any freed room sets them off."""
_BURST_SECONDS = 2.0


class GangAttempts:
    def __init__(
        self,
        state: State,
        placements: Placements,
        preemptions: Preemptions,
        holds: GangHolds,
        review: Callable[[Gang], None],
    ) -> None:
        self.starting: dict[Gang, None] = {}
        self._state = state
        self._placements = placements
        self._preemptions = preemptions
        self._holds = holds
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
        with self._planner(gang, entries) as (planner, nominations):
            return planner.plan(nominations, may_evict=True)

    def attempt(self, gang: Gang, entry: QueuedPod, plugin: Plugin) -> None:
        group, now = gang.group, self._state.clock()
        if gang.starting:
            self._park(gang, entry, (), None)
        elif unready := not_ready(group, len(group.able) + len(group.succeeded)):
            self._set_aside(gang, entry, unready)
        elif now < gang.plan_after:
            self._park(gang, entry, (), gang.plan_after - now)
        else:
            self._plan(gang, entry, plugin)

    def settle(self, gang: Gang) -> None:
        """Bind the members once permit plugins have allowed them all, or none if one is undone."""
        placements = gang.starting
        assumed = [p for p in placements if self._placements.assumed.get(p.entry.pod.uid) is p]
        if len(assumed) == len(placements) and any(len(each.waits) > 1 for each in placements):
            return
        gang.starting = []
        del self.starting[gang]
        if len(assumed) == len(placements):
            for each in placements:
                self._placements.allow(next(iter(each.waits)), each.entry.pod.uid)
        else:
            settings, failures = self._state.settings, max(p.entry.attempts for p in placements) - 1
            pause = doubled(
                settings.initial_backoff_seconds, failures, settings.max_backoff_seconds
            )
            gang.plan_after = self._state.clock() + pause
            message = (
                f"Gang {gang.group.name} did not start, because another member was turned back"
            )
            for each in assumed:
                self._placements.undo(each)
                self._report(
                    gang, each.entry, GangDecision(WAITING_FOR_GANG, message), if_changed=False
                )
                self._park(gang, each.entry, (), pause)
        self._review(gang)

    def _unready(self, gang: Gang, entries: list[QueuedPod]) -> GangDecision | None:
        group = gang.group
        return not_ready(group, len(entries) + group.placed_count + len(group.succeeded))

    def _set_aside(self, gang: Gang, entry: QueuedPod, decision: GangDecision) -> None:
        """Only the arriving member is reported on, unless the others have an outdated message."""
        entries = [entry] if gang.unready == decision.message else list(self.waiting(gang))
        gang.unready, gang.blocked_since, gang.wanted = decision.message, None, []
        for each in entries:
            self._report(gang, each, decision, if_changed=each is not entry)
            self._park(gang, each, (), None)

    @contextmanager
    def _planner(
        self, gang: Gang, entries: list[QueuedPod]
    ) -> Iterator[tuple[GangPlanner, dict[str, str]]]:
        cluster, spec = self._state.cluster, _spec_of(gang)
        members = [Member(_unnominated(entry.pod), entry.profile) for entry in entries]
        with cluster.trial():
            self._holds.open_to(gang)
            released = (cluster.release(entry.pod.uid) for entry in entries)
            nominations = {pod.uid: pod.node_name for pod in released if pod}
            for node_name in set(nominations.values()):
                cluster.release_unpromised(node_name)
            promised, _ = self._holds.promised(gang)
            yield GangPlanner(cluster, gang.group, spec, members, promised), nominations

    def _plan(self, gang: Gang, entry: QueuedPod, plugin: Plugin) -> None:
        clock = self._state.clock
        began, entries = clock(), list(self.waiting(gang))
        if unready := self._unready(gang, entries):
            self._set_aside(gang, entry, unready)
            return
        ready_at = max(each.backoff_until if each.errors else 0.0 for each in entries)
        if ready_at > began:
            self._park(gang, entry, (), ready_at - began)
            return
        gang.unready = ""
        if gang.blocked_since is None:
            gang.blocked_since = began
        starving_at = gang.blocked_since + _spec_of(gang).starvation_wait_seconds
        self._note_rooms_taken(gang, entries)
        with self._planner(gang, entries) as (planner, nominations):
            decision = planner.plan(nominations, may_evict=began >= gang.eviction_backoff.until)
            lacks_room = decision.reason == UNSCHEDULABLE and not decision.nodes
            entitled = gang.group.stranded or (began >= starving_at and self._is_first(gang))
            gang.wanted = planner.room_to_hold() if lacks_room and entitled else []
        for each in entries:
            each.attempts += each is not entry
            each.attempt_started = entry.attempt_started
        if decision.starts:
            self._start(gang, entries, decision)
            return
        now = clock()
        self._paid_off_at = max(self._paid_off_at, began) + (now - began) / _SHARE_FOR_FAILURES
        gang.plan_after = self._paid_off_at - _BURST_SECONDS
        delays = (at - now for at in (starving_at, gang.eviction_backoff.until) if at > began)
        decision.retry_after = soonest(decision.retry_after, self._holds.promised(gang)[1], *delays)
        self._reject(gang, entry, entries, decision, plugin)

    def _is_first(self, gang: Gang) -> bool:
        return all(gang.rank < rival.rank for rival in self._holds.rivals(gang))

    def _note_rooms_taken(self, gang: Gang, entries: list[QueuedPod]) -> None:
        """Pause evictions for longer each time that another scheduler refills the freed room."""
        if any(entry.room_taken for entry in entries):
            initial = self._state.settings.initial_backoff_seconds
            gang.eviction_backoff.room_lost(self._state.clock(), initial)
            for entry in entries:
                entry.room_taken = False

    def _start(self, gang: Gang, entries: list[QueuedPod], decision: GangDecision) -> None:
        spec = _spec_of(gang)
        deadline = self._state.clock() + spec.timeout_seconds
        if spec.min_resources:
            self._holds.promises[gang] = deadline
        gang.blocked_since = None
        gang.lost.clear()
        by_uid = {entry.pod.uid: entry for entry in entries}
        self.starting[gang] = None
        for uid, node_name in decision.nodes.items():
            gang.reported.pop(uid, None)
            if uid in decision.stateful:
                self._renew_state(by_uid[uid], node_name)
            placement = self._placements.assume(by_uid[uid], node_name)
            gang.starting.append(placement)
            if plugin := gang.group.plugin_in(placement.entry.profile):
                placement.waits[plugin] = deadline
            if not self._placements.reserve(placement):
                break
        else:
            for placement in gang.starting:
                # A permit plugin may have rejected a sibling.
                if placement.entry.pod.uid in self._placements.assumed:
                    self._placements.permit(placement)
        self.settle(gang)

    def _renew_state(self, entry: QueuedPod, node_name: str) -> None:
        """The plan's trial took back the state that the member's hooks left for reserve."""
        nodes, profile = self._state.cluster.nodes, entry.profile
        if (position := nodes.position(node_name)) is not None:
            with suppress(PluginError):  # They have just passed, and reserve has the last word.
                profile.filter(
                    entry.pod, profile.pre_filter(entry.pod, node := nodes.only(position))
                )
                profile.rank(entry.pod, node)

    def _reject(
        self,
        gang: Gang,
        tried: QueuedPod,
        entries: list[QueuedPod],
        decision: GangDecision,
        plugin: Plugin,
    ) -> None:
        for entry in entries:
            self._state.queue.take(entry)
            if plan := decision.preemptions.get(entry.pod.uid):
                self._preemptions.carry_out(entry.pod, plan)
            self._report(gang, entry, decision, if_changed=entry is not tried)
        # One member listens for changes on behalf of them all.
        listener = decision.blocker.uid if decision.blocker else tried.pod.uid
        for entry in entries:
            if entry.pod.uid == listener:
                plugins = tuple(dict.fromkeys((plugin, *decision.rejectors)))
                self._park(gang, entry, plugins, decision.retry_after)
            else:
                self._park(gang, entry, (), None)

    def _report(
        self, gang: Gang, entry: QueuedPod, decision: GangDecision, *, if_changed: bool
    ) -> None:
        uid = entry.pod.uid
        words = (decision.reason, decision.message, decision.nodes.get(uid, ""))
        self._state.hold(entry.pod, words[2])
        if not if_changed or gang.reported.get(uid) != words:
            gang.reported[uid] = words
            self._state.outbox.append(Report(entry.pod, *words, entry.attempt_started))

    def _park(
        self, gang: Gang, entry: QueuedPod, plugins: tuple[Plugin, ...], retry_after: float | None
    ) -> None:
        self._state.queue.take(entry)
        self._state.queue.park(entry, plugins, alone=True, retry_after=retry_after)
        gang.reported.setdefault(entry.pod.uid, UNREPORTED)
        keep_place(gang, entry)


def keep_place(gang: Gang, entry: QueuedPod) -> None:
    """Failing does not send a gang to the back, and a stranded one goes to the front."""
    entry.queued_at = 0.0 if gang.group.stranded else gang.first_seen
    if not entry.errors:
        entry.backoff_until = 0.0


def _spec_of(gang: Gang) -> GroupSpec:
    assert isinstance(gang.group.spec, GroupSpec), "only a gang that is ready is planned"
    return gang.group.spec


def _unnominated(pod: Pod) -> Pod:
    return replace(pod, nominated_node="") if pod.nominated_node else pod
