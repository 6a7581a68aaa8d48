"""One profile of the file merged into a preset, by kube-scheduler's rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from berth.config import schema
from berth.config.catalog import Catalog, PluginAt, Preset
from berth.config.strict import FieldError, decode, unknown
from berth.framework.plugin import HOOKS, OWN_HOOKS, Arguments, Plugin
from berth.framework.settings import ProfileSettings

_MULTI_POINT = "multiPoint"
_SCORING_POINTS = ("preScore", "score")

_Weights = dict[type[Plugin], int | None]
"""Plugins in order. None keeps a plugin from scoring."""


@dataclass(frozen=True)
class _Edits:
    """What the file says under one extension point."""

    enabled: _Weights
    disabled: set[type[Plugin]]
    disables_all: bool


def merge_profile(
    profile: schema.ProfileSection, name: str, preset: Preset, catalog: Catalog, path: str
) -> ProfileSettings:
    edits = _read_edits(profile, catalog, f"{path}.plugins")
    everywhere = _merge_multi_point(preset, edits[_MULTI_POINT])
    # A plugin that the preset keeps from scoring needs its preScore back, too.
    everywhere |= {p: weight for p, weight in edits["score"].enabled.items() if p in everywhere}
    plugins = {point: _plugins_at(point, everywhere, edits[point]) for point in HOOKS}
    for stand_in, point in _stand_ins(edits, catalog):
        plugins[point] = tuple(dict.fromkeys((*plugins[point], stand_in)))
    named = edits["postFilter"].enabled | edits[_MULTI_POINT].enabled
    if all(each in catalog.never_alone and each not in named for each in plugins["postFilter"]):
        plugins["postFilter"] = ()
    plugins["queueSort"] = _one_queue_sort(plugins["queueSort"], edits, preset, catalog, path)
    if not plugins["bind"]:
        raise FieldError(f"{path}.plugins", "no bind plugin is left. Enable DefaultBinder")
    weights = everywhere | edits["score"].enabled
    given = _read_args(profile, preset, catalog, f"{path}.pluginConfig")
    enabled = dict.fromkeys(plugin for at_point in plugins.values() for plugin in at_point)
    # A plugin with none of kube-scheduler's points can be named only under multiPoint.
    enabled |= {p: None for p in everywhere if not any(map(p.implements, HOOKS)) and _has_own(p)}
    for point in OWN_HOOKS:
        plugins[point] = tuple(p for p in enabled if _takes_part(p, point, plugins["filter"]))
    return ProfileSettings(
        scheduler_name=name,
        plugins=plugins,
        weights={p.name: weights[p] or catalog.weights.get(p, 1) for p in plugins["score"]},
        args={
            plugin.name: given[plugin] if plugin in given else _preset_args(plugin, preset, path)
            for plugin in enabled
        },
    )


def _has_own(plugin: type[Plugin]) -> bool:
    return any(map(plugin.implements, OWN_HOOKS))


def _takes_part(plugin: type[Plugin], point: str, filters: tuple[type[Plugin], ...]) -> bool:
    """Gangs and needs go with their plugin's filter. The others hold while it is on at all."""
    filter_is_off = plugin.implements("filter") and plugin not in filters
    return plugin.implements(point) and not (filter_is_off and point in ("needs", "group"))


def _read_edits(profile: schema.ProfileSection, catalog: Catalog, path: str) -> dict[str, _Edits]:
    points = (_MULTI_POINT, *HOOKS)
    for point in profile.plugins:
        if point not in points:
            raise FieldError(path, unknown("extension point", point, points))
    edits = {}
    for point in points:
        listed = decode(profile.plugins.get(point) or {}, schema.PluginSet, f"{path}.{point}")
        edits[point] = _Edits(
            enabled=_read_enabled(listed, point, catalog, f"{path}.{point}.enabled"),
            disabled={
                catalog.find(entry.name, f"{path}.{point}.disabled[{i}].name")
                for i, entry in enumerate(listed.disabled)
                if entry.name != "*" and not catalog.is_absent(entry.name)
            },
            disables_all=any(entry.name == "*" for entry in listed.disabled),
        )
    return edits


def _read_enabled(listed: schema.PluginSet, point: str, catalog: Catalog, path: str) -> _Weights:
    enabled: _Weights = {}
    seen = set()
    for i, entry in enumerate(listed.enabled):
        where = f"{path}[{i}].name"
        if entry.name == "*":
            raise FieldError(where, '"*" works only under disabled. Name each plugin')
        plugin = catalog.find(entry.name, where)
        if entry.name in seen:
            raise FieldError(where, f"{entry.name} is listed twice. Keep one entry")
        seen.add(entry.name)
        if point != _MULTI_POINT and point not in _points_of(plugin):
            works_at = ", ".join(_points_of(plugin))
            raise FieldError(where, f"{entry.name} does not work at {point}, only at {works_at}")
        if point == _MULTI_POINT and entry.name in catalog.predicates:
            enabled.setdefault(plugin, None)
        else:
            enabled[plugin] = entry.weight
    return enabled


