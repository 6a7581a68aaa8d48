"""Asks the filters again just before a pod is bound."""

import logging
from collections.abc import Collection

from msgspec.structs import replace

from berth.cache.nodes import Nodes
from berth.engine.state import State
from berth.framework.diagnosis import Diagnosis
from berth.framework.plugin import Plugin
from berth.framework.profile import Profile
from berth.model.pod import Pod

log = logging.getLogger(__name__)


class Recheck:
    """Make it before the pod is assumed."""

    def __init__(self, state: State, profile: Profile, pod: Pod, node_name: str) -> None:
        self._state = state
        self._profile = profile
        self._node_name = node_name
        if profile.rechecked["cautiously"]:
            self._pod, self._node = pod, state.cluster.node(node_name)
            self._neighbours = {each.uid: each for each in state.cluster.pods_on(node_name)}
            self._objects = {
                plugin: self._watched(plugin) for plugin in profile.rechecked["cautiously"]
            }

    def objections(self, pod: Pod, *, changed: bool) -> Diagnosis | None:
        """`changed` says whether others have changed what the built-in filters read."""
        cluster, rechecked = self._state.cluster, self._profile.rechecked
        plugins = rechecked["always"] | rechecked["on change"] if changed else rechecked["always"]
        if not (plugins or rechecked["cautiously"]):
            return None
        if (position := cluster.nodes.position(self._node_name)) is None:
            return Diagnosis(cluster.nodes.where(cluster.nodes.mask(False)))
        node = cluster.nodes.only(position)
        with cluster.trial():
            cluster.remove(pod.uid)
            cluster.release_unpromised(self._node_name)
            # Our nominees were planned around this pod, and their victims may not have left yet.
            for nominee in self._state.nominees_on(self._node_name):
                cluster.release(nominee.pod.uid)
            diagnosis = self._ask(pod, node, plugins)
            for plugin in () if diagnosis.findings else rechecked["cautiously"]:
                found = self._ask(pod, node, {plugin})
                if found.findings and not self._is_own_doing(plugin, found, node):
                    diagnosis = found
        if not diagnosis.findings:
            return None
        names = ", ".join(plugin.name for plugin in diagnosis.rejectors())
        log.info("Not binding %s to %s after all: %s now objects", pod.key, self._node_name, names)
        return diagnosis

    def _ask(self, pod: Pod, node: Nodes, plugins: Collection[Plugin]) -> Diagnosis:
        profile, pod = self._profile, replace(pod, node_name=self._node_name)
        first, then = (
            [p for p in profile.at[at] if p in plugins] for at in ("preFilter", "filter")
        )
        diagnosis = profile.pre_filter(pod, node, first)
        return diagnosis if diagnosis.findings else profile.check(pod, node, then)

    def _is_own_doing(self, plugin: Plugin, found: Diagnosis, node: Nodes) -> bool:
        """Whether it objects just as much to the node as it was when it was chosen.

        It is then reading what its own reserve, permit or preBind has recorded of the pod.
        """
        cluster = self._state.cluster
        if self._watched(plugin) != self._objects[plugin] or self._node is None:
            return False
        with cluster.trial():
            cluster.set_node(self._node)
            for other in list(cluster.pods_on(self._node_name)):
                cluster.remove(other.uid)
            for other in self._neighbours.values():
                cluster.place(other)
            before = self._ask(self._pod, node, {plugin})
        return {r.reason for _, r in found.findings} <= {r.reason for _, r in before.findings}

    def _watched(self, plugin: Plugin) -> list[int]:
        """Updates are left out, since preBind can patch an object. It cannot make or delete one."""
        return [self._state.cluster.objects(kind).turnover for kind in plugin.watches]
