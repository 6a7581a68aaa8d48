"""Small tools for defining series."""

from collections.abc import Mapping, Sequence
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
