"""Quantities and versions. The library takes no custom objects, so they are canonical bytes."""

import re

from berth.model.quantity import to_nanos

NANO = 10**9

_NUMBER = r"(0|[1-9]\d{0,18})"
_WORD = r"(?:0|[1-9]\d*|\d*[A-Za-z-][\dA-Za-z-]*)"
_SEMVER = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORD}(?:\.{_WORD})*))?"
    r"(?:\+[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?",
    re.ASCII,
)

_Precedence = tuple[int, int, int, bool, list[tuple[bool, int, str]]]


def pack(kind: str, value: object) -> bytes:
    return f"{kind}:{value}".encode()


def unpack(kind: str, value: bytes) -> str:
    actual, _, text = value.decode().partition(":")
    if actual != kind:
        raise ValueError(f"no such overload: got a {actual} in place of a {kind}")
    return text


def quantity(text: str) -> bytes:
    if text != text.strip() or text.startswith(("--", "-+")):
        raise ValueError(f"{text!r} is not a quantity")
    size = to_nanos(text.removeprefix("-"))
    return pack("Quantity", -size if text.startswith("-") else size)


def nanos(value: bytes | int) -> int:
    return value * NANO if isinstance(value, int) else int(unpack("Quantity", value))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = [re.sub(r"^0+(?=\d)", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not a semantic version such as 1.2.3")
    return version(text)


def version(text: str) -> bytes:
    # Build metadata has no part in equality or order.
    return pack("Semver", text.partition("+")[0])


def precedence(value: bytes) -> _Precedence:
    text = unpack("Semver", value)
    match = _SEMVER.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a semantic version such as 1.2.3")
    words = match[4].split(".") if match[4] else []
    order = [(False, int(word), "") if word.isdigit() else (True, 0, word) for word in words]
    return int(match[1]), int(match[2]), int(match[3]), not words, order


def compare(left: bytes, right: bytes) -> int:
    if left.startswith(b"Semver"):
        first, second = precedence(left), precedence(right)
        return (first > second) - (first < second)
    return sign(nanos(left) - nanos(right))


def sign(number: int) -> int:
    return (number > 0) - (number < 0)


def is_integer(value: bytes) -> bool:
    whole, rest = divmod(nanos(value), NANO)
    return not rest and -(2**63) <= whole < 2**63


def as_integer(value: bytes) -> int:
    if not is_integer(value):
        raise ValueError("cannot convert value to integer")
    return nanos(value) // NANO
