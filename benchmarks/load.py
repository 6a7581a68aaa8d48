"""Places and rebalances pods whose use differs from their requests, with and without readings.

Run it with `make bench-load`. docs/load.md gives the method.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from random import Random
from statistics import median

import msgspec

from berth.kube.list_splitter import ListSplitter
from tests.support.load import NAME, MetricsStandIn, load_aware, read
from tests.support.manifests import node, pod
from tests.support.rebalancing import Rebalanced, replicas, running_on

_NODES, _CORES = 50, 32
_MEAN_LOAD = 0.6
_POLL_SECONDS = 15
_THRESHOLD = 0.8
_MOST_PASSES = 20


class Simulation:
    """An engine whose nodes report the sum of what their pods really use."""

    def __init__(self, seed, profile):
        nodes = [node(f"node-{i:02}", cpu=_CORES, memory="256Gi") for i in range(_NODES)]
        self.engine = Rebalanced(*nodes, profile=profile, holding=True, seed=seed)
        self.random = Random(seed)
        self.use = {}
        """Cores, by the pod's name. A replacement uses what the pod did."""

    def cores(self):
        cores = Counter({each.name: 0 for each in self.engine.cluster.nodes})
        for name, each in self.engine.pods.items():
            cores[each["spec"]["nodeName"]] += self.use[name.rstrip("x")]
        return cores

    def heat(self):
        shares = [each / _CORES for each in self.cores().values()]
        return [100 * max(shares), sum(share > _THRESHOLD for share in shares)]

    def wait(self, polls):
        for _ in range(polls):
            self.engine.now += _POLL_SECONDS
            if NAME in self.engine.profile.plugins:
                pods = {name: self.use[name.rstrip("x")] for name in self.engine.pods}
                read(self.engine, self.cores(), pods)

    def deploy(self):
        """A Deployment arrives whole between two readings, before its use is known."""
        random, engine, app = self.random, self.engine, 0
        while sum(self.use.values()) < _MEAN_LOAD * _NODES * _CORES:
            self.wait(1)
            request, app = random.choice([0.25, 0.5, 1, 2]), app + 1
            typical = min(request * random.lognormvariate(-0.3, 1), 6)
            pods = replicas(f"app{app}", [""] * random.randint(2, 30), cpu=request, memory="1Gi")
            pending = {
                p["metadata"]["name"]: {k: v for k, v in p.items() if k != "status"} for p in pods
            }
            self.use |= {name: typical * random.uniform(0.8, 1.2) for name in pending}
            placed = engine.apply(*pending.values()).binds()
            assert placed.keys() == pending.keys(), "a pod was left waiting"
            engine.pods |= {name: running_on(pending[name], on) for name, on in placed.items()}
            engine.apply(*(engine.pods[name] for name in placed))

    def drift(self):
        """Each pod's use changes, and the total stays as it was."""
        changed = {
            n: min(use * self.random.lognormvariate(0, 0.7), 8) for n, use in self.use.items()
        }
        scale = sum(self.use.values()) / sum(changed.values())
        self.use = {name: use * scale for name, use in changed.items()}

    def rebalance(self):
        """Until a pass is empty. Returns the moves, and how many of them were for load."""
        reasons = []
        for _ in range(_MOST_PASSES):
            self.wait(40)
            if not (moves := self.engine.plan().moves):
                return [len(reasons), reasons.count("load")]
            for planned in moves:
                if move := self.engine.carry_out(planned):
                    reasons.append(move.reason)
                    self.wait(1)
        raise SystemExit("The passes did not converge")


def play(seed, profile):
    simulation = Simulation(seed, profile)
    simulation.deploy()
    placed = simulation.heat()
    simulation.drift()
    drifted, moves = simulation.heat(), simulation.rebalance()
    return [*placed, *drifted, *simulation.heat(), *moves]


class Replayed:
    """The metrics API's lists, in the pieces in which they would arrive."""

    def __init__(self, stand_in):
        self.lists = {p: json.dumps(stand_in(f"/{p}", None)[1]).encode() for p in ("nodes", "pods")}

    async def fetch(self, kind):
        data, splitter = self.lists[kind.plural], ListSplitter()
        decode = msgspec.json.Decoder(kind.wire_type).decode
        for start in range(0, len(data), 1 << 16):
            for raw in splitter.feed(data[start : start + (1 << 16)]):
                yield decode(raw)


def costs():
    random, names = Random(0), [f"node-{i}" for i in range(5000)]
    use = {name: random.uniform(0, 24) for name in names}
    api = Replayed(MetricsStandIn(use, {f"pod-{i}": random.random() for i in range(150_000)}))
    engines = [
        Rebalanced(*(node(n, cpu=_CORES) for n in names), profile=p) for p in ({}, load_aware())
    ]
    engines[1].now, began = time.time(), time.process_time()
    asyncio.run(engines[1].profile.plugins[NAME].poll(api))
    print(f"A poll of 5,000 nodes and 150,000 pods: {time.process_time() - began:.1f} s of CPU")
    seconds = [0.0, 0.0]
    for turn in range(20):
        for which, engine in enumerate(engines):
            engine.apply(*(pod(f"new-{turn}-{i}", cpu=1) for i in range(100)))
            began = time.process_time()
            engine.run()
            seconds[which] += time.process_time() - began
    print(f"A decision on 5,000 nodes: {seconds[1] / 2:.2f} ms, {seconds[1] / seconds[0]:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=9)
    seeds = range(parser.parse_args().seeds)
    stages = ("Placed", "After use drifts", "Rebalanced")
    heads = [f"{stage}: {what}" for stage in stages for what in ("hottest %", "hot nodes")]
    print("| Profile |", " | ".join([*heads, "Moves", "For load"]), "|")
    for name, profile in {"default": {}, NAME: load_aware()}.items():
        columns = zip(*(play(seed, profile) for seed in seeds), strict=True)
        cells = (f"{median(each):.0f} ({min(each):.0f} to {max(each):.0f})" for each in columns)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    costs()


if __name__ == "__main__":
    main()
