"""Pauses an attempt for an async plugin, and has it made again with the answer.

Nothing of the first try is kept but the answers, so the second checks every node afresh.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from berth.cache.nodes import LastingNodes, Nodes
from berth.engine.asking.calls import Calls, PausedAttempt
from berth.engine.backfill.reservations import holder_uid
from berth.engine.cycle import Decision
from berth.engine.instructions import Ask
from berth.engine.queue.queued_pod import QueuedPod
from berth.engine.state import State
from berth.framework.answers import Answers
from berth.framework.cluster_api import ClusterApi
from berth.framework.plugin import Plugin
from berth.framework.verdicts import NoRemedy, Preemption, Unreviewed
from berth.model.pod import Pod

_MOST_HOLDERS = 8
"""A plugin that has stopped answering must not leave all free room held."""


class Pauses:
    def __init__(self, state: State, answers: dict[str, Answers], *, asks: bool) -> None:
        """Without `asks` no attempt pauses, and async plugins are taken to agree."""
        self.calls = Calls(state)
        self.asks = asks
        self.steps: dict[PausedAttempt, Callable[[], object]] = {}
        """For those whose pods are assumed, what to do in place of a new attempt."""
        self._state = state
        self._answers = answers
        self._by_entry: dict[QueuedPod, PausedAttempt] = {}
        self._resumed: dict[PausedAttempt, None] = {}
        self._holds: dict[PausedAttempt, str] = {}

    def __bool__(self) -> bool:
        return bool(self._by_entry) or self.calls.has_work

    def of(self, entry: QueuedPod) -> PausedAttempt:
        if entry not in self._by_entry:
            self._by_entry[entry] = PausedAttempt(entry)
        self._resumed[attempt := self._by_entry[entry]] = None
        return attempt

    def answers_for(self, attempt: PausedAttempt, pod: Pod) -> Answers:
        self._answers[pod.uid] = attempt.answers.setdefault(pod.uid, Answers())
        return self._answers[pod.uid]

    def next_question(self, entry: QueuedPod, has_choice: bool) -> tuple[str, Plugin] | None:
        """Filters come first, each with the nodes that the last has left."""
        answers, profile = self._answers.get(entry.pod.uid) or Answers(), entry.profile
        for plugin in profile.to_ask("filter", entry.pod):
            if plugin not in answers.filtered_by:
                return "filter", plugin
        for plugin in profile.to_ask("score", entry.pod) if has_choice else ():
            if plugin not in answers.scores:
                return "score", plugin
        return None

    def ask(
        self, attempt: PausedAttempt, about: Pod, point: str, plugin: Plugin, nodes: Nodes
    ) -> None:
        """Or wait in line, to work out the nodes again when its turn comes."""
        if self.calls.is_open(plugin, attempt):
            answers = self.answers_for(attempt, about)
            call = partial(answers.ask, point, plugin, about, LastingNodes(nodes))
            self.calls.send(Ask(plugin, call), attempt)
        else:
            self.calls.wait(plugin, attempt)

    def for_node(self, entry: QueuedPod, decision: Decision) -> bool:
        """Pause the attempt of a pod that fits, if a plugin has yet to be asked."""
        ranking, node_name = decision.ranking, str(decision.node_name)
        if not (self.asks and (question := self.next_question(entry, ranking is not None))):
            return False
        pool, attempt = self._state.cluster.nodes, self.pause(entry)
        nodes = ranking.nodes if ranking else pool.where(pool.named([node_name]))
        self._hold_room(attempt, node_name)
        self.ask(attempt, entry.pod, *question, nodes)
        return True

    def for_review(
        self, entry: QueuedPod, remedies: Sequence[tuple[QueuedPod, Preemption | NoRemedy | None]]
    ) -> bool:
        """Pause the attempt of a pod, or its gang, if a plugin has yet to see the victims."""
        plans = [(each, plan) for each, plan in remedies if isinstance(plan, Unreviewed)]
        asked = [(e.profile.to_ask("review", e.pod), e.pod, plan) for e, plan in plans]
        if not (self.asks and (asked := [each for each in asked if each[0]])):
            return False
        attempt, first = self.pause(entry), asked[0][0][0]
        if not self.calls.is_open(first, attempt):
            self.calls.wait(first, attempt)
            return True
        reviews = [partial(self.answers_for(attempt, each[1]).review, *each) for each in asked]

        async def review_all(api: ClusterApi) -> None:
            for review in reviews:
                await review(api)

        self.calls.send(Ask(first, review_all), attempt)
        return True

    def pause(self, entry: QueuedPod) -> PausedAttempt:
        attempt = self.of(entry)
        self._state.queue.take(entry)
        entry.state, entry.search = "searching", attempt
        return attempt

    def start_over(self, entry: QueuedPod) -> bool:
        """For a pod that fits on none of the accepted nodes. False if none had been asked about."""
        attempt = self._by_entry.get(entry)
        answers = attempt and attempt.answers.get(entry.pod.uid)
        if not (attempt and answers and answers.start_over()):
            return False
        attempt.rounds += 1
        return True

    def may_hold_room(self, entries: Sequence[QueuedPod]) -> bool:
        """Not for a job that is likely to be turned down again."""
        is_hopeful = not any(entry.errors or entry.turned_down for entry in entries)
        return is_hopeful and len(self._holds) + len(self.steps) < _MOST_HOLDERS

    def pop(self) -> PausedAttempt | None:
        """Clear away the attempts that have ended, and name the next to go on."""
        for attempt in (*self._resumed, *self._holds):
            if attempt.entry.state != "searching" and attempt not in self.steps:
                self._end(attempt)
            elif attempt.entry.search is attempt:
                self._resumed.pop(attempt, None)
        return self.calls.pop()

    def go_on(self, attempt: PausedAttempt) -> bool:
        """Returns whether to try its pod again."""
        entry = attempt.entry
        self._resumed[attempt] = None
        if step := self.steps.get(attempt):
            step()
        elif entry.state != "searching" or entry.search is not attempt:
            self._end(attempt)
        elif attempt.error:
            self._end(attempt)
            self._state.fail(entry, attempt.error)
        else:
            attempt.woken |= entry.woken and not attempt.rounds  # A gang's undoing wakes it too.
            self._release_room(attempt)
            return True
        return False

    def forget(self, entry: QueuedPod) -> None:
        """Before a pod's next attempt."""
        if (attempt := self._by_entry.get(entry)) and attempt not in self.steps:
            self._end(attempt)

    def stop_all(self) -> None:
        """Calls in flight still count until they end."""
        for attempt in list(self._by_entry.values()):
            if attempt.entry.state == "searching" and attempt.entry.search is attempt:
                self._state.queue.retry(attempt.entry, error=False)
            self._end(attempt)

    def _end(self, attempt: PausedAttempt) -> None:
        entry, queue = attempt.entry, self._state.queue
        self._resumed.pop(attempt, None)
        self.calls.forget(attempt)
        # This comes again when a call ends that was in flight as the attempt did.
        for uid, answers in attempt.answers.items():
            for plugin, cancel in answers.cancellations():
                if uid not in self._state.cluster.pods:
                    self.calls.cancel_booking(Ask(plugin, cancel))
        if self._by_entry.get(entry) is not attempt:
            return
        del self._by_entry[entry]
        self._release_room(attempt)
        for uid, answers in attempt.answers.items():
            if self._answers.get(uid) is answers:
                del self._answers[uid]
            if (asked := queue.entries.get(uid)) and asked.state == "unschedulable":
                is_nominated = bool(self._state.cluster.holds.node_of(uid))
                asked.turned_down = answers.has_objections and not is_nominated
                asked.times_turned_back += asked.turned_down
        if attempt.woken and entry.state == "unschedulable":
            queue.wake(entry, "ClusterEvent")

    def _hold_room(self, attempt: PausedAttempt, node_name: str) -> None:
        """Against lower priorities, and once the pod has had to wait, against its own too."""
        entry, holds = attempt.entry, self._state.cluster.holds
        pod = entry.pod
        has_room = holds.node_of(pod.uid) or holds.node_of(holder_uid(pod))
        if not has_room and self.may_hold_room([entry]):
            priority = pod.priority - (not (entry.rejections or attempt.rounds))
            self._holds[attempt] = uid = f"{holder_uid(pod)}/paused"
            self._state.hold(replace(pod, uid=uid, priority=priority), node_name, "pod", pod.key)

    def _release_room(self, attempt: PausedAttempt) -> None:
        if uid := self._holds.pop(attempt, ""):
            self._state.release(uid)
