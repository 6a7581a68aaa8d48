"""Puts a gang's members to the async plugins one by one, while they are all assumed.

A filter call can book a device, so a plan is never made with one. It is mended afterwards.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from msgspec.structs import replace

from berth.cache.nodes import Nodes
from berth.engine.asking.calls import PausedAttempt
from berth.engine.asking.pauses import Pauses
from berth.engine.cycle import decide, renew_state
from berth.engine.groups.gang import Gang
from berth.engine.placements import Placement, Placements
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.answers import Answers
from berth.framework.verdicts import PluginError
from berth.model.groups import GroupSpec

log = logging.getLogger(__name__)

_MOST_PLANS = 4
"""In one attempt. Each puts every member to the plugins again."""
_MOST_DOMAINS = 200
"""For a gang that must stay together, since each plan offers the plugins only one domain."""


class GangQuestions:
    def __init__(
        self,
        state: State,
        placements: Placements,
        pauses: Pauses,
        turn_back: Callable[[Gang], None],
    ) -> None:
        """`turn_back` undoes a gang's placements, and has its members wait."""
        self._state = state
        self._placements = placements
        self._pauses = pauses
        self._turn_back = turn_back

    def waits_for_turn(self, entry: QueuedPod, starting: Sequence[QueuedPod]) -> bool:
        """Pause a gang before it takes its room, if it could be sitting on that for long."""
        pauses = self._pauses
        if not (pauses.asks and entry.profile.pausing) or pauses.may_hold_room(starting):
            return False
        question = next(filter(None, (pauses.next_question(e, True) for e in starting)), None)
        if question is None or pauses.calls.is_open(question[1], pauses.of(entry)):
            return False
        pauses.calls.wait(question[1], pauses.pause(entry))
        return True

    def begin(self, gang: Gang, entry: QueuedPod, on_agreed: Callable[[], None]) -> None:
        if not (self._pauses.asks and any(each.entry.profile.pausing for each in gang.starting)):
            on_agreed()
            return
        gang.asking = attempt = self._pauses.of(entry)
        waiting, attempt.members = gang.starting[::-1], {p.entry.pod.uid for p in gang.starting}
        self._pauses.steps[attempt] = step = partial(self._step, gang, attempt, waiting, on_agreed)
        step()

    def stop(self, gang: Gang) -> None:
        if gang.asking is not None:
            del self._pauses.steps[gang.asking]
            gang.asking = None

    def _step(
        self,
        gang: Gang,
        attempt: PausedAttempt,
        waiting: list[Placement],
        on_agreed: Callable[[], None],
    ) -> None:
        """If a member has been undone, the gang's next settling undoes the rest."""
        assumed = self._placements.assumed
        if any(assumed.get(each.entry.pod.uid) is not each for each in gang.starting):
            return
        while waiting:
            placement, (error, attempt.error) = waiting[-1], (attempt.error, "")
            try:
                if not (error or self._is_settled(gang, attempt, placement)):
                    return
            except PluginError as fault:
                error = str(fault)
            except Exception as fault:  # As in any attempt, a crash would not help.
                log.exception("Cannot decide on %s", placement.entry.pod.key)
                error = f"internal error: {fault!r}"
            if error and not self._fails_alone(gang, placement, error):
                return
            waiting.pop()
        self.stop(gang)
        on_agreed()

    def _fails_alone(self, gang: Gang, placement: Placement, error: str) -> bool:
        uid = placement.entry.pod.uid
        if is_spare := placement in gang.starting and gang.group.can_spare([uid]):
            gang.starting.remove(placement)
        self._placements.fail(uid, error)
        return is_spare

    def _is_settled(self, gang: Gang, attempt: PausedAttempt, placement: Placement) -> bool:
        entry, pauses = placement.entry, self._pauses
        if entry.pod.uid not in attempt.answers and not pauses.next_question(entry, True):
            return True
        answers = pauses.answers_for(attempt, entry.pod)
        nodes, best = self._choices(gang, placement, answers)
        if best is None:
            return self._goes_on_without(gang, attempt, placement, answers)
        if question := pauses.next_question(entry, len(nodes) > 1):
            pauses.ask(attempt, entry.pod, *question, nodes)
            return False
        return best == placement.node_name or self._move(gang, placement, best)

    def _choices(
        self, gang: Gang, placement: Placement, answers: Answers
    ) -> tuple[Nodes, str | None]:
        """Where the member could be while the others stay, and the best of those nodes."""
        cluster, pod = self._state.cluster, replace(placement.entry.pod, nominated_node="")
        pool = cluster.nodes
        # The plan may have used room that is closed to others, so its own node is not tested again.
        planned = pool.named([placement.node_name]) & answers.allows(placement.node_name)
        stays = placement.node_name if planned.any() else None
        terms = (term for each in gang.starting for term in each.entry.pod.affinity.required)
        if not all(term in pod.affinity.required for term in terms):  # A sibling may need it there.
            return pool.where(planned), stays
        with cluster.trial():
            cluster.remove(pod.uid)
            decision = decide(placement.entry.profile, pod, Random(0))
        best = decision.node_name or stays if answers.scores else stays or decision.node_name
        return pool.where(planned | decision.diagnosis.fitting), best

    def _move(self, gang: Gang, old: Placement, node_name: str) -> bool:
        self._placements.undo(old)
        renew_state(old.entry.profile, old.entry.pod, node_name)
        new = self._placements.assume(old.entry, node_name)
        gang.starting[gang.starting.index(old)], new.waits = new, old.waits
        return self._placements.reserve(new)

    def _goes_on_without(
        self, gang: Gang, attempt: PausedAttempt, placement: Placement, answers: Answers
    ) -> bool:
        """If it cannot, it is planned again with what the plugins have ruled out so far."""
        if gang.group.can_spare([placement.entry.pod.uid]):
            gang.starting.remove(placement)
            self._placements.withdraw(placement)
            return True
        attempt.rounds, attempt.is_under_way = attempt.rounds + 1, False
        placement.entry.room_taken = placement.nominated  # Its next evictions must wait a while.
        spec, pod = gang.group.spec, placement.entry.pod
        is_tied = pod.affinity.required or (isinstance(spec, GroupSpec) and spec.topology_key)
        if attempt.rounds >= (_MOST_DOMAINS if is_tied else _MOST_PLANS) and answers.filtered_by:
            answers.rule_out_rest(answers.filtered_by[-1], self._state.cluster.nodes)
        for each in attempt.answers.values():
            each.start_over()
        self._turn_back(gang)
        if attempt.entry.state == "unschedulable":
            gang.tried = attempt.entry
            self._pauses.calls.resume(self._pauses.pause(attempt.entry))
        return False
