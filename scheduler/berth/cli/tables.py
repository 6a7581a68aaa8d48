"""Names, figures and notes, fitted to 80 columns."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import split_text

from berth.cli.text import padded, plain, width_of

WIDTH = 80


def shortened(name: str, width: int) -> str:
    """The middle goes, since names that are alike differ at one end or the other."""
    if (excess := width_of(name := plain(name)) - width) <= 0:
        return name
    head = (width - 1) // 2
    return f"{split_text(name, head)[0]}~{split_text(name, head + 1 + excess)[1]}"


def figure_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row is a name, which is shortened to fit, and then figures."""
    widths = [max(width_of(plain(cell)) for cell in column) for column in zip(*rows, strict=True)]
    room = min(widths[0], max(WIDTH - sum(width + 2 for width in widths[1:]), 8))
    return [
        "  ".join((padded(shortened(name, room), room), *map(str.rjust, figures, widths[1:])))
        for name, *figures in rows
    ]


def wrapped(notes: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return [line for note in notes for line in wrapper.wrap(plain(note))]


def model_title(resource: str, model: str) -> str:
    """Where no label gives the model, the resource is all that is known."""
    return model or resource
