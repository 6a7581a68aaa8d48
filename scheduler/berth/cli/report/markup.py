"""HTML as a tree, so that a string can only ever be text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement

from berth.cli.tables import shortened
from berth.cli.text import plain

Content = Element | str

_LABEL_WIDTH = 40


def tag(name: str, /, *content: Content, **attributes: str) -> Element:
    """`name` can end in classes, as in `p.note`. Control and bidi characters are spelled out."""
    name, *classes = name.split(".")
    element = Element(name, attributes | ({"class": " ".join(classes)} if classes else {}))
    for each in content:
        if not isinstance(each, str):
            element.append(each)
        elif len(element):
            element[-1].tail = plain(each)
        else:
            element.text = plain(each)
    return element


def label(name: str) -> Element:
    """A long name is whole in its tooltip."""
    short = shortened(name, _LABEL_WIDTH)
    return tag("bdi", name) if short == plain(name) else tag("bdi", short, title=plain(name))


def table(header: Sequence[str], rows: Iterable[tuple[str, Sequence[Content]]]) -> Element:
    """Each row is a name and then figures. A table that is too wide scrolls on its own."""
    whole = tag("table", tag("thead", tag("tr", *(tag("th", h, scope="col") for h in header))))
    SubElement(whole, "tbody").extend(
        [
            tag("tr", tag("th", label(name), scope="row"), *(tag("td", each) for each in figures))
            for name, figures in rows
        ]
    )
    return tag("div.scrolls", whole)


def legend(titles: Iterable[tuple[str, str]]) -> Element:
    """Each is the CSS class of a series, and its title."""
    return tag("ul.legend", *(tag(f"li.{name}", label(title)) for name, title in titles))
