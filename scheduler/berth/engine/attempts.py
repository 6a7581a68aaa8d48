"""The attempt at a pod that is scheduled by itself."""

from functools import partial
from random import Random

import numpy as np
from msgspec.structs import replace

from berth.cache.cluster import ClusterCache
from berth.cache.holds import Hold
from berth.engine.asking.pauses import Pauses
from berth.engine.backfill.pods import PodReservations
from berth.engine.backfill.reservations import Reservations, holder_uid
from berth.engine.backfill.waiting_for_room import Room
from berth.engine.claims import claims_of, hold_all, hold_quota
from berth.engine.cycle import Decision, decide
from berth.engine.groups.capacity import DomainCapacity
from berth.engine.groups.decision import Member
from berth.engine.placements import Placements
from berth.engine.preemption import Preemptions, find_remedy, listeners
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.replacement import ReplacementHold
from berth.engine.searches import Search, Searches
from berth.engine.shortfall import Shortfall, Supplies
from berth.engine.state import State
from berth.framework.held_room import blame_holds
from berth.framework.profile import Profile
from berth.framework.verdicts import NoRemedy, Preemption
from berth.model.pod import Pod, is_same_request
from berth.preemption.victims import fits_without

_MOST_IDLE_NODES = 8


class PodAttempts:
    def __init__(
        self,
        random: Random,
        state: State,
        placements: Placements,
        preemptions: Preemptions,
        replacement: ReplacementHold,
        searches: Searches,
        reservations: Reservations,
        supplies: Supplies,
        pauses: Pauses,
    ) -> None:
        self._pauses = pauses
        self._supplies = supplies
        self.reserving = PodReservations(state, reservations)
        self._reservations = reservations
        self._random = random
        self._state = state
        self._cluster = state.cluster
        self._placements = placements
        self._preemptions = preemptions
        self._replacement = replacement
        self._searches = searches

    def attempt(self, search: Search) -> None:
        entry, cluster = search.entry, self._cluster
        if entry.attempts > 1:
            queue = entry.profile.queues.of(entry.pod)
            self._reservations.drop_if_moved(entry.pod.uid, queue, entry.arrival)
        if not self._state.explains and self._waits_untried(entry):
            return
        claims, remedy = self._searches.claims(search.ahead), None
        room: Room | None = Room()
        with cluster.trial():
            pod, decision = self._decide(entry, claims, cluster.holds.node_of(entry.pod.uid))
            if decision.node_name is None:
                search.find_claims = partial(_likely_room, cluster, entry)
                if search.ahead:
                    self._searches.defer()
                search.listen_for([pod])
                search.listeners = listeners(entry.profile, decision.diagnosis)
                asked, needed = entry.pod, _is_needed(entry)
                remedy = self._preemptions.remedy(entry, pod, decision.diagnosis)
                if self._pauses.for_review(entry, [(entry, remedy)]):
                    return
                if _waits_for_room(decision, remedy):
                    room = self.reserving.room_for(entry)
                if search.has_paused and (
                    _is_needed(entry) != needed or not is_same_request(asked, entry.pod)
                ):
                    self._state.queue.retry(entry, error=False)
                    return
                if search.has_paused:
                    pod, decision = self._decide(entry, [], pod.nominated_node)
                    if decision.node_name is None:
                        remedy = _checked(entry, pod, decision, remedy)
                        room = room if _waits_for_room(decision, remedy) else Room()
            if decision.node_name is None and self._state.explains:
                blame_holds(entry.profile, pod, decision.diagnosis)
            # The trial is about to take it back, and reserve and bind still need it.
            attempt_state = cluster.attempt_states.get(pod.uid)
        if decision.node_name is not None:
            if entry.profile.pausing and self._pauses.for_node(entry, decision):
                return
            cluster.set_attempt_state(pod.uid, attempt_state)
            self._placements.start(entry, decision.node_name)
            self._reservations.drop(pod.uid)
            self._replacement.placed(pod)
        elif remedy is not None and not self._pauses.for_review(entry, [(entry, remedy)]):
            if room is not None:
                self.reserving.reserve(entry, room)
            self._preemptions.reject(entry, decision.diagnosis, remedy)
            if self._reservations.get(pod.uid) and _waits_for_room(decision, remedy):
                entry.muted = Shortfall(self._supplies, pod.uid, [entry], 1).muted

    def _waits_untried(self, entry: QueuedPod) -> bool:
        """Park a pod in a queue whose attempt would give nothing but a message."""
        uid, reservations = entry.pod.uid, self._reservations
        shortfall = Shortfall(self._supplies, uid, [entry], 1)
        if self._cluster.holds.node_of(uid) or not shortfall.is_likely():
            return False
        is_in_line = self.reserving.enter(entry) and not reservations.is_holder(uid)
        if not (is_in_line and shortfall.is_certain()) or reservations.take_turn(uid):
            return False
        self._state.queue.park(entry, shortfall.listeners)
        entry.muted = shortfall.muted
        return True

    def _decide(self, entry: QueuedPod, claims: list[Hold], held: str) -> tuple[Pod, Decision]:
        """It leaves the pod's own holds released, so call it in a trial."""
        pod, cluster = entry.pod, self._cluster
        if pod.nominated_node != held:
            pod = replace(pod, nominated_node=held)
        if cluster.release(pod.uid):
            cluster.release_unpromised(held)
            claims = [claim for claim in claims if claim.pod.node_name != held]
        if cluster.holds:
            cluster.release(holder_uid(pod))
            self._reservations.apply_to(entry.profile, pod)
        directed, profile = self._replacement.direct(pod), entry.profile
        if claims:
            hold_quota(cluster, claims, pod.namespace)
        decision = self._choose_or_backfill(profile, directed, claims)
        if decision.node_name is None and self._pauses.start_over(entry):
            decision = self._choose_or_backfill(profile, directed, claims)
        return pod, decision

    def _choose_or_backfill(self, profile: Profile, pod: Pod, claims: list[Hold]) -> Decision:
        decision = self._choose(profile, pod, claims)
        if decision.node_name is None and (jobs := self._reservations.admitting(profile, [pod])):
            with self._cluster.trial():
                self._reservations.open(jobs)
                fits = self._choose(profile, pod, claims).node_name
            if fits:  # Again, since the trial has taken back the state of that attempt.
                self._reservations.open(jobs)
                decision = self._choose(profile, pod, claims)
        return decision

    def _choose(self, profile: Profile, pod: Pod, claims: list[Hold]) -> Decision:
        cluster = self._cluster
        decision = decide(profile, pod, self._random)
        if decision.node_name in (claimed := {claim.pod.node_name for claim in claims}):
            # Avoiding their nodes is far quicker than holding each claim.
            rows = [cluster.table.row_of.get(name, -1) for name in claimed]
            others = cluster.nodes.where(~np.isin(cluster.nodes.rows, rows))
            decision = decide(profile, pod, self._random, others)
            if decision.node_name is None:
                hold_all(cluster, claims)
                decision = decide(profile, pod, self._random)
        return decision


