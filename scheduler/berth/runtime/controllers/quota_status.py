"""What an ElasticQuota's status should say."""

from berth.engine.scheduler import Scheduler
from berth.model.quotas import ElasticQuota
from berth.plugins.quotas.namespaces import NamespaceTeams
from berth.runtime.controllers.custom_status import Status, amount_changes


def quota_status(scheduler: Scheduler, quota: ElasticQuota, status: Status) -> Status:
    used = scheduler.cluster.shared[NamespaceTeams].used(quota.metadata.namespace)
    named = {resource: used[resource] for resource in quota.spec.min | quota.spec.max}
    changes = amount_changes(status.get("used") or {}, named)
    return {"used": changes} if changes else {}
