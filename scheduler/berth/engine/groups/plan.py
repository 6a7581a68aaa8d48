"""One try at giving a gang's members a node each."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from random import Random

import numpy as np

from berth.cache.cluster import ClusterCache
from berth.cache.nodes import Nodes
from berth.engine.cycle import Decision, decide
from berth.engine.groups.capacity import leans_on_others, needs_of
from berth.engine.groups.decision import Member
from berth.engine.groups.quorum import Quorum
from berth.framework.diagnosis import Diagnosis
from berth.framework.plugin import Plugin
from berth.framework.reservation import Reservation

MakeRoom = Callable[[Member, Diagnosis], str | None]
"""Removes pods from the trial so that a member fits, and names the node."""


class GangPlan:
    def __init__(self, cluster: ClusterCache, nodes: Nodes, quorum: Quorum, packed: bool) -> None:
        self.nodes = nodes
        self.assigned: dict[str, str] = {}
        """Member UID to node name."""
        self.stateful: set[str] = set()
        self.left_out: list[Member] = []
        self.refusals: dict[str, Diagnosis] = {}
        """By UID, why `fill` left a member out."""
        self.rejectors: dict[Plugin, None] = {}
        self._cluster = cluster
        self._quorum = quorum
        self._packed = packed
        # The same cluster gives the same plan, so held room and messages stay put between tries.
        self._random = Random(0)

    @property
    def short_by(self) -> int:
        return self._quorum.short_by

    def still_wanted(self, uids: Iterable[str]) -> set[str]:
        """The first of these members that would make up what the plan is short by."""
        return set(self._quorum.copy().first_wanted(uids))

    def fill(self, order: Sequence[Member]) -> None:
        """Place every member that fits as things are."""
        self.left_out = list(order)
        while self._assign_left_out() and any(leans_on_others(m.pod) for m in self.left_out):
            pass

    def force(self, order: Sequence[Member], make_room: MakeRoom) -> None:
        """Place as many as are needed, making room for as few as possible."""
        spare = len(order) - self.short_by
        if spare:
            self.fill(order)
            order = self.left_out
        # A member that needs a sibling nearby gets a second turn, after all the others.
        turns = [(member, leans_on_others(member.pod)) for member in order]
        for member, second_turn in turns:
            if not self.short_by or spare < 0:
                return
            if not self._quorum.wants(member.pod.uid):
                spare -= 1
                continue
            if self.assign(member, make_room) is None:
                continue
            if second_turn:
                turns.append((member, False))
            else:
                spare -= 1

    def assign(self, member: Member, make_room: MakeRoom | None = None) -> Diagnosis | None:
        """Returns why not, if the member gets no node."""
        member.profile.slicer.checkpoint()
        decision = self._pack(member) if self._packed else self.decide(member, self.nodes)
        node_name, diagnosis = decision.node_name, decision.diagnosis
        if node_name is None and make_room is not None:
            node_name = make_room(member, diagnosis)
        if node_name is None or not self._take(member, node_name, diagnosis):
            self.rejectors |= dict.fromkeys(diagnosis.rejectors())
            return diagnosis
        self.assigned[member.pod.uid] = node_name
        self._quorum.add(member.pod.uid)
        return None

    def keep(self, member: Member, node_name: str) -> bool:
        """Place the member where an earlier plan had it, if it still fits there."""
        pod, profile = member
        if (at := self.nodes.position(node_name)) is None:
            return False
        diagnosis = profile.pre_filter(pod, node := self.nodes.only(at))
        fits = not (diagnosis.findings or profile.check(pod, node).findings)
        if fits and self._take(member, node_name, diagnosis):
            self.assigned[pod.uid] = node_name
            self._quorum.add(pod.uid)
        return pod.uid in self.assigned

    def decide(self, member: Member, nodes: Nodes) -> Decision:
        return decide(member.profile, member.pod, self._random, nodes)

    def _assign_left_out(self) -> bool:
        """Returns whether any was placed."""
        waiting, self.left_out = self.left_out, []
        known: dict[tuple[Plugin, ...], dict[Hashable, Diagnosis]] = defaultdict(dict)
        for member in waiting:
            alike = (found.get(_likeness(member, plugins)) for plugins, found in known.items())
            if diagnosis := next(filter(None, alike), None) or self.assign(member):
                rejectors = diagnosis.rejectors()
                known[rejectors][_likeness(member, rejectors)] = diagnosis
                self.refusals[member.pod.uid] = diagnosis
                self.left_out.append(member)
        return len(self.left_out) < len(waiting)

    def _pack(self, member: Member) -> Decision:
        """Choose the tightest fit, since spreading can leave no node whole for a larger member."""
        (pod, profile), nodes = member, self.nodes
        diagnosis = profile.pre_filter(pod, nodes)
        if diagnosis.refusal is not None or not profile.filter(pod, diagnosis).fitting.any():
            return Decision(None, diagnosis)
        fitting = nodes.where(diagnosis.fitting)
        copies = np.min([fitting.free(r) / n for r, n in needs_of(member).items()], axis=0)
        decision = self.decide(member, fitting.only(int(copies.argmin())))
        if decision.node_name is None:
            return self.decide(member, nodes)
        return Decision(decision.node_name, diagnosis)

    def _take(self, member: Member, node_name: str, diagnosis: Diagnosis) -> bool:
        """Reserve as well, so that two members cannot count on one volume."""
        pod, profile = member
        self._cluster.place_on(pod, node_name)
        reservation, reserved = Reservation(profile, pod, node_name), False
        try:
            refused = reservation.reserve()
            reserved = not refused
        finally:
            if not reserved:
                reservation.unreserve()
        if refused:
            diagnosis.refuse(*refused)
            self._cluster.remove(pod.uid)
            return False
        self._cluster.on_undo(reservation.unreserve, reservation.renew)
        if pod.uid in self._cluster.attempt_states:
            self.stateful.add(pod.uid)
        return True


def _likeness(member: Member, rejectors: tuple[Plugin, ...]) -> Hashable:
    pod, profile = member
    views = (profile.call("likeness", plugin, plugin.likeness, pod) for plugin in rejectors)
    return (profile, pod.priority, *views)
