"""Room kept for gangs, in memory only: a nomination would stop autoscalers from adding nodes."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from berth.cache.holds import NO_NODE
from berth.engine.groups.gang import Gang
from berth.engine.groups.min_resources import untaken
from berth.engine.state import State


class GangHolds:
    def __init__(self, state: State) -> None:
        self.held: dict[Gang, dict[str, str]] = {}
        """The node of each hold, by a UID that no real pod has."""
        self.promises: dict[Gang, float] = {}
        """Gangs that have just started, with how long their minResources count as taken."""
        self._state = state

    def update(self, gang: Gang) -> bool:
        """Hold what the gang wants, or else what it has lost. Returns whether that changed."""
        pods = gang.wanted or [pod for pod, _ in gang.lost.values()]
        holders = [replace(pod, uid=f"held/{pod.uid}") for pod in pods]
        old, new = self.held.pop(gang, {}), {pod.uid: pod.node_name for pod in holders}
        if new:
            self.held[gang] = new
        if new == old:
            return False
        for uid in old.keys() - new.keys():
            self._state.release(uid)
        for pod in holders:
            self._state.hold(pod, pod.node_name, "gang", gang.group.name)
        return True

    def open_to(self, gang: Gang, *, nominated: bool) -> None:
        """In a trial, release the holds that do not keep this gang out."""
        for holder, holds in self.held.items():
            # Once it has evicted, a teammate's hold must not take away the quota that it needs.
            if holder.rank >= gang.rank or (nominated and holder.group.key[0] == gang.group.key[0]):
                for uid in holds:
                    self._state.cluster.release(uid)

    def is_first(self, gang: Gang, *, for_quota: bool) -> bool:
        """Of the starving gangs of a priority, one holds nodes, and one in each namespace quota."""
        for other, holds in self.held.items():
            if (
                other.priority == gang.priority
                and not other.group.stranded
                and other.rank < gang.rank
            ):
                same_team = other.group.key[0] == gang.group.key[0]
                if same_team if for_quota else NO_NODE not in holds.values():
                    return False
        return True

    def promised(self, gang: Gang) -> tuple[dict[str, Counter[str]], float | None]:
        """What is promised to others, by namespace, and the seconds until a promise lapses."""
        now, delays = self._state.clock(), []
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for other, until in self.promises.items():
            group = other.group
            counts = other is not gang and until > now and other.priority >= gang.priority
            if counts and group.placed_count and (rest := untaken(group)):
                totals[group.key[0]] += rest
                delays.append(until - now)
        return totals, min(delays, default=None)
