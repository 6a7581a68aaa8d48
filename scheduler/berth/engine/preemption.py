"""What happens to a pod that fits nowhere: a nomination and evictions, or a wait."""

from collections.abc import Iterable

from msgspec.structs import replace

from berth.engine.instructions import ClearNomination, Evict
from berth.engine.placements import Placements
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.diagnosis import Diagnosis
from berth.framework.profile import Profile
from berth.framework.verdicts import UNSCHEDULABLE, NoRemedy, Preemption
from berth.model.pod import Pod
from berth.preemption.budgets import Budgets
from berth.preemption.victims import room_is_coming


def find_remedy(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy:
    """Ask the postFilter plugins in turn. Release the pod's own hold first, in a trial."""
    refusals = []
    plugins = profile.at["postFilter"] if diagnosis.nodes else []
    profile.remedies_sought += bool(plugins)
    for plugin in plugins:
        remedy = profile.call("postFilter", plugin, plugin.post_filter, pod, diagnosis)
        if isinstance(remedy, Preemption):
            return remedy
        if remedy is not None:
            refusals.append(remedy)
    delays = [each.retry_after for each in refusals if each.retry_after is not None]
    return NoRemedy(
        ", ".join(each.message for each in refusals if each.message),
        keep_nomination=any(each.keep_nomination for each in refusals),
        retry_after=min(delays, default=None),
        evidence=", ".join(filter(None, (each.evidence or each.message for each in refusals))),
    )


class Preemptions:
    def __init__(self, state: State, placements: Placements) -> None:
        self.victims: dict[str, Pod] = {}
        """By UID, the pods being evicted, as the watch last showed them."""
        self._state = state
        self._placements = placements

    def remedy(self, entry: QueuedPod, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy:
        """As `find_remedy`, but pausing for longer each time that the freed room is taken."""
        now, backoff = self._state.clock(), entry.eviction_backoff
        if now >= backoff.until:
            room_taken, entry.room_taken = entry.room_taken, False
            if not room_taken or room_is_coming(entry.profile, pod, diagnosis):
                return find_remedy(entry.profile, pod, diagnosis)
            backoff.room_lost(now, self._state.settings.initial_backoff_seconds)
        return NoRemedy(
            f"preemption: backing off for {backoff.seconds:g}s, because another scheduler "
            "refilled the room freed for this pod.",
            retry_after=backoff.until - now,
        )

    def reject(self, entry: QueuedPod, diagnosis: Diagnosis, remedy: Preemption | NoRemedy) -> None:
        state, message, refusal = self._state, diagnosis.message(), diagnosis.refusal
        delays = [refusal.retry_after if refusal else None]
        if isinstance(remedy, Preemption):
            nominated_node = remedy.node_name
            self.carry_out(entry.pod, remedy)
        else:
            held = state.cluster.holds.node_of(entry.pod.uid)
            nominated_node = held if remedy.keep_nomination else ""
            message = f"{message} {remedy.message}".rstrip()
            delays.append(remedy.retry_after)
        state.report(entry, refusal.reason if refusal else UNSCHEDULABLE, message, nominated_node)
        state.queue.park(
            entry,
            tuple(dict.fromkeys((*diagnosis.rejectors(), *entry.profile.at["postFilter"]))),
            alone=bool(nominated_node or entry.eviction_backoff.rooms_lost),
            retry_after=min((delay for delay in delays if delay is not None), default=None),
        )
        # Victims that waited at permit have left already, so no later change would wake the pod.
        victims = remedy.victims if isinstance(remedy, Preemption) else ()
        if any(victim.uid not in state.cluster.pods for victim in victims):
            state.queue.wake(entry, "NominatedNodeChange")

    def carry_out(self, preemptor: Pod, plan: Preemption) -> None:
        state = self._state
        for nominee in state.nominees_on(plan.node_name):
            if nominee.pod.priority < preemptor.priority:
                state.release(nominee.pod.uid)
                state.outbox.append(ClearNomination(nominee.pod))
                state.queue.wake(nominee, "NominatedNodeChange")
        Budgets(state.cluster, state.clock(), strict=True).spend(plan.victims)
        victims = []
        for victim in plan.victims:
            placement = self._placements.assumed.get(victim.uid)
            if placement is not None and placement.waits:
                self._placements.withdraw(placement)
            elif not victim.terminating:
                self.victims[victim.uid] = victim
                state.place(replace(victim, terminating=True))
                victims.append(victim)
        if victims:
            state.outbox.append(Evict(preemptor, plan.node_name, tuple(victims)))

    def as_cached(self, pod: Pod) -> Pod:
        """A victim counts as terminating from the decision on, before the watch shows it."""
        if pod.uid not in self.victims:
            return pod
        self.victims[pod.uid] = pod
        return replace(pod, terminating=True)

    def eviction_failed(self, preemptor: Pod, survivors: Iterable[Pod], message: str) -> None:
        state = self._state
        for survivor in survivors:
            pod = self.victims.pop(survivor.uid, None)
            if pod is not None and pod.uid in state.cluster.pods:
                node_name = state.cluster.pods[pod.uid].node_name
                state.place(replace(pod, node_name=node_name))
                state.wake_nominees(node_name)
        entry = state.queue.entries.get(preemptor.uid)
        if entry is not None and entry.state != "in flight":
            state.fail(entry, f"preemption: {message}")
