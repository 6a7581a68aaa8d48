"""Random teams on random clusters, with every evicted pod recreated at once."""

from collections import Counter
from random import Random

import pytest

from berth.engine.instructions import Bind, Evict
from berth.plugins.quotas.namespaces import NamespaceTeams
from tests.support.engine import Harness
from tests.support.manifests import node
from tests.support.quotas import GPU, quota, team_pod


class World:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.limits = {}
        for team in "abc":
            least = {"cpu": random.randint(0, 8), GPU: random.randint(0, 4)}
            least = dict(random.sample(sorted(least.items()), random.randint(1, 2)))
            self.limits[team] = least, {r: n + random.randint(0, 10) for r, n in least.items()}
        nodes = [node(f"n{n}", cpu=8, resources={GPU: 4}) for n in range(random.randint(1, 3))]
        quotas = [quota(team, *limits) for team, limits in self.limits.items()]
        self.harness = Harness(*nodes, *quotas, seed=seed)
        self.specs, self.bound, self.leaving, self.serial = {}, set(), [], 0

    def submit(self, team, spec):
        self.serial += 1
        name = f"{team}{self.serial}"
        self.specs[name] = spec
        self.harness.apply(team_pod(name, **spec))

    def remove(self, name):
        del self.specs[name]
        self.bound.discard(name)
        self.harness.delete(team_pod(name))

    def used(self, team, without=()):
        total = Counter()
        for name in self.bound.difference(without):
            if name[0] == team:
                total.update({"cpu": self.specs[name]["cpu"], GPU: self.specs[name]["gpus"]})
        return total

    def turn(self):
        """Carry out the engine's instructions, and end one victim. False once all is quiet."""
        instructions = self.harness.run()
        for each in instructions:
            if isinstance(each, Bind):
                name, team = each.pod.name, each.pod.namespace
                self.bound.add(name)
                self.harness.apply(team_pod(name, on=each.node_name, **self.specs[name]))
                _, most = self.limits.get(team, ({}, {}))
                assert all(self.used(team)[r] <= n for r, n in most.items()), "past max"
            elif isinstance(each, Evict):
                self.leaving += [victim.name for victim in each.victims]
                for victim in each.victims:
                    assert victim.namespace == each.preemptor.namespace or self.borrows(victim)
                    self.submit(victim.namespace, self.specs[victim.name])
        if not self.leaving:
            return bool(instructions)
        self.remove(self.leaving.pop(self.random.randrange(len(self.leaving))))
        return True

    def borrows(self, victim):
        least, _ = self.limits.get(victim.namespace, ({}, {}))
        used = self.used(victim.namespace, without=set(self.leaving) - {victim.name})
        named = [resource for resource in least if resource in victim.requests]
        return not named or any(used[resource] > least[resource] for resource in named)

    def settle(self):
        assert any(not self.turn() for _ in range(100)), "the evictions never end"


@pytest.mark.parametrize("seed", [*range(20), 44, 77, 149])
def test_no_team_passes_max_or_loses_its_min_and_evictions_end(seed):
    world = World(seed)
    random = world.random
    for _ in range(12):
        for _ in range(random.randint(1, 3)):
            spec = {"cpu": random.randint(1, 5), "gpus": random.choice([0, 0, 1, 2])}
            world.submit(random.choice("aabbccz"), spec | {"priority": random.randint(0, 2)})
        if random.random() < 0.4:
            world.remove(random.choice(sorted(world.specs)))
        world.settle()
        # The safety net retries every pod, so it would show a wake-up that was missed.
        assert not [each for each in world.harness.run(301) if isinstance(each, Bind | Evict)]
    for team in "abc":
        counted = world.harness.cluster.shared[NamespaceTeams].used(team)
        assert (counted["cpu"], counted[GPU]) == (
            1000 * world.used(team)["cpu"],
            world.used(team)[GPU],
        )
