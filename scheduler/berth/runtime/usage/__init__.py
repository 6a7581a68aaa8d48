"""Keeps what the queues have used in the past, across restarts and takeovers."""
