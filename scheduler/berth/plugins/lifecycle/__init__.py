"""A pod's way through the queue: gates, order, preemption and binding."""
