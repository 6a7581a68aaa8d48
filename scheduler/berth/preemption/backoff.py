"""The pause between evictions when the room that they free keeps being lost."""

from dataclasses import dataclass

_MAX_PAUSE_SECONDS = 600.0


def doubled(seconds: float, times: int, most: float) -> float:
    return min(seconds * 2.0 ** min(times, 32), most)


@dataclass(slots=True)
class EvictionBackoff:
    """One pod's, or one gang's."""

    rooms_lost: int = 0
    seconds: float = 0.0
    until: float = 0.0
    cause: str = ""

    def room_lost(
        self, now: float, initial_seconds: float, cause: str = "another scheduler refilled"
    ) -> None:
        self.cause = cause
        self.rooms_lost += 1
        self.seconds = doubled(initial_seconds, self.rooms_lost, _MAX_PAUSE_SECONDS)
        self.until = now + self.seconds
