"""Judges allocations of devices from the API's objects alone, using none of Berth's code."""

import json
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support.devices import FINALIZER
from tests.support.known_selectors import amount, lookup, selects

KINDS = ("Node", "DeviceClass", "ResourceSlice", "Pod", "ResourceClaim")


def stored(api):
    """What the checks read. Claims come last, since a pod is bound after they are written."""
    return [item for kind in KINDS for item in api.list(kind)]


def faults(objects):
    """What is wrong with the allocations, and with the bound pods that need them."""
    nodes, classes, slices, pods, claims = (_of_kind(objects, kind) for kind in KINDS)
    catalogue = _Catalogue(nodes, classes, slices)
    for claim in filter(_allocation, claims):
        if unknown := [r for r in _results(claim) if _id(r) not in catalogue.devices]:
            yield f"{_name(claim)} has {unknown[0]['device']}, which is not published"
        else:
            yield from (f"{_name(claim)} {fault}" for fault in _claim_faults(claim, catalogue))
    yield from _overuse(claims, catalogue)
    yield from _unserved(pods, claims, catalogue)


def overuse(slices, claims):
    """The devices that are given twice, or beyond their capacity or counters."""
    return _overuse(claims, _Catalogue((), (), slices))


def leaks(objects):
    """The claims that hold devices for no bound pod. There are none once all has settled."""
    bound = [pod for pod in _of_kind(objects, "Pod") if pod["spec"].get("nodeName")]
    used = {key for pod in bound for key in _claims_of(pod)}
    for claim in filter(_allocation, _of_kind(objects, "ResourceClaim")):
        if _key(claim) not in used:
            yield f"{_name(claim)} holds devices for no pod"


class _Device(NamedTuple):
    driver: str
    spec: dict
    place: dict
    """The device or its slice, whichever says where it can be reached from."""


class _Catalogue:
    def __init__(self, nodes, classes, slices):
        self.nodes = {_name(node): node for node in nodes}
        self.classes = {_name(each): each["spec"] for each in classes}
        self.devices, self.counters = {}, {}
        newest = defaultdict(int)
        specs = [((s["spec"]["driver"], s["spec"]["pool"]["name"]), s["spec"]) for s in slices]
        for pool, spec in specs:
            newest[pool] = max(newest[pool], spec["pool"]["generation"])
        for pool, spec in specs:
            if spec["pool"]["generation"] == newest[pool]:
                self._publish(pool, spec)

    def _publish(self, pool, spec):
        for device in spec.get("devices") or ():
            place = device if spec.get("perDeviceNodeSelection") else spec
            self.devices[*pool, device["name"]] = _Device(spec["driver"], device, place)
        for group in spec.get("sharedCounters", ()):
            for name, counter in group["counters"].items():
                self.counters[*pool, group["name"], name] = amount(counter["value"])

    def reach(self, place):
        """The names of the nodes that a device, a slice or an allocation is available on."""
        if "nodeName" in place:
            return {place["nodeName"]}
        if "nodeSelector" not in place:
            return set(self.nodes)
        terms = place["nodeSelector"]["nodeSelectorTerms"]
        return {n for n, node in self.nodes.items() if any(_meets(node, term) for term in terms)}

    def suits(self, asked, device):
        selectors = self.classes[asked["deviceClassName"]].get("selectors", [])
        selectors = [*selectors, *asked.get("selectors", ())]
        sizes = device.spec.get("capacity", {})
        return all(
            selects(each["cel"]["expression"], device.driver, device.spec) for each in selectors
        ) and all(
            name in sizes and amount(least) <= amount(sizes[name]["value"])
            for name, least in asked.get("capacity", {}).get("requests", {}).items()
        )


def _meets(node, term):
    labels = node["metadata"].get("labels", {})
    tests = [(labels.get(each["key"]), each) for each in term.get("matchExpressions", ())]
    tests += [(_name(node), each) for each in term.get("matchFields", ())]
    return all(
        (value in each["values"]) == {"In": True, "NotIn": False}[each["operator"]]
        for value, each in tests
    )


