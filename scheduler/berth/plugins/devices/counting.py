"""What a pod's claims count as: thousandths of a device, by class."""

from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from berth import ExtraRequests, Pod
from berth.model.device_claims import DeviceClaim, ExactRequest, ResourceClaim, parse_spec
from berth.model.kinds import DEVICE_CLASSES, RESOURCE_CLAIMS
from berth.model.quantity import DEVICES_SUFFIX, MAX_AMOUNT
from berth.plugins.devices.catalog import sizes_of
from berth.plugins.devices.claim_tracker import BOUND, ClaimTracker, standing
from berth.plugins.devices.inventory import Inventory
from berth.plugins.devices.selection import share_of
from berth.plugins.devices.usage import holding_of, thousandths

_Amounts = tuple[tuple[str, int], ...]


def extra_requests(pod: Pod, tracker: ClaimTracker, inventory: Inventory) -> ExtraRequests | None:
    """A pod's own whole, local devices are metered, so the engine's arithmetic applies to them."""
    served = tracker.served(pod, pod.node_name)
    if any(not each.entry for each in pod.resource_claims):
        served = {}  # The claim that was made for them counts instead.
    if not (pod.resource_claims or served):
        return None
    keys: list[Hashable] = [(DEVICE_CLASSES, name) for name in served.values()]
    amounts, basis = Counter[str](), []
    for resource, name in served.items():
        amounts[name] += 1000 * pod.requests[resource]
    unmetered = {name + DEVICES_SUFFIX for name in amounts}
    unmetered.update(r for r in served if not inventory.classes.is_metered(r))
    for entry in {each.name: each for each in pod.resource_claims}.values():
        tracked = tracker.claims.get(key := f"{pod.namespace}/{entry.name}")
        keys.append((RESOURCE_CLAIMS, key))
        basis.append(standing(tracked.claim if tracked else None))
        if tracked is None or tracked.claim is None:
            continue
        spec = _spec(tracked.claim)
        names = {a.device_class_name for r in spec.requests for a in r.alternatives.values()}
        keys += ((DEVICE_CLASSES, name) for name in sorted(names))
        if entry.template and _is_plain(spec, inventory):
            amounts += _estimate(spec, inventory)
        elif entry.template or tracked.payer in ("", pod.uid):
            found = _allocated(tracked.claim, spec, inventory) or _estimate(spec, inventory)
            amounts += found
            unmetered.update(name + DEVICES_SUFFIX for name in found)
    own = pod.requests
    resources = ((name + DEVICES_SUFFIX, min(n, MAX_AMOUNT)) for name, n in amounts.items())
    return ExtraRequests(
        *_shared(tuple(sorted(r for r in resources if r[0] not in own)), frozenset(unmetered)),
        (*keys, BOUND) if pod.node_name else tuple(keys),
        None if pod.node_name else tuple(basis),
    )


@lru_cache(1024)
def _shared(amounts: _Amounts, unmetered: frozenset[str]) -> tuple[_Amounts, frozenset[str]]:
    """One copy for all the pods that count the same."""
    return amounts, unmetered


def _spec(claim: ResourceClaim) -> DeviceClaim:
    try:
        return parse_spec(claim.spec_key)
    except ValueError:
        return DeviceClaim()


def _is_plain(spec: DeviceClaim, inventory: Inventory) -> bool:
    return all(
        (exact := each.exactly) is not None
        and exact.allocation_mode == "ExactCount"
        and (counted := inventory.classes.by_name.get(exact.device_class_name)) is not None
        and counted.is_plain
        for each in spec.requests
    )


def _allocated(claim: ResourceClaim, spec: DeviceClaim, inventory: Inventory) -> Counter[str]:
    amounts, allocation = Counter[str](), claim.status.allocation
    requests = {name: a for each in spec.requests for name, a in each.alternatives.items()}
    for result in allocation.devices.results if allocation else ():
        key, share = holding_of(result)
        if (request := requests.get(result.request)) and not result.admin_access:
            device = inventory.catalog.by_id.get(key)
            amount = thousandths(share, device.sizes) if device else 1000
            amounts[request.device_class_name] += amount
    return +amounts


def _estimate(spec: DeviceClaim, inventory: Inventory) -> Counter[str]:
    """The most that it could be given of each class, so that no limit is passed."""
    amounts = Counter[str]()
    for request in spec.requests:
        most = Counter[str]()
        for each in request.alternatives.values():
            most |= Counter({each.device_class_name: _most(each, inventory)})
        amounts += most
    return amounts


def _most(request: ExactRequest, inventory: Inventory) -> int:
    if request.admin_access:
        return 0
    counted = inventory.classes.by_name.get(request.device_class_name)
    count, each = request.count, 1000
    if request.allocation_mode == "All":
        count = max(counted.site_sizes, default=1) if counted else 1
    if counted and not counted.is_plain:
        shares = ((*share_of(request, model), model) for model in counted.models if model)
        parts = (thousandths(share, sizes_of(m)) for share, lacking, m in shares if not lacking)
        each = max(parts, default=1000)
    return count * each
