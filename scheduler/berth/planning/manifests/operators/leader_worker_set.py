"""LeaderWorkerSet: groups of a leader and its workers."""

from berth.model.storage import Claim
from berth.model.volcano import QUEUE_NAME
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import Count, OperatorObject, Raw, Size, Strict
from berth.planning.manifests.operators.recipe import (
    PodSet,
    Recipe,
    Replica,
    by_labels,
    names_volcano,
    pod_group,
)

_LWS = "leaderworkerset.sigs.k8s.io/"
_PATH = "spec.leaderWorkerTemplate"
_IDENTITY = by_labels(f"{_LWS}name", f"{_LWS}group-index", f"{_LWS}worker-index")


class _SubGroupPolicy(Strict, frozen=True):
    sub_group_size: Size
    sub_group_policy_type: str = "LeaderWorker"


class _GroupTemplate(Strict, frozen=True):
    worker_template: Raw
    leader_template: Raw | None = None
    size: Size = 1
    sub_group_policy: _SubGroupPolicy | None = None
    volume_claim_templates: tuple[Claim, ...] = ()


class _LeaderWorkerSpec(Strict, frozen=True):
    leader_worker_template: _GroupTemplate
    replicas: Count = 1
    startup_policy: str = "LeaderCreated"


class LeaderWorkerSet(OperatorObject, frozen=True, kw_only=True):
    spec: _LeaderWorkerSpec


def leader_worker_set(lws: LeaderWorkerSet) -> Recipe:
    size, queue = lws.spec.leader_worker_template.size, lws.metadata.annotations.get(QUEUE_NAME)
    pod_sets = [_pods(lws, range(1)), _pods(lws, range(1, size))]
    group = None
    if queue or names_volcano(each.template for each in pod_sets):
        minimum = 1 if lws.spec.startup_policy == "LeaderReady" else size
        group = pod_group(True, {}, minimum, queue=queue)
    return Recipe(pod_sets, _IDENTITY, group)


def _pods(lws: LeaderWorkerSet, indexes: range) -> PodSet:
    """Those with these indexes in every group. The leader's is 0."""
    meta, group = lws.metadata, lws.spec.leader_worker_template
    content, path = group.worker_template, f"{_PATH}.workerTemplate"
    if indexes.start == 0 and group.leader_template is not None:
        content, path = group.leader_template, f"{_PATH}.leaderTemplate"
    template = templates.read_template(content, path)
    if key := meta.annotations.get(f"{_LWS}exclusive-topology"):
        template = templates.with_own_domain(template, key, f"{_LWS}group-key")
    key = meta.annotations.get(f"{_LWS}subgroup-exclusive-topology")
    if key and _subgroup_labels(group, "", indexes.start):
        template = templates.with_own_domain(template, key, f"{_LWS}subgroup-key")

    def replica(number: int) -> Replica:
        group_index, position = divmod(number, len(indexes))
        leader, index = f"{meta.name}-{group_index}", indexes[position]
        name = f"{leader}-{index}" if index else leader
        labels = {
            f"{_LWS}name": meta.name,
            f"{_LWS}group-index": str(group_index),
            f"{_LWS}worker-index": str(index),
            f"{_LWS}group-key": templates.domain_key(meta.namespace, leader),
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(index or group_index),
        }
        return Replica(name, labels | _subgroup_labels(group, leader, index), gang=leader)

    return PodSet(
        template,
        path,
        lws.spec.replicas * len(indexes),
        "spec.replicas" if lws.spec.replicas >= len(indexes) else f"{_PATH}.size",
        replica,
        claim_templates=group.volume_claim_templates,
    )


def _subgroup_labels(group: _GroupTemplate, leader: str, index: int) -> dict[str, str]:
    policy = group.sub_group_policy
    if policy is None or (index == 0 and policy.sub_group_policy_type == "LeaderExcluded"):
        return {}
    size = policy.sub_group_size
    # Where the workers alone divide evenly, the leader is an extra member of the first subgroup.
    extra = index > 0 and size > 1 and group.size % size == 1
    number = str((index - extra) // size)
    key = templates.domain_key(leader, number)
    return {f"{_LWS}subgroup-index": number, f"{_LWS}subgroup-key": key}
