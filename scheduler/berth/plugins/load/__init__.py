"""Placement by what nodes are measured to use."""
