"""What happens to a pod that fits nowhere: a nomination and evictions, or a wait."""

import logging
from collections.abc import Iterable, Sequence

from berth.engine.backfill.evicting import evict_backfill
from berth.engine.backfill.reservations import holder_uid
from berth.engine.evictions import Evictions
from berth.engine.instructions import ClearNomination
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.diagnosis import Diagnosis
from berth.framework.groups import Groups
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.verdicts import UNSCHEDULABLE, NoRemedy, Preemption
from berth.model.pod import Pod, workload_key
from berth.preemption.victims import room_is_coming

log = logging.getLogger(__name__)

_RETOLD_PER_STEP = 200
_REFUSED = "an extender or async filter refused"


def find_remedy(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy:
    """Ask the postFilter plugins in turn. Release the pod's own hold first, in a trial."""
    refusals = []
    if profile.queues.backfill_to_evict and (plan := evict_backfill(profile, pod, diagnosis)):
        return plan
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
        keep_nomination=any(each.keep_nomination for each in refusals)
        # Even a pod that may not preempt has backfill evicted.
        or (not pod.may_preempt and room_is_coming(profile, pod, diagnosis)),
        retry_after=min(delays, default=None),
        note=" ".join(each.note for each in refusals if each.note),
        evidence=", ".join(filter(None, (each.evidence or each.message for each in refusals))),
    )


def listeners(profile: Profile, diagnosis: Diagnosis) -> tuple[Plugin, ...]:
    """The plugins that know of a change which could help a rejected pod."""
    # After a refusal no filter has run, yet any of them may be why no eviction helps.
    unheard = profile.at["filter"] if diagnosis.refusal and not diagnosis.refusal.final else ()
    remedies = (*profile.at["postFilter"], *profile.at["backfill"], *diagnosis.reviewers)
    return tuple(dict.fromkeys((*diagnosis.rejectors(), *unheard, *remedies)))


def full_message(diagnosis: Diagnosis, remedy: Preemption | NoRemedy) -> str:
    return _joined(diagnosis.message(), remedy)


def _joined(found: str, remedy: Preemption | NoRemedy) -> str:
    parts = (remedy.message, remedy.note) if isinstance(remedy, NoRemedy) else ()
    return " ".join(filter(None, (found, *parts)))


