"""Readings of use, from metrics.k8s.io or from Prometheus. Amounts are in the scheduler's units."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import msgspec

from berth import Context, Reader, RequestError
from berth.model.meta import ApiObject, Kind, Wire
from berth.model.quantity import MAX_AMOUNT, Quantity, approximately, is_in_thousandths
from berth.plugins.load.settings import EVERY_POD_USES, PrometheusSettings, Queries


class Reading(NamedTuple):
    at: float
    use: Sequence[float]
    """For each measured resource, or NaN where it is unknown."""


Readings = dict[str, Reading]
"""By a node's name, or a pod's namespace/name."""


@dataclass
class PollResult:
    nodes: Readings = field(default_factory=dict)
    pods: Readings = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def part(self, title: str = "") -> Iterator[None]:
        """One part that fails leaves the others of use."""
        try:
            yield
        except (RequestError, ValueError, RecursionError) as error:
            self.problems.append(f"{title}{error}")


class _Consumption(Wire, frozen=True):
    usage: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _UsageSample(ApiObject, frozen=True):
    timestamp: datetime | None = None
    usage: dict[str, Quantity] = msgspec.field(default_factory=dict)
    containers: tuple[_Consumption, ...] = ()


_SERIES_PER_TURN = 1000
_NOT_FOUND = 404
_API_VERSION = "metrics.k8s.io/v1beta1"
NODE_METRICS = Kind("NodeMetrics", _API_VERSION, "nodes", _UsageSample, namespaced=False)
POD_METRICS = Kind("PodMetrics", _API_VERSION, "pods", _UsageSample)


class MetricsApi:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def poll(self, api: Reader, found: PollResult) -> None:
        with found.part():
            await self._read(api, NODE_METRICS, found.nodes)
            await self._read(api, POD_METRICS, found.pods)

    async def _read(self, api: Reader, kind: Kind[_UsageSample], readings: Readings) -> None:
        try:
            async for each in api.fetch(kind):
                meta, now = each.metadata, self._context.clock()
                parts = [part.usage for part in each.containers] or [each.usage]
                # A node's clock may be ahead of ours.
                at = min(each.timestamp.timestamp(), now) if each.timestamp else now
                key = f"{meta.namespace}/{meta.name}" if kind.namespaced else meta.name
                readings[key] = Reading(at, tuple(_total(parts, r) for r in EVERY_POD_USES))
        except RequestError as error:
            if error.status == _NOT_FOUND:
                raise ValueError(f"{error} Check that metrics-server is installed.") from error
            raise


def _total(parts: list[dict[str, Quantity]], resource: str) -> float:
    try:
        return _amount(resource, sum(approximately(part[resource]) for part in parts))
    except (KeyError, ValueError):
        return math.nan


def _amount(resource: str, units: float) -> float:
    return min(units * 1000 if is_in_thousandths(resource) else units, MAX_AMOUNT)


class _QuerySeries(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[msgspec.Raw]


class _QueryReply(msgspec.Struct):
    data: _Vector


class PrometheusQueries:
    def __init__(self, context: Context, settings: PrometheusSettings) -> None:
        self._context = context
        self._endpoint = settings.endpoint()
        self._queries = settings.queries

    async def poll(self, api: Reader, found: PollResult) -> None:
        for resource, queries in self._queries.items():
            with found.part(f"the queries for {resource}: "):
                for name, amount in (await self._nodes(api, resource, queries)).items():
                    self._add(found.nodes, name, resource, amount)
                if queries.pods:
                    await self._pods(api, resource, queries, found.pods)

    async def _nodes(self, api: Reader, resource: str, queries: Queries) -> dict[str, float]:
        use, label, context = dict[str, float](), queries.node_label, self._context
        async for labels, percent in self._ask(api, queries.nodes):
            if node := context.node(labels.get(label, "")):
                if node.name in use:
                    raise ValueError(
                        f"node {node.name} has several series. Wrap the query in avg by ({label})"
                    )
                offered = {**node.allocatable, **context.offered(node.name)}
                use[node.name] = min(percent, 100) / 100 * offered.get(resource, 0)
        if not use:
            raise ValueError(
                f"no series has a node's name in the label {label!r}. Check the query and nodeLabel"
            )
        return use

    async def _pods(self, api: Reader, resource: str, queries: Queries, readings: Readings) -> None:
        async for labels, units in self._ask(api, queries.pods):
            if "namespace" in labels and "pod" in labels:
                key = f"{labels['namespace']}/{labels['pod']}"
                self._add(readings, key, resource, _amount(resource, units))

    def _add(self, readings: Readings, key: str, resource: str, amount: float) -> None:
        at, use = readings.get(key) or (self._context.clock(), [math.nan] * len(self._queries))
        readings[key] = Reading(
            at,
            tuple(
                old if each != resource else amount if math.isnan(old) else old + amount
                for each, old in zip(self._queries, use, strict=True)
            ),
        )

    async def _ask(self, api: Reader, query: str) -> AsyncIterator[tuple[dict[str, str], float]]:
        """Without NaN and the like, which a division by zero gives."""
        reply = await api.call(self._endpoint, "api/v1/query", query={"query": query})
        decode = msgspec.json.Decoder(_QuerySeries).decode
        try:
            for count, raw in enumerate(msgspec.json.decode(reply, type=_QueryReply).data.result):
                if count % _SERIES_PER_TURN == 0:
                    await api.pause()
                if 0 <= (number := float((series := decode(raw)).value[1])) < math.inf:
                    yield series.metric, number
        except msgspec.DecodeError as error:
            raise ValueError(f"the reply is no instant vector: {error}") from error
