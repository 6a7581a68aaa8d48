"""Where use is stored: in a ConfigMap beside the Lease."""

from typing import NamedTuple, Self

from berth.framework.settings import LeaderElectionSettings
from berth.kube.client import ApiClient
from berth.kube.errors import NotFoundError
from berth.planning.explain.installs import CONFIG_MAPS


class UsageHome(NamedTuple):
    namespace: str
    lease_name: str

    @classmethod
    def beside(cls, election: LeaderElectionSettings, client: ApiClient) -> Self:
        namespace = election.lease_namespace or client.source.current().own_namespace
        return cls(namespace, election.lease_name)

    @property
    def name(self) -> str:
        return f"{self.lease_name}-usage"

    def __str__(self) -> str:
        return f"ConfigMap {self.namespace}/{self.name}"

    async def read(self, client: ApiClient, key: str) -> str | None:
        """None if the ConfigMap or the key is missing. Raises ApiError."""
        try:
            return (await client.get(CONFIG_MAPS, self.namespace, self.name)).data.get(key)
        except NotFoundError:
            return None

    def holding(self, key: str, text: str) -> dict[str, object]:
        """The body of a server-side apply."""
        return {
            "apiVersion": CONFIG_MAPS.api_version,
            "kind": CONFIG_MAPS.name,
            "metadata": {"name": self.name},
            "data": {key: text},
        }
