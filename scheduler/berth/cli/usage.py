"""`berth usage`."""

import re
from contextlib import suppress
from typing import Annotated

import typer

from berth.cli.options import (
    ConfigOption,
    ContextOption,
    InstalledPresetOption,
    KubeconfigOption,
    Output,
    OutputOption,
    PluginOption,
)
from berth.cli.plugins import load_plugins, prints_to_stderr
from berth.model.durations import parse_duration
from berth.model.meta import InputError

_DAYS_AND_REST = re.compile(r"(?:([0-9]*\.?[0-9]+)d)?([0-9.].*)?")


def usage(
    since: Annotated[
        str, typer.Option(metavar="DURATION", help="How far back to go, such as 30d, 36h or 90m.")
    ] = "7d",
    output: OutputOption = Output.TEXT,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
) -> None:
    """Show the GPU-hours that each queue has used, by model.

    It only reads the cluster.
    """
    seconds = read_since(since)

    from berth.cli.installed import read_installed
    from berth.cli.stored_use import read_stored
    from berth.cli.text import print_json
    from berth.cli.usage_output import as_json, lines
    from berth.cli.view_notes import source_notes
    from berth.kube.client import with_client
    from berth.planning.explain.choice import Flags
    from berth.planning.usage.ledger import Ledger
    from berth.planning.usage.pod_times import POD_TIMES
    from berth.planning.usage.statement import draw_up
    from berth.runtime.usage.ledger_record import LEDGER_KEY, decode_ledger

    with prints_to_stderr():
        flags = Flags(config, preset, None, load_plugins(plugin), plugin or ())
        installed = read_installed(flags, kubeconfig, context, kinds=[POD_TIMES])
        settings, snapshot = installed.choice.settings, installed.snapshot
        ledger, origin = with_client(
            kubeconfig, context, lambda api: read_stored(api, settings, LEDGER_KEY, decode_ledger)
        )
        start = max(snapshot.now - seconds, 0)
        statement = draw_up(snapshot, settings, ledger or Ledger(), start)
    notes = [f"Ledger: {origin}" if ledger else f"No ledger: {origin}.", *source_notes(installed)]
    if output is Output.JSON:
        print_json(as_json(statement, notes))
    else:
        print(*lines(statement, notes), sep="\n")


def read_since(text: str) -> float:
    """Seconds, from a duration as Go writes it, which may begin with days."""
    with suppress(ValueError):
        if found := _DAYS_AND_REST.fullmatch(text.strip()):
            seconds = float(found[1] or 0) * 86_400 + parse_duration(found[2] or "0")
            if seconds >= 1:
                return seconds
    raise InputError(
        f"--since needs a duration of 1s or more, and {text[:80]!r} is not one. "
        "Write it like 7d, 36h, 90m or 1d12h."
    )
