"""The `berth` command. Each command imports what it needs only when it runs."""

import gc
import os
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from berth.cli.check_config import TAKES_RUN_FLAGS, check_config
from berth.cli.demo import demo
from berth.cli.explain import explain
from berth.cli.queue import queue
from berth.cli.rebalance import rebalance
from berth.cli.run import run
from berth.cli.simulate import simulate
from berth.cli.text import plain_lines
from berth.cli.top import top
from berth.cli.usage import usage
from berth.model.meta import InputError

# Few objects form garbage cycles, so collecting often would only cost time.
GC_THRESHOLDS = (50_000, 20, 20)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command(context_settings=TAKES_RUN_FLAGS)(check_config)
app.command()(simulate)
app.command()(demo)
app.command()(explain)
app.command()(rebalance)
app.command()(queue)
app.command()(top)
app.command()(usage)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"berth {version('berth-scheduler')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Berth, a scheduler for shared GPU clusters. A pod opts in with `schedulerName: berth`."""


def main() -> None:
    # Berth does no linear algebra, and OpenBLAS would start a spinning thread for every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(*GC_THRESHOLDS)
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app(prog_name="berth")
    except InputError as error:
        print(f"berth: {plain_lines(str(error))}", file=sys.stderr)
        sys.exit(2)
