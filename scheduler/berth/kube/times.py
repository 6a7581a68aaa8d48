"""Times as the API spells them."""

from datetime import UTC, datetime


def micro_time(seconds: float) -> str:
    """Events and Leases need exactly six fractional digits."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")
