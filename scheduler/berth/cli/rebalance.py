"""`berth rebalance`."""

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

_REASONS = "node-affinity, taint, anti-affinity, topology-spread, load, bunched, utilisation"
_INCLUSIONS = "only-replicas, jobs, local-storage, critical"


def rebalance(
    apply: Annotated[bool, typer.Option("--apply", help="Make the moves.")] = False,
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="FILE", help="Plan from files, not a cluster; - for stdin."
        ),
    ] = None,
    reasons: Annotated[
        list[str] | None,
        typer.Option(metavar="REASON,...", help=f"Some of: {_REASONS}. Default: all."),
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND,...", help=f"Pods to move too, of: {_INCLUSIONS}."),
    ] = None,
    min_age: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Spare younger pods. Default: 5m.")
    ] = None,
    high_threshold: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="When spreading, relieve nodes over it. Default: 70."),
    ] = None,
    low_threshold: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="When packing, empty nodes under it. Default: 50."),
    ] = None,
    max_moves: Annotated[
        str | None, typer.Option(metavar="N", help="In the whole pass. Default: 50.")
    ] = None,
    max_per_node: Annotated[
        str | None, typer.Option(metavar="N", help="Moves off one node. Default: 10.")
    ] = None,
    max_per_namespace: Annotated[
        str | None, typer.Option(metavar="N", help="Moves in one namespace. Default: 25.")
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="For a replacement to be Ready. Default: 5m."),
    ] = None,
    output: OutputOption = Output.TEXT,
    scheduler_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose pods to move. Default: berth.")
    ] = None,
    node_selector: InstalledNodeSelectorOption = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: InstalledPresetOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show which running pods have a better place to go, and with --apply move them.

    On a cluster it plans with the installed Berth's configuration. The exit status is 1 if a move
    failed.
    """
    if apply and filenames:
        raise InputError("--apply moves the pods of a cluster, not of files. Leave out -f.")

    from berth.cli.rebalance_output import RebalanceReport
    from berth.cli.rebalance_sources import apply_plan, installed_choice, plan_offline
    from berth.planning.explain.choice import Flags, without_install
    from berth.planning.rebalance.policy import read_policy

    options = {
        "reasons": ",".join(reasons) if reasons else None,
        "include": ",".join(include) if include else None,
        "min-age": min_age,
        "high-threshold": high_threshold,
        "low-threshold": low_threshold,
        "max-moves": max_moves,
        "max-per-node": max_per_node,
        "max-per-namespace": max_per_namespace,
        "timeout": timeout,
    }
    given = {name: text for name, text in options.items() if text is not None}
    report = RebalanceReport(as_json=output is Output.JSON, applying=apply)
    with prints_to_stderr():
        plugins = load_plugins(plugin)
        policy = read_policy(given, plugins)
        flags = Flags(config, preset, node_selector, plugins, plugin or (), scheduler_name)
        choice = without_install(flags, "")
        if not filenames:
            name = scheduler_name or choice.settings.profiles[0].scheduler_name
            choice = installed_choice(flags, name, kubeconfig, context)
            description, *doubts = choice.lines()
            if apply and doubts and config is None and preset is None:
                raise InputError(
                    f"The scheduler's configuration is not fully known. {' '.join(doubts)} "
                    "To move pods all the same, state it with --preset or --config."
                )
            report.notes += [description, *doubts]
        if apply:
            from berth.kube.client import with_client

            with_client(kubeconfig, context, lambda api: apply_plan(choice, policy, report, api))
        else:
            plan_offline(choice, policy, report, filenames or [], kubeconfig, context)
    report.finish()
    raise typer.Exit(1 if report.failed else 0)
