"""`berth simulate`."""

import sys
from pathlib import Path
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
from berth.model.meta import InputError

FORECASTS = 320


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
        bool,
        typer.Option("--from-cluster", help="Start from the cluster, and its Berth's settings."),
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
    trace: Annotated[
        str | None,
        typer.Option(metavar="FILE.csv", help="Replay these jobs over time, and show their waits."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="With --trace, write a page of charts.")
    ] = None,
    forecasts: Annotated[
        int, typer.Option(metavar="N", min=0, help="With --trace, about how many jobs get one.")
    ] = FORECASTS,
    seed: Annotated[int, typer.Option(metavar="N", help="Breaks ties between nodes.")] = 0,
    output: OutputOption = Output.TEXT,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
    node_selector: InstalledNodeSelectorOption = None,
    scheduler_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose configuration, of several installs.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show whether pods would fit and where, or how long a trace's jobs would wait.

    It changes nothing. The exit status is 1 if a pod stays pending, or a job never starts.
    """
    paths = [*(filenames or ()), *(more_filenames or ())]
    if not paths and not from_cluster:
        lack = "There is nothing to simulate" if trace is None else "The trace needs nodes"
        raise InputError(f"{lack}. Give -f FILE, --from-cluster, or both.")
    if trace is None and report is not None:
        raise InputError("--report needs --trace FILE.csv.")
    if trace is not None and nodes_needed is not None:
        raise InputError("--nodes-needed does not go with --trace. Try counts with --add-node.")
    if trace == "-" and "-" in paths:
        raise InputError("Standard input can hold the trace or the manifests, but not both.")

    from berth.cli import simulate_output, simulate_trace, simulate_trace_output
    from berth.cli.report.file import check_destination, write_page
    from berth.cli.simulate_inputs import ClusterAccess, read_start
    from berth.cli.text import plain, print_json
    from berth.planning.explain.choice import Flags
    from berth.planning.simulation.scenario import Scenario, WhatIfs

    if report is not None:
        check_destination(
            report, filter(None, (trace, *paths, config, kubeconfig, *(plugin or ())))
        )
    jobs = None if trace is None else simulate_trace.load_trace(trace)
    others = [name.strip() for each in compare or () for name in each.split(",")]
    cluster = ClusterAccess(kubeconfig, context) if from_cluster else None
    with prints_to_stderr():
        plugins = load_plugins(plugin)
        flags = Flags(config, preset, node_selector, plugins, plugin or (), scheduler_name)
        choices, snapshot = read_start(paths, namespace, cluster, flags, others)
    main = next(iter(choices.values()))
    what_ifs = WhatIfs(drain_node or (), remove_node or (), add_node or (), nodes_needed)
    installed = main if from_cluster else None
    if jobs is not None:
        with prints_to_stderr():
            replays = simulate_trace.replay_all(jobs, snapshot, what_ifs, choices, seed, forecasts)
        if output is Output.JSON:
            print_json(simulate_trace_output.as_json(replays, installed))
        else:
            print(*simulate_trace_output.lines(replays, installed), sep="\n")
        if report is not None:
            sys.stdout.flush()
            from berth.cli.report.page import render_page

            source = "standard input" if trace == "-" else Path(str(trace)).name
            write_page(report, render_page(replays, source, installed.lines() if installed else ()))
            print(f"Wrote {plain(str(report))}.", file=sys.stderr)
        raise typer.Exit(1 if replays.main.never_started else 0)
    with prints_to_stderr(), simulate_output.progress_bar() as progress:
        scenario = Scenario(snapshot, what_ifs)
        answers = {
            name: scenario.answer(each.settings, seed, progress, each.pool)
            for name, each in choices.items()
        }
    if output is Output.JSON:
        print_json(simulate_output.as_json(answers, installed))
    else:
        simulate_output.show(answers, nodes_needed, installed)
    raise typer.Exit(1 if answers[main.preset].outcome.pending else 0)
