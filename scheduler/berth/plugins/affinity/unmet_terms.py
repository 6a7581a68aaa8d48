"""How pod affinity or anti-affinity that a node does not meet is explained."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import msgspec
from msgspec.structs import replace

from berth import Context, Detail, Fix, Nodes, Obstacle, Pod, PodSelector, Rejection, Spec
from berth.model.documents import without_nulls
from berth.model.selectors import Selector
from berth.model.topology import AffinityTerm, PodAffinityTerm
from berth.model.wording import domain_name, listed, pods_text, some
from berth.plugins.affinity.terms import selected_by
from berth.plugins.explaining import REQUIRED, clash, holders, rejected

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def unmet_affinity(context: Context, pod: Pod) -> Obstacle:
    terms = tuple(dict.fromkeys(pod.affinity.required))
    wanted = listed([_term_text(term) for term in terms])
    peers = sorted(f"{p.key} on {p.node_name}" for p in context.selected.items(selected_by(*terms)))
    note = f"matched by {some(peers)}" if peers else "no placed pod matches"
    if not (peers or any(term.pods.namespace_selector for term in terms)):
        namespaces = sorted({name for term in terms for name in term.pods.namespaces})
        note = f"no placed pod in namespace {listed(namespaces)} matches"
    return Obstacle(
        f"Affinity to {wanted}",
        lambda _: Detail(f"does not meet the affinity to {wanted}", 1),
        lambda *_: [[_prefer(term, pod.namespace, anti=False) for term in terms]],
        note=note,
    )


def own_anti_affinity(context: Context, pod: Pod, nodes: Nodes, rejection: Rejection) -> Obstacle:
    term: AffinityTerm = rejection.evidence
    selector, key = selected_by(term), term.topology_key
    held = (each for each in holders(context, pod) if context.selects(selector, each))
    rivals = _nearby(context, nodes, rejection, key, [*context.selected.items(selector), *held])
    title, phrase = (
        f"Anti-affinity to {_term_text(term)}",
        f"the pod must not share a {domain_name(key)} with",
    )
    return clash(
        context, pod, nodes, title, phrase, rivals, _prefer(term, pod.namespace, anti=True)
    )


def others_anti_affinity(
    context: Context, pod: Pod, nodes: Nodes, rejection: Rejection, placed: Iterable[Pod]
) -> Obstacle:
    key, domain = rejection.evidence, domain_name(rejection.evidence)
    held = (
        other
        for other in holders(context, pod)
        for term in other.anti_affinity.required
        if term.topology_key == key and context.selects(PodSelector((term.pods,)), pod)
    )
    rivals = _nearby(
        context, nodes, rejection, key, {p.uid: p for p in chain(placed, held)}.values()
    )
    phrase = f"the pod is kept out of this {domain} by the anti-affinity of"
    return clash(context, pod, nodes, f"Other pods' anti-affinity, per {domain}", phrase, rivals)


def _nearby(
    context: Context, nodes: Nodes, rejection: Rejection, key: str, pods: Iterable[Pod]
) -> dict[int, list[Pod]]:
    """For each rejected node, those of `pods` in its domain."""
    by_domain: dict[str | None, list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.key):
        if (node := context.node(pod.node_name)) and key in node.labels:
            by_domain[node.labels[key]].append(pod)
    return {at: by_domain[node.labels.get(key)] for at, node in rejected(nodes, rejection)}


def _term_text(term: AffinityTerm) -> str:
    return f"{pods_text(term.pods.selector)}, per {domain_name(term.topology_key)}"


def _prefer(term: AffinityTerm, namespace: str, *, anti: bool) -> Fix:
    def edit(spec: Spec) -> None:
        rules = spec["affinity"]["podAntiAffinity" if anti else "podAffinity"]
        for each in list(rules[REQUIRED]):
            if _gives(each, namespace, term):
                rules[REQUIRED].remove(each)
                preferred = {"weight": 100, "podAffinityTerm": each}
                rules[_PREFERRED] = [*(rules.get(_PREFERRED) or ()), preferred]

    subject = f"{'anti-' * anti}affinity to {pods_text(term.pods.selector)}"
    text = f"make the {subject} (per {domain_name(term.topology_key)}) preferred, not required"
    kind = "preferAntiAffinity" if anti else "preferAffinity"
    return Fix(kind, text, 1.4, subject=subject, edit=edit)


def _gives(written: Spec, namespace: str, term: AffinityTerm) -> bool:
    """The API server adds to a term's selector the labels that its matchLabelKeys name."""
    keys = [*(written.get("matchLabelKeys") or ()), *(written.get("mismatchLabelKeys") or ())]
    own = msgspec.convert(without_nulls(written), PodAffinityTerm).parse(namespace)
    added = [each for each in term.pods.selector.requirements if each.key in keys]
    selector = Selector.of({}, [*own.pods.selector.requirements, *added])
    return replace(own, pods=replace(own.pods, selector=selector)) == term
