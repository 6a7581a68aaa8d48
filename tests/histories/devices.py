"""The model, with its GPUs published as devices and asked for through claims."""

import copy
import json
from collections import Counter

from berth import RequestError
from tests.histories.checks import LEAK, OVERFULL, CheckError
from tests.histories.model import Model
from tests.histories.objects import Node, Pod, Queue, Quota
from tests.support.device_clusters import GPUS, gpu_pod, shareable
from tests.support.devices import FINALIZER, device_class, devices_of, request, resource_slice
from tests.support.quotas import GPU

_SHARE_OF_LOST_MESSAGES = 0.1


def _failure(status):
    error = RequestError(f"status {status}")
    error.status = status
    return error


class DeviceModel(Model):
    """Shareable devices are asked for whole too, but no count of a node's resources shows them."""

    def __init__(self, dice, shareable):
        self.device_claims = {}
        self._shareable = shareable
        self._watched_until = self._cleared_until = 0
        super().__init__(dice)

    def manifests(self):
        items = (each for kind in self._objects.values() for each in kind.values())
        claims = copy.deepcopy([*self.device_claims.values()])
        return [device_class(), *claims, *(each for item in items for each in self._shown(item))]

    def patch_claim(self, name, changes):
        """Either the request or its reply may be lost. The watch is always a little late."""
        is_lost, stored = (
            self._dice.random() < _SHARE_OF_LOST_MESSAGES,
            self.device_claims.get(name),
        )
        if is_lost and self._dice.random() < 0.5:
            raise _failure(0)
        if stored is None:
            raise _failure(404)
        if changes["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"]:
            raise _failure(409)
        status = stored.get("status", {}) | changes.get("status", {})
        stored["status"] = {key: value for key, value in status.items() if value}
        stored["metadata"] |= changes["metadata"]
        self.note(f"  claim {name} has {devices_of(stored)}")
        self._store(stored)
        if "status" in changes and not devices_of(stored):
            self._cleared_until = self._watched_until
        given = Counter(each for claim in self.device_claims.values() for each in devices_of(claim))
        if twice := [device for device, count in given.items() if count > 1]:
            raise CheckError(OVERFULL, f"{twice[0]} is in two claims")
        if is_lost:
            raise _failure(0)
        return stored["metadata"]["resourceVersion"]

    def bind(self, name, node_name):
        if (pod := self.pods.get(name)) and pod.gpus:
            stored = self.device_claims[name]
            nodes = [each.partition("/")[0] for each in devices_of(stored)]
            is_kept = stored["status"].get("reservedFor") and stored["metadata"].get("finalizers")
            if nodes != [node_name] * pod.gpus or not is_kept:
                raise CheckError(OVERFULL, f"{name} is bound without its devices")
        super().bind(name, node_name)

    def has_stranded_devices(self, binding):
        waiting = (name for name, pod in self.pods.items() if not (pod.node or name in binding))
        has_devices = (devices_of(self.device_claims.get(name, {})) for name in waiting)
        return any(has_devices) or self.now <= self._cleared_until

    def check_for_leaks(self):
        for name, stored in self.device_claims.items():
            if devices_of(stored) and not (name in self.pods and self.pods[name].occupies):
                raise CheckError(LEAK, f"claim {name} keeps {devices_of(stored)}")

    def _shown(self, item):
        made = item.manifest()
        if isinstance(item, Node):
            del made["status"]["allocatable"][GPU]
            devices = [shareable(f"gpu-{n}") for n in range(item.gpus)]
            return [resource_slice(item.name, devices if self._shareable else item.gpus), made]
        if isinstance(item, Quota | Queue):
            return [json.loads(json.dumps(made).replace(GPU, GPUS))]
        if isinstance(item, Pod) and item.gpus:
            _, claiming = gpu_pod(item.name)
            made["spec"]["containers"][0]["resources"]["requests"].pop(GPU)
            made["spec"]["resourceClaims"] = claiming["spec"]["resourceClaims"]
            made["status"] |= claiming["status"]
        return [made]

    def _announce(self, item, exists):
        if isinstance(item, Pod) and item.gpus:
            if exists and item.phase == "Pending" and item.name not in self.device_claims:
                made, _ = gpu_pod(item.name, request(count=item.gpus), namespace=item.team)
                self._store(made, late=False)
            elif not exists or item.phase in ("Succeeded", "Failed"):
                self.after(self._dice.choice([0.01, 0.2]), self._collect, item.name)
        super()._announce(item, exists)

    def _collect(self, name):
        """Without the finalizer, the controller manager would leave the allocation."""
        if stored := self.device_claims.pop(name, None):
            if devices_of(stored) and FINALIZER not in stored["metadata"].get("finalizers", ()):
                raise CheckError(LEAK, f"claim {name} has no finalizer")
            self._show_later(stored, exists=False)

    def _store(self, stored, late=True):
        meta = stored["metadata"]
        meta["resourceVersion"] = str(int(meta.get("resourceVersion", 0)) + 1)
        self.device_claims[meta["name"]] = stored
        if late:
            self._show_later(stored, exists=True)
        else:
            self.watcher(stored, True)

    def _show_later(self, stored, exists):
        self.changed_at = self.now
        self._watched_until = max(self._watched_until, self.now + self._dice.choice([0.001, 0.05]))
        process, version = self.process, copy.deepcopy(stored)
        self.after(
            self._watched_until - self.now,
            lambda: self.process == process and self.watcher(version, exists),
        )
