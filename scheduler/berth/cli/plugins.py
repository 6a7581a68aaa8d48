"""Loads users' plugins from files, modules and entry points."""

import logging
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TextIO

from berth.model.meta import InputError

if TYPE_CHECKING:
    from berth.framework.plugin import Plugin

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "berth.plugins"


def load_plugins(sources: Iterable[str] | None) -> "tuple[type[Plugin], ...]":
    """Those of every installed entry point, and then those of `sources`."""
    found = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        found += _plugins_from(f"entry point {point.name}", point.load)
    for source in sources or ():
        is_file = source.endswith(".py") or "/" in source
        found += _plugins_from(source, partial(_import_file if is_file else import_module, source))
    return tuple(dict.fromkeys(found))


def prints_to_stderr() -> redirect_stdout[TextIO]:
    """Run plugins inside it, so that what they print stays out of the command's answer."""
    return redirect_stdout(sys.stderr)


def _import_file(source: str) -> ModuleType:
    # Named after its path, so that two files called plugin.py, or one called json.py, can load.
    name = str(Path(source).absolute().with_suffix("")).replace(".", "_")
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = source
        try:
            SourceFileLoader(name, source).exec_module(module)
        except BaseException:
            del sys.modules[name]  # Or the next load would take the half-made module for the file.
            raise
    return sys.modules[name]


def _plugins_from(source: str, load: Callable[[], object]) -> "list[type[Plugin]]":
    from berth.framework.plugin import ALL_HOOKS, Plugin, overrides

    try:
        loaded = load()
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code:
            raise  # It is a failure already, but sys.exit(0) would pass for a valid plugin.
        raise InputError(f"Cannot load the plugin {source}: {_describe(error)}") from error
    members = [loaded]
    if isinstance(loaded, ModuleType):
        members = [value for name, value in vars(loaded).items() if not name.startswith("_")]
    classes = [
        each
        for each in members
        if isinstance(each, type)
        and issubclass(each, Plugin)
        and not each.__module__.startswith("berth.")
    ]
    plugins = [each for each in classes if any(map(each.implements, ALL_HOOKS))]
    for each in classes:
        for point, hook in ALL_HOOKS.items():
            if overrides(each, hook) and not each.implements(point):
                log.warning(
                    "Berth will not call %s.%s, which differs from the hook of that name. "
                    "If it is a helper, rename it to end this warning.",
                    each.name,
                    hook,
                )
        if each not in plugins and not each.__subclasses__():
            raise InputError(
                f"{source}: {each.name} would never run. Give it one of the methods "
                f"{', '.join(ALL_HOOKS.values())}."
            )
    if not plugins:
        raise InputError(
            f"{source} defines no plugin. Decorate a function with @berth.node_filter or "
            "@berth.node_score, or give a subclass of berth.Plugin a method such as `filter`."
        )
    return plugins


def _describe(error: BaseException) -> str:
    """The error, with the line of the module being imported that led to it."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
    place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
