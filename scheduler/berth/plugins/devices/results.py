"""An allocation, as it is written into a claim's status."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import msgspec

from berth.model.device_claims import ResourceClaim, is_listed, parse_spec
from berth.model.devices import DeviceClass
from berth.model.quantity import format_amount
from berth.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from berth.plugins.devices.allocator import Pick


def node_selector(picks: Sequence[Pick], node_name: str) -> NodeSelector | None:
    """The nodes that can reach all of the devices."""
    if any(pick.device.model.is_local or pick.device.spec.binds_to_node for pick in picks):
        here = Requirement("metadata.name", "In", (node_name,))
        return NodeSelector((NodeSelectorTerm(match_fields=(here,)),))
    places = (pick.device.site.where for pick in picks)
    # The API allows a slice's selector one term.
    terms = [term for each in places if isinstance(each, NodeSelector) for term in each.terms]
    labels = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None


def allocation(
    claim: ResourceClaim,
    picks: Sequence[Pick],
    nodes: NodeSelector | None,
    class_named: Callable[[str], DeviceClass | None],
    now: float,
) -> dict[str, Any]:
    chosen = {pick.candidates.name: pick.candidates.request.device_class_name for pick in picks}
    config: list[dict[str, Any]] = []
    for class_name in dict.fromkeys(chosen.values()):
        if (device_class := class_named(class_name)) is None:
            raise LookupError(f"device class {class_name} does not exist")
        names = [name for name, each in chosen.items() if each == class_name]
        config += (e | {"source": "FromClass", "requests": names} for e in device_class.spec.config)
    for entry in parse_spec(claim.spec_key).config:
        listed = tuple(entry.get("requests") or ())
        if not listed or any(is_listed(name, listed) for name in chosen):
            config.append(entry | {"source": "FromClaim"})
    written = {
        "devices": {"results": [*map(_result, picks)], "config": config},
        # kube-scheduler cannot add a pod to a claim without it, since it tries to fill it in.
        "allocationTimestamp": f"{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
    return written | {"nodeSelector": msgspec.to_builtins(nodes)} if nodes else written


def _result(pick: Pick) -> dict[str, Any]:
    request = pick.candidates.request
    result: dict[str, Any] = dict(zip(("driver", "pool", "device"), pick.device.id, strict=True))
    result["request"] = pick.candidates.name
    if request.admin_access:
        result["adminAccess"] = True
    if request.tolerations:
        result["tolerations"] = msgspec.to_builtins(request.tolerations)
    if pick.share is not None:
        result["shareID"] = str(uuid4())
        result["consumedCapacity"] = {name: quantity(n) for name, n in pick.share.items()}
    return result


def quantity(nanos: int) -> str:
    """Exactly, and as a person would write it."""
    if nanos % 10**9:
        return f"{nanos}n" if nanos % 10**6 else f"{nanos // 10**6}m"
    units = nanos // 10**9
    return format_amount("memory", units) if units >= 2**20 else str(units)
