"""Room kept for gangs, in memory only: a nomination would stop autoscalers from adding nodes."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from berth.engine.backfill.reservations import Reservations, holder_uid
from berth.engine.groups.gang import Gang
from berth.engine.groups.min_resources import untaken
from berth.engine.state import State


class GangHolds:
    def __init__(self, state: State, reservations: Reservations) -> None:
        self.held: dict[Gang, dict[str, str]] = {}
        """The node of each hold, by a UID that no real pod has."""
        self.promises: dict[Gang, float] = {}
        """Gangs that have just started, with how long their minResources count as taken."""
        self._state = state
        self._reservations = reservations

    def update(self, gang: Gang) -> bool:
        """Hold what the gang wants, or else what it has lost. Returns whether that changed."""
        pods = gang.wanted or [pod for pod, _ in gang.lost.values()]
        holders = [replace(pod, uid=holder_uid(pod)) for pod in pods]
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
            # Where there are queues, age alone gives no right to the reservation.
            is_reserved = gang.queue.path and self._reservations.is_holder(holder.group.name)
            is_behind = holder is gang or (holder.rank > gang.rank and not is_reserved)
            # Once it has evicted, a teammate's hold must not take away the quota that it needs.
            if is_behind or (nominated and are_teammates(holder, gang)):
                for uid in holds:
                    self._state.cluster.release(uid)
        if gang.group.stranded:
            self._reservations.release_at(gang.queue.priority)

    def is_first_for_quota(self, gang: Gang) -> bool:
        """Of a team's starving jobs of one priority, only the oldest has room or quota held."""
        job, member = self._reservations.holder_at(gang.queue.priority), gang.any_member
        if job and member and job.arrival < gang.arrival:
            pod = job.seniority.pod
            if pod.priority == gang.priority and self._state.policy.same_team(pod, member):
                return False
        return not any(
            other.priority == gang.priority
            and not other.group.stranded
            and other.rank < gang.rank
            and are_teammates(other, gang)
            for other in self.held
        )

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


def are_teammates(gang: Gang, other: Gang) -> bool:
    path = gang.queue.path
    return gang.group.key[0] == other.group.key[0] or (bool(path) and path == other.queue.path)
