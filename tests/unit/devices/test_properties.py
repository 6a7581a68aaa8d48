"""Through any changes and trials, what is kept in arrays equals what a plain search finds."""

from random import Random

import pytest

from berth.plugins.devices.allocator import allocate
from berth.plugins.devices.inventory import Inventory
from tests.support.device_clusters import DeviceHarness, gpu_pod, having, shareable
from tests.support.devices import (
    DRIVER,
    alternative,
    device,
    device_class,
    first_available,
    request,
    resource_slice,
)
from tests.support.manifests import node

NAMES = "abcd"
RACK = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
PLACES = [{}, {}, {}, {"allNodes": True}, {"nodeSelector": {"nodeSelectorTerms": [RACK]}}]
COUNTER = {"counters": {"slices": {"value": "1"}}}


def random_slice(dice):
    def one(name):
        made = shareable(name, "4") if dice.random() < 0.3 else device(name)
        made |= device(name, {"model": dice.choice("xy"), "root": dice.randrange(2)})
        if dice.random() < 0.1:
            made["taints"] = [{"key": "broken", "effect": "NoSchedule"}]
        if has_counters and dice.random() < 0.5:
            made["consumesCounters"] = [{"counterSet": "g", **COUNTER}]
        return made

    where, part, has_counters = dice.choice(NAMES), dice.choice("12"), dice.random() < 0.2
    spec = {"sharedCounters": [{"name": "g", **COUNTER}]} if has_counters else {}
    devices = [one(f"d{part}{n}") for n in range(dice.randrange(5))]
    spec |= dice.choice(PLACES) | {"generation": dice.choice([1, 1, 1, 2])}
    return resource_slice(where, devices, name=where + part, **spec)


def random_pod(dice, name):
    def asked(build, name):
        selectors = [having("model", "x")] * (dice.random() < 0.3)
        capacity = {"memory": dice.choice("13")} if dice.random() < 0.3 else None
        return build(name, *selectors, count=dice.choice([1, 1, 2]), capacity=capacity)

    requests = [asked(request, name) for name in "pq"[: dice.choice([1, 1, 2])]]
    if dice.random() < 0.2:
        requests[0] = first_available("p", *(asked(alternative, name) for name in "uv"))
    rules = {"constraints": [{"matchAttribute": f"{DRIVER}/root"}]} if dice.random() < 0.2 else {}
    return gpu_pod(name, *requests, devices=rules)


def by_plain_search(harness, claim_name):
    inventory, nodes = harness.cluster.shared[Inventory], harness.cluster.nodes
    spec = harness.tracker.claims[f"default/{claim_name}"].claim.spec_key
    wanted = [inventory.selections.wanted.__wrapped__(spec)]
    found = (
        allocate(wanted, inventory.reachable(nodes.only(at)), inventory.usage)
        for at in range(len(nodes))
    )
    return sorted(each.name for each, solution in zip(nodes, found, strict=True) if solution)


def holdings(harness):
    accounts = harness.tracker.claims.items()
    return {key: sorted(map(repr, each.counted)) for key, each in accounts if each.counted}


@pytest.mark.parametrize("seed", range(20))
def test_verdicts_follow_every_change(seed):
    dice, placed, verdicts = Random(seed), [], set()
    harness = DeviceHarness(*(node(name, labels={"rack": dice.choice("12")}) for name in NAMES))
    for step in range(40):
        changes = [
            *[lambda: harness.apply(random_slice(dice))] * 5,
            lambda: harness.delete(random_slice(dice)),
            lambda: harness.apply(node(dice.choice(NAMES), labels={"rack": dice.choice("12")})),
            lambda: harness.apply(device_class("gpu", dice.choice(["true", having("root", 0)]))),
            lambda: placed and harness.delete(*placed.pop(0)),
        ]
        dice.choice(changes)()
        claim, pod = random_pod(dice, f"p{step}")
        fitting = harness.apply(claim).fitting(pod)
        assert fitting == by_plain_search(harness, f"p{step}")
        verdicts.add(bool(fitting))
        if fitting and dice.random() < 0.5:
            assert harness.apply(pod).binds().keys() == {f"p{step}"}
            placed.append((pod, claim))
        before = holdings(harness)
        with harness.cluster.trial():
            for uid in list(harness.cluster.pods):
                harness.cluster.remove(uid)
            assert not harness.cluster.shared[Inventory].usage.shares
        assert holdings(harness) == before
    assert verdicts == {True, False}
