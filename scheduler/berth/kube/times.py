"""Times as the API spells them."""

from datetime import UTC, datetime


def micro_time(seconds: float) -> str:
    """Events and Leases need exactly six fractional digits. The server returns the same text."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
