"""Whose turn it is, and when a rejected pod gets another."""
