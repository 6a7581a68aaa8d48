"""Readings of use, from metrics.k8s.io or from Prometheus. Amounts are in the scheduler's units."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from berth import Context, Reader, RequestError
from berth.model.meta import ApiObject, Kind, Wire
from berth.model.quantity import MAX_AMOUNT, Quantity, approximately, is_in_thousandths
from berth.plugins.load.settings import EVERY_POD_USES, PrometheusSettings


class Reading(NamedTuple):
    at: float
    use: tuple[float, ...]
    """For each measured resource, or NaN where it is unknown."""


Readings = dict[str, Reading]
"""By a node's name, or a pod's namespace/name."""


class _Consumption(Wire, frozen=True):
    usage: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _UsageSample(ApiObject, frozen=True):
    timestamp: datetime | None = None
    usage: dict[str, Quantity] = msgspec.field(default_factory=dict)
    containers: tuple[_Consumption, ...] = ()


_NOT_FOUND = 404
_API_VERSION = "metrics.k8s.io/v1beta1"
NODE_METRICS = Kind("NodeMetrics", _API_VERSION, "nodes", _UsageSample, namespaced=False)
POD_METRICS = Kind("PodMetrics", _API_VERSION, "pods", _UsageSample)


class MetricsApi:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def nodes(self, api: Reader) -> Readings:
        return await self._read(api, NODE_METRICS)

    async def pods(self, api: Reader) -> Readings:
        return await self._read(api, POD_METRICS)

    async def _read(self, api: Reader, kind: Kind[_UsageSample]) -> Readings:
        readings = {}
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
                raise ValueError(f"{error} Is metrics-server installed?") from error
            raise
        return readings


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
    result: list[_QuerySeries]


class _QueryReply(msgspec.Struct):
    data: _Vector


class PrometheusQueries:
    def __init__(self, context: Context, settings: PrometheusSettings) -> None:
        self._context = context
        self._endpoint = settings.endpoint()
        self._queries = settings.queries

    async def nodes(self, api: Reader) -> Readings:
        at, columns = self._context.clock(), []
        for resource, queries in self._queries.items():
            series, label = await self._ask(api, queries.nodes), queries.node_label
            use: dict[str, float] = {}
            for labels, percent in _numbers(series):
                if node := self._context.node(labels.get(label, "")):
                    if node.name in use:
                        raise ValueError(
                            f"the query for {resource} gives several series for node {node.name}. "
                            f"Wrap it in avg by ({label}) (...)"
                        )
                    use[node.name] = min(percent, 100) / 100 * node.allocatable.get(resource, 0)
            if series and not any(self._context.node(s.metric.get(label, "")) for s in series):
                raise ValueError(
                    f"no series of the query for {resource} has a node's name in the label "
                    f"{label!r}. Set nodeLabel"
                )
            columns.append(use)
        return _joined(at, columns)

    async def pods(self, api: Reader) -> Readings:
        at, columns = self._context.clock(), []
        for resource, queries in self._queries.items():
            use: dict[str, float] = {}
            for labels, units in _numbers(
                await self._ask(api, queries.pods) if queries.pods else []
            ):
                key = f"{labels.get('namespace')}/{labels.get('pod')}"
                use[key] = use.get(key, 0) + _amount(resource, units)
            columns.append(use)
        return _joined(at, columns)

    async def _ask(self, api: Reader, query: str) -> list[_QuerySeries]:
        reply = await api.call(self._endpoint, "api/v1/query", query={"query": query})
        try:
            return msgspec.json.decode(reply, type=_QueryReply).data.result
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ValueError(
                f"the reply to {query[:80]!r} is no instant vector: {error}"
            ) from error


def _numbers(series: list[_QuerySeries]) -> Iterator[tuple[dict[str, str], float]]:
    """Without NaN and the like, which a division by zero gives."""
    return ((s.metric, number) for s in series if 0 <= (number := float(s.value[1])) < math.inf)


def _joined(at: float, columns: list[dict[str, float]]) -> Readings:
    keys = {key for column in columns for key in column}
    return {key: Reading(at, tuple(c.get(key, math.nan) for c in columns)) for key in keys}
