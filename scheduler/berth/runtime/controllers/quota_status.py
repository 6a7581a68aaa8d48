"""What an ElasticQuota's status should say."""

from contextlib import suppress

from berth.engine.scheduler import Scheduler
from berth.model.quantity import Quantity, format_amount, to_amount
from berth.model.quotas import ElasticQuota
from berth.plugins.quotas.namespaces import NamespaceTeams
from berth.runtime.controllers.custom_status import Status


def quota_status(scheduler: Scheduler, quota: ElasticQuota, status: Status) -> Status:
    used = scheduler.cluster.shared[NamespaceTeams].used(quota.metadata.namespace)
    shown, named = status.get("used") or {}, quota.spec.min | quota.spec.max
    changes = dict.fromkeys(shown.keys() - named.keys()) | {
        resource: format_amount(resource, used[resource])
        for resource in named
        if _amount(resource, shown.get(resource, "")) != used[resource]
    }
    return {"used": changes} if changes else {}


def _amount(resource: str, quantity: Quantity) -> int | None:
    """Compare amounts, not text, so that another controller's spelling causes no patch loop."""
    with suppress(ValueError):
        return to_amount(resource, quantity)
    return None
