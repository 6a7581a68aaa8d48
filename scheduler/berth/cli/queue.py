"""`berth queue`."""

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


def queue(
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace's jobs."),
    ] = None,
    queue_name: Annotated[
        str | None, typer.Option("--queue", metavar="NAME", help="Only this queue and those below.")
    ] = None,
    output: OutputOption = Output.TEXT,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
    node_selector: InstalledNodeSelectorOption = None,
) -> None:
    """Show the waiting jobs, when each will start and why it waits, and then the queues.

    It only reads the cluster.
    """
    from berth.cli.queue_output import as_json, lines
    from berth.cli.queue_view import read_view
    from berth.cli.text import print_json
    from berth.planning.explain.choice import Flags

    with prints_to_stderr():
        flags = Flags(config, preset, node_selector, load_plugins(plugin), plugin or ())
        view = read_view(flags, kubeconfig, context).narrowed(namespace, queue_name)
    if output is Output.JSON:
        print_json(as_json(view))
    else:
        print(*lines(view), sep="\n")