def _waits_for_room(decision: Decision, remedy: Preemption | NoRemedy) -> bool:
    if isinstance(remedy, Preemption) or remedy.keep_nomination:
        return False
    return decision.diagnosis.refusal is None and bool(decision.diagnosis.curable().any())


def _is_needed(entry: QueuedPod) -> bool:
    """Whether its gang is below its minimum. A spare member is planned with the gang once it is."""
    group = entry.profile.groups.by_member.get(entry.pod.uid)
    return group is not None and group.missing > 0


def _likely_room(cluster: ClusterCache, entry: QueuedPod) -> list[Hold]:
    if cluster.holds.node_of(entry.pod.uid):
        return []
    capacity = DomainCapacity(cluster, [Member(entry.pod, entry.profile)], "")
    return claims_of(entry.pod.key, [capacity.likeliest(1)])


def _checked(
    entry: QueuedPod, pod: Pod, decision: Decision, remedy: Preemption | NoRemedy
) -> Preemption | NoRemedy:
    """The cluster may have changed meanwhile, so the victims on its node are chosen again."""
    profile, nodes = entry.profile, decision.diagnosis.nodes
    if isinstance(remedy, NoRemedy):
        return remedy
    at = nodes.position(remedy.node_name)
    node = nodes.where(nodes.mask(False)) if at is None else nodes.only(at)
    if at is not None and not remedy.victims and remedy.still_allowed and remedy.still_allowed(()):
        with profile.cluster.trial():
            profile.cluster.release_unpromised(remedy.node_name)
            if fits_without(profile, pod, node, ()):
                return remedy
    if profile.cluster.holds:  # Held room that has come free may spare the victims.
        idle = np.isin(nodes.rows, profile.cluster.holds.rows())
        for resource, amount in profile.needs(pod).items():
            idle &= nodes.free(resource) >= amount
        idle[np.flatnonzero(idle)[_MOST_IDLE_NODES:]] = False
        node = nodes.where(idle | nodes.among(node))
    with profile.slicer.uninterrupted():
        again = find_remedy(profile, pod, decide(profile, pod, Random(0), node).diagnosis)
    if isinstance(again, Preemption):
        return again
    entry.woken = True
    return NoRemedy("preemption: the cluster changed during the search, which will be repeated.")
