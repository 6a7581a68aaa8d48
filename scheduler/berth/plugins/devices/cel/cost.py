"""A bound on an expression's work, found first because the library cannot be interrupted."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from berth.plugins.devices.cel.functions import NAMES
from berth.plugins.devices.cel.syntax import Expr

LIMIT = 50_000
"""In steps, which take up to half a microsecond each."""

_CHARACTERS_PER_STEP = 16
_PYTHON_CALL = 40
_LONGEST_RANGE = 1_000_000
_MOST_REPEATS = 1000
_LOOKUPS = {"_[_]", "_[?_]", "_?._"}
_PASS_ON = {"_?_:_", "dyn", "or", "orValue", "value", "of", "ofNonZeroValue"}
_CONSTANT_TIME = {"_&&_", "_||_", "!_", "@not_strictly_false", "size", "hasValue"}
_COMPARISONS = {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in"}
_PAIRWISE = {"contains", "intersects", "equivalent", "indexOf", "lastIndexOf", "split", "replace"}
_REGEX = {"matches", "find", "findAll"}


class TooCostlyError(Exception):
    pass


class Size(NamedTuple):
    """The most that a value can hold: characters, or entries that are no larger than `item`."""

    length: int = 0
    item: "Size | None" = None
    steps: int = 1
    """To read all of it."""


def text(length: int) -> Size:
    return Size(length, None, 1 + length // _CHARACTERS_PER_STEP)


def entries(length: int, item: Size) -> Size:
    # Even an empty list has a type for the checker to walk, and a map has two.
    return Size(length, item, 1 + max(length, 2) * item.steps)


def check_cost(tree: Expr, domains: int, names: int, longest: int) -> None:
    """For a device with so many domains, names in a domain, and characters in a string."""
    _Estimate(domains, names, longest).size(tree, {})


class _Estimate:
    def __init__(self, domains: int, names: int, longest: int) -> None:
        self._text = text(longest)
        self._table = entries(domains, entries(names, self._text))
        self._device = entries(4, self._table)
        self._spent = 0
        self._repeats = 1

    def size(self, expr: Expr, scope: Mapping[str, Size]) -> Size:
        self._spend(1)
        if expr.kind == "constant":
            return text(len(expr.value)) if isinstance(expr.value, str | bytes) else Size()
        if expr.kind == "ident":
            return scope.get(expr.name, self._device if "device" in expr.name else Size())
        if expr.kind == "loop":
            return self._loop(expr, scope)
        parts = [self.size(part, scope) for part in expr.parts]
        if expr.kind == "has" or (expr.name in _CONSTANT_TIME and expr.kind != "select"):
            return Size()
        if expr.kind == "select" or expr.name in _LOOKUPS:
            if parts[0] is self._device and expr.name == "driver":
                return self._text
            return parts[0].item or Size()
        if expr.name in _PASS_ON:
            return _largest(parts)
        if expr.kind in ("list", "map"):
            result = entries(len(parts), _largest(parts))
        else:
            self._spend(_work(expr, parts))
            result = _result(expr, parts)
        self._spend(result.steps)
        return result

    def _loop(self, expr: Expr, scope: Mapping[str, Size]) -> Size:
        items, first = (self.size(part, scope) for part in expr.parts[:2])
        condition, step, result = expr.parts[2:]
        accumulator = expr.variables[2]
        if step.kind != "ident":
            # Of the loops, only `cel.bind` has nothing to do in its step.
            item = items.item or Size()
            inner = {**scope, **dict.fromkeys(expr.variables, item), accumulator: first}
            outer = self._repeats
            self._repeats *= max(items.length, 1)
            self.size(condition, inner)
            added = self.size(step, inner)
            self._repeats = outer
            if added.item:
                first = entries(items.length * added.length, added.item)
                # Each step copies the accumulator, and a map goes through Python.
                is_map = expr.parts[1].kind == "map"
                copy = _PYTHON_CALL + 2 * first.steps if is_map else first.length // 8
                self._spend(items.length * copy)
        return self.size(result, {**scope, accumulator: first})

    def _spend(self, steps: int) -> None:
        self._spent += steps * self._repeats
        if self._spent > LIMIT:
            raise TooCostlyError


def _work(call: Expr, parts: Sequence[Size]) -> int:
    steps = sum(part.steps for part in parts)
    if call.name in _REGEX and len(parts) > 1:
        program = _regex_size(call.parts[1].value, parts[1].length)
        searches = 1 if call.name == "matches" else 1 + parts[0].steps
        return 2 * _PYTHON_CALL + program * (1 + parts[0].steps * searches // 4)
    if call.name in _PAIRWISE:
        return _PYTHON_CALL + steps + math.prod(part.steps for part in parts)
    if call.name == "distinct":
        return steps * parts[0].length // 8 if parts else 0
    if call.name in NAMES or "sort" in call.name:
        return _PYTHON_CALL + 4 * steps
    return steps


def _regex_size(pattern: object, length: int) -> int:
    if not isinstance(pattern, str):
        return length * _MOST_REPEATS // 10
    counts = re.findall(r"(\)?)\{(?:\d*,)?(\d{1,4}),?\}", pattern)
    of_groups = math.prod(int(count) or 1 for group, count in counts if group)
    of_atoms = [int(count) for group, count in counts if not group]
    unicode_classes = len(re.findall(r"\\[pP]", pattern)) * max(of_atoms, default=1)
    return (length + sum(of_atoms) + 2000 * unicode_classes) * min(of_groups, _MOST_REPEATS)


def _result(call: Expr, parts: Sequence[Size]) -> Size:
    largest = _largest(parts)
    length = sum(part.length for part in parts)
    characters = sum(part.steps for part in parts) * _CHARACTERS_PER_STEP
    first = parts[0] if parts else Size()
    match call.name:
        case name if name in _COMPARISONS:
            return Size()
        case "_+_":
            return entries(length, largest.item) if largest.item else text(length)
        case "cel.@mapInsert":
            return entries(2, largest) if len(parts) == 3 else largest
        case "range" if parts:
            stop = call.parts[-1].value
            return entries(stop if isinstance(stop, int) else _LONGEST_RANGE, Size())
        case "split" | "findAll":
            # The pieces together are no longer than the whole.
            return Size(first.length + 1, first, 2 + first.length + first.steps)
        case "flatten":
            return Size(first.steps, _any_level(first), first.steps)
        case "replace" if len(parts) > 2:
            return text(first.length + (first.length + 1) * parts[2].length)
        case "join":
            return text(characters + first.length * _largest(parts[1:]).length)
        case "format":
            return text(6 * characters + 300 * first.length)
        case "quote":
            return text(2 * length + 2)
        case "first" | "last" | "min" | "max":
            return first.item or Size()
    return largest if largest.item else text(max(largest.length, 32))


def _any_level(size: Size) -> Size:
    return _largest([size.item, _any_level(size.item)]) if size.item else Size()


def _largest(sizes: Iterable[Size]) -> Size:
    lengths, items, steps = zip(Size(), *sizes, strict=True)
    nested = [item for item in items if item]
    return Size(max(lengths), _largest(nested) if nested else None, max(steps))
