"""Kubernetes quantities, such as `250m` and `1.5Gi`, parsed without floats."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction

from cachetools import LRUCache, cached

Quantity = str | int | float
"""A quantity as written. The API server sends strings; files may hold bare numbers."""

Amounts = Mapping[str, int]
"""Resource name to amount: thousandths of cpu and of a class's devices, else whole units."""

DEVICES_SUFFIX = ".deviceclass.resource.k8s.io/devices"
"""With a DeviceClass's name before it, the resource that counts the class's devices."""

MAX_AMOUNT = 2**53
"""8 PiB. A hundred times this still fits in an int64, which the scores rely on."""

_NANO = 10**9
_MAX_LENGTH = 128
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{prefix}i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", start=1)},
}
_FACTORS = {suffix: float(factor) for suffix, factor in _SUFFIXES.items()}
_QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)


@cached(LRUCache(4096))
def to_nanos(quantity: Quantity) -> int:
    """The value in billionths of a unit, which is as fine as Kubernetes resolves."""
    text = str(quantity).strip()
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a quantity such as 2, 250m, 1.5Gi or 1e3")
    number, exponent, suffix = match.groups()
    value = Fraction(number) * Fraction(10) ** int(exponent or 0) * _SUFFIXES[suffix or " "]
    if value < 0:
        raise ValueError(f"the quantity {text} is negative")
    return math.ceil(value * _NANO)


def approximately(quantity: Quantity) -> float:
    """In whole units. It is for measurements, which are many, all different and not exact."""
    match = _QUANTITY.fullmatch(text := str(quantity))
    if match is None or not 0 <= (value := float(match[1])) < math.inf:
        raise ValueError(f"{text[:40]!r} is not a quantity such as 2, 250m, 1.5Gi or 1e3")
    return value * (float(f"1e{match[2]}") if match[2] else _FACTORS[match[3] or " "])


def is_in_thousandths(resource: str) -> bool:
    return resource == "cpu" or resource.endswith(DEVICES_SUFFIX)


def round_up(resource: str, nanos: int) -> int:
    """Billionths of a unit as the amount that the scheduler counts."""
    return -(-nanos // (_NANO // 1000 if is_in_thousandths(resource) else _NANO))


def to_amount(resource: str, quantity: Quantity) -> int:
    return round_up(resource, to_nanos(quantity))


def format_amount(resource: str, amount: int) -> str:
    """An amount as an exact quantity that a person would write."""
    if is_in_thousandths(resource):
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix in ("Pi", "Ti", "Gi", "Mi", "P", "T", "G", "M", "Ki", "k"):
            if amount and amount % _SUFFIXES[suffix] == 0:
                return f"{amount // _SUFFIXES[suffix]}{suffix}"
    return str(amount)
