"""Attempts that pause while an async plugin, such as an extender, is asked."""
