"""How a node selector or node affinity that a node does not meet is explained."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from berth import Detail, Fix, Mask, Node, Nodes, Obstacle, Pod, Rejection, Spec
from berth.model.documents import without_nulls
from berth.model.selectors import NodeSelectorTerm, Requirement, Selector
from berth.model.wording import lookalike, requirement_text, some
from berth.plugins.explaining import REQUIRED, mask_of, rejected


def unmet_labels(pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
    for requirement in Selector.of(pod.node_selector).requirements:
        unmet = rejection.nodes & ~nodes.matching(Selector((requirement,)))
        yield _unmet_label(nodes, unmet, requirement, "nodeSelector", _drop_selector(requirement))
    required = pod.node_affinity.required
    unmatched = ~nodes.matching(required)
    by_requirement: dict[tuple[bool, Requirement], list[int]] = defaultdict(list)
    for at, node in rejected(nodes, rejection):
        if required and required.terms and unmatched[at]:
            # One term is enough, so a node is judged by the term that it comes nearest to.
            for key in min((_unmet(term, node) for term in required.terms), key=_gap):
                by_requirement[key].append(at)
    for (is_field, requirement), positions in by_requirement.items():
        unmet = mask_of(nodes, positions)
        if is_field:  # A pod that names its node, as a DaemonSet's does, has no use for another.
            yield Obstacle(
                f"Node affinity {requirement_text(requirement)}",
                lambda _: Detail("is not a node that the pod names", 100),
                note="the pod is tied to nodes by name",
                nodes=unmet,
            )
        else:
            yield _unmet_label(
                nodes, unmet, requirement, "Node affinity", _drop_affinity(requirement)
            )


def _unmet(term: NodeSelectorTerm, node: Node) -> list[tuple[bool, Requirement]]:
    labels = [(False, r) for r in term.match_expressions if not r.accepts(node.labels.get(r.key))]
    return labels + [(True, each) for each in term.match_fields if not each.accepts(node.name)]


def _gap(unmet: list[tuple[bool, Requirement]]) -> tuple[bool, bool, int]:
    """Sorts terms by how near they are. The node failed them all, so an empty list is hopeless."""
    return (not unmet, any(is_field for is_field, _ in unmet), len(unmet))


def _unmet_label(
    nodes: Nodes, unmet: Mask, requirement: Requirement, where: str, drop: Fix
) -> Obstacle:
    key, wanted = requirement.key, requirement_text(requirement)

    def detail(at: int) -> Detail:
        value = nodes[at].labels.get(key)
        has = f"no label {key}" if value is None else f"{key}={value}"
        return Detail(f"has {has}; the pod wants {wanted}", 1)

    note = _values_found(nodes, unmet, key)
    return Obstacle(
        f"{where} {wanted} is not met", detail, lambda *_: [[drop]], note=note, nodes=unmet
    )


def _values_found(nodes: Nodes, unmet: Mask, key: str) -> str:
    values = Counter(node.labels.get(key) for node in nodes.where(unmet))
    unlabelled = values.pop(None, 0)
    if values:
        found = [f"{value} ({count:,})" for value, count in values.most_common()]
        rest = f"; {unlabelled:,} without the label" if unlabelled else ""
        return f"they have {some(found)}{rest}"
    if nodes.domains(key).any():
        return "they lack the label"
    present = {each for node in nodes for each in node.labels}
    return f"no node has the label {key}{lookalike(key, present)}"


def _drop_selector(requirement: Requirement) -> Fix:
    def edit(spec: Spec) -> None:
        (spec.get("nodeSelector") or {}).pop(requirement.key, None)

    text = f"drop {requirement_text(requirement)} from nodeSelector"
    return Fix("dropNodeSelector", text, 1.3, subject=requirement.key, edit=edit)


def _drop_affinity(requirement: Requirement) -> Fix:
    def differs(written: Spec) -> bool:
        return msgspec.convert(without_nulls(written), Requirement) != requirement

    def edit(spec: Spec) -> None:
        rules = spec["affinity"]["nodeAffinity"]
        for term in rules[REQUIRED]["nodeSelectorTerms"] if rules.get(REQUIRED) else ():
            if not all(map(differs, before := term.get("matchExpressions") or [])):
                term["matchExpressions"] = list(filter(differs, before))
                # An empty term would match no node, and the aim is that it matches any.
                if not (term["matchExpressions"] or term.get("matchFields")):
                    rules.pop(REQUIRED, None)

    text = f"drop {requirement_text(requirement)} from the required node affinity"
    return Fix("dropNodeAffinity", text, 1.3, subject=requirement.key, edit=edit)
