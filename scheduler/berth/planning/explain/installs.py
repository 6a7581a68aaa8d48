"""Berth's configuration as the Helm chart records it in a ConfigMap. None of it is code."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from berth.config.loading import DEFAULT_SCHEDULER_NAME, MAX_CONFIG_BYTES
from berth.config.registry import INDISPENSABLE, catalog
from berth.framework.plugin import Plugin
from berth.model.documents import parse_documents
from berth.model.meta import ApiObject, InputError, Kind

INSTALL_LABELS = "app.kubernetes.io/name=berth,app.kubernetes.io/component=config"


class ConfigMap(ApiObject, frozen=True):
    data: dict[str, str] = msgspec.field(default_factory=dict)


CONFIG_MAPS = Kind("ConfigMap", "v1", "configmaps", ConfigMap)


@dataclass(frozen=True)
class Install:
    source: str
    document: dict[str, Any]
    preset: str
    node_selector: str
    plugin_sources: tuple[str, ...]

    @property
    def scheduler_names(self) -> list[str]:
        profiles = _mappings(self.document.get("profiles")) or [{}]
        return [profile.get("schedulerName") or DEFAULT_SCHEDULER_NAME for profile in profiles]


def read_install(config_map: ConfigMap) -> Install:
    meta, data = config_map.metadata, config_map.data
    source = f"ConfigMap {meta.namespace}/{meta.name}"
    stream = io.BytesIO(data.get("config.yaml", "").encode())
    documents = parse_documents(stream, source, MAX_CONFIG_BYTES)
    if len(documents) != 1 or not isinstance(documents[0].content, dict):
        raise InputError(f"{source}: config.yaml must hold one KubeSchedulerConfiguration.")
    return Install(
        source=source,
        document=documents[0].content,
        preset=data.get("preset", "").strip() or "default",
        node_selector=data.get("nodeSelector", "").strip(),
        plugin_sources=tuple(filter(None, map(str.strip, data.get("plugins", "").splitlines()))),
    )


def without_unknown_plugins(
    document: dict[str, Any], loaded: Sequence[type[Plugin]]
) -> tuple[dict[str, Any], list[str]]:
    """The document less every mention of a plugin that is not here, and their names."""
    here = catalog(loaded)
    known = {"*", *here.plugins, *here.predicates, *here.retired}
    pruned: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(document))
    unknown: set[str] = set()
    for owner, key in _plugin_lists(pruned):
        foreign = [entry for entry in _mappings(owner[key]) if str(entry.get("name")) not in known]
        owner[key] = [entry for entry in owner[key] if entry not in foreign]
        unknown.update(str(entry.get("name")) for entry in foreign if key != "disabled")
    for profile in _mappings(pruned.get("profiles")) if unknown else ():
        _restore_indispensable(profile)
    return pruned, sorted(unknown)


def _restore_indispensable(profile: dict[str, Any]) -> None:
    """A profile must sort and bind, even if the plugin that did so is gone. Neither is run here."""
    plugins = profile.get("plugins")
    if isinstance(plugins, dict):
        for point, plugin in INDISPENSABLE.items():
            plugins[point] = {"enabled": [{"name": plugin.name}]}


def _plugin_lists(document: dict[str, Any]) -> Iterable[tuple[dict[str, Any], str]]:
    for profile in _mappings(document.get("profiles")):
        points = profile.get("plugins")
        sets = _mappings(list(points.values())) if isinstance(points, dict) else []
        for owner in (profile, *sets):
            for key in ("pluginConfig", "enabled", "disabled"):
                if isinstance(owner.get(key), list):
                    yield owner, key


def _mappings(value: Any) -> list[dict[str, Any]]:
    """Anything of the wrong shape is left for the configuration's own checks to refuse."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
