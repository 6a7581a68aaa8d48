"""Judges placements from the API's objects alone, using none of Berth's code."""

from collections import Counter, defaultdict
from functools import cache

from kubernetes.utils import parse_quantity

_amount = cache(parse_quantity)


def violations(nodes, pods, quotas=()):
    """What is wrong. A pod may be unbound only if its quota has no room for it."""
    nodes = {node["metadata"]["name"]: node for node in nodes}
    bound = [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
    headroom = _headroom(bound, quotas)
    for pod in pods:
        if pod["spec"].get("nodeName") not in nodes and not _held_by_quota(pod, headroom):
            yield f"{pod['metadata']['name']} is not bound to a node"
    for (team, resource), left in headroom.items():
        if left < 0:
            yield f"{team} is over its quota of {resource}"
    yield from _overfilled(nodes, bound)
    yield from _shared_ports(bound)
    yield from _broken_anti_affinity(nodes, bound)


def _requests(pod):
    total = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        asked = container["resources"].get("requests", {})
        total.update({resource: _amount(text) for resource, text in asked.items()})
    return total


def _headroom(bound, quotas):
    left = {
        (quota["metadata"]["namespace"], resource): _amount(text)
        for quota in quotas
        for resource, text in quota["spec"].get("max", {}).items()
    }
    for team, resource in left:
        members = (pod for pod in bound if pod["metadata"]["namespace"] == team)
        left[team, resource] -= sum(_requests(pod)[resource] for pod in members)
    return left


def _held_by_quota(pod, headroom):
    team = pod["metadata"]["namespace"]
    return any(
        amount > headroom.get((team, resource), amount)
        for resource, amount in _requests(pod).items()
    )


def _overfilled(nodes, bound):
    used = defaultdict(Counter)
    for pod in bound:
        claim = pod.get("status", {}).get("extendedResourceClaimStatus", {})
        claimed = {each["resourceName"] for each in claim.get("requestMappings", ())}
        asked = {resource: n for resource, n in _requests(pod).items() if resource not in claimed}
        used[pod["spec"]["nodeName"]].update(asked)
    for name, amounts in used.items():
        for resource, amount in amounts.items():
            if amount > _amount(nodes[name]["status"]["allocatable"].get(resource, "0")):
                yield f"{name} is over its {resource}"


def _shared_ports(bound):
    users = Counter(
        (pod["spec"]["nodeName"], port["hostPort"], port.get("protocol", "TCP"))
        for pod in bound
        for container in pod["spec"]["containers"]
        for port in container.get("ports", ())
        if port.get("hostPort")
    )
    for (name, port, _), count in users.items():
        if count > 1:
            yield f"{name} has {count} pods on port {port}"


def _broken_anti_affinity(nodes, bound):
    """Terms must select by matchLabels, within the pod's own namespace."""

    def domain(pod, key):
        value = nodes[pod["spec"]["nodeName"]]["metadata"]["labels"].get(key)
        return value and (pod["metadata"]["namespace"], key, value)

    rules = [(pod, term) for pod in bound for term in _anti_affinity(pod)]
    residents = defaultdict(list)
    for key in {term["topologyKey"] for _, term in rules}:
        for pod in bound:
            if place := domain(pod, key):
                residents[place].append(pod)
    for pod, term in rules:
        shunned = term["labelSelector"]["matchLabels"].items()
        for other in residents.get(domain(pod, term["topologyKey"]), ()):
            if other is not pod and shunned <= other["metadata"].get("labels", {}).items():
                yield f"{pod['metadata']['name']} is beside {other['metadata']['name']}"


def _anti_affinity(pod):
    rules = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    return rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
