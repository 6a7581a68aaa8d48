"""What an operator would make from one resource, described before any of it is made."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from berth.model.kinds import POD_GROUPS, VOLCANO_GROUPS
from berth.model.meta import Kind, Labels
from berth.model.storage import Claim
from berth.model.volcano import SCHEDULER_NAME
from berth.model.workloads import Job
from berth.planning.manifests.schema import Template

Identity = Callable[[Labels], Hashable]
"""From a pod's labels, what tells it apart from the pods that it cannot stand in for."""


class Replica(NamedTuple):
    name: str
    labels: Labels
    """Those that the operator adds to the template's."""
    gang: str = ""
    """The name of its PodGroup."""
    job: str = ""
    """The Job that stands between the resource and the pod."""
    node_selector: Labels = {}


@dataclass(frozen=True)
class PodSet:
    """The pods of one template. They are named on demand, so a huge count costs nothing."""

    template: Template
    path: str
    """Where the template is written, or else the nearest field."""
    count: int
    count_field: str
    replica: Callable[[int], Replica]
    job: Job = field(default_factory=Job)
    """The labels and time limit of each replica's Job."""
    claim_templates: tuple[Claim, ...] = ()
    """Each pod gets its own, as in a StatefulSet."""
    priority_label: str = ""
    """A label that gets the pod's priority, which is known only after admission."""

    @property
    def is_written(self) -> bool:
        """Whether `path` is a template's, and not that of fields which one is built from."""
        return self.path.lower().endswith("template")


@dataclass(frozen=True)
class GroupRecipe:
    kind: Kind[Any]
    spec: dict[str, Any]
    annotations: Labels = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    pod_sets: Sequence[PodSet]
    identity: Identity | None
    """None if the pods are new whatever already runs."""
    group: GroupRecipe | None = None
    claims: Sequence[Claim] = ()
    """Those that the pods share."""
    suspended: bool = False
    finished: bool = False
    note: str = ""


def by_labels(*keys: str) -> Identity:
    return lambda labels: tuple(map(labels.get, keys))


def pod_group(
    volcano: bool, annotations: Mapping[str, str], minimum: int, **fields: Any
) -> GroupRecipe:
    """Volcano's kind or scheduler-plugins'. `fields` are named as in the PodGroup's spec."""
    spec = {"minMember": minimum} | {name: value for name, value in fields.items() if value}
    return GroupRecipe(VOLCANO_GROUPS if volcano else POD_GROUPS, spec, dict(annotations))


def names_volcano(templates: Iterable[Template]) -> bool:
    return any(each.spec.scheduler_name == SCHEDULER_NAME for each in templates)
