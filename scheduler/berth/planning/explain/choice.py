"""Which configuration to decide with: the flags, over the install's, over the default."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePath

from berth.config.loading import DEFAULT_SCHEDULER_NAME, read_config
from berth.config.presets import settings_from
from berth.framework.plugin import Plugin
from berth.framework.settings import Settings
from berth.model.meta import InputError
from berth.model.selector_text import parse_selector_text
from berth.model.selectors import Selector
from berth.planning.explain.answer import Skipped
from berth.planning.explain.installs import (
    ConfigMap,
    Install,
    read_install,
    without_unknown_plugins,
)


@dataclass(frozen=True)
class Flags:
    config: Path | None = None
    preset: str | None = None
    node_selector: str | None = None
    plugins: Sequence[type[Plugin]] = ()
    plugin_sources: Sequence[str] = ()
    scheduler_name: str | None = None


@dataclass
class Choice:
    settings: Settings
    pool: Selector
    preset: str
    description: str
    skipped: list[Skipped] = field(default_factory=list)
    is_from_cluster: bool = False
    """Whether the file was read from the cluster, so that the paths in it are not the user's."""

    def lines(self) -> list[str]:
        """What a command says of its configuration."""
        doubts = (f"Left out {each.name}: {each.why.rstrip('.')}." for each in self.skipped)
        return [f"Configuration: {self.description}", *doubts]


def likeliest_profile(
    flags: Flags, config_maps: Sequence[ConfigMap] | None, named: Iterable[str] = ()
) -> str:
    """Whose install to use where no one pod decides it. `named` is read only to break a tie."""
    if flags.scheduler_name:
        return flags.scheduler_name
    installed: list[str] = []
    for config_map in config_maps or ():
        with suppress(InputError):  # `choose` reports it.
            installed += map(str, read_install(config_map).scheduler_names)
    if len(installed) == 1:
        return installed[0]
    own = [each.scheduler_name for each in without_install(flags, "").settings.profiles]
    wishes = chain(named if installed else (), own, [DEFAULT_SCHEDULER_NAME], installed)
    return next((name for name in wishes if name in installed), own[0])


def choose(flags: Flags, config_maps: Sequence[ConfigMap] | None, scheduler_name: str) -> Choice:
    """`config_maps` is None if the user may not list them. A faulty one is passed over."""
    alone = without_install(flags, scheduler_name)
    skipped, chosen = [], None
    for config_map in config_maps or ():
        name = f"ConfigMap {config_map.metadata.namespace}/{config_map.metadata.name}"
        try:
            install = read_install(config_map)
            if scheduler_name in install.scheduler_names:
                if chosen is None:
                    chosen = _with_install(flags, install, scheduler_name)
                else:
                    skipped.append(Skipped(name=name, why="it has a profile of the same name"))
        except InputError as error:
            skipped.append(Skipped(name=name, why=str(error).removeprefix(f"{name}: ")))
    if chosen is None:
        chosen = alone
        if config_maps is None:
            skipped.append(Skipped(name="installed Berth", why="you may not list configmaps"))
        elif not (flags.config or skipped):
            chosen.description += f'; no installed Berth has a profile "{scheduler_name}"'
    chosen.skipped += skipped
    return chosen


def without_install(flags: Flags, scheduler_name: str) -> Choice:
    document = {} if flags.config is None else read_config(flags.config)
    source = None if flags.config is None else str(flags.config)
    preset, selector = flags.preset or "default", flags.node_selector or ""
    settings = settings_from(document, preset, flags.scheduler_name, flags.plugins, source or "")
    return _choice(settings, source, preset, selector, scheduler_name)


def _with_install(flags: Flags, install: Install, scheduler_name: str) -> Choice:
    preset = flags.preset or install.preset
    selector = install.node_selector if flags.node_selector is None else flags.node_selector
    unknown: list[str] = []
    if flags.config is None:
        source = install.source
        document, unknown = without_unknown_plugins(install.document, flags.plugins)
    else:
        source, document = str(flags.config), read_config(flags.config)
    settings = settings_from(document, preset, flags.scheduler_name, flags.plugins, source)
    choice = _choice(settings, source, preset, selector, scheduler_name)
    choice.is_from_cluster = flags.config is None
    if flags.config is not None:
        choice.description += f"; other settings from {install.source}"
    choice.skipped += _absent_plugins(flags, install, unknown)
    return choice


def _absent_plugins(flags: Flags, install: Install, unknown: list[str]) -> Iterator[Skipped]:
    here = {PurePath(source).name for source in flags.plugin_sources}
    absent = [each for each in install.plugin_sources if PurePath(each).name not in here]
    why = "plugin code from the cluster is never run; pass your own copy with --plugin"
    yield from (Skipped(name=name, why=why) for name in (*unknown, *absent))


def _choice(
    settings: Settings, source: str | None, preset: str, selector: str, scheduler_name: str
) -> Choice:
    names = [profile.scheduler_name for profile in settings.profiles]
    parts = [f"preset {preset}"]
    if source is not None:
        parts = [
            source,
            f"profile {scheduler_name if scheduler_name in names else names[0]}",
            *parts,
        ]
    if selector:
        parts.append(f"nodes with {selector}")
    return Choice(settings, parse_selector_text(selector), preset, ", ".join(parts))
