"""The claim through which a class serves a plain request, such as one for nvidia.com/gpu."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any

from berth import Pod
from berth.model.device_claims import (
    EXTENDED_RESOURCE_CLAIM,
    FINALIZER,
    ClaimMeta,
    ResourceClaim,
)
from berth.model.meta import OwnerReference


def claim_name(pod: Pod) -> str:
    """Always the same for a pod, so that a lost reply or a new leader makes no second claim."""
    suffix = sha256(pod.uid.encode()).hexdigest()[:8]
    return f"{pod.name[:200].rstrip('.-')}-extended-resources-{suffix}"


def claim_for(pod: Pod, classes: Mapping[str, str]) -> ResourceClaim:
    """`classes` has the class of each resource that the pod's node does not report itself."""
    requests = [
        {
            "name": name,
            "exactly": {"deviceClassName": classes[resource], "allocationMode": "ExactCount"}
            | {"count": count},
        }
        for name, (_, resource, count) in _requests(pod, classes).items()
    ]
    metadata = ClaimMeta(
        name=claim_name(pod),
        namespace=pod.namespace,
        annotations={EXTENDED_RESOURCE_CLAIM: "true"},
        owner_references=(OwnerReference("v1", "Pod", pod.name, pod.uid, controller=True),),
    )
    return ResourceClaim(metadata, {"devices": {"requests": requests}})


def manifest_of(claim: ResourceClaim, pod: Pod) -> dict[str, Any]:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    metadata = {
        "name": claim.metadata.name,
        "annotations": claim.metadata.annotations,
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        "finalizers": [FINALIZER],
    }
    return {"metadata": metadata, "spec": claim.spec}


def pod_status(pod: Pod, resources: Collection[str]) -> dict[str, Any]:
    """It tells the kubelet which container gets which devices."""
    mappings = [
        {"containerName": container, "resourceName": resource, "requestName": name}
        for name, (container, resource, _) in _requests(pod, resources).items()
    ]
    status = {"resourceClaimName": claim_name(pod), "requestMappings": mappings}
    return {"extendedResourceClaimStatus": status if mappings else None}


def _requests(pod: Pod, resources: Collection[str]) -> dict[str, tuple[str, str, int]]:
    """Container, resource and count, under the names that kube-scheduler gives the requests."""
    found = {
        f"container-{i}-request-{j}": (container.name, resource, container.requests[resource])
        for i, container in enumerate((*pod.init_containers, *pod.containers))
        for j, resource in enumerate(sorted(container.requests))
        if resource in resources and container.requests[resource]
    }
    for resource in resources:
        counts = [count for _, each, count in found.values() if each == resource]
        if not max(counts, default=0) <= pod.requests[resource] <= sum(counts):
            # A stand-in for several pods has requests, and no containers to match.
            return {f"request-{j}": ("", r, pod.requests[r]) for j, r in enumerate(resources)}
    return found
