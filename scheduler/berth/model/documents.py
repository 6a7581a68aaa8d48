"""YAML and JSON files as plain dicts, lists and scalars, within stated limits."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from berth.model.meta import InputError
from berth.model.yaml_values import MAX_DEPTH, YamlReader

_CHUNK_BYTES = 2**20
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_HINTS = {
    "cannot start any token": "Indent with spaces, and quote a value that starts with @, ` or %.",
    "while scanning an alias": 'Quote a value that starts with a star, as in "*".',
    "mapping values are not allowed": (
        "Look here and above for wrong indentation, an unquoted ': ', a no-break space, "
        "or a comment that does not start with #."
    ),
}
"""What usually lies behind libyaml's complaints."""


@dataclass(frozen=True)
class Document:
    content: Any
    """Keys are strings. YAML aliases share their value, so copy before editing."""
    source: str
    number: int
    """Its place among the documents of the source that are not empty, from 1."""
    line: int


def read_documents(path: str | Path, max_bytes: int) -> list[Document]:
    try:
        with open(path, "rb") as stream:
            return parse_documents(stream, str(path), max_bytes)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the path of a readable file."
        ) from error


def parse_documents(stream: BinaryIO, source: str, max_bytes: int) -> list[Document]:
    """Read every document that is not empty. `source` names the stream in errors."""
    data = _read_at_most(stream, max_bytes)
    if data is None:
        raise InputError(f"{source} is larger than the limit of {max_bytes:,} bytes.")
    try:
        values = list(_json_values(data))
    except (ValueError, RecursionError):
        # YAML covers JSON, so its reader also words the refusals of broken JSON.
        values = _yaml_values(data, source)
    present = [(line, value) for line, value in values if value is not None]
    return [Document(value, source, n, line) for n, (line, value) in enumerate(present, 1)]


def _read_at_most(stream: BinaryIO, max_bytes: int) -> bytes | None:
    """None if there is more. It reads in chunks, since `read(n)` allocates n bytes at once."""
    with suppress(OSError):  # The stream is in memory.
        if os.fstat(stream.fileno()).st_size > max_bytes:
            return None
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        if data.tell() + len(chunk) > max_bytes:
            return None
        data.write(chunk)
    return data.getvalue()


def _json_values(data: bytes) -> Iterator[tuple[int, Any]]:
    """Read objects that follow one another, as kubectl and jq print them.

    libyaml is far slower, and refuses JSON's escapes for characters beyond U+FFFF.
    """
    text = data.decode(json.detect_encoding(data))
    decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=str)
    line, previous, start = 1, 0, _skip_space(text, 0)
    while start < len(text):
        if text[start] not in "{[":
            raise ValueError("not JSON")
        value, end = decoder.raw_decode(text, start)
        _check_depth(value)
        line += text.count("\n", previous, start)
        yield line, value
        previous, start = start, _skip_space(text, end)


def _skip_space(text: str, start: int) -> int:
    space = _JSON_SPACE.match(text, start)
    return space.end() if space else start


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("duplicate key")
    return mapping


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise ValueError("nested too deeply")


def _yaml_values(data: bytes, source: str) -> list[tuple[int, Any]]:
    try:
        return list(YamlReader(data).documents())
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{source}{_describe(error)}") from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(
            f"{source}, line {line}: {error.reason}. Save the file as UTF-8 text."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: an escape stands for no valid character.") from error


def _describe(error: yaml.MarkedYAMLError) -> str:
    mark, start = error.problem_mark, error.context_mark
    text = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    text += f": {error.problem}"
    if error.context and start and mark and start.line != mark.line:
        text += f" ({error.context} from line {start.line + 1})"
    words = f"{error.problem} {error.context}"
    return " ".join([f"{text}.", *(hint for sign, hint in _HINTS.items() if sign in words)])


def without_nulls(value: Any) -> Any:
    """As for the API server, a null is the same as no value."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each) for each in value if each is not None]
    return value
