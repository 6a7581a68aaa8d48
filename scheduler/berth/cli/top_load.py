"""The measured load that `berth top` adds to its picture, where a profile reads any."""

from pathlib import Path

import msgspec

from berth.cli.installed import Installed
from berth.cli.readings import loads_by_node, reading_notes
from berth.model.kinds import PODS
from berth.planning.snapshot import OfflineScheduler
from berth.planning.top.overview import Overview
from berth.runtime.polling import load_plugins_of


def add_load(
    overview: Overview, installed: Installed, kubeconfig: Path | None, context: str | None
) -> list[str]:
    """Returns notes on what could not be read."""
    choice, snapshot = installed.choice, installed.snapshot
    if not any(profile.plugins["poll"] for profile in choice.settings.profiles):
        return []
    engine = OfflineScheduler(snapshot.replacing(PODS, ()), choice.settings)
    if (plugin := next(iter(load_plugins_of(engine).values()), None)) is None:
        return []
    notes, loads = reading_notes(engine, choice, kubeconfig, context), loads_by_node(plugin)
    for node in overview.nodes:
        node.load = loads.get(node.name, msgspec.UNSET)
    return notes
