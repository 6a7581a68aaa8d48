"""An expression's tree. The library shows it only as a `cel.expr.ParsedExpr` protocol buffer."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["constant", "ident", "select", "has", "call", "method", "list", "map", "loop"]

_PARSED_EXPR = "type.googleapis.com/cel.expr.ParsedExpr"
_LOOP_NAMES = (1, 8, 3)
_LOOP_PARTS = (2, 4, 5, 6, 7)


class Expr(Struct, frozen=True):
    kind: Kind
    name: str = ""
    """Of the variable, the field or the function."""
    parts: tuple["Expr", ...] = ()
    """A method's receiver comes first, and a map's keys and values alternate. A loop has its
    range, first value, condition, step and result."""
    value: str | bytes | int | None = None
    """Of a constant that is a string, bytes or an int."""
    variables: tuple[str, ...] = ()
    """A loop's two variables, of which the second may be empty, and its accumulator."""
    verbatim: tuple[bytes, ...] = ()
    """What only the library needs back: a constant, or which items are optional."""


def string(text: str) -> Expr:
    return Expr("constant", value=text, verbatim=(_field(6, text),))


def decode(serialized: bytes) -> Expr:
    return _decode(_fields(_fields(serialized)[2][0])[2][0])


def encode(tree: Expr) -> bytes:
    return _field(1, _PARSED_EXPR) + _field(2, _field(2, _encode(tree, count(1))))


def _decode(data: bytes) -> Expr:
    number, (body,) = max(_fields(data).items())
    fields = _fields(body)
    if number == 3:
        values = [text.decode() for text in fields[6]] + fields[7] + fields[3]
        return Expr("constant", value=values[0] if values else None, verbatim=(body,))
    if number == 4:
        return Expr("ident", fields[1][0].decode())
    if number == 5:
        return Expr(
            "has" if fields[3] else "select", fields[2][0].decode(), (_decode(fields[1][0]),)
        )
    if number == 6:
        parts = tuple(map(_decode, fields[1] + fields[3]))
        return Expr("method" if fields[1] else "call", fields[2][0].decode(), parts)
    if number == 7:
        optional = tuple(_field(2, indices) for indices in fields[2])
        return Expr("list", parts=tuple(map(_decode, fields[1])), verbatim=optional)
    if number == 8:
        if fields[1]:
            raise ValueError(f"messages such as {fields[1][0].decode()} are not supported")
        entries = [_fields(entry) for entry in fields[2]]
        parts = tuple(_decode(part) for entry in entries for part in entry[3] + entry[4])
        optional = tuple(_field(5, len(entry[5])) for entry in entries)
        return Expr("map", parts=parts, verbatim=optional)
    return Expr(
        "loop",
        parts=tuple(_decode(fields[part][0]) for part in _LOOP_PARTS),
        variables=tuple(b"".join(fields[name]).decode() for name in _LOOP_NAMES),
    )


def _encode(expr: Expr, ids: Iterator[int]) -> bytes:
    parts = [_encode(part, ids) for part in expr.parts]
    match expr.kind:
        case "constant":
            number, body = 3, list(expr.verbatim)
        case "ident":
            number, body = 4, [_field(1, expr.name)]
        case "select" | "has":
            number, body = (
                5,
                [_field(1, *parts), _field(2, expr.name), _field(3, expr.kind == "has")],
            )
        case "call" | "method":
            receiver = _field(1, parts.pop(0)) if expr.kind == "method" else b""
            number, body = 6, [receiver, _field(2, expr.name), *(_field(3, p) for p in parts)]
        case "list":
            number, body = 7, [*(_field(1, part) for part in parts), *expr.verbatim]
        case "map":
            entries = zip(parts[::2], parts[1::2], expr.verbatim, strict=True)
            number, body = 8, [_field(2, _field(3, k) + _field(4, v) + o) for k, v, o in entries]
        case "loop":
            number = 9
            body = [*map(_field, _LOOP_NAMES, expr.variables), *map(_field, _LOOP_PARTS, parts)]
    return _field(2, next(ids)) + _field(number, b"".join(body))


def _fields(data: bytes) -> defaultdict[int, list[Any]]:
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        number, wire_type = divmod(data[at], 8)
        if wire_type == 1:  # A double, whose value nothing here needs.
            at += 9
            continue
        value = shift = 0
        while True:
            at += 1
            value |= (data[at] & 127) << shift
            shift += 7
            if data[at] < 128:
                break
        at += 1
        if wire_type == 2:
            fields[number].append(data[at : at + value])
            at += value
        else:
            fields[number].append(value)
    return fields


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number * 8) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number * 8 + 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