def _claim_faults(claim, catalogue):
    if FINALIZER not in claim["metadata"].get("finalizers", ()):
        yield "has no finalizer"
    given = defaultdict(list)
    for result in _results(claim):
        given[result["request"]].append(result)
    chosen = {}
    for request in claim["spec"]["devices"].get("requests", ()):
        options = {f"{request['name']}/{o['name']}": o for o in request.get("firstAvailable", ())}
        options = options or {request["name"]: request["exactly"]}
        if len(served := options.keys() & given.keys()) != 1:
            yield f"serves {request['name']} in {len(served)} ways"
        chosen |= {name: options[name] for name in served}
    nodes = catalogue.reach(_allocation(claim))
    reaches = (catalogue.reach(catalogue.devices[_id(r)].place) for r in _results(claim))
    if nodes != set(catalogue.nodes).intersection(*reaches):
        yield "has the wrong nodeSelector"
    for name, asked in chosen.items():
        yield from _count_faults(name, asked, given[name], nodes, catalogue)
        for result in given[name]:
            yield from _result_faults(asked, result, catalogue)
        if _config_given(claim, name) != _config_due(claim, name, asked, catalogue):
            yield f"has the wrong config for {name}"
    yield from _broken_constraints(claim, catalogue)


def _count_faults(name, asked, results, nodes, catalogue):
    if asked["allocationMode"] == "ExactCount":
        if len(results) != asked["count"]:
            yield f"has {len(results)} devices for {name}, not {asked['count']}"
        return
    # A shareable device without room is left out, and how full it was then is not recorded.
    missed = [
        device
        for key, device in catalogue.devices.items()
        if key not in map(_id, results)
        and catalogue.suits(asked, device)
        and not device.spec.get("allowMultipleAllocations")
    ]
    if not nodes.difference(*(catalogue.reach(device.place) for device in missed)):
        yield f"lacks some of all the devices for {name}"


def _result_faults(asked, result, catalogue):
    device, name = catalogue.devices[_id(result)], result["device"]
    if not catalogue.suits(asked, device):
        yield f"has {name}, which it does not select"
        return
    if not all(_tolerated(taint, asked) for taint in device.spec.get("taints", ())):
        yield f"does not tolerate {name}"
    if bool(result.get("adminAccess")) != bool(asked.get("adminAccess")):
        yield f"has the wrong adminAccess to {name}"
    shareable = device.spec.get("allowMultipleAllocations", False)
    wanted = asked.get("capacity", {}).get("requests", {})
    sizes = device.spec.get("capacity", {}) if shareable else {}
    due = {key: _cost(size, wanted.get(key)) for key, size in sizes.items()}
    consumed = {key: amount(text) for key, text in result.get("consumedCapacity", {}).items()}
    if consumed != due or ("shareID" in result) != shareable:
        yield f"has the wrong share of {name}"


def _tolerated(taint, asked):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in asked.get("tolerations", ())
    )


def _cost(size, wanted):
    """What a request for `wanted` consumes, or None if the policy allows no such share."""
    policy = size.get("requestPolicy", {})
    if wanted is None:
        return amount(policy.get("default", size["value"]))
    wanted = amount(wanted)
    if "validValues" in policy:
        return min((v for v in map(amount, policy["validValues"]) if v >= wanted), default=None)
    limits = {key: amount(text) for key, text in policy.get("validRange", {}).items()}
    cost = max(wanted, least := limits.get("min", 0))
    if step := limits.get("step"):
        cost = least + step * math.ceil((cost - least) / step)
    return cost if cost <= limits.get("max", cost) else None


def _applies(entry, request):
    """An entry that lists no requests applies to all. A request covers its alternatives."""
    listed = entry.get("requests")
    return not listed or request in listed or request.partition("/")[0] in listed


def _config_given(claim, request):
    entries = _allocation(claim)["devices"].get("config", ())
    return _distinct((e["source"], e["opaque"]) for e in entries if _applies(e, request))


def _config_due(claim, request, asked, catalogue):
    sources = {
        "FromClass": catalogue.classes[asked["deviceClassName"]].get("config", ()),
        "FromClaim": claim["spec"]["devices"].get("config", ()),
    }
    return _distinct(
        (source, each["opaque"])
        for source, entries in sources.items()
        for each in entries
        if _applies(each, request)
    )


def _distinct(entries):
    return list(dict.fromkeys(json.dumps(each, sort_keys=True) for each in entries))


