"""What cannot be evaluated from here. It is left out, so that it yields no false verdict."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from berth.config.registry import BATCH
from berth.framework.checking import is_built_in
from berth.framework.plugin import PAUSING_POINTS, Plugin, hook_of
from berth.framework.profile import Profile
from berth.framework.settings import Settings
from berth.model.meta import Kind
from berth.model.pod import Pod
from berth.planning.explain.answer import Skipped

_NOT_ASKED = "only `berth run` asks it, since a call can book a device"


def unasked_notes(settings: Settings, *, polled: bool = False) -> list[str]:
    """For a command that looks at many pods. `polled` says whether it has had plugins poll."""
    whys: dict[str, str] = {}
    for plugins in (profile.plugins for profile in settings.profiles):
        whys |= {k.name: "its readings are not taken here" for k in plugins["poll"] if not polled}
        whys |= {
            k.name: _NOT_ASKED for at in PAUSING_POINTS for k in plugins[at] if k.pauses_at(at)
        }
    return [f"Left out {name}: {why}." for name, why in whys.items()]


def leave_out_foreign(profile: Profile, pod: Pod, own_names: Collection[str]) -> Iterator[Skipped]:
    """Another scheduler may support what Berth does not, and kube-scheduler has no batch rules."""
    if pod.scheduler_name in own_names:
        return
    if pod.unsupported:
        _switch_off(profile, profile.guard.name)
        yield Skipped(name=pod.unsupported, why="Berth does not implement it")
    for kind in BATCH if pod.scheduler_name == "default-scheduler" else ():
        _switch_off(profile, kind.name)


def leave_out_blind(
    profile: Profile, pod: Pod, unreadable: Sequence[Kind[Any]]
) -> Iterator[Skipped]:
    """Switch off each plugin that would take an object that it may not list to be missing."""
    for plural in dict.fromkeys(kind.title for kind in unreadable):
        yield Skipped(name=plural, why="you may not list them")
    for plugin in dict.fromkeys(each for plugins in profile.at.values() for each in plugins):
        stands = profile.call(
            "explain", plugin, hook_of(plugin, "explain_without"), pod, unreadable
        )
        if not stands:
            _switch_off(profile, plugin.name)
        if not stands or isinstance(stands, str):
            yield Skipped(name=str(stands or plugin.name), why="for want of those kinds")


def unrun_parts(profile: Profile, pod: Pod) -> Iterator[Skipped]:
    """The parts of extenders and users' plugins that may change the live scheduler's answer."""
    for plugin in dict.fromkeys(p for point in PAUSING_POINTS for p in profile.to_ask(point, pod)):
        yield Skipped(name=plugin.name, why=_NOT_ASKED)
    for plugin in profile.plugins.values():
        kind = type(plugin)
        if kind.register_handlers is not Plugin.register_handlers:
            yield Skipped(name=f"the handlers of {kind.name}", why="only `berth run` runs them")
        for point in () if is_built_in(kind) else ("reserve", "permit"):
            if plugin in profile.at[point]:
                yield Skipped(name=f"{point} of {kind.name}", why="it follows the choice of a node")


def _switch_off(profile: Profile, name: str) -> None:
    for point, plugins in profile.at.items():
        profile.at[point] = [each for each in plugins if each.name != name]
