"""`berth check-config`."""

from typing import Annotated

import typer

from berth.cli.options import ConfigOption, Output, OutputOption, PluginOption
from berth.cli.plugins import prints_to_stderr

TAKES_RUN_FLAGS = {"ignore_unknown_options": True}


def check_config(
    run_flags: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FLAG]...", help="Any other flags of `berth run`."),
    ] = None,
    config: ConfigOption = None,
    plugin: PluginOption = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The set of plugins that --config edits.")
    ] = None,
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Check the Berth in these manifests, as from `helm template`; - for stdin.",
        ),
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Check that `berth run` would accept a configuration and its plugins.

    It needs no cluster. It runs the plugins' code as far as starting them. The exit status is 0
    if all is well, and 2 if not.
    """
    from berth.cli.check_config_report import as_json, as_lines
    from berth.cli.dry_start import start_release, start_with
    from berth.cli.inputs import read_manifests
    from berth.cli.releases import releases_in
    from berth.cli.text import plain, print_json

    given = {"--config": config, "--preset": preset}
    flags = [f"{flag}={value}" for flag, value in given.items() if value is not None]
    flags += run_flags or ()
    with prints_to_stderr():
        if filenames:
            releases = releases_in(read_manifests(filenames))
            starts = [start_release(each, flags, plugin or []) for each in releases]
        else:
            starts = [start_with([*flags, *(f"--plugin={each}" for each in plugin or ())])]
    if output is Output.JSON:
        print_json({"checked": list(map(as_json, starts))})
    else:
        print(*("\n".join(map(plain, as_lines(each))) for each in starts), sep="\n\n")
