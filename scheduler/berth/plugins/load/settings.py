"""The arguments of LoadAwareScheduling."""

from typing import Annotated

from msgspec import Meta, field

from berth import Arguments, Endpoint
from berth.model.durations import parse_duration
from berth.model.endpoint import TlsConfig
from berth.model.requests import check_resource_name
from berth.model.wording import listed

EVERY_POD_USES = ("cpu", "memory")

_THRESHOLDS = {"cpu": 80}
_OTHER_THRESHOLD = 90
_QUERY_SECONDS = 30
_MOST_REPLY_BYTES = 64 << 20
_DURATIONS = {
    "poll_interval": "pollInterval",
    "max_age": "maxAge",
    "warm_up": "warmUp",
    "hot_for": "hotFor",
}


class Queries(Arguments, frozen=True):
    nodes: Annotated[str, Meta(min_length=1)]
    """Gives each node's use in percent."""
    pods: str = ""
    """Gives each pod's use in cores, bytes or devices."""
    node_label: Annotated[str, Meta(min_length=1)] = "node"


class PrometheusSettings(Arguments, frozen=True):
    url: str
    queries: dict[str, Queries]
    """By resource."""
    bearer_token_file: str = ""
    tls_config: TlsConfig = TlsConfig()

    def __post_init__(self) -> None:
        if not self.queries:
            raise ValueError("queries must have one for at least one resource")
        for resource in self.queries:
            check_resource_name(resource)
        self.endpoint()

    def endpoint(self) -> Endpoint:
        return Endpoint(
            url=self.url,
            timeout_seconds=_QUERY_SECONDS,
            most_bytes=_MOST_REPLY_BYTES,
            tls=self.tls_config,
            bearer_token_file=self.bearer_token_file,
        )


class LoadSettings(Arguments, frozen=True):
    usage_thresholds: dict[str, float | str] = field(default_factory=dict)
    resource_weights: dict[str, Annotated[int, Meta(ge=0, le=100)]] = field(default_factory=dict)
    poll_interval: str = "15s"
    max_age: str = "3m"
    warm_up: str = "30s"
    hot_for: str = "1m"
    prometheus: PrometheusSettings | None = None

    def __post_init__(self) -> None:
        for attribute, name in _DURATIONS.items():
            try:
                if self.seconds(attribute) < 0:
                    raise ValueError("it must not be negative")
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        if not 0 < self.seconds("poll_interval") < self.seconds("max_age"):
            raise ValueError("pollInterval must be more than 0s, and less than maxAge")
        for resource, given in self.usage_thresholds.items():
            if isinstance(given, str) or not 1 <= given <= 100:
                raise ValueError(
                    f"usageThresholds: {resource[:80]} needs a number from 1 to 100, as 80 for 80%"
                )
        for resource in (*self.usage_thresholds, *self.resource_weights):
            check_resource_name(resource)
            if resource not in self.resources:
                raise ValueError(
                    f"{resource[:80]!r} is not measured, only {listed(self.resources)}. "
                    "Add a query for it under prometheus.queries"
                )

    @property
    def resources(self) -> tuple[str, ...]:
        return tuple(self.prometheus.queries) if self.prometheus else EVERY_POD_USES

    def seconds(self, attribute: str) -> float:
        return parse_duration(getattr(self, attribute))

    def threshold(self, resource: str) -> float:
        """As a share of 1."""
        usual = _THRESHOLDS.get(resource, _OTHER_THRESHOLD)
        return float(self.usage_thresholds.get(resource, usual)) / 100