class Preemptions:
    def __init__(self, state: State, evictions: Evictions, groups: Groups) -> None:
        self._state = state
        self._evictions = evictions
        self._groups = groups
        self._outdated: dict[QueuedPod, QueuedPod] = {}
        """Waiting pods whose message is outdated, each with a look-alike that has the new one."""

    def remedy(self, entry: QueuedPod, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy:
        """As `find_remedy`, but pausing for longer each time that the freed room is taken."""
        now, backoff = self._state.clock(), entry.eviction_backoff
        answers, node_name = entry.profile.answers.get(pod.uid), pod.nominated_node
        if node_name and answers and not answers.allows(node_name) and now >= backoff.until:
            # Or a pod that an extender always refuses would empty one node after another.
            backoff.room_lost(now, self._state.settings.initial_backoff_seconds, _REFUSED)
        if now >= backoff.until:
            room_taken, entry.room_taken = entry.room_taken, False
            if not room_taken or room_is_coming(entry.profile, pod, diagnosis):
                return self._twins_failure(entry, pod, diagnosis) or find_remedy(
                    entry.profile, pod, diagnosis
                )
            backoff.room_lost(now, self._state.settings.initial_backoff_seconds)
        return NoRemedy(
            f"preemption: backing off for {backoff.seconds:g}s, because {backoff.cause} "
            "the room freed for this pod.",
            retry_after=backoff.until - now,
        )

    def reject(self, entry: QueuedPod, diagnosis: Diagnosis, remedy: Preemption | NoRemedy) -> None:
        state, refusal = self._state, diagnosis.refusal
        delays = [refusal.retry_after if refusal else None]
        held, is_repeat = state.cluster.holds.node_of(entry.pod.uid), False
        if isinstance(remedy, Preemption):
            nominated_node = remedy.node_name
            is_repeat = held == nominated_node and not remedy.victims
            delays.append(state.settings.max_backoff_seconds if is_repeat else None)
            self.carry_out([(entry.pod, remedy)])
        else:
            nominated_node = held if remedy.keep_nomination else ""
            delays.append(remedy.retry_after)
        reserved = state.cluster.holds.node_of(holder_uid(entry.pod))
        found, reason = diagnosis.message(), refusal.reason if refusal else UNSCHEDULABLE
        state.report(entry, reason, _joined(found, remedy), nominated_node)
        state.queue.park(
            entry,
            listeners(entry.profile, diagnosis),
            alone=bool(nominated_node or reserved or entry.eviction_backoff.rooms_lost),
            retry_after=min((delay for delay in delays if delay is not None), default=None),
        )
        before, entry.failure = (
            entry.holds,
            (found, remedy) if isinstance(remedy, NoRemedy) else None,
        )
        entry.blame(diagnosis.rejectors(), diagnosis.holds)
        self._outdated.pop(entry, None)
        if any(reason != "nomination" for reason, _ in before ^ entry.holds):
            # Its look-alikes are not tried, and would go on saying that an idle node is full.
            self._outdated |= dict.fromkeys(state.queue.unschedulable_of(entry).alike(entry), entry)
        # The same plan again has already failed to place it, and must not keep the loop busy.
        if isinstance(remedy, Preemption) and self.is_ready(remedy) and not is_repeat:
            state.queue.wake(entry, "NominatedNodeChange")

    def retell(self) -> bool:
        """Update a few outdated messages. Returns whether any are left."""
        for _ in range(min(len(self._outdated), _RETOLD_PER_STEP)):
            entry, model = self._outdated.popitem()
            if entry.state == "unschedulable" and model.reported:
                entry.objectors, entry.holds, entry.attempt_started = (
                    model.objectors,
                    model.holds,
                    0,
                )
                self._state.report(entry, *model.reported[:2])
        return bool(self._outdated)

    def is_ready(self, plan: Preemption) -> bool:
        """Whether no victim is left to wait for, so that no later change would wake the pod."""
        return not plan.victims or any(v.uid not in self._state.cluster.pods for v in plan.victims)

    def carry_out(self, plans: Sequence[tuple[Pod, Preemption]]) -> None:
        """One pod's plan, or those of a gang's members."""
        state = self._state
        # First, since their figures would change as victims go.
        causes = [
            [self._cause(pod, plan, victim) for victim in plan.victims] for pod, plan in plans
        ]
        for (preemptor, plan), texts in zip(plans, causes, strict=True):
            own = self._groups.of(preemptor)
            for nominee in state.nominees_on(plan.node_name):
                sibling = own is not None and own is self._groups.of(nominee.pod)
                if state.policy.outranks(preemptor, nominee.pod) and not sibling:
                    state.release(nominee.pod.uid)
                    state.outbox.append(ClearNomination(nominee.pod))
                    nominee.reported = None
                    state.queue.wake(nominee, "NominatedNodeChange")
            self._evictions.evict(preemptor, plan.victims, texts)

    def eviction_failed(
        self, preemptor: Pod | None, survivors: Iterable[Pod], message: str
    ) -> None:
        self._evictions.spare(survivors)
        entry = self._state.queue.entries.get(preemptor.uid) if preemptor else None
        if entry is not None and entry.state != "in flight":
            self._state.fail(entry, f"preemption: {message}")

    def _twins_failure(self, entry: QueuedPod, pod: Pod, diagnosis: Diagnosis) -> NoRemedy | None:
        """A search that failed for a look-alike that nothing has woken would fail again.

        Only a first attempt shares it, or two pods could pass an outdated one back and forth.
        """
        if entry.attempts > 1 or pod.nominated_node or not diagnosis.curable().any():
            return None
        if (queue := self._state.queue).subqueues.has_new_tests:
            return None
        twin = queue.unschedulable_of(entry).twin(entry, listeners(entry.profile, diagnosis))
        if twin and twin.failure and twin.failure[0] == diagnosis.message():
            return twin.failure[1]
        return None

    def _cause(self, preemptor: Pod, plan: Preemption, victim: Pod) -> str:
        group, workload = self._groups.of(preemptor), workload_key(preemptor)
        job = group.name if group else "/".join(workload[1:]) if workload else preemptor.key
        try:
            if plan.describe is not None and not victim.terminating:
                return str(plan.describe(job, victim))
        except Exception:
            log.exception("A plugin cannot say why it evicts %s", victim.key)
        # It begins as kube-scheduler's event does.
        return (
            f"Preempted by pod {preemptor.uid} on node {victim.node_name}, for {job}: "
            f"priority {preemptor.priority} against {victim.priority}"
        )
