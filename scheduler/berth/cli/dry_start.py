"""Does what `berth run` does before it turns to the cluster."""

import inspect
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import typer

from berth.cli.releases import Release
from berth.cli.run import run
from berth.cli.startup import Startup, read_startup
from berth.model.meta import InputError, Kind
from berth.planning.rebalance.evaluator import start_indexes
from berth.planning.snapshot import OfflineScheduler, Snapshot
from berth.runtime.endpoints import parse_address

_FILE_NAME = re.compile(r"(?!\.\.?$)[-.\w]{1,253}", re.ASCII)
"""What a ConfigMap allows as a key."""


class DryStart(NamedTuple):
    source: str
    flags: dict[str, Any]
    """By the names of `run`'s parameters."""
    startup: Startup
    kinds: list[Kind[Any]]
    """Those that it would watch."""


def start_with(flags: Sequence[str]) -> DryStart:
    parsed = _parsed(flags)
    return _start(str(parsed["config"] or "The default configuration"), parsed)


def start_release(release: Release, flags: Sequence[str], own_plugins: Sequence[str]) -> DryStart:
    """`flags` follow the release's. An own plugin replaces the release's file of that name."""
    parsed = _parsed([*release.flags, *flags])
    replaced = {Path(each).name for each in own_plugins}
    plugins = [each for each in parsed["plugin"] or () if Path(each).name not in replaced]
    with TemporaryDirectory() as temporary:
        copies = {each: Path(temporary, f"{n}.d") for n, each in enumerate(release.folders)}

        def local(path: str, flag: str) -> str:
            file = PurePosixPath(path)
            if file.parent not in copies:
                return path  # A module, or a file of the image.
            if file.name not in release.folders[file.parent]:
                raise InputError(
                    f"{path} is in no ConfigMap among the files. Add that ConfigMap with -f, or "
                    f"give your copy of {file.name} to {flag}."
                )
            return str(copies[file.parent] / file.name)

        try:
            for folder, files in release.folders.items():
                _write(copies[folder], files)
            parsed["config"] = parsed["config"] and local(str(parsed["config"]), "--config")
            parsed["plugin"] = [*(local(each, "--plugin") for each in plugins), *own_plugins]
            return _start(release.name, parsed)
        except InputError as error:
            message = str(error)
            for folder, copy in copies.items():
                message = message.replace(str(copy), str(folder))
            raise InputError(f"{release.name}: {message}") from error


def _write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir()
    for name, text in files.items():
        if not _FILE_NAME.fullmatch(name):
            raise InputError(f"{name[:80]!r} cannot be the key of a ConfigMap. Rename the file.")
        (folder / name).write_text(text, encoding="utf-8")


def _parsed(flags: Sequence[str]) -> dict[str, Any]:
    """By `run`'s own parser, so that no flag is judged differently."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(context_settings={"allow_extra_args": True})(run)
    context = typer.main.get_command(app).make_context("berth run", list(flags))
    if context.args:
        raise InputError(
            f"{context.args[0][:200]!r} follows no flag. Give a configuration to --config, "
            "a plugin to --plugin, and the output of `helm template` to -f."
        )
    return context.params


def _start(source: str, flags: dict[str, Any]) -> DryStart:
    startup = read_startup(*(flags[name] for name in inspect.signature(read_startup).parameters))
    engine = OfflineScheduler(Snapshot(0), startup.settings, pool=startup.pool)
    if startup.rebalancing is not None:
        start_indexes(engine)
    if flags["listen"] is not None:
        parse_address(flags["listen"])
    return DryStart(source, flags, startup, engine.kinds)
