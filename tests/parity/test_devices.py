"""Berth finds the nodes that kube-scheduler finds for pods with claims, and allocates validly."""

import pytest

from tests.parity.comparison import CASES
from tests.parity.device_comparison import DeviceComparison
from tests.parity.device_corners import corner_scenario
from tests.parity.random_devices import device_scenario

GOALS = {
    "cannot allocate all claims",
    "resourceclaim not available on the node",
    "All",
    "adminAccess",
    "firstAvailable",
    "constraints",
    "tolerations",
    "consumedCapacity",
    "a partition",
    "a network device",
    "a shared claim",
    "an extended resource",
}


@pytest.fixture
def comparison_type():
    return DeviceComparison


def observe(claim):
    """The goals that a claim reached, once Berth had written to it."""
    text = str(claim)
    signs = {goal: f"'{goal}'" in text for goal in GOALS} | {
        "a partition": "'device': 'part-" in text,
        "a network device": "'matchExpressions'" in text,
        "a shared claim": len(claim["status"].get("reservedFor", ())) > 1,
        "an extended resource": "extended-resource-claim" in text,
    }
    return {goal for goal, seen in signs.items() if seen}


def test_devices(comparison):
    """A case is slow, so the short run has one cluster, and leaves breadth to the corners."""
    cases, goals = (CASES // 5, GOALS) if CASES >= 1000 else (1, set())
    comparison.check(device_scenario, cases=cases, goals=goals, observe=observe)


def test_corners(comparison):
    goals = {"is currently being updated", "invalid", "consumedCapacity", "an extended resource"}
    comparison.check(corner_scenario, cases=1, goals=goals, observe=observe)
