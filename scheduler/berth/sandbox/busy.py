"""The demo's second act: teams that want more GPUs than there are, in the middle of their day."""

from typing import NamedTuple

from berth.model import groups, volcano
from berth.model.kinds import NAMESPACES, NODES, PODS, QUEUES
from berth.model.wording import rfc3339
from berth.sandbox import sample
from berth.sandbox.api import STRATEGIC_PATCH, Api, Manifest


class TeamJob(NamedTuple):
    """Times are in minutes."""

    team: str
    """Both its namespace and its queue."""
    name: str
    pods: int
    gpus: int
    """Of each pod."""
    limit: int


class JobRun(NamedTuple):
    job: TeamJob
    nodes: str
    """The number of each pod's node."""
    began_ago: int
    lasted: int | None = None


NODE_COUNT = 4
GPUS_PER_NODE = 8
PAST_USE = {"research": 19.0, "nlp": 11.0, "vision": 8.0, "product": 9.0}

_QUEUES: dict[str, Manifest] = {
    "research": {"weight": 3},
    "nlp": {"parent": "research", "weight": 2},
    "vision": {"parent": "research", "weight": 1},
    "product": {"weight": 1, "capability": {sample.GPU: 12}},
}
_RUNS = (
    JobRun(TeamJob("nlp", "pretrain-6", 2, 8, 480), "12", 600, 310),
    JobRun(TeamJob("nlp", "finetune-1", 1, 8, 240), "1", 280, 130),
    JobRun(TeamJob("vision", "segment-1", 1, 4, 180), "2", 270, 95),
    JobRun(TeamJob("vision", "detect-1", 2, 4, 360), "34", 420, 200),
    JobRun(TeamJob("product", "ranker-1", 1, 4, 120), "4", 200, 70),
    JobRun(TeamJob("nlp", "finetune-2", 1, 8, 240), "1", 85),
    JobRun(TeamJob("vision", "segment-2", 1, 4, 180), "2", 70),
    JobRun(TeamJob("vision", "detect-2", 2, 4, 360), "34", 50),
    JobRun(TeamJob("product", "ranker-2", 1, 4, 120), "3", 20),
    JobRun(TeamJob("product", "ranker-3", 1, 4, 120), "4", 5),
)
WAITING = (
    TeamJob("nlp", "pretrain-7", 2, 8, 480),
    TeamJob("vision", "segment-3", 1, 4, 180),
    TeamJob("product", "ranker-4", 2, 4, 120),
    TeamJob("nlp", "finetune-3", 1, 8, 240),
)
"""The first is submitted first. Four GPUs are free, so only its reservation holds up the second."""


def queue_definition() -> Manifest:
    """With no schema: the chart, which has it, is no part of the package."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": QUEUES.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "metadata": {"name": f"{QUEUES.plural}.{QUEUES.group}"},
        "spec": {
            "group": QUEUES.group,
            "scope": "Cluster",
            "names": {"kind": QUEUES.name, "plural": QUEUES.plural},
            "versions": [version],
        },
    }


def set_scene(api: Api, now: float) -> None:
    """The nodes, the queues and the jobs that began before `now`, as kubelets would have them."""
    for name, spec in _QUEUES.items():
        queue = {"apiVersion": QUEUES.api_version, "kind": QUEUES.name, "spec": spec}
        api.request("POST", QUEUES.path(), queue | {"metadata": {"name": name}})
    for team in sorted({run.job.team for run in _RUNS}):
        metadata = {"name": team, "annotations": {volcano.QUEUE_NAME: team}}
        api.request("POST", NAMESPACES.path(), {"metadata": metadata})
    for each in range(1, NODE_COUNT + 1):
        node = sample.gpu_node(f"east-gpu-{each}", 64, GPUS_PER_NODE)
        node["metadata"]["labels"][f"{sample.GPU}.product"] = "H100"
        api.request("POST", NODES.path(), node)
    for run in _RUNS:
        for pod, number in zip(_pods(run.job), run.nodes, strict=True):
            pod["spec"]["nodeName"] = f"east-gpu-{number}"
            api.request("POST", PODS.path(run.job.team), pod)
            path = f"{PODS.path(run.job.team, pod['metadata']['name'])}/status"
            api.request("PATCH", path, {"status": _status(run, now)}, STRATEGIC_PATCH)


def submit(api: Api, job: TeamJob) -> None:
    for pod in _pods(job):
        api.request("POST", PODS.path(job.team), pod)


def _pods(job: TeamJob) -> list[Manifest]:
    resources = {"limits": {sample.GPU: job.gpus}}
    spec = {
        "schedulerName": "berth",
        "restartPolicy": "Never",
        "activeDeadlineSeconds": 60 * job.limit,
        "tolerations": [sample.GPU_TOLERATION],
        "containers": [{"name": "job", "image": "job", "resources": resources}],
    }
    if job.pods == 1:
        return [{"metadata": {"name": job.name}, "spec": spec}]
    gang = {
        "labels": {groups.GROUP_LABEL: job.name},
        "annotations": {groups.MIN_MEMBER: str(job.pods)},
    }
    names = (f"{job.name}-{number}" for number in range(job.pods))
    return [{"metadata": {"name": name, **gang}, "spec": dict(spec)} for name in names]


def _status(run: JobRun, now: float) -> Manifest:
    start = now - 60 * run.began_ago
    status: Manifest = {"startTime": rfc3339(start)}
    if run.lasted is not None:
        ended = {"exitCode": 0, "finishedAt": rfc3339(start + 60 * run.lasted)}
        container = {"name": "job", "image": "job", "state": {"terminated": ended}}
        status |= {"phase": "Succeeded", "containerStatuses": [container]}
    return status
