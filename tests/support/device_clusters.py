"""An engine with devices, and the claims that a controller manager and preBind would write."""

from berth.plugins.devices.claim_tracker import ClaimTracker
from tests.support.devices import DRIVER, claim, claiming, device, device_class, resource_slice
from tests.support.engine import Harness, identified
from tests.support.manifests import node, with_metadata

GPUS = "gpu.deviceclass.resource.k8s.io/devices"


def having(name, value):
    return f'device.attributes["{DRIVER}"].{name} == {value!r}'


def shareable(name, memory="80Gi", **policy):
    capacity = {"value": memory} | ({"requestPolicy": policy} if policy else {})
    return device(name, capacity={"memory": capacity}, allowMultipleAllocations=True)


def gpu_node(name, devices=1, **fields):
    return node(name, **fields), resource_slice(name, devices)


def gpu_pod(name, *requests, devices=None, **fields):
    """A claim as if made from a template, and the pod that owns it."""
    owner = identified(claiming(name, templates=["gpu"], **fields))
    meta = owner["metadata"]
    statuses = [{"name": "gpu", "resourceClaimName": name}]
    owner["status"] = owner.get("status", {}) | {"resourceClaimStatuses": statuses}
    reference = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": meta["uid"]}
    own = claim(name, *requests, namespace=meta.get("namespace", "default"), **devices or {})
    return with_metadata(own, ownerReferences=[reference | {"controller": True}]), owner


class DeviceHarness(Harness):
    def __init__(self, *manifests, **options):
        super().__init__(device_class(), *manifests, **options)

    @property
    def tracker(self):
        return self.cluster.shared[ClaimTracker]

    def chosen(self, claim_name, namespace="default"):
        """The devices decided for a claim, each as `request:pool/device`."""
        decision = self.tracker.claims[f"{namespace}/{claim_name}"].decision
        picks = decision.picks if decision else ()
        return [f"{each.candidates.name}:{'/'.join(each.device.id[1:])}" for each in picks]
