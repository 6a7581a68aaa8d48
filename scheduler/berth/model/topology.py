"""Rules that relate a pod to other pods: affinity, anti-affinity and spread."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import msgspec

from berth.model.meta import Labels, Wire
from berth.model.selectors import LabelSelector, Selector, Value, parse_selector

if TYPE_CHECKING:
    from berth.model.pod import Pod


class PodMatcher(Value, frozen=True):
    """Selects pods by label, in the named namespaces and those that a selector picks."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def matches(self, namespace: str, labels: Labels, namespaces: Mapping[str, Labels]) -> bool:
        in_scope = namespace in self.namespaces or (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespaces.get(namespace, {}))
        )
        return in_scope and self.selector.matches(labels)


class PodSelector(Value, frozen=True):
    matchers: tuple[PodMatcher, ...]
    """A pod must match them all."""
    terminating: bool = True
    """Whether pods that are being deleted match too."""

    @staticmethod
    def of(labels: Labels | Selector, namespace: str, *, terminating: bool = True) -> "PodSelector":
        selector = labels if isinstance(labels, Selector) else Selector.of(labels)
        return PodSelector((PodMatcher(selector, frozenset({namespace})),), terminating)

    def selects(self, pod: "Pod", namespaces: Mapping[str, Labels]) -> bool:
        if pod.terminating and not self.terminating:
            return False
        return all(each.matches(pod.namespace, pod.labels, namespaces) for each in self.matchers)


class AffinityTerm(Value, frozen=True):
    pods: PodMatcher
    topology_key: str


class AffinityRules(Value, frozen=True):
    required: tuple[AffinityTerm, ...] = ()
    preferred: tuple[tuple[AffinityTerm, int], ...] = ()
    """Each term with its weight."""


NO_RULES = AffinityRules()


class PodAffinityTerm(Wire, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None

    def parse(self, own_namespace: str) -> AffinityTerm:
        scope = None if self.namespace_selector is None else parse_selector(self.namespace_selector)
        names = self.namespaces if self.namespaces or scope is not None else (own_namespace,)
        matcher = PodMatcher(parse_selector(self.label_selector), frozenset(names), scope)
        return AffinityTerm(matcher, self.topology_key)


class WeightedPodAffinityTerm(Wire, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[WeightedPodAffinityTerm, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )

    def parse(self, own_namespace: str) -> AffinityRules:
        if not self.required and not self.preferred:
            return NO_RULES
        return AffinityRules(
            tuple(term.parse(own_namespace) for term in self.required),
            tuple(
                (each.pod_affinity_term.parse(own_namespace), each.weight)
                for each in self.preferred
            ),
        )


class SpreadConstraint(Value, frozen=True):
    topology_key: str
    max_skew: int
    required: bool
    selector: Selector
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class TopologySpreadConstraint(Wire, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"

    def parse(self) -> SpreadConstraint:
        return SpreadConstraint(
            topology_key=self.topology_key,
            max_skew=self.max_skew,
            required=self.when_unsatisfiable == "DoNotSchedule",
            selector=parse_selector(self.label_selector),
            match_label_keys=self.match_label_keys,
            min_domains=self.min_domains,
            honor_affinity=self.node_affinity_policy == "Honor",
            honor_taints=self.node_taints_policy == "Honor",
        )
