"""Returning a shared cluster to the state it started in."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from berth.sandbox.api import SandboxApiError
from tests.support.waiting import wait_for

# The API server makes and removes these itself, or serves them under two names.
_LEFT_ALONE = {
    "apiregistration.k8s.io/v1/APIService",
    "events.k8s.io/v1/Event",
    "flowcontrol.apiserver.k8s.io/v1/FlowSchema",
    "flowcontrol.apiserver.k8s.io/v1/PriorityLevelConfiguration",
    "networking.k8s.io/v1/IPAddress",
    "networking.k8s.io/v1/ServiceCIDR",
}


class Cleaner:
    """Removes every object that was not there when it was made, whoever created it."""

    def __init__(self, api):
        self._api = api
        self._original = set()
        self._original = {meta["uid"] for r in self._resources() for meta in self._added(r)}

    def clean(self):
        with ThreadPoolExecutor(8) as pool:
            resources = self._resources()
            added = pool.map(self._added, resources)
            dirty = [resource for resource, found in zip(resources, added, strict=True) if found]
            # Namespaces and definitions go after what they hold.
            dirty.sort(key=lambda r: r.kind in ("Namespace", "CustomResourceDefinition"))
            for resource in dirty:
                wait_for(lambda r=resource: not self._sweep(r, pool), f"{resource.plural} to go")

    def _resources(self):
        offered = self._api.discover()
        return [r for r in offered if "delete" in r.verbs and r.full_kind not in _LEFT_ALONE]

    def _added(self, resource):
        try:
            items = self._api.request("GET", resource.path())["items"]
        except SandboxApiError as error:
            if error.status == 404:  # its definition has just been deleted
                return []
            raise
        return [item["metadata"] for item in items if item["metadata"]["uid"] not in self._original]

    def _sweep(self, resource, pool):
        return list(pool.map(lambda meta: self._remove(resource, meta), self._added(resource)))

    def _remove(self, resource, meta):
        kind, name, namespace = resource.full_kind, meta["name"], meta.get("namespace", "")
        with suppress(SandboxApiError):  # gone already, or left for the next sweep
            if meta.get("finalizers") and resource.kind != "CustomResourceDefinition":
                self._api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
            self._api.delete(kind, name, namespace)
            if resource.kind == "Namespace":
                emptied = self._api.get(kind, name) | {"spec": {}}
                self._api.request("PUT", resource.path("", name, "finalize"), emptied)
