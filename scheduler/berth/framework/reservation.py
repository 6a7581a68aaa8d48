"""What the reserve plugins have claimed for one pod, and the one way to give it back."""

from collections.abc import Sequence
from contextlib import suppress

from berth.cache.journal import Journal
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
            journal, call = (
                self._journals.setdefault(plugin, []),
                ("reserve", plugin, plugin.reserve),
            )
            refusal = profile.cluster.recording(journal, profile.call, *call, *self._subject)
            if refusal is not None:
                return plugin, refusal
        return None

    def renew(self) -> None:
        """Reserve again. If that is refused now, a later check of the plan finds it out."""
        with suppress(PluginError):
            self.reserve()

    def unreserve(self, plugins: Sequence[Plugin] | None = None) -> None:
        profile = self._profile
        for plugin in reversed(profile.at["reserve"] if plugins is None else plugins):
            with suppress(PluginError):  # The other plugins must still get their turn.
                profile.call("unreserve", plugin, plugin.unreserve, *self._subject)
            if journal := self._journals.pop(plugin, None):
                profile.cluster.undo(journal)
