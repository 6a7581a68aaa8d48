"""Gangs, as PodGroups and annotations declare them."""
