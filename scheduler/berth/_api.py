"""The names that `berth` exports. They are imported from here on first use."""

from berth.cache.arrays import Floats, Ints, Mask
from berth.cache.holds import Hold
from berth.cache.index import Counts, Index
from berth.cache.nodes import Nodes
from berth.framework.cluster_api import ClusterApi, Reader, RequestError
from berth.framework.context import Context
from berth.framework.diagnosis import Diagnosis
from berth.framework.explaining import Detail, Fix, Obstacle, Spec, Violation
from berth.framework.functions import array_filter, array_score, node_filter, node_score
from berth.framework.groups import Group, Membership
from berth.framework.plugin import MAX_SCORE, Arguments, Plugin, VictimRule, Wakes
from berth.framework.queues import QueueMembership
from berth.framework.verdicts import (
    Candidate,
    Change,
    NoRemedy,
    Preemption,
    Refusal,
    Rejection,
    Wait,
)
from berth.model.custom import CustomObject, custom_resource
from berth.model.endpoint import Endpoint
from berth.model.groups import GroupSpec
from berth.model.kinds import NODES, PODS
from berth.model.node import Node
from berth.model.pod import ExtraRequests, Pod
from berth.model.topology import PodSelector
from berth.preemption.eviction import may_delete
from berth.preemption.victims import find_victims

__all__ = [
    "MAX_SCORE",
    "NODES",
    "PODS",
    "Arguments",
    "Candidate",
    "Change",
    "ClusterApi",
    "Context",
    "Counts",
    "CustomObject",
    "Detail",
    "Diagnosis",
    "Endpoint",
    "ExtraRequests",
    "Fix",
    "Floats",
    "Group",
    "GroupSpec",
    "Hold",
    "Index",
    "Ints",
    "Mask",
    "Membership",
    "NoRemedy",
    "Node",
    "Nodes",
    "Obstacle",
    "Plugin",
    "Pod",
    "PodSelector",
    "Preemption",
    "QueueMembership",
    "Reader",
    "Refusal",
    "Rejection",
    "RequestError",
    "Spec",
    "VictimRule",
    "Violation",
    "Wait",
    "Wakes",
    "array_filter",
    "array_score",
    "custom_resource",
    "find_victims",
    "may_delete",
    "node_filter",
    "node_score",
]
