"""The presets, and the way from a preset, a file and flags to `Settings`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from berth.config.catalog import Preset
from berth.config.loading import build_settings, read_config
from berth.config.registry import STANDARD, catalog
from berth.config.strict import unknown
from berth.framework.plugin import Plugin
from berth.framework.settings import Settings
from berth.model.meta import InputError
from berth.plugins.affinity.inter_pod_affinity import InterPodAffinity
from berth.plugins.affinity.node_affinity import NodeAffinity
from berth.plugins.classic.priorities import (
    EqualPriority,
    LeastRequestedPriority,
    ServiceSpreadingPriority,
)
from berth.plugins.devices.dynamic_resources import DynamicResources
from berth.plugins.gpu.gpu_fragmentation import GPUFragmentation
from berth.plugins.nodes.image_locality import ImageLocality
from berth.plugins.nodes.taint_toleration import TaintToleration
from berth.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from berth.plugins.resources.fullest_node import FullestNode
from berth.plugins.resources.node_resources_fit import NodeResourcesFit
from berth.plugins.spread.pod_topology_spread import PodTopologySpread

_PREFERENCES: dict[type[Plugin], int] = {
    TaintToleration: 3,
    NodeAffinity: 2,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 1,
}
"""The scores for what a pod or a node asks for itself."""

_CLASSIC = (LeastRequestedPriority, ServiceSpreadingPriority, EqualPriority)

PRESETS = {
    "default": Preset(
        STANDARD,
        _PREFERENCES | {NodeResourcesFit: 1, NodeResourcesBalancedAllocation: 1, ImageLocality: 1},
    ),
    "classic": Preset((*STANDARD, *_CLASSIC), dict.fromkeys(_CLASSIC, 1)),
    "binpack": Preset(
        (*STANDARD, FullestNode),
        _PREFERENCES | {NodeResourcesFit: 1, FullestNode: 1},
        args={
            NodeResourcesFit: {"scoringStrategy": {"type": "MostAllocated"}},
            # The system defaults would spread the pods of every Deployment.
            PodTopologySpread: {"defaultingType": "List"},
        },
    ),
    "gpu": Preset(
        (*STANDARD, GPUFragmentation, FullestNode),
        # Doubled, so that FullestNode's one point only ever breaks a tie.
        {plugin: 2 * weight for plugin, weight in (_PREFERENCES | {GPUFragmentation: 1}).items()}
        | {FullestNode: 1},
        args={PodTopologySpread: {"defaultingType": "List"}},
    ),
}


def load_settings(
    config_path: str | Path | None = None,
    preset: str = "default",
    scheduler_name: str | None = None,
    plugins: Sequence[type[Plugin]] = (),
) -> Settings:
    """Lay the file over the preset, and the flags over both. `plugins` are the user's own."""
    if config_path is None:
        return settings_from({}, preset, scheduler_name, plugins)
    document = read_config(config_path)
    return settings_from(document, preset, scheduler_name, plugins, source=str(config_path))


def settings_from(
    document: Any,
    preset: str = "default",
    scheduler_name: str | None = None,
    plugins: Sequence[type[Plugin]] = (),
    source: str = "Configuration",
) -> Settings:
    """The same for a parsed document, which may leave out apiVersion and kind."""
    if preset not in PRESETS:
        raise InputError(f"--preset: {unknown('preset', preset, PRESETS)}")
    base = _with_loaded(PRESETS[preset], plugins)
    return build_settings(document, source, base, catalog(plugins), scheduler_name)


def _with_loaded(preset: Preset, loaded: Sequence[type[Plugin]]) -> Preset:
    # DefaultBinder takes every pod, so a bind plugin behind it would never run.
    binders = [plugin for plugin in preset.plugins if plugin.implements("bind")]
    others = [plugin for plugin in preset.plugins if plugin not in binders]
    weights = {**preset.weights, **dict.fromkeys(loaded, 1)}
    return replace(preset, plugins=(*others, *loaded, *binders), weights=weights)
