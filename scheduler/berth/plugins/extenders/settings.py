"""One entry under `extenders` in the configuration file."""

import re

from msgspec import field

from berth import Arguments, Endpoint
from berth.model.durations import parse_duration
from berth.model.endpoint import TlsConfig
from berth.model.requests import is_extended

_DEFAULT_TIMEOUT_SECONDS = 5
_MOST_WEIGHT = 2**31 - 1
_RESOURCE = re.compile(
    r"(?!requests\.)[a-z0-9]([-a-z0-9.]*[a-z0-9])?/\w([-\w.]{0,61}\w)?", re.ASCII
)


class ManagedResource(Arguments, frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not (is_extended(self.name) and _RESOURCE.fullmatch(self.name)):
            raise ValueError(
                f"{self.name[:80]!r} is not an extended resource, such as nvidia.com/gpu"
            )


class ExtenderSettings(Arguments, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TlsConfig = TlsConfig()
    http_timeout: str = "0"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        if self.prioritize_verb and not 0 < self.weight <= _MOST_WEIGHT:
            raise ValueError(f"with prioritizeVerb, weight must be from 1 to {_MOST_WEIGHT}")
        if self.is_called:
            self.endpoint()

    @property
    def is_called(self) -> bool:
        return any((self.filter_verb, self.preempt_verb, self.prioritize_verb, self.bind_verb))

    def endpoint(self) -> Endpoint:
        tls = self.tls_config
        tls = tls.unverified_without_authority() if self.enable_https else tls
        try:
            if (seconds := parse_duration(self.http_timeout) or _DEFAULT_TIMEOUT_SECONDS) < 0:
                raise ValueError("it must not be negative")
        except ValueError as error:
            raise ValueError(f"httpTimeout: {error}") from error
        try:
            return Endpoint(url=self.url_prefix, timeout_seconds=seconds, tls=tls)
        except ValueError as error:
            raise ValueError(f"urlPrefix: {error}") from error
