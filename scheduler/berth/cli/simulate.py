"""`berth simulate`."""

from typing import Annotated

import typer

from berth.cli.options import (
    ConfigOption,
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    PluginOption,
    PresetOption,
)
from berth.cli.plugins import load_plugins, prints_to_stderr
from berth.model.meta import InputError


def simulate(
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Manifests: a YAML or JSON file, a folder, or - for standard input.",
        ),
    ] = None,
    more_filenames: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="More of the same, as after -f *.yaml."),
    ] = None,
    from_cluster: Annotated[
        bool, typer.Option("--from-cluster", help="Start from the cluster's nodes and pods.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="For manifests that name none. With --from-cluster, the default is the context's.",
        ),
    ] = None,
    drain_node: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_SELECTOR", help="Cordon nodes and place their pods again."),
    ] = None,
    remove_node: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_SELECTOR", help="Delete nodes and place their pods again."),
    ] = None,
    add_node: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=COUNT]", help="Add copies of a node.")
    ] = None,
    nodes_needed: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Find how many more copies of a node the pods need."),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="PRESET,...", help="Show these presets beside --preset."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Breaks ties between nodes.")] = 0,
    output: OutputOption = Output.TEXT,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: PresetOption = "default",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show whether pods would fit, and where.

    It changes nothing. The exit status is 1 if a pod stays pending.
    """
    paths = [*(filenames or ()), *(more_filenames or ())]
    if not paths and not from_cluster:
        raise InputError("There is nothing to simulate. Give -f FILE, --from-cluster, or both.")

    import time

    from berth.cli import inputs, simulate_output
    from berth.cli.text import print_json
    from berth.config.presets import load_settings
    from berth.planning.manifests.apply import MANIFEST_KINDS, apply_manifests
    from berth.planning.simulation.scenario import Scenario, WhatIfs
    from berth.planning.snapshot import Snapshot, kinds_read

    presets = [preset, *(name.strip() for each in compare or () for name in each.split(","))]
    with prints_to_stderr():
        plugins = load_plugins(plugin)
        settings = {name: load_settings(config, name, plugins=plugins) for name in presets}
        kinds = kinds_read(*settings.values())
    documents = inputs.read_manifests(paths)
    snapshot = Snapshot(time.time())
    if from_cluster:
        snapshot = inputs.read_cluster([*kinds, *MANIFEST_KINDS], kubeconfig, context)
    snapshot = apply_manifests(snapshot, documents, kinds, namespace or snapshot.default_namespace)
    del documents  # In a large dump, they take more memory than all that follows.
    what_ifs = WhatIfs(drain_node or (), remove_node or (), add_node or (), nodes_needed)
    with prints_to_stderr(), simulate_output.progress_bar() as progress:
        scenario = Scenario(snapshot, what_ifs)
        answers = {name: scenario.answer(each, seed, progress) for name, each in settings.items()}
    if output is Output.JSON:
        print_json(simulate_output.as_json(answers))
    else:
        simulate_output.show(answers, nodes_needed)
    raise typer.Exit(1 if answers[preset].outcome.pending else 0)
