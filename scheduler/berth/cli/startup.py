"""Reads the flags of `berth run`, for it and for `berth check-config`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from berth.cli.plugins import load_plugins
from berth.config.loading import with_election
from berth.config.presets import load_settings
from berth.framework.plugin import Plugin
from berth.framework.settings import Settings
from berth.model.selector_text import parse_selector_text
from berth.model.selectors import Selector
from berth.planning.rebalance.policy import Rebalancing, read_rebalancing


@dataclass(frozen=True)
class Startup:
    plugins: Sequence[type[Plugin]]
    """The user's own."""
    settings: Settings
    pool: Selector
    rebalancing: Rebalancing | None


def read_startup(
    config: Path | str | None,
    plugin: Sequence[str] | None,
    preset: str,
    scheduler_name: str | None,
    node_selector: str,
    leader_elect: bool | None,
    rebalance_every: str | None,
    rebalance_option: Sequence[str] | None,
) -> Startup:
    plugins = load_plugins(plugin)
    settings = load_settings(config, preset, scheduler_name, plugins)
    if leader_elect is not None:
        settings = with_election(settings, leader_elect)
    pool = parse_selector_text(node_selector)
    rebalancing = read_rebalancing(rebalance_every, rebalance_option or (), plugins)
    return Startup(plugins, settings, pool, rebalancing)
