"""Packing GPUs."""