def _broken_constraints(claim, catalogue):
    for constraint in claim["spec"]["devices"].get("constraints", ()):
        attribute = constraint.get("matchAttribute") or constraint["distinctAttribute"]
        bound = [r for r in _results(claim) if _applies(constraint, r["request"])]
        devices = [catalogue.devices[_id(result)] for result in bound]
        values = [
            lookup(each.spec.get("attributes", {}), each.driver, *attribute.split("/"))
            for each in devices
        ]
        due = min(len(values), 1) if "matchAttribute" in constraint else len(values)
        if None in values or len(_distinct(values)) != due:
            yield f"breaks its constraint on {attribute}"


def _overuse(claims, catalogue):
    holders = defaultdict(list)
    for claim in filter(_allocation, claims):
        for result in _results(claim):
            if not result.get("adminAccess") and _id(result) in catalogue.devices:
                holders[_id(result)].append(result)
    drawn = Counter()
    for key, results in holders.items():
        device, name = catalogue.devices[key].spec, "/".join(key[1:])
        if len({result.get("shareID") for result in results}) < len(results):
            yield f"{name} is given {len(results)} times"
        for capacity, size in device.get("capacity", {}).items():
            taken = (r.get("consumedCapacity", {}).get(capacity, "0") for r in results)
            if sum(map(amount, taken)) > amount(size["value"]):
                yield f"{name} is over its {capacity}"
        for use in device.get("consumesCounters", ()):
            for counter, size in use["counters"].items():
                drawn[*key[:2], use["counterSet"], counter] += amount(size["value"])
    for key, total in drawn.items():
        if total > catalogue.counters[key]:
            yield f"{'/'.join(key[1:3])} is over its {key[3]}"


def _unserved(pods, claims, catalogue):
    claims = {_key(claim): claim for claim in claims}
    served = {each.get("extendedResourceName") for each in catalogue.classes.values()}
    for pod in pods:
        if (node := pod["spec"].get("nodeName")) not in catalogue.nodes:
            continue
        for key in _claims_of(pod):
            status = claims.get(key, {}).get("status", {})
            if pod["metadata"]["uid"] not in [
                each["uid"] for each in status.get("reservedFor", ())
            ]:
                yield f"{_name(pod)} is bound without {key[1]}"
            elif node not in catalogue.reach(status["allocation"]):
                yield f"{_name(pod)} cannot reach {key[1]}"
        reported = catalogue.nodes[node]["status"]["allocatable"]
        lacking = {each for each in served if str(reported.get(each, 0)) == "0"}
        if _extended_asked(pod, lacking) != _extended_given(pod, claims):
            yield f"{_name(pod)} has the wrong devices for its extended resources"


def _extended_asked(pod, resources):
    return {
        (container["name"], resource): int(count)
        for container in [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]
        for resource, count in container["resources"].get("requests", {}).items()
        if resource in resources and int(count)
    }


def _extended_given(pod, claims):
    status = pod.get("status", {}).get("extendedResourceClaimStatus", {})
    claim = claims.get((_key(pod)[0], status.get("resourceClaimName")), {})
    counts = Counter(result["request"] for result in _results(claim))
    return {
        (each["containerName"], each["resourceName"]): counts[each["requestName"]]
        for each in status.get("requestMappings", ())
    }


def _claims_of(pod):
    status = pod.get("status", {})
    made = {each["name"]: each for each in status.get("resourceClaimStatuses", ())}
    entries = [made.get(each["name"], each) for each in pod["spec"].get("resourceClaims", ())]
    if "extendedResourceClaimStatus" in status:
        entries.append(status["extendedResourceClaimStatus"])
    return [(_key(pod)[0], each.get("resourceClaimName", "a claim")) for each in entries]


def _of_kind(objects, kind):
    return [item for item in objects if item["kind"] == kind]


def _name(item):
    return item["metadata"]["name"]


def _key(item):
    return item["metadata"].get("namespace", "default"), _name(item)


def _allocation(claim):
    return claim.get("status", {}).get("allocation", {})


def _results(claim):
    return _allocation(claim).get("devices", {}).get("results") or ()


def _id(result):
    return result["driver"], result["pool"], result["device"]
