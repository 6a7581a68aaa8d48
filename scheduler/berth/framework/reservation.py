"""What the reserve plugins have claimed for one pod, and the one way to give it back."""

from collections.abc import Sequence
from contextlib import suppress

from berth.cache.cluster import Journal
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.framework.verdicts import PluginError, Refusal
from berth.model.pod import Pod


class Reservation:
    def __init__(self, profile: Profile, pod: Pod, node_name: str) -> None:
        self._profile = profile
        self._subject = (pod, node_name)
        self._journals: dict[Plugin, Journal] = {}

    def reserve(self, plugins: Sequence[Plugin] | None = None) -> tuple[Plugin, Refusal] | None:
        """Returns the first refusal. After one, or a PluginError, the caller must `unreserve`."""
        profile = self._profile
        for plugin in profile.at["reserve"] if plugins is None else plugins:
            with profile.cluster.recording(self._journals.setdefault(plugin, [])):
                refusal = profile.call("reserve", plugin, plugin.reserve, *self._subject)
            if refusal is not None:
                return plugin, refusal
        return None

    def unreserve(self, plugins: Sequence[Plugin] | None = None) -> None:
        profile = self._profile
        for plugin in reversed(profile.at["reserve"] if plugins is None else plugins):
            with suppress(PluginError):  # The other plugins must still get their turn.
                profile.call("unreserve", plugin, plugin.unreserve, *self._subject)
            profile.cluster.undo(self._journals.pop(plugin, []))
