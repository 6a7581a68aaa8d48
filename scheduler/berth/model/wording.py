"""Amounts, selectors and lists as a person would say them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from itertools import islice

from berth.model.quantity import format_amount, is_in_thousandths
from berth.model.selectors import Requirement, Selector
from berth.model.taints import Taint

_MOST_SAMPLED = 4
_SAMPLE_LENGTH = 60
_SIGNS = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}
_DURATION_UNITS = ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))
_BINARY_UNITS = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def figure(resource: str, amount: int, *, lacking: bool = False) -> str:
    """An awkward number of bytes is rounded so that too little never looks like enough."""
    if is_in_thousandths(resource):
        return f"{amount / 1000:.3f}".rstrip("0").removesuffix(".")
    exact = format_amount(resource, amount)
    if is_bytes(resource) and len(exact) > len("1000Mi"):
        for suffix, size in _BINARY_UNITS:
            if amount >= size:
                hundredths = -(-amount * 100 // size) if lacking else amount * 100 // size
                return f"{hundredths / 100:g}{suffix}"
    return exact


def in_units(resource: str, amount: float) -> float:
    return amount / 1000 if is_in_thousandths(resource) else amount


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def sampled(items: Iterable[str], count: int) -> str:
    """The first of `count` items, and as many more as keep to part of one line."""
    shown: list[str] = []
    for item in islice(items, _MOST_SAMPLED):
        if shown and sum(map(len, shown)) + len(item) > _SAMPLE_LENGTH:
            break
        shown.append(item)
    return listed([*shown, f"{count - len(shown):,} more"] if count > len(shown) else shown)


def some(items: Sequence[str]) -> str:
    return sampled(items, len(items))


def lookalike(name: str, present: Iterable[str]) -> str:
    """A clause to append where `name` may be a slip for something that nodes do have."""
    return "".join(f"; some have {each}" for each in get_close_matches(name, present, 1, 0.8))


def requirement_text(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if operator in ("Exists", "DoesNotExist"):
        return key if operator == "Exists" else f"!{key}"
    if len(values) == 1 and operator in _SIGNS:
        return f"{key}{_SIGNS[operator]}{values[0]}"
    return f"{key} {operator.lower()} ({', '.join(values)})"


def pods_text(selector: Selector) -> str:
    rules = ",".join(requirement_text(each) for each in selector.requirements if each.key)
    return f"pods with {rules}" if rules else "no pods" if selector.requirements else "all pods"


def taint_text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def domain_name(topology_key: str) -> str:
    """`zone` for topology.kubernetes.io/zone. Other people's keys are spelled out."""
    prefix, _, name = topology_key.rpartition("/")
    if not prefix.endswith("kubernetes.io"):
        return topology_key
    return "node" if name == "hostname" else name


def rfc3339(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def duration_text(seconds: float) -> str:
    """In its two largest units, as kubectl gives an age."""
    seconds = max(round(seconds), 0)
    for size, unit, small_size, small_unit in _DURATION_UNITS:
        if seconds >= size:
            rest = seconds % size // small_size if seconds < 100 * size else 0
            return f"{seconds // size}{unit}" + (f"{rest}{small_unit}" if rest else "")
    return f"{seconds}s"
