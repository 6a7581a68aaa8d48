"""Builders for Volcano's Queues and PodGroups, and for the pods that use them."""

from berth.model import volcano
from tests.support.manifests import manifest, pod


def _amounts(value):
    return value if isinstance(value, dict) else {"cpu": value}


def queue(name, *, annotations=None, state=None, guarantee=None, **spec):
    """For `deserved`, `capability` and `guarantee`, a bare number stands for that many CPUs."""
    spec |= {key: _amounts(spec[key]) for key in ("deserved", "capability") if key in spec}
    if guarantee is not None:
        spec["guarantee"] = {"resource": _amounts(guarantee)}
    status = {"status": {"state": state}} if state else {}
    return manifest(
        volcano.API_VERSION, "Queue", name, annotations=annotations, spec=spec, **status
    )


def volcano_group(name, namespace="default", **spec):
    return manifest(volcano.API_VERSION, "PodGroup", name, namespace=namespace, spec=spec)


def queued_pod(name, cpu=1, on=None, *, queue=None, annotations=None, **fields):
    """Its queue is the part of its name before the first dash, unless one is given."""
    annotations = {volcano.QUEUE_NAME: queue or name.partition("-")[0], **(annotations or {})}
    return pod(name, cpu=cpu, annotations=annotations, **fields, **({"nodeName": on} if on else {}))


def volcano_member(name, group, role=None, *, cpu=1, annotations=None, **fields):
    marks = {volcano.GROUP_NAME: group, **({volcano.ROLE: role} if role else {})}
    return pod(name, cpu=cpu, annotations=marks | (annotations or {}), **fields)
