"""Custom resources that a plugin reads."""

from functools import cache
from typing import Any, TypeVar

import msgspec

from berth.model.meta import ApiObject, Kind, Wire

W = TypeVar("W", bound=Wire)


class CustomObject(ApiObject, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


@cache
def custom_resource(
    api_version: str, kind: str, plural: str, *, namespaced: bool = True
) -> Kind[CustomObject]:
    """A kind for `Plugin.watches`. Until its definition is installed, it has no objects."""
    return Kind(kind, api_version, plural, CustomObject, namespaced, optional=True)


def read_spec(item: CustomObject, wire_type: type[W]) -> W:
    """Raises ValueError for a wrong value, or for a field that is set and that the type lacks."""
    for name, value in item.spec.items():
        if value and name not in wire_type.__struct_encode_fields__:
            raise ValueError(f"it sets {name[:80]}, which Berth does not implement")
    try:
        return msgspec.convert({k: v for k, v in item.spec.items() if v is not None}, wire_type)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "spec.")) from error
