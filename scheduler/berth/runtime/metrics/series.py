"""Small tools for defining series."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

Family = TypeVar("Family", CounterMetricFamily, GaugeMetricFamily)
Values = Mapping[tuple[str, ...], float]
"""By label values."""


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
