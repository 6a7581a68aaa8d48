"""The position and start in a pod's condition."""

import pytest

from berth.model.outlook import Outlook, read_outlook, split_outlook
from berth.planning.forecast import hopeless, starts

WHYS = (
    starts.NO_HISTORY,
    starts.NOT_FOR_ROOM,
    starts.TOO_FAR,
    hopeless.NO_NODE_FITS,
    hopeless.OVER_LIMIT,
    starts.TOO_LARGE,
)


@pytest.mark.parametrize(
    "outlook",
    [Outlook(3, 7200), Outlook(1, None, WHYS[0], 90), *(Outlook(9, None, why) for why in WHYS)],
)
def test_it_is_read_back_from_a_message(outlook):
    said = "0/1 nodes are available: Position 5 in line. Likely start: never."
    assert split_outlook(f"{said}{outlook}") == (said, str(outlook))
    assert read_outlook(f"{said}{outlook}") == outlook
    assert (split_outlook(said), read_outlook(said)) == ((said, ""), None)


CHANGES = {
    "the same": (Outlook(1, 4000), Outlook(1, 4000), False),
    "a step at the front": (Outlook(4, 4000), Outlook(3, 4000), True),
    "a step at the back": (Outlook(100, 4000), Outlook(80, 4000), False),
    "a leap at the back": (Outlook(100, 4000), Outlook(70, 4000), True),
    "minutes in an hour": (Outlook(1, 4000), Outlook(1, 4700), False),
    "a third of the wait": (Outlook(1, 4000), Outlook(1, 5000), True),
    "a minute, just before": (Outlook(1, 1010), Outlook(1, 1070), False),
    "long overdue": (Outlook(1, 800), Outlook(1, 1010), True),
    "a likely start appears": (Outlook(1, None, "x", 4000), Outlook(1, 4000), True),
    "the latest start goes": (Outlook(1, None, "x", 4000), Outlook(1, None, "x"), True),
    "another reason": (Outlook(1, None, "x"), Outlook(1, None, "y"), True),
}


@pytest.mark.parametrize(("old", "new", "rewritten"), CHANGES.values(), ids=CHANGES)
def test_only_a_material_change_is_written(old, new, rewritten):
    assert new.outdates(old, now=1000) == rewritten
