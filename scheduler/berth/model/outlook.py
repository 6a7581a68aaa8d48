"""A waiting pod's position and start, as the end of its condition's message."""

import re
from datetime import datetime
from typing import NamedTuple

from berth.model.wording import rfc3339

_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z"
_TEXT = re.compile(
    r" Position ([0-9]{1,9}) in line\."
    rf"(?: Likely start: ({_TIME})\.| No likely start: ([^.]*)\.(?: Latest start: ({_TIME})\.)?)\Z"
)

_FRONT_POSITIONS = 3
_MATERIAL_SHARE = 0.25
_MATERIAL_SECONDS = 120


class Outlook(NamedTuple):
    position: int
    likely: float | None = None
    why_no_likely: str = ""
    latest: float | None = None
    """It is said only where there is no likely start."""

    def __str__(self) -> str:
        place = f" Position {self.position} in line."
        if self.likely is not None:
            return f"{place} Likely start: {rfc3339(self.likely)}."
        latest = "" if self.latest is None else f" Latest start: {rfc3339(self.latest)}."
        return f"{place} No likely start: {self.why_no_likely}.{latest}"

    def outdates(self, old: "Outlook", now: float) -> bool:
        """Whether the difference is worth a write."""
        moved, nearer = abs(self.position - old.position), min(self.position, old.position)
        if moved and (nearer <= _FRONT_POSITIONS or moved > _MATERIAL_SHARE * old.position):
            return True
        if (self.likely is None) != (old.likely is None):
            return True
        time, before = (each.likely or each.latest for each in (self, old))
        if time is None or before is None:
            return time != before or self.why_no_likely != old.why_no_likely
        return abs(time - before) > max(_MATERIAL_SECONDS, _MATERIAL_SHARE * (before - now))


def split_outlook(message: str) -> tuple[str, str]:
    """What the scheduler said of its attempt, and the outlook after it."""
    found = _TEXT.search(message)
    return (message[: found.start()], found[0]) if found else (message, "")


def read_outlook(message: str) -> Outlook | None:
    if (found := _TEXT.search(message)) is None:
        return None
    try:
        likely, latest = (t and datetime.fromisoformat(t).timestamp() for t in found.group(2, 4))
    except ValueError:
        return None
    return Outlook(int(found[1]), likely or None, found[3] or "", latest or None)
