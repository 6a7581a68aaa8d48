"""The pods that must stay where they are, however good a move would be."""

from functools import partial

from berth.engine.scheduler import Scheduler
from berth.model.pod import Pod, WorkloadKey, workload_key
from berth.planning.rebalance.policy import Inclusion, Policy
from berth.planning.rebalance.workloads import Workloads
from berth.preemption.eviction import why_over_budget, why_pinned

_REVISION = "controller-revision-hash"
_UNSETTLED = "a pod of its workload is pending, not Ready or terminating, or a rollout is under way"


class Protections:
    """It looks at each workload once, so make a new one to see the newest state."""

    def __init__(self, engine: Scheduler, policy: Policy) -> None:
        self._engine = engine
        self._policy = policy
        waiting = (workload_key(entry.pod) for entry in engine.pending)
        self._by_workload: dict[WorkloadKey | None, str] = dict.fromkeys(waiting, _UNSETTLED)

    def objection(self, pod: Pod) -> str:
        """Why the pod stays, or an empty string."""
        # One disruption is enough for a whole plan: each move gives it back before the next.
        budget = partial(why_over_budget, self._engine.cluster, self._engine.clock(), [pod])
        return self._of_pod(pod) or self._of_workload(pod) or budget()

    def _of_pod(self, pod: Pod) -> str:
        if pod.owner is None:
            return "it has no controller to replace it"
        include = self._policy.include
        pinned = why_pinned(self._engine.groups, pod, critical=Inclusion.CRITICAL in include)
        objections = {
            "it cannot be read": bool(pod.unreadable),
            # A claim is freed only once its pod is gone, and a shared one not even then.
            "it uses ResourceClaims, whose devices its replacement might not get": bool(
                pod.resource_claims
            ),
            "it is a Job's pod": pod.owner.kind == "Job" and Inclusion.JOBS not in include,
            "it has local storage": any(volume.is_local for volume in pod.volumes)
            and Inclusion.LOCAL_STORAGE not in include,
            "it is younger than the minimum age": self._age(pod) < self._policy.min_age,
        }
        return pinned or next((text for text, applies in objections.items() if applies), "")

    def _age(self, pod: Pod) -> float:
        # The server's clock may be ahead of ours.
        return max(self._engine.clock() - pod.created, 0)

    def _of_workload(self, pod: Pod) -> str:
        key = workload_key(pod)
        if key not in self._by_workload:
            self._by_workload[key] = self._of_replicas(
                list(Workloads(self._engine.cluster).pods(key))
            )
        return self._by_workload[key]

    def _of_replicas(self, pods: list[Pod]) -> str:
        serving = sum(pod.ready and not pod.terminating for pod in pods)
        if serving == 1 and Inclusion.ONLY_REPLICAS not in self._policy.include:
            return "its workload has only one ready replica"
        revisions = {(pod.owner, pod.labels.get(_REVISION)) for pod in pods}
        # This also keeps a later pass, or another rebalancer, off a workload in mid-move.
        if serving < len(pods) or len(revisions) > 1:
            return _UNSETTLED
        return ""
