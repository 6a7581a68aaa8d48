"""What a pod asks of a node, by the rules of k8s.io/component-helpers/resource."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from berth.model.pod_object import Container, ContainerStatus, PodSpec, Resources
from berth.model.quantity import DEVICES_SUFFIX, MAX_AMOUNT, Amounts, Quantity, round_up, to_nanos

_Nanos = dict[str, int]

_SCORING_DEFAULTS = {"cpu": to_nanos("100m"), "memory": to_nanos("200Mi")}

SCORING_COLUMNS = {"cpu": "cpu for scoring", "memory": "memory for scoring"}
"""The names under which nodes sum requests with the scoring defaults filled in."""

NO_DEVICES = "cannot allocate all claims"


class Requests(NamedTuple):
    real: Amounts
    for_scoring: Amounts
    """As `real`, but a container that names no cpu or memory counts as a small one."""
    footprint: tuple[tuple[str, int], ...]
    """Everything that the pod adds to its node's sums."""


def pod_requests(
    spec: PodSpec,
    statuses: Iterable[ContainerStatus] = (),
    resize_infeasible: bool = False,
    pod_status: ContainerStatus | None = None,
) -> Requests:
    """Raises ValueError for a quantity that is malformed or beyond any real machine.

    `pod_status` has what the kubelet reports for the pod as a whole.
    """
    resized = {status.name: status for status in statuses if status.resources is not None}

    def asked(container: Container, *, resizable: bool = True) -> _Nanos:
        status = resized.get(container.name) if resizable else None
        return _asked(container.resources, status, resize_infeasible)

    apps = [asked(each) for each in spec.containers]
    inits = [asked(each, resizable=each.is_sidecar) for each in spec.init_containers]
    named = spec.resources.requests if spec.resources else {}
    pod_level = {
        resource: nanos
        for resource, nanos in _asked(spec.resources, pod_status, resize_infeasible).items()
        if resource in named
        and (resource in _SCORING_DEFAULTS or resource.startswith("hugepages-"))
    }

    def total(defaults: _Nanos, overrides: _Nanos) -> dict[str, int]:
        containers = _peak(spec, [defaults | a for a in apps], [defaults | i for i in inits])
        return _rounded(_sum(containers | overrides, _parse(spec.overhead)))

    real = total({}, pod_level)
    # kube-scheduler's NodeResourcesFit score overlooks the incoming pod's pod-level requests.
    for_scoring = as_placed = total(_SCORING_DEFAULTS, {})
    if pod_level:
        # Once such a pod is on a node, a default stands in only for a resource named nowhere.
        as_placed = total({r: n for r, n in _SCORING_DEFAULTS.items() if r not in real}, pod_level)
    nonzero = {resource: amount for resource, amount in real.items() if amount}
    scored = [(column, as_placed.get(resource, 0)) for resource, column in SCORING_COLUMNS.items()]
    return Requests(nonzero, for_scoring, (("pods", 1), *nonzero.items(), *scored))


def shortage_of(resource: str) -> str:
    if resource.endswith(DEVICES_SUFFIX):
        return NO_DEVICES
    return "Too many pods" if resource == "pods" else f"Insufficient {resource}"


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_scalar(resource: str) -> bool:
    return "/" in resource or resource.startswith(("hugepages-", "attachable-volumes-"))


def check_resource_name(resource: str) -> None:
    """Raises ValueError for a name that no pod can request."""
    native = resource in ("cpu", "memory", "ephemeral-storage", "pods")
    as_in_resource_quota = resource.startswith(("requests.", "limits.", "count/"))
    if as_in_resource_quota or not (native or is_scalar(resource)):
        raise ValueError(
            f"{resource[:80]!r} is not a resource that pods request, such as cpu or nvidia.com/gpu"
        )


def _asked(resources: Resources | None, status: ContainerStatus | None, infeasible: bool) -> _Nanos:
    wanted = _parse(resources.requests) if resources else {}
    if status is None or status.resources is None:
        return wanted
    # During a resize a container or pod may hold the old amount or the new one.
    held = _max(_parse(status.resources.requests), _parse(status.allocated_resources))
    return held if infeasible else _max(wanted, held)


def _peak(spec: PodSpec, apps: list[_Nanos], inits: list[_Nanos]) -> _Nanos:
    sidecars: _Nanos = {}
    start_up: _Nanos = {}
    for container, asked in zip(spec.init_containers, inits, strict=True):
        running = _sum(sidecars, asked)
        start_up = _max(start_up, running)
        if container.is_sidecar:
            sidecars = running
    return _max(start_up, _sum(sidecars, *apps))


def _rounded(totals: _Nanos) -> dict[str, int]:
    amounts = {}
    for resource, nanos in totals.items():
        if resource in ("cpu", "memory", "ephemeral-storage") or is_scalar(resource):
            amounts[resource] = round_up(resource, nanos)
            if amounts[resource] > MAX_AMOUNT:
                unit = "millicores" if resource == "cpu" else "units"
                raise ValueError(f"the {resource} request is too large: the limit is 2^53 {unit}")
    return amounts


def _parse(quantities: Mapping[str, Quantity]) -> _Nanos:
    return {resource: to_nanos(quantity) for resource, quantity in quantities.items()}


def _sum(*parts: _Nanos) -> _Nanos:
    total: _Nanos = {}
    for part in parts:
        for resource, nanos in part.items():
            total[resource] = total.get(resource, 0) + nanos
    return total


def _max(first: _Nanos, second: _Nanos) -> _Nanos:
    return first | {name: max(nanos, first.get(name, 0)) for name, nanos in second.items()}
