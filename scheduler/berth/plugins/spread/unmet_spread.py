"""How a spread constraint that a node does not meet is explained.

`defaults` are the profile's constraints as they apply to a pod that has none of its own.
"""

import msgspec
import numpy as np

from berth import Context, Detail, Fix, Nodes, Obstacle, Pod, Spec
from berth.model.pod import HASH_LABEL
from berth.model.topology import SpreadConstraint
from berth.model.wording import counted, domain_name, pods_text, some
from berth.plugins.spread.skew import Skew, SpreadRule


def missing_label(rule: SpreadRule, defaults: list[SpreadConstraint]) -> Obstacle:
    key = rule.constraint.topology_key
    return Obstacle(
        f"No label {key} to spread over",
        lambda _: Detail(f"has no label {key} to spread over", 1.5),
        lambda *_: [[_soften(key, defaults)]],
    )


def too_skewed(
    context: Context, pod: Pod, nodes: Nodes, rule: SpreadRule, defaults: list[SpreadConstraint]
) -> Obstacle:
    constraint, key, skew = rule.constraint, rule.constraint.topology_key, Skew(context, rule)
    kind, domain = "Default spread" if defaults else "Spread", domain_name(key)
    counts = skew.counts[nodes.domains(key)]
    skews = counts + constraint.selector.matches(pod.labels) - skew.least

    def detail(at: int) -> Detail:
        text = (
            f"{domain} {nodes[at].labels[key]} has {counted(int(counts[at]), 'matching pod')}, "
            f"so the skew would be {skews[at]} (maxSkew {constraint.max_skew})"
        )
        return Detail(text, 2 - 1 / float(skews[at] - constraint.max_skew))

    domains, firsts = np.unique(skew.eligible.domains(key), return_index=True)
    by_count = np.argsort(skew.counts[domains], kind="stable")
    found = [
        f"{skew.eligible[firsts[i]].labels[key]} has {skew.counts[domains[i]]}" for i in by_count
    ]
    note = f"maxSkew is {constraint.max_skew}; {some(found)}"
    if skew.too_few_domains:
        note += f"; with fewer than minDomains ({constraint.min_domains}), the least is 0"
    return Obstacle(
        f"{kind} of {pods_text(constraint.selector)}, per {domain}",
        detail,
        lambda at, _: [
            [_raise_skew(constraint, int(skews[at]), defaults)],
            [_soften(key, defaults)],
        ],
        note=note,
        nodes=skews > constraint.max_skew,
    )


def _raise_skew(constraint: SpreadConstraint, skew: int, defaults: list[SpreadConstraint]) -> Fix:
    key = constraint.topology_key

    def edit(spec: Spec) -> None:
        for each in _written(spec, key, "DoNotSchedule", defaults):
            each["maxSkew"] = skew

    text = f"raise maxSkew of {_naming(key, defaults)} from {constraint.max_skew} to {skew}"
    return Fix(
        "raiseMaxSkew", text, 1.35 - 0.3 * constraint.max_skew / skew, subject=key, edit=edit
    )


def _soften(key: str, defaults: list[SpreadConstraint]) -> Fix:
    def edit(spec: Spec) -> None:
        for each in _written(spec, key, "DoNotSchedule", defaults):
            # The API server allows one soft constraint per key, and no minDomains on it.
            if _written(spec, key, "ScheduleAnyway", defaults):
                spec["topologySpreadConstraints"].remove(each)
            each["whenUnsatisfiable"] = "ScheduleAnyway"
            each.pop("minDomains", None)

    text = f"set whenUnsatisfiable: ScheduleAnyway on {_naming(key, defaults)}"
    return Fix("softenSpread", text, 1.5, subject=key, edit=edit)


def _naming(key: str, defaults: list[SpreadConstraint]) -> str:
    whose = "the pod's own copy of the default" if defaults else "the"
    return f"{whose} {domain_name(key)} spread"


def _written(spec: Spec, key: str, policy: str, defaults: list[SpreadConstraint]) -> list[Spec]:
    """A pod with a constraint of its own loses every default, so it gets a copy of them all."""
    constraints = spec.get("topologySpreadConstraints") or list(map(_as_manifest, defaults))
    spec["topologySpreadConstraints"] = constraints
    return [c for c in constraints if (c["topologyKey"], c["whenUnsatisfiable"]) == (key, policy)]


def _as_manifest(constraint: SpreadConstraint) -> Spec:
    requirements = constraint.selector.requirements
    # The hash changes with the very edit, so the constraint must take it from the pod.
    fixed = [each for each in requirements if each.key != HASH_LABEL]
    optional = {
        "matchLabelKeys": len(fixed) < len(requirements) and [HASH_LABEL],
        "minDomains": constraint.min_domains > 1 and constraint.min_domains,
        "nodeAffinityPolicy": not constraint.honor_affinity and "Ignore",
        "nodeTaintsPolicy": constraint.honor_taints and "Honor",
    }
    return {
        "maxSkew": constraint.max_skew,
        "topologyKey": constraint.topology_key,
        "whenUnsatisfiable": "DoNotSchedule" if constraint.required else "ScheduleAnyway",
        "labelSelector": {"matchExpressions": msgspec.to_builtins(fixed)},
    } | {name: value for name, value in optional.items() if value}
