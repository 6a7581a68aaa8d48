"""One pod's right to take its team's min back from borrowers."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

from berth import Pod
from berth.model.quantity import format_amount
from berth.plugins.quotas.teams import Teams, guaranteed, plus


class Entitlement:
    """It is valid while the cluster stays as it is."""

    def __init__(self, teams: Teams, pod: Pod, *, whole_gang: bool = True) -> None:
        """The rest of a gang's minimum counts too, or its victims could reclaim from it in turn."""
        self.shields_end = math.inf
        """When the first of the borrowers that were too young to evict will have run enough."""
        self._teams = teams
        self._pod = pod
        self._others: dict[str, Counter[str]] = {}
        """For each of the pod's teams that has a min, the smallest first, its use without it."""
        self._covering: dict[Hashable, str] = {}
        for team in teams.of(pod):
            if teams.quotas[team].min:
                nominees = (h.pod for h in teams.context.holds() if h.is_nomination)
                own = (
                    teams.counted(p) for p in nominees if p.uid != pod.uid and team in teams.of(p)
                )
                self._others[team] = plus(teams.staying(team), own)
                self._others[team].update(teams.rest_of_gang(team, pod) if whole_gang else {})

    def __bool__(self) -> bool:
        return bool(self._others) and any(map(self._team_for, self._teams.variants(self._pod)))

    def owed_on(self, node_name: str) -> list[str]:
        pod = self._teams.counted(self._pod, node_name)
        quota = self._teams.quotas.get(self._team_for(pod))
        return [resource for resource in quota.min if pod.amount(resource)] if quota else []

    def lenders(self, victim: Pod) -> Sequence[str]:
        """The victim's teams that the pod is not part of. Empty if it has no claim on it."""
        teams, theirs = self._teams, self._teams.of(victim)
        team = self._team_for(teams.counted(self._pod, victim.node_name)) if theirs else ""
        if not team or team in theirs:
            return ()
        own = teams.of(self._pod)
        return [each for each in theirs if each not in own]

    def is_teammate(self, other: Pod) -> bool:
        """Whether it counts for a team whose min covers the pod."""
        covering = map(self._team_for, self._teams.variants(self._pod))
        return not set(self._teams.of(other)).isdisjoint(covering)

    def has_run_enough(self, victim: Pod) -> bool:
        if not (seconds := self._teams.quotas[self._teams.of(victim)[0]].min_runtime):
            return True
        now = self._teams.context.clock()
        if (end := (victim.started or now) + seconds) > now:
            self.shields_end = min(self.shields_end, end)
        return end <= now

    def overdraft(self, noun: str) -> str:
        """By how much the pod would take its team past min, in words. Empty if it would not."""
        for team, others in self._others.items():
            for pod in self._teams.variants(self._pod):
                usage = plus(others, [pod])
                if figures := "; ".join(
                    f"{format_amount(r, usage[r])} {r}, {format_amount(r, usage[r] - least)} over "
                    f"its {noun} of {format_amount(r, least)}"
                    for r, least in self._teams.quotas[team].min.items()
                    if pod.amount(r) and usage[r] > least
                ):
                    return f"{team} would use {figures}"
        return ""

    def borrowing(self, victim: Pod, noun: str) -> str:
        """What the victim's team uses beyond its min, in words."""
        teams, lenders = self._teams, self.lenders(victim)
        team = next((each for each in lenders if teams.quotas[each].min), lenders[0])
        used, least = teams.staying(team), teams.quotas[team].min
        figures = "; ".join(
            f"{format_amount(r, used[r])} {r}, {noun} {format_amount(r, least.get(r, 0))}"
            for r in self.owed_on(victim.node_name)
            if teams.counted(victim).amount(r) and used[r] > least.get(r, 0)
        )
        return f"{team} used {figures}"

    def _team_for(self, pod: Pod) -> str:
        """The smallest team whose min covers this variant of the pod, if any."""
        if pod.footprint not in self._covering:
            quotas = self._teams.quotas
            covering = (
                team
                for team, others in self._others.items()
                if team in quotas and guaranteed(quotas[team], pod.demand, plus(others, [pod]))
            )
            self._covering[pod.footprint] = next(covering, "")
        return self._covering[pod.footprint]
