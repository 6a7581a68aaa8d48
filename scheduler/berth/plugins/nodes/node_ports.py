from collections.abc import Hashable, Iterator
from functools import reduce

import numpy as np

from berth import Change, Fix, Index, Nodes, Obstacle, Plugin, Pod, Rejection, Spec, Wakes
from berth.model.pod import ANY_ADDRESS, HostPort
from berth.model.pod_object import containers_of
from berth.plugins.explaining import clash, neighbours, rejected

_SOME_ADDRESS = "*"


def _ports_in_use(pod: Pod) -> list[HostPort]:
    """Each port counts twice: under its address, and under one that stands for all addresses."""
    return [key for port in pod.host_ports for key in (port, port._replace(address=_SOME_ADDRESS))]


def _rivals(port: HostPort) -> list[HostPort]:
    addresses = [_SOME_ADDRESS] if port.address == ANY_ADDRESS else [port.address, ANY_ADDRESS]
    return [port._replace(address=address) for address in addresses]


class NodePorts(Plugin):
    """Keep the nodes on which the pod's host ports are free."""

    idle_points = ("preFilter",)
    rechecks = "on change"
    in_use: Index[HostPort] = Index(lambda pod: pod.host_ports and _ports_in_use(pod))

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
        reason = "node(s) didn't have free ports for the requested pod ports"
        for port in pod.host_ports:
            rivals = _rivals(port)
            users = reduce(np.add, (self.in_use.count(rival, nodes) for rival in rivals))
            holders = self.in_use.blockers(*rivals)
            yield Rejection(reason, users > 0, final=False, evidence=port, blockers=holders)

    def explain_rejection(self, pod: Pod, nodes: Nodes, rejection: Rejection) -> Iterator[Obstacle]:
        port: HostPort = rejection.evidence
        rivals = set(_rivals(port))
        users = {
            at: [p for p in neighbours(self.context, pod, node) if rivals & set(_ports_in_use(p))]
            for at, node in rejected(nodes, rejection)
        }

        def edit(spec: Spec) -> None:
            # On the host's network, the API server would put the host port back.
            for container in () if spec.get("hostNetwork") else containers_of(spec):
                for each in container.get("ports") or ():
                    if each.get("hostPort") == port.port:
                        del each["hostPort"]

        drop = Fix(
            "dropHostPort", f"drop hostPort {port.port}", 1.6, subject=str(port.port), edit=edit
        )
        title = f"Host port {port.port}/{port.protocol} is taken"
        yield clash(
            self.context, pod, nodes, title, f"has host port {port.port} taken by", users, drop
        )

    def wakes(self, change: Change) -> Wakes:
        return change.adds_node or bool(change.vacated_node and change.old.host_ports)

    def likeness(self, pod: Pod) -> Hashable:
        return pod.host_ports
