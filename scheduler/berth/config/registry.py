"""Every built-in plugin, under the names that a configuration may use."""

from collections.abc import Iterable

from berth.config.catalog import Catalog, PluginAt
from berth.framework.plugin import Plugin
from berth.model.meta import InputError
from berth.plugins.affinity.inter_pod_affinity import InterPodAffinity
from berth.plugins.affinity.node_affinity import NodeAffinity
from berth.plugins.classic import priorities as classic
from berth.plugins.devices.dynamic_resources import DynamicResources
from berth.plugins.gpu.gpu_fragmentation import GPUFragmentation
from berth.plugins.lifecycle.default_binder import DefaultBinder
from berth.plugins.lifecycle.default_preemption import DefaultPreemption
from berth.plugins.lifecycle.priority_sort import PrioritySort
from berth.plugins.lifecycle.scheduling_gates import SchedulingGates
from berth.plugins.load.load_aware_scheduling import LoadAwareScheduling
from berth.plugins.nodes.image_locality import ImageLocality
from berth.plugins.nodes.node_declared_features import NodeDeclaredFeatures
from berth.plugins.nodes.node_name import NodeName
from berth.plugins.nodes.node_ports import NodePorts
from berth.plugins.nodes.node_unschedulable import NodeUnschedulable
from berth.plugins.nodes.taint_toleration import TaintToleration
from berth.plugins.podgroups.coscheduling import Coscheduling
from berth.plugins.queues.backfill import QueueBackfill
from berth.plugins.queues.capacity import QueueCapacity
from berth.plugins.queues.fair_share import QueueFairShare
from berth.plugins.quotas.capacity_scheduling import CapacityScheduling
from berth.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from berth.plugins.resources.fullest_node import FullestNode
from berth.plugins.resources.node_resources_fit import NodeResourcesFit
from berth.plugins.spread.pod_topology_spread import PodTopologySpread
from berth.plugins.volumes.node_volume_limits import NodeVolumeLimits
from berth.plugins.volumes.volume_binding import VolumeBinding
from berth.plugins.volumes.volume_restrictions import VolumeRestrictions
from berth.plugins.volumes.volume_zone import VolumeZone

STANDARD: tuple[type[Plugin], ...] = (
    SchedulingGates,
    PrioritySort,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeDeclaredFeatures,
    Coscheduling,
    CapacityScheduling,
    QueueCapacity,
    QueueFairShare,
    QueueBackfill,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    DefaultBinder,
)
"""Part of every preset. The order is kube-scheduler's, and decides which reason a node gives."""

OPTIONAL: tuple[type[Plugin], ...] = (
    FullestNode,
    GPUFragmentation,
    LoadAwareScheduling,
    classic.LeastRequestedPriority,
    classic.ServiceSpreadingPriority,
    classic.EqualPriority,
    classic.BalancedResourceAllocation,
    classic.ImageLocalityPriority,
)
"""Off unless a preset or the file enables them."""

WEIGHTS: dict[type[Plugin], int] = {LoadAwareScheduling: 10}
"""For a plugin that a file enables with no weight. For any other it is 1."""

BATCH: tuple[type[Plugin], ...] = (
    Coscheduling,
    CapacityScheduling,
    QueueCapacity,
    QueueFairShare,
    QueueBackfill,
)
"""The standard plugins that kube-scheduler does not have."""

INDISPENSABLE = {"queueSort": PrioritySort, "bind": DefaultBinder}
"""The points that every profile must fill, each with the plugin that usually does."""

PREDICATES: dict[str, type[Plugin]] = {
    "PodFitsPorts": NodePorts,
    "PodFitsHostPorts": NodePorts,
    "PodFitsResources": NodeResourcesFit,
    "NoDiskConflict": VolumeRestrictions,
    "MatchNodeSelector": NodeAffinity,
    "PodSelectorMatches": NodeAffinity,
    "HostName": NodeName,
    "PodFitsHost": NodeName,
}
"""What the first Kubernetes releases called today's filters."""

RETIRED = frozenset(
    {"AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits", "SelectorSpread"}
)

LACKING = dict.fromkeys(
    (
        "CrossNodePreemption",
        "LoadVariationRiskBalancing",
        "LowRiskOverCommitment",
        "NetworkOverhead",
        "NodeMetadata",
        "NodeResourceTopologyMatch",
        "NodeResourcesAllocatable",
        "Peaks",
        "PodState",
        "PreemptionToleration",
        "QOSSort",
        "SySched",
        "TargetLoadPacking",
        "TopologicalSort",
    ),
    "scheduler-plugins",
) | dict.fromkeys(
    ("DeferredPodScheduling", "GangScheduling", "PodGroupPodsCount", "TopologyPlacementGenerator"),
    "newer kube-schedulers",
)

STAND_INS: dict[PluginAt, PluginAt] = {
    # The engine gives a gang its oldest member's place in the queue, whatever the sort.
    (Coscheduling, "queueSort"): (PrioritySort, "queueSort"),
    # Gangs are on while the filter is.
    (Coscheduling, "permit"): (Coscheduling, "filter"),
}

NEVER_ALONE: frozenset[type[Plugin]] = frozenset({QueueCapacity})
"""A file that disables DefaultPreemption and CapacityScheduling wants no evictions."""


def catalog(loaded: Iterable[type[Plugin]]) -> Catalog:
    """The built-in plugins together with the user's."""
    plugins = {plugin.name: plugin for plugin in (*STANDARD, *OPTIONAL)}
    for plugin in loaded:
        if plugin.name in PREDICATES or plugins.setdefault(plugin.name, plugin) is not plugin:
            raise InputError(
                f"The plugin name {plugin.name!r} is taken. Rename the one in {plugin.__module__}."
            )
    return Catalog(plugins, PREDICATES, RETIRED, LACKING, STAND_INS, NEVER_ALONE, WEIGHTS)
