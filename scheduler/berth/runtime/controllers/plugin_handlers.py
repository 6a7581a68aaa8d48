"""Runs the Kopf handlers that plugins bring."""

from collections.abc import Iterable

import kopf

from berth.framework.context import profile_of
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile


class PluginHandlers:
    def __init__(self, plugin: Plugin) -> None:
        self.name = f"{plugin.name} ({profile_of(plugin.context).name})"
        self._plugin = plugin

    def register(self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
        # Scanning lets Kopf find a definition installed later. It needs list and watch on CRDs.
        settings.scanning.disabled = False
        self._plugin.register_handlers(registry)


def plugin_controllers(profiles: Iterable[Profile]) -> list[PluginHandlers]:
    return [
        PluginHandlers(plugin)
        for profile in profiles
        for plugin in profile.plugins.values()
        if type(plugin).register_handlers is not Plugin.register_handlers
    ]
