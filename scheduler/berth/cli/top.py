"""`berth top`."""

from typing import Annotated

import typer

from berth.cli.options import (
    ConfigOption,
    ContextOption,
    InstalledNodeSelectorOption,
    InstalledPresetOption,
    KubeconfigOption,
    Output,
    OutputOption,
    PluginOption,
)
from berth.cli.plugins import load_plugins, prints_to_stderr


def top(
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Draw it again and again, until Ctrl-C.")
    ] = False,
    output: OutputOption = Output.TEXT,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
    node_selector: InstalledNodeSelectorOption = None,
) -> None:
    """Show which GPUs are used, held, free or stranded, and the largest job that could start.

    It only reads the cluster.
    """
    from berth.cli.installed import read_installed
    from berth.cli.top_load import add_load
    from berth.cli.top_output import Frame, show
    from berth.cli.top_watch import keep_showing
    from berth.cli.view_notes import source_notes
    from berth.planning.explain.blind_spots import unasked_notes
    from berth.planning.explain.choice import Flags
    from berth.planning.top.overview import overview

    with prints_to_stderr():
        flags = Flags(config, preset, node_selector, load_plugins(plugin), plugin or ())

    def look() -> Frame:
        with prints_to_stderr():
            installed = read_installed(flags, kubeconfig, context)
            choice, snapshot = installed.choice, installed.snapshot
            found = overview(snapshot, choice.settings, choice.pool)
            notes = add_load(found, installed, kubeconfig, context)
        notes += unasked_notes(choice.settings, polled=True)
        return Frame(found, snapshot.now, [*source_notes(installed), *notes])

    if watch:
        keep_showing(look, output)
    else:
        show(look(), output)
