"""An HTTP service outside the API server, such as an extender or Prometheus."""

import re
from dataclasses import dataclass, field

import msgspec

from berth.model.meta import Wire

_HOST = r"(?:\[[0-9a-f:.]+\]|[^/?#@\s:]+)(?::[0-9]{1,5})?"
_URL = re.compile(rf"(https?://)(?:[^/?#\s]*@)?({_HOST}(?:/[^?#\s]*)?)", re.IGNORECASE)


class TlsConfig(Wire, frozen=True):
    """As in kube-scheduler's file. Data is PEM, and wins over a file."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and self.has_authority:
            raise ValueError("insecure does not go with caFile or caData. Remove one")
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key go together. Give both")

    @property
    def has_authority(self) -> bool:
        return bool(self.ca_file or self.ca_data)

    def unverified_without_authority(self) -> "TlsConfig":
        return self if self.has_authority else msgspec.structs.replace(self, insecure=True)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str
    timeout_seconds: float = 5
    most_bytes: int = 8 << 20
    """Of a reply, beyond twice the size of the request."""
    tls: TlsConfig = field(default_factory=TlsConfig)
    bearer_token_file: str = ""

    def __post_init__(self) -> None:
        if not _URL.fullmatch(self.url):
            raise ValueError("the URL must be like http://host:8080/path, with no space or query")

    @property
    def title(self) -> str:
        """The URL without a password, for messages and metrics."""
        return _URL.sub(r"\1\2", self.url).rstrip("/")

    @property
    def files(self) -> list[str]:
        tls = self.tls
        return list(
            filter(None, (tls.ca_file, tls.cert_file, tls.key_file, self.bearer_token_file))
        )
