"""Measured load in `berth rebalance`, which begins with no history of readings."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from berth.engine.scheduler import Scheduler
from berth.model.wording import resource_name, some
from berth.planning.rebalance.planner import MovePlanner
from berth.planning.rebalance.policy import Reason
from berth.runtime.polling import load_plugins_of


@contextmanager
def trusting_one_reading(engine: Scheduler) -> Iterator[None]:
    waits = {plugin: plugin.hot_for for plugin in load_plugins_of(engine).values()}
    for plugin in waits:
        plugin.hot_for = 0
    try:
        yield
    finally:
        for plugin, seconds in waits.items():
            plugin.hot_for = seconds


def seconds_to_watch(engine: Scheduler, planner: MovePlanner) -> float:
    """Until the readings can show whether the nodes that the plan would cool stay hot."""
    if not any(move.reason == Reason.LOAD for move in planner.moves):
        return 0
    plugins = load_plugins_of(engine).values()
    # The metrics API gives times in whole seconds.
    return max((p.hot_for + 2 * p.poll_seconds + 1 for p in plugins if p.hot_for), default=0)


def load_notes(engine: Scheduler, planner: MovePlanner) -> Iterator[str]:
    """What the plan does for the hot nodes, if anything."""
    nodes = engine.cluster.nodes
    for plugin in list(load_plugins_of(engine).values())[:1]:
        for resource in plugin.loads.resources:
            before = plugin.loads.shares(nodes, resource)
            with planner.as_planned():
                after = plugin.loads.shares(nodes, resource)
            hot = sorted(
                np.flatnonzero(plugin.is_over(resource, before)).tolist(),
                key=lambda at: -before[at],
            )
            if changes := [f"{nodes[at].name} {before[at]:.0%} -> {after[at]:.0%}" for at in hot]:
                yield f"Measured {resource_name(resource)} load on hot nodes: {some(changes)}."
