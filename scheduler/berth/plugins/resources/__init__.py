"""Requests against what nodes have."""
