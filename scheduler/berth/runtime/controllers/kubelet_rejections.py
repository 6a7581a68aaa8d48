"""Notices pods that Berth bound and the kubelet then refused, as when two schedulers race."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import kopf
from cachetools import LRUCache


@dataclass(frozen=True)
class KubeletRejection:
    namespace: str
    name: str
    uid: str
    scheduler_name: str
    node_name: str
    reason: str
    message: str


class KubeletRejections:
    """Watches the failed pods of one profile, and reports each rejection once."""

    def __init__(self, scheduler_name: str, report: Callable[[KubeletRejection], object]) -> None:
        self.name = f"kubelet rejections ({scheduler_name})"
        self._scheduler_name = scheduler_name
        self._report = report
        self._began = datetime.now(UTC).replace(microsecond=0)
        self._reported: LRUCache[str, bool] = LRUCache(50_000)

    def register(self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
        selector = f"status.phase=Failed,spec.schedulerName={self._scheduler_name}"
        settings.watching.field_selectors["v1", "pods"] = selector
        kopf.on.event("v1", "pods", registry=registry)(self._on_failed_pod)

    async def _on_failed_pod(self, body: kopf.Body, **_: Any) -> None:
        meta, status = body["metadata"], body["status"]
        reason, message = status.get("reason", ""), status.get("message", "")
        rejected = reason.startswith("OutOf") or message.startswith("Pod was rejected")
        failed_at = datetime.fromisoformat(status.get("startTime") or meta["creationTimestamp"])
        if not rejected or failed_at < self._began or self._reported.get(meta["uid"]):
            return
        self._reported[meta["uid"]] = True
        pod, node = (meta["namespace"], meta["name"], meta["uid"]), body["spec"].get("nodeName", "")
        self._report(KubeletRejection(*pod, self._scheduler_name, node, reason, message))
