"""Keeps what plugins add to pods' requests, and to nodes' resources, current."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import reduce

from msgspec.structs import replace

from berth.engine.state import State
from berth.framework.profile import Profile
from berth.framework.verdicts import Change, PluginError
from berth.model.kinds import NODES
from berth.model.pod import ExtraRequests, Pod, with_extra
from berth.model.quantity import Amounts

_AT_A_TIME = 100


class Recounts:
    def __init__(self, state: State, profiles: dict[str, Profile]) -> None:
        self.set_pod: Callable[[Pod], object] = self.complete
        """Has the whole engine learn of a pod anew. The event handlers set it."""
        self._state = state
        self._profiles = profiles
        self._pods: dict[str, Pod] = {}
        """By UID, the latest version of each pod that has extra requests."""
        self._readers: dict[Hashable, dict[str, None]] = defaultdict(dict)
        self._due: dict[str, None] = {}
        self._grown_nodes: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._due or self._grown_nodes)

    def complete(self, pod: Pod) -> Pod:
        """The pod with its extra requests. A plugin's fault makes it unreadable."""
        profiles = self._profiles
        profile = profiles.get(pod.scheduler_name) or next(iter(profiles.values()))
        own = with_extra(pod, None)
        try:
            found = [
                extra
                for plugin in profile.at["requests"]
                if (extra := profile.call("requests", plugin, plugin.extra_requests, own))
            ]
        except PluginError as error:
            return replace(own, unreadable=str(error))
        return with_extra(own, reduce(_joined, found)) if found else own

    def follow(self, pod: Pod) -> Pod:
        """As `complete`, for a pod of the cluster."""
        self.forget(pod.uid)
        pod = self.complete(pod)
        if pod.extra and not pod.finished:
            self._pods[pod.uid] = pod
            for key in pod.extra.keys:
                self._readers[key][pod.uid] = None
        return pod

    def forget(self, uid: str) -> None:
        if (pod := self._pods.pop(uid, None)) and pod.extra:
            self._due.pop(uid, None)
            for key in set(pod.extra.keys):
                del self._readers[key][uid]
                if not self._readers[key]:
                    del self._readers[key]

    def mark(self, key: Hashable) -> None:
        uids = self._state.queue.entries if key is None else self._readers.get(key, ())
        self._due.update(dict.fromkeys(uids))

    def offer(self, node_name: str, amounts: Amounts) -> None:
        table = self._state.cluster.table
        if amounts != (old := table.offers.get(node_name, {})):
            table.set_offer(node_name, amounts)
            self._state.changes += 1
            if table.node(node_name) and any(n > old.get(r, 0) for r, n in amounts.items()):
                self._grown_nodes[node_name] = None

    def catch_up(self) -> None:
        """Do a slice of what is due."""
        for _ in range(min(len(self._grown_nodes), _AT_A_TIME)):
            if node := self._state.cluster.node(self._grown_nodes.popitem()[0]):
                self._state.notify(Change(NODES, None, node))  # It helps as a new node would.
        for _ in range(min(len(self._due), _AT_A_TIME)):
            uid = self._due.popitem()[0] if self._due else ""
            entry = self._state.queue.entries.get(uid)
            pod = self._pods.get(uid) or (entry and entry.pod)
            if pod and pod != self.complete(pod):
                self.set_pod(pod)


def _joined(first: ExtraRequests, second: ExtraRequests) -> ExtraRequests:
    amounts = dict(first.amounts)
    for resource, amount in second.amounts:
        amounts[resource] = amounts.get(resource, 0) + amount
    return ExtraRequests(
        tuple(amounts.items()),
        first.unmetered | second.unmetered,
        first.keys + second.keys,
        (first.basis, second.basis),
    )
