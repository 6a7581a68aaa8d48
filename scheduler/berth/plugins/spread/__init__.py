"""Topology spread."""
