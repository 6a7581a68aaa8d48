"""Text from objects and files, made safe for a terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def plain(text: str) -> str:
    """One line, with every control character spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")))


def width_of(text: str) -> int:
    """In a terminal's columns, of which a CJK character takes two."""
    from rich.cells import cell_len

    return cell_len(text)


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(padded, row, widths)).rstrip() for row in rows]


def console(*, stderr: bool = False) -> "Console":
    """A console that finds no markup in strings. Pass text from objects through `plain` first."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(value: object) -> None:
    import json

    # Unlike msgspec, json escapes all but ASCII, and so the C1 control characters too.
    print(json.dumps(value, indent=2))
