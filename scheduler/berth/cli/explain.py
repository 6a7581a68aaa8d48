"""`berth explain`."""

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


def explain(
    pod: Annotated[
        str | None,
        typer.Argument(
            metavar="[POD]",
            help="NAME, NAMESPACE/NAME, job/NAME or podgroup/NAME. With -f, also KIND/NAME.",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's."),
    ] = None,
    filename: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="FILE", help="Manifests not yet applied; - for stdin."
        ),
    ] = None,
    output: OutputOption = Output.TEXT,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
    node_selector: InstalledNodeSelectorOption = None,
) -> None:
    """Say why a pod is Pending and what would fix it, or why it goes where it does.

    It only reads the cluster, and works on any scheduler's pods. The exit status is 0 if the pod
    fits, 1 if it does not or was evicted and is gone, and 2 for bad input or no cluster.
    """
    import msgspec

    from berth.cli.explain_inputs import answer, read_question
    from berth.cli.explain_report import report
    from berth.cli.text import console, print_json
    from berth.planning.explain.choice import Flags

    with prints_to_stderr():
        flags = Flags(config, preset, node_selector, load_plugins(plugin), plugin or ())
        question = read_question(pod, namespace, filename or [])
        explanation = answer(question, flags, kubeconfig, context)
    if output is Output.JSON:
        print_json(msgspec.to_builtins(explanation))
    else:
        report(explanation, console())
    raise typer.Exit(0 if explanation.fits else 1)
