"""The types that operators' resources have in common, and the checks on them."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from msgspec import Meta, structs

from berth.model.meta import ApiObject, Wire
from berth.model.pod_object import Condition
from berth.planning.manifests.reading import ManifestError, decode, within
from berth.planning.manifests.validation import check_field_names

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Size = Annotated[int, Meta(ge=1, lt=2**31)]
Raw = dict[str, Any]
"""A part that is decoded later, where its errors can name their field."""

W = TypeVar("W", bound=Wire)


class Strict(Wire, frozen=True):
    """A part of a resource in which a slip in a field's name is refused."""


class Conditions(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()

    def has(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.conditions)


class OperatorObject(ApiObject, frozen=True):
    api_version: str = ""


def read_strictly(content: Any, into: type[W]) -> W:
    """Raises ManifestError."""
    item = decode(content, into)
    _refuse_slips(item, content)
    return item


def _refuse_slips(item: Wire, content: Raw) -> None:
    if isinstance(item, Strict):
        check_field_names(content, item.__struct_encode_fields__)
    for name, value in zip(item.__struct_encode_fields__, structs.astuple(item), strict=True):
        if isinstance(value, Strict):
            with within(name):
                _refuse_slips(value, content.get(name) or {})
        elif isinstance(value, tuple) and value and isinstance(value[0], Strict):
            for number, pair in enumerate(zip(value, filter(_is_set, content[name]), strict=True)):
                with within(f"{name}[{number}]"):
                    _refuse_slips(*pair)


def _is_set(value: object) -> bool:
    return value is not None


def refuse_namesakes(names: Iterable[str], field: str) -> None:
    """`field` has a `{}` for the position in the list."""
    seen = set()
    for number, name in enumerate(names):
        if name in seen:
            raise ManifestError(field.format(number), f"{name!r} is used twice. Rename one")
        seen.add(name)
