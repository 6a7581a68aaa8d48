"""Small tools for defining series."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

Family = TypeVar("Family", CounterMetricFamily, GaugeMetricFamily)
Values = Mapping[tuple[str, ...], float]
"""By label values."""


class Tally(NamedTuple):
    """One histogram."""

    counts: tuple[int, ...]
    """How many values were no more than each bound."""
    total: float


class Deferred(Metric):
    """A family of many series, made from its values only when it is written, off the loop."""

    def __init__(self, name: str, text: str, kind: str, make: Callable[[], Metric]) -> None:
        super().__init__(name, text, kind)
        self._make = make
        del self.samples

    @cached_property
    def samples(self) -> list[Sample]:  # type: ignore[override]
        return self._make().samples

    @classmethod
    def gauge(cls, name: str, text: str, labels: Sequence[str], values: Values) -> Self:
        return cls(name, text, "gauge", lambda: gauge(name, text, labels, values))

    @classmethod
    def counter(cls, name: str, text: str, labels: Sequence[str], values: Values) -> Self:
        return cls(name, text, "counter", lambda: counter(name, text, labels, values))

    @classmethod
    def histogram(
        cls,
        name: str,
        text: str,
        labels: Sequence[str],
        bounds: Sequence[float],
        tallies: Mapping[tuple[str, ...], Tally],
    ) -> Self:
        def make() -> Metric:
            family = HistogramMetricFamily(name, text, labels=labels)
            names = list(map(floatToGoString, bounds))
            for label_values, (counts, total) in tallies.items():
                family.add_metric(label_values, list(zip(names, counts, strict=True)), total)
            return family

        return cls(name, text, "histogram", make)


class LabelLimit:
    """Bounds a label that users choose: values after the first `most` become "(other)"."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._admitted: set[str] = set()

    def admit(self, value: str) -> str:
        if len(self._admitted) < self._most:
            self._admitted.add(value)
        return value if value in self._admitted else "(other)"


class RecentMaximum:
    """The highest value of this period and the last, so that each scraper sees every peak."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._period: Callable[[], int] = lambda: int(clock() // seconds)
        self._peaks: dict[int, float] = {}

    def observe(self, value: float) -> None:
        if value > self._peaks.get(period := self._period(), 0.0):
            self._peaks = {period - 1: self._peaks.get(period - 1, 0.0), period: value}

    def value(self) -> float:
        period = self._period()
        return max(self._peaks.get(period, 0.0), self._peaks.get(period - 1, 0.0))


def doubling(first: float, count: int) -> list[float]:
    return [first * 2**step for step in range(count)]


def gauge(name: str, text: str, labels: Sequence[str], values: Values) -> GaugeMetricFamily:
    return _filled(GaugeMetricFamily(name, text, labels=labels), values)


def counter(name: str, text: str, labels: Sequence[str], values: Values) -> CounterMetricFamily:
    return _filled(CounterMetricFamily(name, text, labels=labels), values)


def _filled(family: Family, values: Values) -> Family:
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
