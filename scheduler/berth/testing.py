"""Builders and an in-memory cluster, to unit-test a plugin with no API server."""

import asyncio
import copy
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any, Self, cast

import msgspec

from berth.config.presets import settings_from
from berth.engine.cycle import decide
from berth.engine.instructions import Ask, Bind, Instruction, Report
from berth.engine.scheduler import Scheduler
from berth.framework.cluster_api import ClusterApi
from berth.framework.plugin import Plugin
from berth.framework.settings import Settings
from berth.framework.verdicts import PluginError
from berth.model.kinds import PODS
from berth.model.meta import Kind
from berth.model.pod import Pod
from berth.model.pod_parsing import parse_pod
from berth.model.selectors import Selector

__all__ = ["Cluster", "make_node", "make_object", "make_pod"]

_Manifest = dict[str, Any]
_Quantity = str | int | float
_Labels = Mapping[str, str]
_MOST_STEPS = 1_000_000


def make_object(
    api_version: str,
    kind: str,
    name: str,
    *,
    namespace: str | None = None,
    labels: _Labels | None = None,
    annotations: _Labels | None = None,
    **fields: Any,
) -> _Manifest:
    """Any object's manifest. Other keywords are its top-level fields, such as `spec`."""
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": _present(metadata), **fields}


def make_node(
    name: str,
    *,
    cpu: _Quantity = "4",
    memory: _Quantity = "16Gi",
    pods: int = 110,
    resources: Mapping[str, _Quantity] | None = None,
    labels: _Labels | None = None,
    annotations: _Labels | None = None,
    taints: Iterable[str] = (),
    **spec: Any,
) -> _Manifest:
    """A Ready node. `resources` adds to its allocatable, and a taint is `key[=value]:Effect`."""
    allocatable = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    return make_object(
        "v1",
        "Node",
        name,
        labels={"kubernetes.io/hostname": name, **(labels or {})},
        annotations=annotations,
        spec={"taints": [_taint(text) for text in taints], **spec},
        status={
            "capacity": dict(allocatable),
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    )


def make_pod(
    name: str,
    *,
    cpu: _Quantity | None = None,
    memory: _Quantity | None = None,
    requests: Mapping[str, _Quantity] | None = None,
    host_port: int | None = None,
    namespace: str = "default",
    labels: _Labels | None = None,
    annotations: _Labels | None = None,
    **spec: Any,
) -> _Manifest:
    """A pod for Berth with one container. Other keywords are spec fields, such as `nodeName`."""
    asked = _quantities({"cpu": cpu, "memory": memory, **(requests or {})})
    # The API server wants a limit equal to the request for whatever cannot be overcommitted.
    limits = {key: value for key, value in asked.items() if "/" in key or "hugepages" in key}
    container: _Manifest = {"name": "app", "image": "app"}
    container["resources"] = {"requests": asked, "limits": limits}
    if host_port:
        container["ports"] = [{"containerPort": host_port, "hostPort": host_port}]
    return make_object(
        "v1",
        "Pod",
        name,
        namespace=namespace,
        labels=labels,
        annotations=annotations,
        spec={"schedulerName": "berth", "containers": [container], **spec},
    )


class Cluster:
    """The real engine, with `plugins` added to a preset. `args` is by plugin name.

    Its clock starts at `now` and moves only in `schedule`. Of the async hooks it runs only
    filters, scores and reviews, and gives them no `api`.
    """

    def __init__(
        self,
        *objects: _Manifest,
        plugins: Iterable[type[Plugin]] = (),
        args: Mapping[str, Mapping[str, Any]] | None = None,
        preset: str = "default",
        now: float = 0.0,
    ) -> None:
        plugins = list(plugins)
        for each in plugins:
            if not (isinstance(each, type) and issubclass(each, Plugin)):
                raise TypeError(f"{each!r} is neither a decorated function nor a Plugin subclass.")
        listed = [{"name": name, "args": values} for name, values in (args or {}).items()]
        config = {"profiles": [{"pluginConfig": listed}]}
        self._start(settings_from(config, preset, plugins=plugins), now)
        self.apply(*objects)

    def apply(self, *objects: _Manifest) -> Self:
        """Create objects, or update those of the same name."""
        for each in objects:
            self._scheduler.handlers.upsert(kind := self._kind(each), _stored(kind, each))
        return self

    def delete(self, *objects: _Manifest) -> Self:
        for each in objects:
            self._scheduler.handlers.remove(
                kind := self._kind(each), _stored(kind, each).metadata.uid
            )
        return self

    def schedule(self, after: float = 0) -> dict[str, str]:
        """Let some seconds pass and place what can be placed. Returns pod name to node name."""
        return {
            each.pod.name: each.node_name for each in self._run(after) if isinstance(each, Bind)
        }

    def why_pending(self, pod_name: str) -> str:
        """The message from the pod's last failed attempt, or an empty string."""
        reports = (each for each in reversed(self._instructions) if isinstance(each, Report))
        return next((each.message for each in reports if each.pod.name == pod_name), "")

    def fitting(self, pod: _Manifest) -> list[str]:
        """The sorted names of the nodes that pass every filter for a pod. It is not created."""
        with self._scheduler.cluster.trial():
            diagnosis = decide(self._profile, self._parsed(pod), Random(0)).diagnosis
        return sorted(node.name for node in diagnosis.nodes.where(diagnosis.fitting))

    def scores(self, pod: _Manifest, plugin_name: str) -> dict[str, int]:
        """One plugin's score, from 0 to 100, for every node."""
        nodes = self._scheduler.cluster.nodes
        scores = self._profile.rank(self._parsed(pod), nodes).scores[plugin_name]
        values = [scores] * len(nodes) if isinstance(scores, int) else scores.tolist()
        return dict(zip((node.name for node in nodes), values, strict=True))

    def _start(
        self, settings: Settings, now: float, seed: int = 0, pool: Selector | None = None
    ) -> None:
        self.now = now
        self._scheduler = Scheduler(settings, lambda: self.now, Random(seed), pool, asks=True)
        self._profile = next(iter(self._scheduler.profiles.values()))
        self._instructions: list[Instruction] = []

    def _run(self, seconds: float) -> list[Instruction]:
        self.now += seconds
        new: list[Instruction] = []
        for _ in range(_MOST_STEPS):
            if self._scheduler.step():
                continue
            new += (drained := self._scheduler.drain())
            if not self._answer([each for each in drained if isinstance(each, Ask)]):
                self._instructions += new
                return new
        raise RuntimeError("The scheduler never went idle. Does a plugin keep waking its pods?")

    def _answer(self, asks: list[Ask]) -> bool:
        """Returns whether there were any."""

        async def answer(ask: Ask) -> str:
            try:
                await ask.call(cast(ClusterApi, None))
            except PluginError as error:
                return str(error)
            return ""

        for ask in asks:
            self._scheduler.answered(ask, asyncio.run(answer(ask)))
        return bool(asks)

    def _parsed(self, pod: _Manifest) -> Pod:
        return self._scheduler.recounts.complete(parse_pod(_stored(PODS, pod)))

    def _kind(self, manifest: _Manifest) -> Kind[Any]:
        named = [kind for kind in self._scheduler.kinds if kind.name == manifest["kind"]]
        if not named:
            raise LookupError(f"No plugin watches the kind {manifest['kind']}.")
        group = manifest.get("apiVersion", "").rpartition("/")[0]
        return next((kind for kind in named if kind.group == group), named[0])


def _stored(kind: Kind[Any], manifest: _Manifest) -> Any:
    """The object with the namespace and UID that the API server would have given it."""
    manifest = copy.deepcopy(manifest)
    meta = manifest["metadata"]
    meta.setdefault("uid", f"{kind.name}/{meta.get('namespace', 'default')}/{meta['name']}")
    if kind.namespaced:
        meta.setdefault("namespace", "default")
    return msgspec.convert(manifest, kind.wire_type)


def _taint(text: str) -> dict[str, str]:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _quantities(amounts: Mapping[str, _Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in _present(amounts).items()}


def _present(fields: Mapping[str, Any]) -> _Manifest:
    return {key: value for key, value in fields.items() if value is not None}
