"""The fields of a KubeSchedulerConfiguration v1, with upstream's defaults and ranges."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from berth.plugins.extenders.settings import ExtenderSettings

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

_INT32 = 2**31
Percentage = Annotated[int, Meta(ge=0, le=100)]
Positive = Annotated[int, Meta(gt=0, lt=_INT32)]


class Section(msgspec.Struct, rename="camel", frozen=True):
    pass


class PluginEntry(Section, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, lt=_INT32)] = 0


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginConfig(Section, frozen=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)


class ProfileSection(Section, frozen=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage = 0
    plugins: dict[str, Any] = field(default_factory=dict)
    """A `PluginSet` by extension point, or under `multiPoint`."""
    plugin_config: tuple[PluginConfig, ...] = ()


class LeaderElection(Section, frozen=True):
    leader_elect: bool = True
    lease_duration: str = "0"
    renew_deadline: str = "0"
    retry_period: str = "0"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnection(Section, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: Annotated[float, Meta(lt=_INT32)] = 0
    burst: Annotated[int, Meta(ge=0, lt=_INT32)] = 0


class Configuration(Section, frozen=True):
    api_version: str = API_VERSION
    kind: str = KIND
    parallelism: Positive = 16
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    profiles: tuple[ProfileSection, ...] = ()
    extenders: tuple[ExtenderSettings, ...] = ()
    delay_cache_until_active: bool = False
