"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="The format.")]
KubeconfigOption = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="The cluster to use. Default: KUBECONFIG, ~/.kube/config, or this pod's cluster.",
    ),
]
ContextOption = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="A kubeconfig context other than the current."),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="A KubeSchedulerConfiguration v1. Flags win over it."
    ),
]
PresetOption = Annotated[
    str,
    typer.Option("--preset", metavar="NAME", help="The set of plugins that --config then edits."),
]
InstalledPresetOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Default: the installed Berth's, or else `default`."),
]
InstalledNodeSelectorOption = Annotated[
    str | None,
    typer.Option(metavar="SELECTOR", help="Only these nodes. Default: the installed Berth's."),
]
PluginOption = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", metavar="FILE_OR_MODULE", help="Load the plugins in it. Can be repeated."
    ),
]
