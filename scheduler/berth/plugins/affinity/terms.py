"""The affinity terms of placed pods, which bear on every later pod, and whom a term selects."""

from collections import defaultdict
from typing import Literal

from berth import Index, Pod, PodSelector
from berth.model.selectors import Selector
from berth.model.topology import AffinityTerm, PodMatcher

Stance = Literal["requires", "likes", "dislikes"]


def _attractions(pod: Pod) -> dict[tuple[Stance, AffinityTerm], int] | None:
    if not (pod.affinity.required or pod.affinity.preferred or pod.anti_affinity.preferred):
        return None
    weights: dict[tuple[Stance, AffinityTerm], int] = defaultdict(int)
    for term in pod.affinity.required:
        weights["requires", term] += 1
    for term, weight in pod.affinity.preferred:
        weights["likes", term] += weight
    for term, weight in pod.anti_affinity.preferred:
        weights["dislikes", term] += weight
    return weights


FORBIDDING: Index[AffinityTerm] = Index(
    lambda pod: pod.anti_affinity.required, selector=lambda term: PodSelector((term.pods,))
)
ATTRACTING: Index[tuple[Stance, AffinityTerm]] = Index(
    _attractions, selector=lambda key: PodSelector((key[1].pods,))
)
"""Preferred terms count by their weight."""


def selected_by(*terms: AffinityTerm) -> PodSelector:
    """The pods that all of these terms of the incoming pod select."""
    return PodSelector(tuple(map(_own_matcher, terms)))


def _own_matcher(term: AffinityTerm) -> PodMatcher:
    """kube-scheduler also tries an incoming pod's namespaceSelector on an empty set of labels.

    So one made only of NotIn and DoesNotExist covers every namespace, unlike a placed pod's.
    """
    scope = term.pods.namespace_selector
    if scope is not None and scope.requirements and scope.matches({}):
        return PodMatcher(term.pods.selector, frozenset(), Selector())
    return term.pods
