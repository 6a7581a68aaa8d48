"""Drives the engine with manifests, a hand-wound clock and no I/O."""

import copy
from random import Random

from berth.config.presets import settings_from
from berth.engine.cycle import decide
from berth.engine.instructions import Evict, Report
from berth.model.kinds import PODS
from berth.model.pod_parsing import parse_pod
from berth.testing import Cluster, _stored


def parsed(manifest):
    return parse_pod(_stored(PODS, manifest))


def identified(manifest):
    """A copy with the namespace and UID that the API server would have given it."""
    manifest = copy.deepcopy(manifest)
    meta = manifest["metadata"]
    meta.setdefault("uid", f"{manifest['kind']}/{meta.get('namespace', 'default')}/{meta['name']}")
    return manifest


def with_args(plugin, **args):
    """A profile in which one plugin has these arguments."""
    return {"pluginConfig": [{"name": plugin, "args": args}]}


class Harness(Cluster):
    """`berth.testing.Cluster`, with the engine's insides laid open."""

    def __init__(
        self, *manifests, profile=None, preset="default", plugins=(), pool=None, seed=0, config=None
    ):
        document = {"profiles": [profile or {}], **(config or {})}
        settings = settings_from(document, preset, plugins=plugins)
        self._start(settings, 1000.0, seed, pool)
        self.scheduler, self.profile = self._scheduler, self._profile
        self.cluster = self.scheduler.cluster
        self.instructions = self._instructions
        """Everything that the engine has asked for so far."""
        self.apply(*manifests)

    def run(self, seconds=0):
        """Let time pass, step until idle, and return the new instructions."""
        return self._run(seconds)

    def binds(self, seconds=0):
        return self.schedule(seconds)

    def report(self, name):
        """The latest report about a pod."""
        return [i for i in self.instructions if isinstance(i, Report) and i.pod.name == name][-1]

    def evicted(self):
        return [v.name for i in self.instructions if isinstance(i, Evict) for v in i.victims]

    def causes(self):
        """What each victim so far has been told, by name."""
        orders = (each for each in self.instructions if isinstance(each, Evict))
        return {v.name: text for i in orders for v, text in zip(i.victims, i.causes, strict=True)}

    def diagnose(self, manifest):
        return decide(self.profile, self._parsed(manifest), Random(0)).diagnosis
