from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from berth import (
    Arguments,
    Change,
    Context,
    Diagnosis,
    NoRemedy,
    Plugin,
    Pod,
    Preemption,
    Wakes,
    find_victims,
)
from berth.model.kinds import DISRUPTION_BUDGETS
from berth.model.meta import Kind


class DefaultPreemption(Plugin):
    """Make room for a pod by evicting pods of lower priority from one node."""

    class Args(Arguments, frozen=True):
        min_candidate_nodes_percentage: int = 10
        min_candidate_nodes_absolute: int = 100
        never_break_disruption_budgets: bool = False
        only_evict_own_pods: bool = False

        def __post_init__(self) -> None:
            share, count = self.min_candidate_nodes_percentage, self.min_candidate_nodes_absolute
            if not 0 <= share <= 100:
                raise ValueError("minCandidateNodesPercentage must be between 0 and 100")
            if count < 0 or share == count == 0:
                raise ValueError("minCandidateNodesAbsolute must be positive")

    args: Args
    idle_points = ("preEnqueue",)
    watches = (DISRUPTION_BUDGETS,)

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Preemption | NoRemedy:
        if not pod.may_preempt:
            return NoRemedy("preemption: not eligible due to preemptionPolicy=Never.")
        args, curable = self.args, int(np.count_nonzero(diagnosis.curable()))
        share = curable * args.min_candidate_nodes_percentage // 100
        found = find_victims(
            self,
            pod,
            diagnosis,
            may_evict=self.context.is_ours if args.only_evict_own_pods else lambda _: True,
            keep_budgets=args.never_break_disruption_budgets,
            candidates=max(share, args.min_candidate_nodes_absolute),
        )
        if isinstance(found, Preemption):
            return found
        return replace(found, message=f"preemption: {found.message}", evidence=found.message)

    def explain_without(self, pod: Pod, kinds: Collection[Kind[Any]]) -> bool | str:
        return super().explain_without(pod, kinds) or "disruption budgets in preemption"

    def wakes(self, change: Change) -> Wakes:
        if change.kind is DISRUPTION_BUDGETS and self.args.never_break_disruption_budgets:
            return lambda pod: pod.may_preempt
        if change.alters_pod("priority"):  # A gang's can change.
            return lambda pod: pod.may_preempt and pod.priority > change.new.priority
        return False

    def likeness(self, pod: Pod) -> Hashable:
        # Required affinity can forbid an eviction without having ruled out any node.
        return pod.affinity.required


def preemption_limits(context: Context) -> DefaultPreemption.Args:
    """Other evictions keep to its arguments too, as long as it is enabled."""
    plugin = context.plugin(DefaultPreemption)
    return plugin.args if plugin else DefaultPreemption.Args()
