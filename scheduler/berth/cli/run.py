"""`berth run`."""

import signal
import sys
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from berth.cli.options import (
    ConfigOption,
    ContextOption,
    KubeconfigOption,
    Output,
    PluginOption,
    PresetOption,
)


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: PresetOption = "default",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    scheduler_name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The schedulerName to answer to. Default: berth."),
    ] = None,
    node_selector: Annotated[
        str,
        typer.Option(metavar="SELECTOR", help="Use only the nodes with these labels: pool=batch."),
    ] = "",
    leader_elect: Annotated[
        bool | None,
        typer.Option(help="Schedule only while holding the Lease. On unless --config says not."),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz, /livez and /readyz."),
    ] = None,
    rebalance_every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Move pods that have a better node. Default: never."),
    ] = None,
    rebalance_option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A flag of `berth rebalance`, as min-age=10m."),
    ] = None,
    log_format: Annotated[Output, typer.Option(help="How to write logs.")] = Output.TEXT,
    log_level: Annotated[LogLevel, typer.Option(help="The least level logged.")] = LogLevel.INFO,
) -> None:
    """Schedule pods until stopped."""
    # Exit at once until the scheduler installs its own handlers: no write is under way yet.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))

    from berth.runtime import logs

    as_json = log_format is Output.JSON
    logs.configure(log_level, as_json)
    with logs.logging_fatal_errors() if as_json else nullcontext():
        from berth.cli.startup import read_startup
        from berth.kube.credentials import CredentialSource

        startup = read_startup(
            config,
            plugin,
            preset,
            scheduler_name,
            node_selector,
            leader_elect,
            rebalance_every,
            rebalance_option,
        )
        if kubeconfig is None and startup.settings.client.kubeconfig:
            kubeconfig = Path(startup.settings.client.kubeconfig)
        source = CredentialSource(kubeconfig, context)

        from berth.runtime.process import serve

        serve(startup.settings, startup.pool, source, listen, startup.rebalancing)
