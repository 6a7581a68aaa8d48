"""The least cut to a pod's requests that brings it within an amount."""

from bisect import bisect_right
from copy import deepcopy
from functools import partial

import msgspec

from berth import Fix, Spec
from berth.model.pod_object import PodSpec, containers_of
from berth.model.quantity import format_amount, to_amount
from berth.model.requests import is_scalar, pod_requests
from berth.model.wording import figure, is_bytes, resource_name


def lower_request(spec: Spec, resource: str, asked: int, free: int) -> Fix | None:
    """Cap every container at one amount, so that the largest gives way first. Never ask for 0."""
    step = _step(resource)
    overhead = to_amount(resource, (spec.get("overhead") or {}).get(resource, 0))
    whole = (free - overhead) // step * step
    caps = range(step, whole + 1, step)
    bare = {key: spec.get(key) or [] for key in ("containers", "initContainers")}
    fitting = bisect_right(caps, whole, key=lambda cap: _total(bare, resource, cap, whole))
    if not fitting:
        return None
    cap = caps[fitting - 1]
    total = _total(spec, resource, cap, whole)
    text = (
        f"lower the {resource_name(resource)} request "
        f"from {figure(resource, asked)} to {figure(resource, total)}"
    )
    cost = 1 + 1.8 * (1 - total / asked) ** 2
    edit = partial(_cap, resource=resource, cap=cap, whole=whole)
    gentler = range(total, asked, step), partial(lower_request, spec, resource, asked)
    return Fix("lowerRequest", text, cost, subject=resource, edit=edit, gentler=gentler)


def _step(resource: str) -> int:
    """The finest amount worth writing in a manifest."""
    if resource.startswith("hugepages-"):
        return to_amount(resource, resource.removeprefix("hugepages-"))
    return 10 if resource == "cpu" else 2**20 if is_bytes(resource) else 1


def _total(spec: Spec, resource: str, cap: int, whole: int) -> int:
    capped = deepcopy(spec)
    _cap(capped, resource, cap, whole)
    return pod_requests(msgspec.convert(capped, PodSpec)).real.get(resource, 0)


def _cap(spec: Spec, resource: str, cap: int, whole: int) -> None:
    for owner, most in [(spec, whole), *((each, cap) for each in containers_of(spec))]:
        resources = owner.get("resources") or {}
        # What cannot be overcommitted must have a limit equal to its request.
        for side in ("requests", "limits") if is_scalar(resource) else ("requests",):
            amounts = resources.get(side) or {}
            if to_amount(resource, amounts.get(resource, 0)) > most:
                amounts[resource] = format_amount(resource, most)
