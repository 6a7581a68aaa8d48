"""The sandbox's client, with discovery and a method for each verb."""

import builtins
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from berth.sandbox import api
from berth.sandbox.api import STRATEGIC_PATCH, Manifest, SandboxApiError, Watch

_CONCURRENCY = 16
_MERGE_PATCH = "application/merge-patch+json"


@dataclass(frozen=True)
class Resource:
    """A kind of object that the server offers."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]

    @property
    def full_kind(self) -> str:
        return f"{self.api_version}/{self.kind}"

    def path(self, namespace: str = "", *rest: str) -> str:
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        return "/".join(filter(None, (_root(self.api_version), *scope, self.plural, *rest)))


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Api(api.Api):
    """A `kind` is `Pod`, or `events.k8s.io/v1/Event` where two groups share the name."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        super().__init__(url, token, ca_file)
        self._resources: dict[str, Resource] = {}

    def discover(self) -> builtins.list[Resource]:
        """Ask the server what it offers, the core group and preferred versions first."""
        groups = self.request("GET", "/apis")["groups"]
        versions = [version["groupVersion"] for group in groups for version in group["versions"]]
        found = []
        for version in ("v1", *versions):
            with suppress(SandboxApiError):  # a custom resource's group can vanish at any moment
                found += [
                    Resource(version, r["kind"], r["name"], r["namespaced"], tuple(r["verbs"]))
                    for r in self.request("GET", _root(version))["resources"]
                    if "/" not in r["name"]
                ]
        self._resources = {key: r for r in reversed(found) for key in (r.kind, r.full_kind)}
        return found

    def resource(self, kind: str) -> Resource:
        if kind not in self._resources:
            self.discover()
        if kind not in self._resources:
            raise SandboxApiError(HTTPStatus.NOT_FOUND, f"the server has no kind {kind}")
        return self._resources[kind]

    def create(self, manifest: Manifest) -> Manifest:
        """Create an object, then write its `status` if it has one that creation would drop."""
        resource = self.resource(f"{manifest['apiVersion']}/{manifest['kind']}")
        namespace = manifest["metadata"].get("namespace", "default")
        created = self.request("POST", resource.path(namespace), manifest)
        if not manifest.get("status") or resource.kind == "Node":
            return created
        path = resource.path(namespace, created["metadata"]["name"], "status")
        return self.request("PATCH", path, {"status": manifest["status"]}, _MERGE_PATCH)

    def create_all(self, manifests: Iterable[Manifest]) -> builtins.list[Manifest]:
        """Create objects concurrently, so in no particular order."""
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            return list(pool.map(self.create, manifests))

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self.request("GET", self.resource(kind).path(namespace, name))

    def list(self, kind: str, namespace: str = "", **query: str) -> builtins.list[Manifest]:
        """List in every namespace by default. `query` takes labelSelector and fieldSelector."""
        resource = self.resource(kind)
        items = self.request("GET", f"{resource.path(namespace)}?{urlencode(query)}")["items"]
        return [{"apiVersion": resource.api_version, "kind": resource.kind} | i for i in items]

    def patch(
        self,
        kind: str,
        name: str,
        changes: Manifest,
        namespace: str = "default",
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> Manifest:
        """Apply a merge patch. A strategic one merges lists, such as conditions, by their key."""
        path = self.resource(kind).path(namespace, name, subresource)
        return self.request("PATCH", path, changes, STRATEGIC_PATCH if strategic else _MERGE_PATCH)

    def delete(
        self, kind: str, name: str, namespace: str = "default", *, grace: int | None = 0
    ) -> None:
        """Delete an object: at once by default, or with its own grace period if given None."""
        path = self.resource(kind).path(namespace, name)
        self.request("DELETE", path, {"gracePeriodSeconds": grace})

    def watch(self, kind: str, namespace: str = "", **query: str) -> Watch:
        return Watch(self, self.resource(kind).path(namespace), query)
