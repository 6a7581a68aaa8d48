"""How current the readings of load are, and how hot the nodes. Only the leader reports it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from prometheus_client import Metric

from berth.engine.scheduler import Scheduler
from berth.runtime.metrics.series import gauge
from berth.runtime.polling import load_plugins_of


@dataclass(eq=False)
class LoadCollector:
    scheduler: Scheduler
    term: Callable[[], int]

    def collect(self) -> Iterator[Metric]:
        readings: dict[tuple[str, ...], float] = {}
        hot: dict[tuple[str, ...], float] = {}
        highest: dict[tuple[str, ...], float] = {}
        nodes = self.scheduler.cluster.nodes
        for name, plugin in load_plugins_of(self.scheduler).items() if self.term() else ():
            for resource in plugin.loads.resources:
                for state, mask in plugin.loads.states(nodes, resource).items():
                    readings[name, resource, state] = int(np.count_nonzero(mask))
                shares = plugin.loads.shares(nodes, resource)
                hot[name, resource] = int(np.count_nonzero(plugin.is_over(resource, shares)))
                if not np.isnan(shares).all():
                    highest[name, resource] = float(np.nanmax(shares))
        labels = ["profile", "resource"]
        text = "Nodes that have the resource, by whether their reading is fresh, stale or missing."
        yield gauge("berth_load_readings", text, [*labels, "state"], readings)
        yield gauge("berth_load_hot_nodes", "Nodes whose load is over the threshold.", labels, hot)
        text = "The highest share of a node that is in use, with the estimates for new pods."
        yield gauge("berth_load_highest_ratio", text, labels, highest)