def _points_of(plugin: type[Plugin]) -> list[str]:
    return [point for point in HOOKS if plugin.implements(point) or point in plugin.idle_points]


def _merge_multi_point(preset: Preset, edits: _Edits) -> _Weights:
    """A plugin listed again keeps its place and takes the new weight. New ones go last."""
    merged: _Weights = {
        plugin: preset.weights.get(plugin)
        for plugin in preset.plugins
        if not edits.disables_all and plugin not in edits.disabled
    }
    for plugin, weight in edits.enabled.items():
        merged[plugin] = merged.get(plugin) if weight is None else weight
    return merged


def _plugins_at(point: str, everywhere: _Weights, edits: _Edits) -> tuple[type[Plugin], ...]:
    """Those listed both here and in multiPoint, the rest of multiPoint, then the rest of here."""
    inherited = [
        plugin
        for plugin, weight in everywhere.items()
        if not edits.disables_all
        and plugin not in edits.disabled
        and (weight is not None or point not in _SCORING_POINTS)
    ]
    in_both = [plugin for plugin in edits.enabled if plugin in inherited]
    ordered = dict.fromkeys([*in_both, *inherited, *edits.enabled])
    return tuple(plugin for plugin in ordered if plugin.implements(point))


def _stand_ins(edits: Mapping[str, _Edits], catalog: Catalog) -> Iterator[PluginAt]:
    """Those of the plugins that are listed at a point, unless they are disabled by name."""
    for (plugin, point), (stand_in, at) in catalog.stand_ins.items():
        unwanted = edits[at].disabled | (edits[_MULTI_POINT].disabled - {plugin})
        if point != "queueSort" and plugin in edits[point].enabled and stand_in not in unwanted:
            yield stand_in, at


def _one_queue_sort(
    sorts: tuple[type[Plugin], ...],
    edits: Mapping[str, _Edits],
    preset: Preset,
    catalog: Catalog,
    path: str,
) -> tuple[type[Plugin], ...]:
    """One named under queueSort wins. Otherwise the preset's own gives way to any other."""
    usual = next((plugin for plugin in preset.plugins if plugin.implements("queueSort")), None)
    sorts_as = {p: other for (p, at), (other, _) in catalog.stand_ins.items() if at == "queueSort"}
    here, everywhere = edits["queueSort"], edits[_MULTI_POINT]
    named = dict.fromkeys(sorts_as.get(plugin, plugin) for plugin in here.enabled)
    # kube-scheduler allows one sort, so a file that enables another also disables the usual one.
    inherited = () if here.disables_all else everywhere.enabled.keys() - here.disabled
    chosen = (
        tuple(plugin for plugin in named if plugin.implements("queueSort"))
        or tuple(plugin for plugin in sorts if plugin is not usual)
        or sorts
        or tuple(other for plugin, other in sorts_as.items() if plugin in inherited)
    )
    if not chosen:
        raise FieldError(f"{path}.plugins", "no queueSort plugin is left. Enable PrioritySort")
    if len(chosen) > 1:
        names = " and ".join(plugin.name for plugin in chosen)
        raise FieldError(f"{path}.plugins", f"{names} each sort the queue. Name one in queueSort")
    return chosen


def _read_args(
    profile: schema.ProfileSection, preset: Preset, catalog: Catalog, path: str
) -> dict[type[Plugin], Arguments]:
    args: dict[type[Plugin], Arguments] = {}
    for i, entry in enumerate(profile.plugin_config):
        plugin = catalog.find(entry.name, f"{path}[{i}].name")
        if plugin in args:
            raise FieldError(f"{path}[{i}].name", f"{plugin.name} is configured twice. Merge them")
        where = f"{path}[{i}].args"
        given = _without_type(entry, plugin, where)
        args[plugin] = decode(_overlay(preset.args.get(plugin, {}), given), plugin.Args, where)
    return args


def _preset_args(plugin: type[Plugin], preset: Preset, path: str) -> Arguments:
    where = f"{path}.pluginConfig[{plugin.name}].args"
    return decode(dict(preset.args.get(plugin, {})), plugin.Args, where)


def _without_type(entry: schema.PluginConfig, plugin: type[Plugin], path: str) -> dict[str, Any]:
    """Check and drop the apiVersion and kind that arguments may carry."""
    args = dict(entry.args)
    own_fields = plugin.Args.__struct_encode_fields__
    expected = {
        "apiVersion": [schema.API_VERSION],
        "kind": [f"{plugin.name}Args", f"{entry.name}Args"],
    }
    for key, valid in expected.items():
        if key not in own_fields and (given := args.pop(key, None)) and given not in valid:
            raise FieldError(f"{path}.{key}", unknown("value", given, valid))
    return args


def _overlay(base: Mapping[str, Any], edits: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge field by field. Lists and scalars replace."""
    merged = dict(base)
    for key, value in edits.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _overlay(base[key], value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged
