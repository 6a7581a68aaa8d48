"""Asking the cluster to bind a reserved claim, and telling when it has."""

from typing import Any, TypeVar

from berth import ClusterApi, Context
from berth.model.kinds import CLAIMS, VOLUMES
from berth.model.meta import ApiObject, Kind
from berth.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, Claim, covers
from berth.plugins.volumes.assumed import AssumedClaim

T = TypeVar("T", bound=ApiObject)


class BindingError(Exception):
    def __init__(self, claim: Claim, problem: str) -> None:
        super().__init__(
            f'binding volumes: persistentvolumeclaim "{claim.metadata.name}" {problem}'
        )


async def request(assumed: AssumedClaim, api: ClusterApi) -> None:
    """Make the one write that sets the volume controller or a provisioner to work."""
    if assumed.requested:
        return
    assumed.requested = True
    claim, volume = assumed.claim, assumed.volume
    try:
        if volume is None and claim.selected_node is None:
            await _update(api, CLAIMS, claim, {SELECTED_NODE: assumed.node_name})
        elif volume is not None and volume.spec.claim_ref is None:
            spec = {"claimRef": _reference(claim)}
            await _update(api, VOLUMES, volume, {BOUND_BY_CONTROLLER: "yes"}, spec=spec)
    except BaseException:
        assumed.failed = True
        raise


def is_done(context: Context, assumed: AssumedClaim, node_name: str) -> bool:
    """Whether the claim is bound for use on the node. Raises BindingError if it will not be."""
    claim = _current(context, CLAIMS, assumed.claim)
    if claim is None:
        raise BindingError(assumed.claim, "was deleted")
    node = context.node(node_name)
    if node is None:
        raise BindingError(claim, f"was meant for node {node_name}, which was deleted")
    if not claim.is_bound:
        _check_under_way(context, assumed, claim)
        return False
    name = claim.spec.volume_name
    if assumed.volume is not None and assumed.volume.metadata.name != name:
        raise BindingError(claim, f'was bound to another volume, "{name}"')
    volume = context.get(VOLUMES, name)
    if volume is not None and not covers(volume.topology, node.labels):
        raise BindingError(claim, f'was bound to "{name}", which node {node_name} cannot reach')
    return volume is not None


def _check_under_way(context: Context, assumed: AssumedClaim, claim: Claim) -> None:
    if assumed.failed:
        raise BindingError(claim, "is shared with a pod that failed to request its volume")
    if assumed.volume is None:
        if _is_newer(claim, assumed.claim) and claim.selected_node != assumed.node_name:
            raise BindingError(claim, f"could not be provisioned for node {assumed.node_name}")
        return
    volume = _current(context, VOLUMES, assumed.volume)
    if volume is None or (_is_newer(volume, assumed.volume) and not volume.is_promised_to(claim)):
        raise BindingError(claim, f'lost its volume "{assumed.volume.metadata.name}"')


def _is_newer(cached: ApiObject, reserved: ApiObject) -> bool:
    """Our write is conditional on the reserved version, so any other one should show it."""
    return cached.metadata.resource_version != reserved.metadata.resource_version


def _current(context: Context, kind: Kind[T], item: T) -> T | None:
    current = context.get(kind, item.metadata.name, item.metadata.namespace)
    return current if current and current.metadata.uid == item.metadata.uid else None


def _reference(claim: Claim) -> dict[str, str]:
    meta = claim.metadata
    names = {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}
    return {"apiVersion": CLAIMS.api_version, "kind": CLAIMS.name, **names}


async def _update(
    api: ClusterApi, kind: Kind[T], item: T, annotations: dict[str, str], **changes: Any
) -> None:
    meta = item.metadata
    # With the version, the server refuses the write if anyone else got there first.
    changes["metadata"] = {"resourceVersion": meta.resource_version, "annotations": annotations}
    await api.patch(kind, meta.namespace, meta.name, changes)
