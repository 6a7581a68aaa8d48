"""A tree of queues: its limits, fair share over time, and backfill."""
