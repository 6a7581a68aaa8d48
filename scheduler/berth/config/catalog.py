"""What a configuration is laid over: the plugins that it may name, and a preset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from berth.config.strict import FieldError, unknown
from berth.framework.plugin import Plugin

PluginAt = tuple[type[Plugin], str]
"""A plugin and an extension point."""


@dataclass(frozen=True)
class Preset:
    """A profile before the file edits it."""

    plugins: tuple[type[Plugin], ...]
    """The `multiPoint` list."""
    weights: Mapping[type[Plugin], int]
    """Which of them score. The others work at their other points only."""
    args: Mapping[type[Plugin], Mapping[str, Any]] = field(default_factory=dict)
    """As they would stand in the file."""


@dataclass(frozen=True)
class Catalog:
    plugins: Mapping[str, type[Plugin]]
    predicates: Mapping[str, type[Plugin]]
    """Other names for filters."""
    retired: frozenset[str]
    """Plugins of earlier Kubernetes releases, which a file may still disable."""
    lacking: Mapping[str, str]
    """Other schedulers' plugins, each with its project. A file may disable these too."""
    stand_ins: Mapping[PluginAt, PluginAt]
    """Where Berth does the work that another scheduler's plugin of that name does at a point."""
    never_alone: frozenset[type[Plugin]]
    """PostFilter plugins that are off when all others are, unless the file names them."""
    weights: Mapping[type[Plugin], int]
    """Of the plugins that weigh more than 1 when the file gives no weight."""

    def is_absent(self, name: str) -> bool:
        return name not in self.plugins and (name in self.retired or name in self.lacking)

    def find(self, name: str, path: str) -> type[Plugin]:
        if plugin := self.plugins.get(name) or self.predicates.get(name):
            return plugin
        if name in self.retired:
            raise FieldError(path, f"{name} is no longer part of Kubernetes. Remove the entry")
        if project := self.lacking.get(name):
            raise FieldError(
                path, f"{name} is a plugin of {project} that Berth does not have. Remove the entry"
            )
        raise FieldError(path, unknown("plugin", name, [*self.plugins, *self.predicates]))
