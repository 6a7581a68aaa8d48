"""What fits where, worked out from the model's objects with none of Berth's code."""

import math
from typing import NamedTuple

RESOURCES = ("cpu", "gpus")


class Seat(NamedTuple):
    """Room that is taken or spoken for."""

    node: str
    cpu: int
    gpus: int
    team: str
    claim: object = None


def seat(pod, node_name):
    return Seat(node_name, pod.cpu, pod.gpus, pod.team, pod.claim)


def total(seats, resource):
    return sum(getattr(each, resource) for each in seats)


def fits(model, pod, node, seats):
    here = [pod, *(each for each in seats if each.node == node.name)]
    return (
        not node.cordoned
        and all(total(here, r) <= getattr(node, r) for r in RESOURCES if getattr(pod, r))
        and all(
            total([pod, *(each for each in seats if each.team in limits.teams)], resource) <= most
            for limits in model.limits_on(pod.team)
            for resource, most in limits.max.items()
            if getattr(pod, resource)
        )
        and (pod.claim is None or _gets_volume(model, pod.claim, node, here))
    )


def all_fit(model, places, seats):
    """Whether each pod fits on the node that `places` names for it."""
    seats = list(seats)
    for pod, node_name in places.items():
        if node_name not in model.nodes or not fits(model, pod, model.nodes[node_name], seats):
            return False
        seats.append(seat(pod, node_name))
    return True


def free_at(node, pods, held, end_of):
    """When enough of the node's pods will have ended for the held seats to be free."""
    for time in sorted({0, *map(end_of, pods)}):
        seats = [*held, *(pod for pod in pods if end_of(pod) > time)]
        if all(total(seats, r) <= getattr(node, r) for r in RESOURCES if total(held, r)):
            return time
    return math.inf


def surely_fit(model, pods, needed, nodes, seats, leader=None):
    """Whether so many of the pods get a node, in whatever order they come and whichever they take.

    The engine's search is not exhaustive, but no search can miss such a fit.
    """
    known = {}

    def from_here(placed):
        if len(placed) >= needed and leader in (None, *dict(placed)):
            return True
        if placed not in known:
            taken = seats + [seat(pod, node.name) for pod, node in placed]
            rest = [pod for pod in pods if pod not in dict(placed)]
            moves = [(p, node) for p in rest for node in nodes if fits(model, p, node, taken)]
            known[placed] = bool(moves) and all(from_here(placed | {move}) for move in moves)
        return known[placed]

    return from_here(frozenset())


def _gets_volume(model, claim, node, here):
    promised = {volume.claim: volume for volume in model.volumes.values() if volume.claim}
    if claim in promised:
        return promised[claim].reaches(node)
    if claim.job.storage == "disks":
        return claim.selected_node in ("", node.name)
    rivals = {p.claim for p in here if p.claim and p.claim.job.storage == "local"} - set(promised)
    return len(rivals) <= sum(v.reaches(node) and not v.claim for v in model.volumes.values())
