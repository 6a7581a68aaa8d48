"""What the status of a Volcano Queue should say."""

from collections import Counter
from typing import Any

from berth.model.custom import CustomObject
from berth.model.quantity import Amounts
from berth.runtime.controllers.custom_status import Status, amount_changes

_PHASES = ("Pending", "Inqueue", "Running", "Completed", "Unknown")


def queue_status(queue: CustomObject, used: Amounts, groups: Counter[str]) -> Status:
    """`used`, and `groups` by phase, include those of the queues under it."""
    status = queue.status
    changes: dict[str, Any] = {
        phase.lower(): groups[phase]
        for phase in _PHASES
        if status.get(phase.lower(), 0) != groups[phase]
    }
    if allocated := amount_changes(status.get("allocated") or {}, used):
        changes["allocated"] = allocated
    if not status.get("state"):
        changes["state"] = "Open"
    elif status["state"] == "Closing" and groups.total() == groups["Completed"]:
        changes["state"] = "Closed"
    return changes
