"""Reads objects from documents, and records each one's file and position for errors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from berth.model.documents import Document, without_nulls
from berth.model.meta import InputError

V = TypeVar("V")


class ManifestError(Exception):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem


@contextmanager
def within(parent: str) -> Iterator[None]:
    """Prefix `parent` to the field path of any ManifestError raised in the block."""
    try:
        yield
    except ManifestError as error:
        raise ManifestError(f"{parent}.{error.field}".rstrip("."), error.problem) from error


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ManifestError as error:
        raise InputError(_one_line(f"{place}: {error}.")) from error


def _one_line(text: str) -> str:
    """A line break in a name or a key must not pass for a second message."""
    return text.replace("\n", "\\n")


@dataclass(frozen=True, slots=True)
class Manifest:
    kind: str
    api_version: str
    content: dict[str, Any]
    place: str
    """The file, the document and the object, for messages."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


def manifests_in(documents: Iterable[Document]) -> Iterator[Manifest]:
    for document in documents:
        place = f"{document.source}, document {document.number} (line {document.line})"
        try:
            msgspec.json.encode(document.content)
        except UnicodeEncodeError as error:
            raise InputError(f"{place}: {error.object[:40]!r} is not valid Unicode.") from error
        yield from _unwrap(document.content, place, "", "")


def _unwrap(content: Any, place: str, kind: str, api_version: str) -> Iterator[Manifest]:
    """The items of a typed list, such as a PodList, take `kind` and `api_version` from it."""
    if isinstance(content, list):
        for number, item in enumerate(content):
            yield from _unwrap(item, f"{place}, items[{number}]", kind, api_version)
        return
    if content is None or content == {}:
        return
    if not isinstance(content, dict):
        raise InputError(f"{place}: expected a Kubernetes object, found {str(content)[:40]!r}.")
    kind, api_version = content.get("kind") or kind, content.get("apiVersion") or api_version
    if not kind or not isinstance(kind, str):
        raise InputError(f"{place}: kind: missing, so this is not a Kubernetes object.")
    if kind.endswith("List") and "items" in content:
        items = content["items"] or []
        if not isinstance(items, list):
            raise InputError(f"{place}: items: expected a list.")
        item_kind = kind.removesuffix("List")
        yield from _unwrap(items, place, item_kind, api_version if item_kind else "")
        return
    meta = content.get("metadata")
    name = meta.get("name") or meta.get("generateName") or "" if isinstance(meta, dict) else ""
    yield Manifest(kind, str(api_version), content, _one_line(f"{place}, {kind} {name}".rstrip()))


def decode(content: Any, into: type[V]) -> V:
    """As for the API server, a null is the same as no value. Raises ManifestError."""
    try:
        return msgspec.convert(content, into)
    except msgspec.ValidationError:
        pass  # Few objects hold nulls, and copying each of a large dump to drop them is slow.
    try:
        return msgspec.convert(without_nulls(content), into)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        if problem.startswith("Expected `str`") and not problem.endswith(("`object`", "`array`")):
            problem += ". Put the value in quotes"
        field = path.strip(".`").replace("[...]", "")
        raise ManifestError(field, problem[0].lower() + problem[1:]) from error
