"""What every Kubernetes object has in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

import msgspec

Labels = Mapping[str, str]


class InputError(Exception):
    """Something that the user supplied is wrong. The message names the cause and the fix."""


class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Part of an API object as it is sent, reduced to the fields that Berth reads."""


class OwnerReference(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class ApiObject(Wire, frozen=True):
    metadata: ObjectMeta = ObjectMeta()


T = TypeVar("T", bound=ApiObject)


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """A type of API object: where it is served and what it is decoded into."""

    name: str
    api_version: str
    plural: str
    wire_type: type[T]
    namespaced: bool = True
    optional: bool = False
    """True for a kind that a cluster may lack, or gain and lose, as it does a custom resource."""
    other_versions: tuple[str, ...] = ()
    """Versions to use, in this order, if the server does not have `api_version`."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """As RBAC and kubectl name it."""
        return f"{self.plural}.{self.group}".removesuffix(".")

    @property
    def title(self) -> str:
        """The plural for messages. Custom resources have their group, since they share names."""
        return self.resource if self.optional else self.plural

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}/{name}".removesuffix("/")
