"""Running workloads, and an engine on which a plan can be made and played out."""

import copy

from berth.planning.rebalance.evaluator import Evaluator, Move
from berth.planning.rebalance.planner import MovePlanner
from berth.planning.rebalance.policy import read_policy
from berth.planning.rebalance.protections import Protections
from tests.support.engine import Harness
from tests.support.manifests import manifest, pod
from tests.support.rules import terminating, with_status


def owner(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}


def running_on(made, node_name):
    made = {**made, "spec": {**made["spec"], "nodeName": node_name}}
    return with_status(made, phase="Running", conditions=[{"type": "Ready", "status": "True"}])


def replicas(app, nodes, *, kind="ReplicaSet", labels=None, **options):
    """A Ready pod for each item of `nodes`, named APP-0 and so on and labelled app=APP."""
    pods = []
    for number, node_name in enumerate(nodes):
        made = pod(f"{app}-{number}", labels={"app": app, **(labels or {})}, **options)
        made["metadata"]["ownerReferences"] = [owner(kind, app)] if kind else []
        pods.append(running_on(made, node_name))
    return pods


def budget(name, app, allowed):
    fields = {
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    }
    return manifest("policy/v1", "PodDisruptionBudget", name, **fields)


def successor(old):
    """What the pod's controller would create in its place."""
    made = copy.deepcopy({key: value for key, value in old.items() if key != "status"})
    made["metadata"]["name"] += "x"
    del made["spec"]["nodeName"]
    return made


class Rebalanced(Harness):
    def __init__(self, *manifests, holding=False, options=None, **harness):
        super().__init__(*manifests, **harness)
        self.pods = {m["metadata"]["name"]: m for m in manifests if m["kind"] == "Pod"}
        self.holding = holding
        self.policy = read_policy(options or {})

    def evaluator(self):
        return Evaluator(self.scheduler, self.scheduler.profiles, self.policy, holding=self.holding)

    def plan(self):
        planner = MovePlanner(self.evaluator())
        assert planner.advance()
        return planner

    def moves(self):
        return [(m.source, m.destination, m.reason) for m in self.plan().moves]

    def carry_out(self, planned):
        """As the live rebalancer does. Returns the move, or None if it is no longer good."""
        current, protections = (
            self.cluster.pods[planned.pod.uid],
            Protections(self.scheduler, self.policy),
        )
        move = self.evaluator().consider(current, planned.reason, protections, planned.destination)
        if not isinstance(move, Move):
            return None
        with self.scheduler.holding_for_replacement(move.pod, move.destination):
            self.play(move)
        return move

    def play(self, move):
        """Replace the pod as a ReplicaSet does, and return where the engine put the new one."""
        old = self.pods.pop(move.pod.name)
        new = successor(old)
        name = new["metadata"]["name"]
        placed = self.apply(terminating(old), new).binds()
        placed |= self.delete(old).binds(20)
        assert name in placed, f"{name} was left Pending: {self.why_pending(name)}"
        self.pods[name] = running_on(new, placed[name])
        self.apply(self.pods[name])
        return placed[name]
