"""The model's objects, each with the manifest that the engine is shown."""

from dataclasses import dataclass

from berth.model import volcano
from berth.model.groups import GROUP_LABEL, MIN_MEMBER, TOPOLOGY_KEY
from tests.histories.generator import Job
from tests.support import storage
from tests.support.gangs import pod_group
from tests.support.manifests import manifest, node, pod, timestamp
from tests.support.queues import queue, volcano_group
from tests.support.quotas import GPU, quota

_BUDGETED = {"budgeted": "yes"}


def _named(amounts):
    return {GPU if name == "gpus" else name: amount for name, amount in amounts.items()}


@dataclass(eq=False)
class Node:
    name: str
    cpu: int
    gpus: int
    zone: str
    cordoned: bool = False

    def manifest(self):
        fields = {"labels": {storage.ZONE: self.zone}, "unschedulable": self.cordoned}
        return node(self.name, cpu=self.cpu, resources={GPU: self.gpus}, **fields)


@dataclass(eq=False)
class Volume:
    name: str
    node: str = ""
    zone: str = ""
    claim: "Claim | None" = None
    version: int = 0

    def reaches(self, node):
        return node.name == self.node or node.zone == self.zone

    def manifest(self):
        phase = "Bound" if self.claim and self.claim.volume else "Available"
        of = "local" if self.node else "disks"
        made = storage.volume(self.name, on=self.node, zone=self.zone, of=of, phase=phase)
        made["metadata"]["resourceVersion"] = str(self.version)
        if self.claim:
            made["spec"]["claimRef"] = {"namespace": self.claim.job.team, "name": self.claim.name}
        return made


@dataclass(eq=False)
class Claim:
    name: str
    job: Job
    selected_node: str = ""
    volume: Volume | None = None
    version: int = 0

    def manifest(self):
        made = storage.claim(
            self.name,
            namespace=self.job.team,
            of=self.job.storage,
            bound_to=self.volume and self.volume.name,
            annotations={storage.SELECTED_NODE: self.selected_node} if self.selected_node else None,
        )
        made["metadata"]["resourceVersion"] = str(self.version)
        return made


@dataclass(eq=False)
class Pod:
    name: str
    job: Job
    slot: int
    claim: Claim | None
    created: float
    node: str = ""
    phase: str = "Pending"
    started: float | None = None
    deleted: float | None = None
    nominated: str = ""
    reason: str = ""
    message: str = ""
    disruption: str = ""
    queue: str = ""

    def __post_init__(self):
        self.team = self.job.team
        self.cpu, self.gpus, self.priority = self.job.members[self.slot]

    @property
    def occupies(self):
        return bool(self.node) and self.phase in ("Pending", "Running")

    @property
    def stays(self):
        return self.occupies and self.deleted is None

    @property
    def is_leader(self):
        return self.job.has_leader and self.slot == len(self.job.members) - 1

    def manifest(self):
        job, labels, annotations = self.job, dict(_BUDGETED) if self.job.budgeted else {}, {}
        if self.queue:
            annotations[volcano.QUEUE_NAME] = self.queue
        if job.evictable:
            annotations[volcano.PREEMPTABLE] = "true"
        if job.has_leader:
            annotations[volcano.GROUP_NAME] = job.name
            annotations[volcano.ROLE] = "leader" if self.is_leader else "worker"
        elif job.minimum:
            labels[GROUP_LABEL] = job.name
        if job.minimum and not job.pod_group:
            annotations[MIN_MEMBER] = str(job.minimum)
        if job.one_zone:
            annotations[TOPOLOGY_KEY] = storage.ZONE
        made = pod(
            self.name,
            namespace=self.team,
            labels=labels,
            annotations=annotations,
            cpu=self.cpu,
            requests={GPU: self.gpus or None},
            priority=self.priority,
            preemptionPolicy="PreemptLowerPriority" if job.may_preempt else "Never",
            terminationGracePeriodSeconds=job.grace,
            activeDeadlineSeconds=job.limit or None,
            nodeName=self.node,
        )
        if self.claim:
            source = {"claimName": self.claim.name}
            made["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": source}]
        made["metadata"]["creationTimestamp"] = timestamp(self.created)
        if self.deleted is not None:
            made["metadata"]["deletionTimestamp"] = timestamp(self.deleted + job.grace)
            made["metadata"]["deletionGracePeriodSeconds"] = job.grace
        return made | {"status": self._status()}

    def _status(self):
        status = {"phase": self.phase, "nominatedNodeName": self.nominated}
        if self.started is not None:
            status["startTime"] = timestamp(self.started)
        if self.reason:
            why = {"reason": self.reason, "message": self.message}
            status["conditions"] = [{"type": "PodScheduled", "status": "False", **why}]
        if self.disruption:
            why = {"reason": "PreemptionByScheduler", "message": self.disruption}
            status["conditions"] = [{"type": "DisruptionTarget", "status": "True", **why}]
        return status


@dataclass(eq=False)
class PodGroup:
    name: str
    job: Job
    created: float

    def manifest(self):
        made = pod_group(self.name, minMember=self.job.minimum)
        if self.job.has_leader:
            made = volcano_group(self.name, minMember=self.job.minimum, minTaskMember={"leader": 1})
        made["metadata"].update(namespace=self.job.team, creationTimestamp=timestamp(self.created))
        return made


@dataclass(eq=False)
class Quota:
    name: str
    """That of the team."""
    min: dict
    max: dict

    @property
    def teams(self):
        return (self.name,)

    def manifest(self):
        return quota(self.name, _named(self.min), _named(self.max))


@dataclass(eq=False)
class Queue:
    name: str
    min: dict
    max: dict
    teams: tuple
    """Those whose pods it counts: the team of its name, or else its children."""
    weight: int = 1
    parent: str = "root"

    def manifest(self):
        limits = {"deserved": _named(self.min), "capability": _named(self.max)}
        return queue(self.name, parent=self.parent, weight=self.weight, **limits)


@dataclass(eq=False)
class Budget:
    name: str
    """That of the team."""
    min_available: int
    allowed: int = 0

    def manifest(self):
        return manifest(
            "policy/v1",
            "PodDisruptionBudget",
            self.name,
            namespace=self.name,
            spec={"selector": {"matchLabels": _BUDGETED}, "minAvailable": self.min_available},
            status={"disruptionsAllowed": self.allowed},
        )


@dataclass(eq=False)
class StorageClass:
    name: str
    provisioner: str

    def manifest(self):
        return storage.storage_class(self.name, self.provisioner)
