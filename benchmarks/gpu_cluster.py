"""Nodes of eight GPUs as NVIDIA's driver publishes them, and pods that claim one each."""

import json
from uuid import UUID

from benchmarks.large_cluster import NODES, encoded, stored
from tests.support.devices import allocated, claim, device, device_class, request, resource_slice

DRIVER = CLASS = "gpu.nvidia.com"
GPUS_PER_NODE = 8
REQUEST = request(
    "gpu", f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0', of=CLASS
)


def gpu_class():
    selector = f'device.driver == "{DRIVER}" && device.attributes["{DRIVER}"].type == "gpu"'
    return device_class(CLASS, selector)


def gpus_of(index):
    def gpu(slot):
        attributes = {
            "type": "gpu",
            "uuid": f"GPU-{UUID(int=index * GPUS_PER_NODE + slot)}",
            "productName": "NVIDIA H100 80GB HBM3",
            "brand": "Nvidia",
            "architecture": "Hopper",
            "cudaComputeCapability": {"version": "9.0.0"},
            "driverVersion": {"version": "570.133.20"},
            "cudaDriverVersion": {"version": "12.8.0"},
            "resource.kubernetes.io/pciBusID": f"0000:{0x18 + 0x10 * slot:02x}:00.0",
            "resource.kubernetes.io/pcieRoot": f"pci0000:{0x10 + 0x20 * (slot // 2):02x}",
        }
        return device(f"gpu-{slot}", attributes, {"memory": "81559Mi"})

    return resource_slice(f"node-{index:05}", [*map(gpu, range(GPUS_PER_NODE))], driver=DRIVER)


def full_of_gpus(pods):
    """The large cluster's objects for devices, as JSON by plural. Its first pods get a GPU each."""
    count = NODES * GPUS_PER_NODE
    pairs = [_holding(index, json.loads(pod)) for index, pod in enumerate(pods[:count])]
    slices = (stored(gpus_of(i), f"slice-{i}") for i in range(NODES))
    return {
        "pods": [pod for pod, _ in pairs] + pods[count:],
        "resourceclaims": [each for _, each in pairs],
        "resourceslices": encoded(slices),
        "deviceclasses": encoded([stored(gpu_class(), "class")]),
    }


def _holding(index, pod):
    meta, name = pod["metadata"], f"{pod['metadata']['name']}-gpu-x7k2p"
    pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    pod["spec"]["containers"][0]["resources"]["claims"] = [{"name": "gpu"}]
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": name}]
    made = claim(name, REQUEST, namespace=meta["namespace"])
    owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]}
    made["metadata"] |= {
        "generateName": f"{meta['name']}-gpu-",
        "annotations": {"resource.kubernetes.io/pod-claim-name": "gpu"},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    gpu = f"gpu-{index // NODES}"
    made = allocated(made, pod["spec"]["nodeName"], gpu, pods=[pod], driver=DRIVER)
    return encoded([pod, stored(made, f"claim-{index}")])
