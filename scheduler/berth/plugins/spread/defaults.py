"""The spread constraints of a pod that has none of its own."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from berth import Context, Index, Pod, PodSelector
from berth.model.kinds import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS
from berth.model.meta import Kind
from berth.model.node import HOSTNAME_LABEL, ZONE_LABEL
from berth.model.selectors import NOTHING, Selector
from berth.model.topology import SpreadConstraint

SYSTEM_DEFAULTS = (
    SpreadConstraint(HOSTNAME_LABEL, max_skew=3, required=False, selector=NOTHING),
    SpreadConstraint(ZONE_LABEL, max_skew=5, required=False, selector=NOTHING),
)

CONTROLLERS: dict[tuple[str, str], Kind[Any]] = {
    (kind.api_version, kind.name): kind
    for kind in (REPLICA_SETS, STATEFUL_SETS, REPLICATION_CONTROLLERS)
}

SERVICE_SELECTORS: Index[PodSelector] = Index(
    lambda each: [PodSelector.of(each.selector, each.metadata.namespace, terminating=False)],
    kinds=(SERVICES,),
    selector=lambda key: replace(key, terminating=True),
)


def siblings_of(context: Context, pod: Pod, services: Iterable[PodSelector]) -> Selector:
    """What the pod's Services and controller all select. With none, it has no requirements."""
    served = [each for service in services for each in service.matchers[0].selector.requirements]
    if pod.owner and (kind := CONTROLLERS.get((pod.owner.api_version, pod.owner.kind))):
        controller = context.get(kind, pod.owner.name, pod.namespace)
        owned = controller.selector.requirements if controller else ()
        if kind is REPLICATION_CONTROLLERS:
            # kube-scheduler merges the two as maps, so the controller's value for a key wins.
            served = [each for each in served if all(each.key != other.key for other in owned)]
        served += owned
    return Selector.of({}, served) if served else Selector()
