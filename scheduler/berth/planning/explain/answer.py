"""An explanation as plain data. Its fields are the keys of `berth explain -o json`."""

from typing import Any, Literal

import msgspec

from berth.model.load import MeasuredLoad

State = Literal["pending", "bound", "finished", "unapplied", "gone"]


class Part(msgspec.Struct, rename="camel", kw_only=True):
    pass


class NodeDetail(Part):
    """One thing that keeps the pod off one node."""

    text: str
    blockers: list[str]


class NodeVerdict(Part):
    name: str
    fits: bool
    reasons: list[str]
    """In kube-scheduler's words."""
    score: int | None
    scores: dict[str, int]
    """By plugin, before weighting."""
    details: list[NodeDetail]
    load: MeasuredLoad | msgspec.UnsetType = msgspec.UNSET
    """Only where the profile measures load."""


class Cause(Part):
    """One thing that keeps the pod off some nodes."""

    plugin: str
    reason: str
    title: str
    note: str
    nodes: int
    only: int
    """On how many of them nothing else is wrong."""


class NearMiss(Part):
    node: str
    alike: int
    """How many other nodes have the same causes."""


class Objection(Part):
    """A no that holds for every node."""

    plugin: str
    message: str
    facts: list[str]


class Victim(Part):
    pod: str
    node: str
    priority: int
    breaks_budget: bool


class PreemptionPlan(Part):
    node: str | None
    victims: list[Victim]
    message: str


class Action(Part):
    """One request to the API server. `patch` is a JSON Patch."""

    verb: Literal["patch", "recreate", "delete"]
    kind: str
    namespace: str
    name: str
    patch: list[dict[str, Any]]


class Step(Part):
    type: str
    text: str


class Suggestion(Part):
    text: str
    node: str
    changes: list[Step]
    actions: list[Action]


class Skipped(Part):
    name: str
    why: str


class Explanation(Part):
    pod: str
    fits: bool
    node: str | None
    state: State
    gang: str | None
    """Set if the pod is placed together with others."""
    message: str = ""
    """What the scheduler says of a pod that fits nowhere, or the event of one that is gone."""
    notes: list[str] = []
    configuration: str = ""
    not_evaluated: list[Skipped] = []
    refusals: list[Objection] = []
    causes: list[Cause] = []
    closest: list[NearMiss] = []
    preemption: PreemptionPlan | None = None
    suggestions: list[Suggestion] = []
    weights: dict[str, int] = {}
    nodes: list[NodeVerdict] = []
    """The best first, then the closest misses."""
