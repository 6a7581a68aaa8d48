"""Volcano's objects as a cluster's users write and read them."""

from berth.model.volcano import API_VERSION, GROUP_NAME, QUEUE_NAME
from tests.support.manifests import manifest, pod
from tests.support.paths import ROOT
from tests.support.waiting import wait_for

GROUP = f"{API_VERSION}/PodGroup"
PROFILE = f"--config={ROOT / 'examples/batch/volcano-config.yaml'}"


def queue(name, **spec):
    return manifest(API_VERSION, "Queue", name, spec=spec)


def group(name, **spec):
    return manifest(API_VERSION, "PodGroup", name, namespace="default", spec=spec)


def members(name, size, **fields):
    fields = {"cpu": 1, "schedulerName": "volcano"} | fields
    return [pod(f"{name}-{i}", annotations={GROUP_NAME: name}, **fields) for i in range(size)]


def queued(name, queue_name, **fields):
    return pod(name, annotations={QUEUE_NAME: queue_name}, **fields)


def wait_for_status(api, kind, name, message="", **wanted):
    """`message` is part of a condition's. A count that is left out is 0."""

    def matching():
        status = api.get(kind, name).get("status", {})
        said = " ".join(each.get("message", "") for each in status.get("conditions", ()))
        return message in said and all(status.get(k, 0) == v for k, v in wanted.items()) and status

    return wait_for(matching, f"{name} to have {wanted} {message}")
