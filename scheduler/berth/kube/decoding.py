"""The envelopes that objects arrive in. Each object is decoded alone, so a bad one fails alone."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from berth.kube.errors import ApiError, Call
from berth.model.meta import InputError, Kind, ObjectMeta, T

DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_DEEPEST = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|([\[{])|([\]}])')

Decoded = TypeVar("Decoded")


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str
    continue_token: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Identity(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(msgspec.Struct):
    metadata: _Identity


_page_decoder = msgspec.json.Decoder(Page)
_identity_decoder = msgspec.json.Decoder(_Identified)
_fields_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
_event_decoder = msgspec.json.Decoder(WatchEvent)


def decode_event(line: bytes) -> WatchEvent:
    return _at_any_depth(_event_decoder.decode, line)


def decode_identity(raw: bytes | msgspec.Raw) -> ObjectMeta:
    """Only the fields that the API server guarantees, whatever else the object holds."""
    identity = _at_any_depth(_identity_decoder.decode, raw).metadata
    return ObjectMeta(**msgspec.structs.asdict(identity))


def decode_page(call: Call, body: bytes) -> Page:
    try:
        return _at_any_depth(_page_decoder.decode, body)
    except DECODE_ERRORS as error:
        raise garbled(call, error) from error


def decode_object(kind: Kind[T], raw: bytes | msgspec.Raw) -> T:
    try:
        return _at_any_depth(msgspec.json.Decoder(kind.wire_type).decode, raw)
    except DECODE_ERRORS as error:
        raise InputError(f"Cannot read {_describe(kind, raw)}: {error}.") from error


def trimmed(raw: bytes | msgspec.Raw) -> bytes:
    """An object as kube-scheduler sends it on: with no kind, and without its managedFields."""
    fields = _at_any_depth(_fields_decoder.decode, raw)
    metadata = _fields_decoder.decode(fields["metadata"])
    metadata.pop("managedFields", None)
    kept = {key: value for key, value in fields.items() if key not in ("apiVersion", "kind")}
    return msgspec.json.encode(kept | {"metadata": metadata})


def garbled(call: Call, error: Exception) -> ApiError:
    return ApiError(
        call,
        f"the reply is not what a Kubernetes API server sends ({error}). "
        "Check the server's address in the kubeconfig.",
    )


def _at_any_depth(
    decode: Callable[[bytes | msgspec.Raw], Decoded], data: bytes | msgspec.Raw
) -> Decoded:
    """The server stores deeper nesting than Python can skip, in managedFields for example."""
    try:
        return decode(data)
    except RecursionError:
        return decode(_pruned(bytes(data)))


def _pruned(data: bytes) -> bytes:
    """The same JSON, with null for whatever lies too deep to bear on scheduling."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[1] and (depth := depth + 1) == _DEEPEST + 1:
            kept.append(data[start : token.start()])
        elif token[2] and (depth := depth - 1) == _DEEPEST:
            start = token.end()
    return b"null".join([*kept, data[start:]])


def _describe(kind: Kind[Any], raw: bytes | msgspec.Raw) -> str:
    try:
        meta = decode_identity(raw)
    except DECODE_ERRORS:
        return f"a {kind.name}"
    return f"{kind.name} " + f"{meta.namespace}/{meta.name}".lstrip("/")
