from collections.abc import Hashable, Iterator

import numpy as np

from berth import Arguments, Change, Ints, Nodes, Obstacle, Plugin, Pod, Rejection, Wakes
from berth.model.quantity import DEVICES_SUFFIX, MAX_AMOUNT, Amounts
from berth.model.requests import is_extended, shortage_of
from berth.plugins.resources.scoring import usages
from berth.plugins.resources.shortage import Shortage
from berth.plugins.resources.strategies import ScoringStrategy


class NodeResourcesFit(Plugin):
    """Keep the nodes with room for everything the pod requests, and score by how full they get."""

    class Args(Arguments, frozen=True):
        ignored_resources: tuple[str, ...] = ()
        ignored_resource_groups: tuple[str, ...] = ()
        scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")

        def __post_init__(self) -> None:
            if any("/" in group for group in self.ignored_resource_groups):
                raise ValueError("an ignored resource group is the part before the '/'")

    args: Args
    idle_points = ("preFilter", "preScore")
    reports_every_reason = True
    rechecks = "on change"

    def resource_needs(self, pod: Pod) -> Amounts:
        needs = pod.metered_demand
        if self.args.ignored_resources or self.args.ignored_resource_groups:
            return {name: amount for name, amount in needs.items() if not self._ignores(name)}
        return needs

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        for resource, amount in self.resource_needs(pod).items():
            free = nodes.available(resource, pod.priority)
            short = free < amount
            if resource.endswith(DEVICES_SUFFIX):
                # DynamicResources knows better which devices are free, but not which are held.
                short &= nodes.free(resource) >= amount
            if np.count_nonzero(short):
                too_small = resource != "pods" and nodes.allocatable(resource) < amount
                yield Rejection(shortage_of(resource), short, too_small, evidence=resource)

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        yield Shortage(self.context, pod, nodes, rejection).obstacle()

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        strategy = self.args.scoring_strategy
        return self.context.memo_scores(
            tuple(pod.scoring_requests.items()),
            nodes,
            lambda some: strategy.score(usages(pod, some, strategy.resources, with_defaults=True)),
        )

    def wakes(self, change: Change) -> Wakes:
        if change.adds_node or change.alters_node("allocatable"):
            node_name = change.new.name
        elif change.vacated_node or change.alters_pod("requests"):
            node_name = change.old.node_name
        else:
            return False
        context, rooms = self.context, dict[Hashable, Amounts]()

        def room(priority: int, evicting: bool) -> Amounts:
            # Pods are tested over many steps, and the first that is woken may take the room.
            key = (priority, evicting, len(context.pods_on(node_name)))
            if key not in rooms:
                rooms[key] = self._room(node_name, priority, evicting)
            return rooms[key]

        def has_room(pod: Pod) -> bool:
            hold = context.hold_for(pod)
            free = room(pod.priority, pod.may_preempt and hold is None)
            # On its nominated node, the pod's own hold is already subtracted.
            own = hold is not None and hold.pod.node_name == node_name
            needs = self.resource_needs(pod).items()
            return all(free.get(name, 0) >= (0 if own else amount) for name, amount in needs)

        return has_room

    def likeness(self, pod: Pod) -> Hashable:
        return tuple(pod.requests.items()), pod.extra and pod.extra.unmetered

    def _room(self, node_name: str, priority: int, evicting: bool) -> Amounts:
        """What a pod of this priority could use, perhaps by evicting every pod below it."""
        context = self.context
        node = context.node(node_name)
        staying = [p for p in context.pods_on(node_name) if not evicting or p.priority >= priority]
        # Other holds are left out, so that a pod is woken to learn that one is in its way.
        nominees = (hold.pod for hold in context.holds(node_name) if hold.is_nomination)
        staying += [pod for pod in nominees if pod.priority >= priority]
        # What a plugin offers can grow with no change that this one hears of.
        return dict.fromkeys(context.offered(node_name), MAX_AMOUNT) | {
            resource: amount - sum(pod.amount(resource) for pod in staying)
            for resource, amount in (node.allocatable.items() if node else ())
            if amount
        }

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )
