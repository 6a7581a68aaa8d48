"""What the user lets a rebalancing pass do."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from berth.config.strict import unknown
from berth.framework.plugin import Plugin
from berth.model.durations import parse_duration
from berth.model.meta import InputError


class Reason(StrEnum):
    """In the order in which a pass looks for them. Users' plugins can add their own."""

    NODE_AFFINITY = "node-affinity"
    TAINT = "taint"
    ANTI_AFFINITY = "anti-affinity"
    TOPOLOGY_SPREAD = "topology-spread"
    LOAD = "load"
    BUNCHED = "bunched"
    UTILISATION = "utilisation"


def reason_of(plugin: Plugin | type[Plugin]) -> str:
    return plugin.rebalance_reason or plugin.name


def reasons_of(plugins: Iterable[type[Plugin]]) -> list[str]:
    """Broken rules come before the reasons that are only preferences."""
    own = (reason_of(p) for p in plugins if p.implements("rebalance"))
    *rules, bunched, utilisation = (each.value for each in Reason)
    return list(dict.fromkeys([*rules, *own, bunched, utilisation]))


class Inclusion(StrEnum):
    """The protections that can be waived."""

    ONLY_REPLICAS = "only-replicas"
    JOBS = "jobs"
    LOCAL_STORAGE = "local-storage"
    CRITICAL = "critical"


@dataclass(frozen=True)
class Policy:
    reasons: frozenset[str] | None = None
    """None for all."""
    include: frozenset[str] = frozenset()
    min_age: float = 300
    timeout: float = 300
    """For one move, from the eviction until the replacement is Ready."""
    high_threshold: int = 70
    low_threshold: int = 50
    max_moves: int = 50
    max_per_node: int = 10
    max_per_namespace: int = 25


@dataclass(frozen=True)
class Rebalancing:
    every: float
    """The seconds between the end of one pass and the start of the next."""
    policy: Policy


def read_rebalancing(
    every: str | None, options: Sequence[str], plugins: Iterable[type[Plugin]] = ()
) -> Rebalancing | None:
    """From the flags of `berth run`."""
    if every is None:
        if options:
            raise InputError("--rebalance-option has no effect without --rebalance-every.")
        return None
    try:
        seconds = _positive_duration(every.strip())
    except ValueError as error:
        raise InputError(f"--rebalance-every: {error}") from error
    named = {name: text for name, _, text in (each.partition("=") for each in options)}
    return Rebalancing(seconds, read_policy(named, plugins, "--rebalance-option "))


def read_policy(
    options: Mapping[str, str], plugins: Iterable[type[Plugin]] = (), prefix: str = "--"
) -> Policy:
    """`options` are named as the flags of `berth rebalance` are. `prefix` is for messages."""
    fields: dict[str, Any] = {}
    readers = _READERS | {"reasons": partial(_choices, reasons_of(plugins))}
    for name, text in options.items():
        if name not in readers:
            raise InputError(f"{prefix}{name}: {unknown('option', name, readers)}")
        try:
            fields[name.replace("-", "_")] = readers[name](text.strip())
        except ValueError as error:
            raise InputError(f"{prefix}{name}: {error}") from error
    return Policy(**fields)


def _positive_duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} is too short. It must be more than 0s")
    return seconds


def _age(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError(f"{text!r} is negative. For pods of any age, write 0s")
    return seconds


def _number(most: int, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise ValueError(f"{text[:80]!r} is not a whole number from 1 to {most}")
    return int(text)


def _percentage(text: str) -> int:
    return _number(100, text.removesuffix("%"))


def _choices(valid: list[str], text: str) -> frozenset[str]:
    given = [each.strip() for each in text.split(",")]
    for name in given:
        if name not in valid:
            raise ValueError(unknown("value", name, valid))
    return frozenset(given)


_READERS: dict[str, Callable[[str], Any]] = {
    "include": partial(_choices, [each.value for each in Inclusion]),
    "min-age": _age,
    "timeout": _positive_duration,
    "high-threshold": _percentage,
    "low-threshold": _percentage,
    "max-moves": partial(_number, 1000),
    "max-per-node": partial(_number, 1000),
    "max-per-namespace": partial(_number, 1000),
}
