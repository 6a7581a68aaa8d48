"""Label selectors and node selectors."""

import re
from collections.abc import Iterable

import msgspec

from berth.model.meta import Labels, Wire

_LABEL_OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist"})
NODE_OPERATORS = _LABEL_OPERATORS | {"Gt", "Lt"}

_INTEGER = re.compile(r"[+-]?\d{1,63}", re.ASCII)


class Value(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """An immutable value that is cheap to use as a key."""


class Requirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or a missing one, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                actual, bound = _int64(value), _int64(self.values[0])
                if actual is not None and bound is not None:
                    return actual > bound if self.operator == "Gt" else actual < bound
        return False


def _int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None


class Selector(Value, frozen=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def of(labels: Labels, others: Iterable[Requirement] = ()) -> "Selector":
        equalities = (Requirement(key, "In", (value,)) for key, value in labels.items())
        unique = {*equalities, *others}
        return Selector(tuple(sorted(unique, key=msgspec.structs.astuple)))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True


NOTHING = Selector((Requirement("", "In"),))
"""What a missing label selector means."""


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        for requirement in self.match_expressions:
            if requirement.operator not in _LABEL_OPERATORS:
                raise ValueError(f"unknown label selector operator {requirement.operator!r}")


def parse_selector(wire: LabelSelector | None) -> Selector:
    return NOTHING if wire is None else Selector.of(wire.match_labels, wire.match_expressions)


class NodeSelectorTerm(Wire, frozen=True):
    """Requirements that must all hold. Unlike a label selector, an empty term matches nothing."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True):
    """Terms of which one must hold."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None

    @property
    def label_keys(self) -> set[str]:
        return {each.key for term in self.terms for each in term.match_expressions}

    @property
    def terms(self) -> tuple[NodeSelectorTerm, ...]:
        return self.node_selector_terms or ()


def narrowed(selector: NodeSelector | None, labels: Labels) -> NodeSelector | None:
    """The nodes that match `selector`, if there is one, and have all of `labels`."""
    if not labels:
        return selector
    added = Selector.of(labels).requirements
    if selector is None:
        return NodeSelector((NodeSelectorTerm(added),))
    terms = (term for term in selector.terms if term.match_expressions or term.match_fields)
    return NodeSelector(
        tuple(NodeSelectorTerm(added + t.match_expressions, t.match_fields) for t in terms)
    )


class NodePreference(Wire, frozen=True):
    weight: int
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinityRules(Wire, frozen=True):
    required: NodeSelector | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[NodePreference, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )

    def unknown_operators(self) -> set[str]:
        terms = [preference.preference for preference in self.preferred]
        terms += self.required.terms if self.required else ()
        used = {
            requirement.operator
            for term in terms
            for requirement in term.match_expressions + term.match_fields
        }
        return used - NODE_OPERATORS
