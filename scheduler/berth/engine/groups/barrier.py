"""Keeps a gang's members from being bound until enough of them have come through preBind."""

from collections import defaultdict
from dataclasses import dataclass, field

from berth.engine.groups.decision import WAITING_FOR_GANG, turned_back
from berth.engine.instructions import Report
from berth.engine.placements import Placement, Placements
from berth.engine.state import State
from berth.framework.groups import Group, Groups


@dataclass(slots=True)
class _Uncleared:
    """One gang's assumed members that have not been told that they may bind."""

    preparing: set[Placement] = field(default_factory=set)
    prepared: dict[Placement, None] = field(default_factory=dict)


class BindBarrier:
    def __init__(self, state: State, placements: Placements, groups: Groups) -> None:
        self._state = state
        self._placements = placements
        self._groups = groups
        self._group_of: dict[Placement, Group] = {}
        self._uncleared: dict[Group, _Uncleared] = defaultdict(_Uncleared)
        placements.listeners.append(self._follow)

    def may_bind(self, uid: str) -> bool | None:
        """Ask once the pod's preBind has ended. None is not yet, and False has undone it."""
        if (placement := self._placements.assumed.get(uid)) is None:
            return False
        if (group := self._group_of.get(placement)) is None:
            return True
        members = self._uncleared[group]
        members.preparing.discard(placement)
        members.prepared[placement] = None
        if _has_minimum_without(group, members.preparing):
            # One that no longer fits would fail just after the others had been bound.
            for each in list(members.prepared):
                self._placements.still_fits(each.entry.pod.uid)
        if uid not in self._placements.assumed:
            return False
        if group.missing > 0:
            self._turn_back(group, placement)
            return False
        if not _has_minimum_without(group, members.preparing):
            return None
        for each in list(members.prepared):
            self._follow(each, False)
        return True

    def report_wait(self, uid: str) -> None:
        if (placement := self._placements.assumed.get(uid)) and placement in self._group_of:
            group, node = self._group_of[placement], placement.node_name
            message = (
                f"Gang {group.name} is placed, this pod on {node}. "
                "Other members are still waiting for their volumes or another preBind plugin"
            )
            # It is assumed, so unlike other reports this one must hold no room for it.
            placement.entry.reported = None
            self._state.outbox.append(
                Report(placement.entry.pod, WAITING_FOR_GANG, message, node, 0)
            )

    def _turn_back(self, group: Group, placement: Placement) -> None:
        self._placements.withdraw(placement)
        self._state.report(placement.entry, WAITING_FOR_GANG, turned_back(group).message)

    def _follow(self, placement: Placement, begins: bool) -> None:
        if begins:
            group = self._groups.by_member.get(placement.entry.pod.uid)
            if group and group.plugin_in(placement.entry.profile):
                self._group_of[placement] = group
                self._uncleared[group].preparing.add(placement)
        elif group := self._group_of.pop(placement, None):
            members = self._uncleared[group]
            members.preparing.discard(placement)
            members.prepared.pop(placement, None)
            if not (members.preparing or members.prepared):
                del self._uncleared[group]


def _has_minimum_without(group: Group, members: set[Placement]) -> bool:
    if group.missing + len(members) > 0:
        return False
    return group.can_spare([each.entry.pod.uid for each in members])
