"""What `berth check-config` found, for people and for scripts."""

import textwrap
from collections.abc import Iterator
from typing import Any

from berth.cli.dry_start import DryStart
from berth.config.presets import load_settings
from berth.framework.settings import ProfileSettings
from berth.planning.snapshot import kinds_read

_WIDTH = 80
_INDENT = 15


def as_json(start: DryStart) -> dict[str, Any]:
    profiles = [
        {"name": each.scheduler_name, "plugins": _enabled(each), "weights": dict(each.weights)}
        for each in start.startup.settings.profiles
    ]
    return {"source": start.source, "preset": start.flags["preset"], "profiles": profiles}


def as_lines(start: DryStart) -> Iterator[str]:
    yield f"{start.source} is valid."
    for title, text in _rows(start):
        if text:
            yield from textwrap.wrap(
                text,
                _WIDTH,
                initial_indent=f"  {title:<{_INDENT - 2}}",
                subsequent_indent=" " * _INDENT,
                break_long_words=False,
                break_on_hyphens=False,
            )


def _rows(start: DryStart) -> Iterator[tuple[str, str]]:
    flags, startup = start.flags, start.startup
    preset, election = load_settings(preset=flags["preset"]), startup.settings.leader_election
    usual, used = _enabled(preset.profiles[0]), set()
    yield "Preset", flags["preset"]
    for profile in startup.settings.profiles:
        enabled = _enabled(profile)
        used.update(enabled)
        yield "Profile", profile.scheduler_name
        yield "  adds", ", ".join(name for name in enabled if name not in usual)
        yield "  drops", ", ".join(name for name in usual if name not in enabled)
        yield "  scores", ", ".join(f"{name}={weight}" for name, weight in profile.weights.items())
    yield "Not enabled", ", ".join(each.name for each in startup.plugins if each.name not in used)
    covered = {kind.resource for kind in kinds_read(preset)}
    yield "Also watches", ", ".join(k.resource for k in start.kinds if k.resource not in covered)
    yield "Nodes", flags["node_selector"] or "all"
    yield "Lease", election.lease_name if election.enabled else "none: run only one replica"
    yield "Rebalancing", f"every {flags['rebalance_every']}" if startup.rebalancing else "off"


def _enabled(profile: ProfileSettings) -> list[str]:
    return list(dict.fromkeys(each.name for point in profile.plugins.values() for each in point))
