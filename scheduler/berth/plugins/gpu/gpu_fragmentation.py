"""Fragmentation gradient descent (Weng et al., USENIX ATC 2023)."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from berth import MAX_SCORE, Arguments, Context, Ints, Nodes, Plugin, Pod
from berth.model.quantity import DEVICES_SUFFIX
from berth.model.requests import is_extended
from berth.plugins.devices.dynamic_resources import DynamicResources
from berth.plugins.devices.inventory import Inventory
from berth.plugins.gpu.demand import Demand
from berth.plugins.gpu.device_order import FullestFirst
from berth.plugins.gpu.stock import WHOLE, Stock, Vacancy
from berth.plugins.gpu.supply import Supply
from berth.plugins.gpu.usability import loss

_COST_OF_OPENING = 1e-4
"""For each idle GPU of a node. It breaks ties, and so keeps the emptier nodes whole."""


class GPUFragmentation(Plugin):
    """Prefer the node on which the pod strands the fewest GPUs.

    A node's fragmentation is the idle GPU capacity that the next GPU pod could not use there.
    A pod that few nodes can take counts for more, so that others leave those nodes to it.
    """

    class Args(Arguments, frozen=True):
        resource_name: str = "nvidia.com/gpu"
        device_class_names: tuple[str, ...] = ()

        def __post_init__(self) -> None:
            if not is_extended(self.resource_name):
                raise ValueError("resourceName must be an extended resource, such as amd.com/gpu")

    args: Args

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        self._demands = {args.resource_name: Demand(context, args.resource_name)}

    def pre_enqueue(self, pod: Pod) -> None:
        if self.args.resource_name in pod.requests:
            self._demands[self.args.resource_name].note_arrival(pod)
        if pod.extra and (inventory := self._inventory):
            self.context.shared(FullestFirst).profiles.add(pod.scheduler_name)
            for resource, _ in pod.extra.amounts:
                if resource.removesuffix(DEVICES_SUFFIX) in inventory.classes.by_name:
                    self._demand(resource).note_arrival(pod)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        stock = self._stock()
        if not stock.installed:
            return 0
        vacancies = stock.vacancies(nodes)
        idle = np.max([vacancy.idle for vacancy in vacancies.values()], axis=0)
        at_stake = idle > 0
        if not at_stake.any():
            return 0
        cost = _COST_OF_OPENING / WHOLE * idle
        before = {resource: vacancy.where(at_stake) for resource, vacancy in vacancies.items()}
        cost[at_stake] += self._loss(pod, nodes.where(at_stake), stock, before)
        saving = cost.max() - cost
        # Rounded down, so that the best nodes alone get the top score.
        return (MAX_SCORE * (saving / saving.max())).astype(np.int64) if saving.any() else 0

    def _loss(
        self, pod: Pod, nodes: Nodes, stock: Stock, before: dict[str, Vacancy]
    ) -> NDArray[np.float64]:
        """How many fewer of each node's GPUs the next GPU pod could use, on average."""
        context, after = self.context, stock.vacancies(nodes, pod)
        lost, weight = np.zeros(len(nodes)), 0.0
        for resource, vacancy in before.items():
            if commonest := self._demand(resource).commonest():
                new_supply = partial(Supply, context.all_nodes, stock, resource)
                shapes = context.memo((stock, resource), new_supply).weigh(commonest)
                lost += loss(shapes, nodes, vacancy, after[resource], pod.requests)
                weight += sum(each for each, _ in shapes)
        return lost / weight if weight else lost

    @cached_property
    def _inventory(self) -> Inventory | None:
        """Not for `__init__`, when the other plugin may not have started."""
        return self.context.shared(Inventory) if self.context.plugin(DynamicResources) else None

    def _stock(self) -> Stock:
        inventory, args = self._inventory, self.args
        return self.context.memo(
            (Stock, inventory and (inventory.catalog.version, inventory.classes.version)),
            lambda: Stock(self.context, inventory, args.resource_name, args.device_class_names),
        )

    def _demand(self, resource: str) -> Demand:
        if resource not in self._demands:
            classes = self._inventory.classes.by_name if self._inventory else ()
            kept = {self.args.resource_name, *(name + DEVICES_SUFFIX for name in classes)}
            self._demands = {name: each for name, each in self._demands.items() if name in kept}
            self._demands[resource] = Demand(self.context, resource)
        return self._demands[resource]
