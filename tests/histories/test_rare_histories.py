"""Faults that only one history in hundreds or thousands shows, each cut down to what matters."""

import pytest

from tests.histories.failures import describe, failure_of
from tests.histories.generator import History, Job, Member


def submit(name, team, *members, **fields):
    """A member is its CPUs, GPUs and priority."""
    return ("submit", Job(name, team, tuple(Member(*each) for each in members), **fields))


SETTLE = ("settle",)

RARE = {
    "a member is left out of the plan that its turn began": [
        ("add_node", "n", 4),
        submit("g", "a", (8,), (1,), (1,), minimum=2),
        SETTLE,
        ("add_node", "large", 64),
    ],
    "a gang evicts again after a failed eviction": [
        ("add_node", "n", 4),
        submit("low", "a", (2,)),
        SETTLE,
        ("refuse", "eviction", 1),
        submit("g", "a", (2, 0, 5), (2, 0, 5), minimum=2),
    ],
    "a member preempts on the node of a sibling of lower priority": [
        ("add_node", "n", 4, 1),
        submit("low", "a", (1, 1)),
        SETTLE,
        submit("g", "a", (3,), (1, 1, 5), minimum=2),
    ],
    "one member's victim makes room for another member too": [
        ("add_node", "n", 5, 2),
        submit("gpu", "a", (3, 1)),
        SETTLE,
        submit("plain", "a", (1,)),
        SETTLE,
        submit("g", "a", (2, 1, 5), (1, 1, 5), minimum=2),
    ],
    "a guaranteed pod arrives beside idle room that is held": [
        ("add_node", "n", 4),
        ("add_node", "m", 4),
        ("set_quota", "a", {"cpu": 2}, {}),
        ("set_quota", "b", {"cpu": 0}, {}),
        submit("borrower", "b", (4,)),
        SETTLE,
        submit("g", "b", (4,), (4,), minimum=2),
        SETTLE,
        submit("owed", "a", (2,)),
    ],
    "a pod at its max needs both a victim and room that another team frees": [
        ("add_node", "n", 4),
        ("set_quota", "a", {}, {"cpu": 4}),
        submit("low", "a", (2,)),
        submit("other", "b", (2, 0, 10)),
        SETTLE,
        submit("high", "a", (4, 0, 5)),
        SETTLE,
        ("finish", "other"),
    ],
    "a guaranteed pod stops being in a preemptor's way as it terminates": [
        ("add_node", "n", 4),
        ("set_quota", "a", {"cpu": 2}, {}),
        submit("guaranteed", "a", (2,), hangs=True),
        submit("low", "b", (2,)),
        SETTLE,
        submit("high", "b", (4, 0, 5)),
        SETTLE,
        ("delete_job", "guaranteed"),
    ],
    "the team of a gang with room held uses up its quota elsewhere": [
        ("add_node", "n", 4, 2),
        ("add_node", "plain", 4),
        ("set_quota", "a", {}, {"cpu": 4}),
        submit("busy", "b", (1, 1)),
        SETTLE,
        submit("g", "a", (1, 1), (1, 1), minimum=2),
        SETTLE,
        submit("late", "b", (1, 1)),
        submit("teammate", "a", (4,)),
    ],
    "the team of a nominee uses up its quota elsewhere": [
        ("add_node", "n", 4, 2),
        ("add_node", "plain", 4),
        ("set_quota", "a", {}, {"cpu": 4}),
        submit("low", "b", (4, 2), hangs=True),
        SETTLE,
        submit("nominee", "a", (1, 2, 5)),
        SETTLE,
        submit("teammate", "a", (4, 0, 10)),
    ],
    "teammates of higher priority take the room that a pod has reclaimed": [
        ("add_node", "n", 4),
        ("set_quota", "a", {"cpu": 3}, {}),
        ("set_quota", "b", {"cpu": 1}, {}),
        submit("top", "a", (4, 0, 10)),
        submit("middle", "b", (2, 0, 5), (2, 0, 5)),
        submit("owed", "b", (1,)),
    ],
    "a gang reclaims for a member that its min covers, and could start another": [
        ("add_node", "n", 4),
        ("set_quota", "a", {"cpu": 0}, {}),
        ("set_quota", "b", {"cpu": 1}, {}),
        submit("top", "a", (4, 0, 10)),
        submit("g", "b", (4,), (1,), minimum=1),
    ],
    "a budget that a failed eviction spent steers the search to a guaranteed pod": [
        ("add_node", "n", 8),
        ("set_quota", "a", {"cpu": 6}, {}),
        ("set_budget", "a", 0),
        submit("middle", "a", (2, 0, 5)),
        submit("low", "a", (3,), (3,), budgeted=True),
        SETTLE,
        ("refuse", "eviction", 2),
        submit("high", "a", (4, 0, 10)),
    ],
    "a gang's strongest member evicts a pod that outranks its weakest": [
        ("add_node", "n", 4),
        ("add_node", "m", 4),
        submit("g", "a", (4, 0, 10), (4,), (4,), minimum=2),
        submit("middle", "b", (4, 0, 5)),
    ],
    "a pod displaces teammates whose replacements can then reclaim": [
        ("add_node", "n", 4),
        ("add_node", "m", 8),
        ("set_quota", "a", {"cpu": 4}, {}),
        ("set_quota", "b", {"cpu": 5}, {"cpu": 6}),
        submit("top", "a", (4, 0, 10), (4, 0, 10)),
        submit("middle", "b", (4, 0, 5)),
        submit("small", "b", (1,), (1,)),
    ],
    "two alike pods wait for a budget that a failed eviction seemed to spend": [
        ("add_node", "n", 6, 2),
        ("set_budget", "a", 0),
        submit("low", "a", (1, 2), budgeted=True),
        SETTLE,
        ("refuse", "eviction", 2),
        submit("high", "a", (3, 2, 10), (3, 2, 10)),
    ],
    "a borrower fits beside a guaranteed teammate that is nominated": [
        ("add_node", "n", 4),
        ("set_quota", "b", {"cpu": 1}, {"cpu": 5}),
        submit("first", "b", (4, 0, 10), grace=30),
        SETTLE,
        ("add_node", "m", 4),
        submit("other", "a", (4, 0, 5)),
        submit("borrower", "b", (2, 0, 10)),
        SETTLE,
        submit("owed", "b", (1,)),
        ("delete_job", "first"),
    ],
    "a gang's quota is held for an older pod of its team": [
        ("add_node", "n", 6, 2),
        ("set_quota", "a", {}, {"cpu": 4}),
        submit("busy", "a", (1, 2)),
        submit("older", "a", (2, 1)),
        SETTLE,
        submit("g", "a", (2,), minimum=1),
    ],
    "a gang's own members make a borrower of its guaranteed teammate": [
        ("add_node", "n", 8),
        ("add_node", "m", 4),
        ("add_node", "o", 4),
        ("set_quota", "a", {"cpu": 5}, {}),
        ("set_quota", "b", {"cpu": 2}, {}),
        submit("top", "b", *[(3, 0, 10)] * 4, minimum=4),
        submit("small", "c", (1,), (1,), (1,)),
        submit("owed", "a", (4,)),
        submit("g", "a", *[(4, 0, 5)] * 3, minimum=3),
        submit("filler", "b", (1, 0, 10)),
    ],
    "small victims use up what a queue has borrowed, where one large one would do": [
        ("add_node", "n", 8),
        ("set_queue", "b", {"cpu": 5}, {}),
        submit("small", "b", (1,)),
        submit("large", "b", (4,)),
        submit("last", "b", (1,)),
        SETTLE,
        submit("urgent", "c", (4, 0, 10)),
        SETTLE,
        submit("beside", "c", (1, 0, 10)),
    ],
    "a gang holds its quota although its member's eviction has failed": [
        ("add_node", "n", 6, 2),
        ("set_queue", "a", {"cpu": 0}, {"cpu": 5}),
        ("set_queue", "b", {"cpu": 6, "gpus": 3}, {"cpu": 6}),
        submit("g", "a", (3,), (3, 0, 5), minimum=1),
        ("refuse", "eviction", 2),
        SETTLE,
        submit("small", "b", (1, 1, 5)),
        submit("owed", "b", (2, 1, 10), (2, 1, 10)),
    ],
    "backfill takes the room that a stuck pod frees for a reserved job": [
        ("set_queue", "a", {}, {}, 3),
        ("add_node", "n", 6),
        submit("reserved", "b", (1,), (1,), (1,), limit=2500),
        submit("stuck", "a", (4,), hangs=True, limit=700),
        ("wait", 1),
        submit("short", "a", (4, 0, 10), limit=700),
        ("wait", 70),
        ("force_deletions",),
    ],
}


@pytest.mark.parametrize("strict_budgets", [False, True])
@pytest.mark.parametrize("events", RARE.values(), ids=RARE)
def test_a_rare_history_passes_every_check(events, strict_budgets):
    history = History([*events, SETTLE], strict_budgets=strict_budgets)
    if failure := failure_of(history):
        pytest.fail(describe(history, failure[0].kind), pytrace=False)
