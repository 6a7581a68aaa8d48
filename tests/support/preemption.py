"""Victims, a preemptor and budgets."""

from tests.support.engine import with_args
from tests.support.manifests import manifest, pod, timestamp, with_metadata
from tests.support.rules import with_status

WEB = {"app": "web"}
URGENT = pod("urgent", cpu=2, priority=10)
STRICT = with_args("DefaultPreemption", neverBreakDisruptionBudgets=True)


def low(name, on, cpu=2, priority=0, day=1, **fields):
    made = pod(name, cpu=cpu, priority=priority, nodeName=on, **fields)
    return with_status(made, startTime=f"2026-01-{day:02}T00:00:00Z")


def budget(allowed, selector=None):
    return manifest(
        "policy/v1",
        "PodDisruptionBudget",
        "web",
        spec={"selector": {"matchLabels": WEB} if selector is None else selector},
        status={"disruptionsAllowed": allowed},
    )


def evicted_version(made, due, message="berth: Preempted"):
    """The pod as it terminates. Its grace period ends `due` seconds after 1970."""
    target = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    leaving = with_metadata(made, deletionTimestamp=timestamp(due))
    return with_status(leaving, conditions=[target | {"message": message}])
