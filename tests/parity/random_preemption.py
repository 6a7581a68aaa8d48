"""Random full clusters, where a pod needs victims for room, a port, anti-affinity or spread."""

from datetime import UTC, datetime, timedelta

from tests.parity import random_rules as rules
from tests.parity.dice import GPU, HOSTNAME, POD_LABELS, ZONE
from tests.parity.scenario import Scenario
from tests.support.manifests import manifest, namespace, node, pod, priority_class

_PRIORITIES = {"scavenger": -10, "low": 0, "medium": 100, "high": 1000, "top": 1_000_000_000}
_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)


def preemption_scenario(dice, name, probe_count):
    names = [f"n{i}" for i in range(dice.choices((2, 5, 12, 30, 100), (2, 4, 4, 2, 1))[0])]
    hosts = [host for host in names for _ in range(dice.randint(2, 5))]
    # Distinct start times leave no tie for Go's map order to break.
    minutes = dice.sample(range(len(hosts)), len(hosts))
    pods = [_running(dice, f"p{i}", host, i) for i, host in zip(minutes, hosts, strict=True)]
    # A kubelet admits only one holder of a port.
    for host in names:
        if dice.uses("ports", 0.8):
            holder = pods[hosts.index(host)]["spec"]["containers"][0]
            holder["ports"] = [{"containerPort": 80, "hostPort": 80}]
    leaving = dice.some(pods, most=len(pods) // 4 + 1) if dice.chance(0.25) else []
    for item in leaving:
        item["metadata"]["deletionTimestamp"] = _EPOCH.isoformat()
    nominated = dice.some(names, most=len(names)) if dice.chance(0.25) else []
    budget_count = dice.choice((0, 0, 1, 2, 4))
    objects = [
        namespace("side"),
        *(priority_class(level, value) for level, value in _PRIORITIES.items()),
        *(
            priority_class(f"patient-{level}", value, preemptionPolicy="Never")
            for level, value in _PRIORITIES.items()
        ),
        *(_node(dice, host, hosts.count(host)) for host in names),
        *(_budget(dice, f"budget-{i}", pods) for i in range(budget_count)),
        *pods,
        *(_nominee(dice, host) for host in nominated),
    ]
    probes = [_preemptor(dice, f"probe-{i}") for i in range(probe_count)]
    # These steer clear of the departures that docs/parity.md lists.
    for probe in probes if leaving else ():
        probe["spec"]["topologySpreadConstraints"] = []
    for spec in (probe["spec"] for probe in probes) if nominated else ():
        if any(not each["labelSelector"] for each in spec["topologySpreadConstraints"]):
            spec["topologySpreadConstraints"] = []
        if any(each["spec"]["affinity"] for each in pods) or "podAntiAffinity" in spec["affinity"]:
            spec["affinity"].pop("podAffinity", None)
    profiles = [{"schedulerName": "berth"}]
    return Scenario(name, objects, probes, profiles)


def _node(dice, name, pod_count):
    return node(
        name,
        cpu=pod_count,
        memory=f"{pod_count * 2}Gi",
        pods=pod_count if dice.uses("pod limit", 0.2) else 110,
        resources={GPU: 2},
        labels={ZONE: dice.choice("abc")},
        taints=["dedicated:NoSchedule"] if dice.chance(0.1) else [],
    )


def _running(dice, name, host, minute):
    result = pod(
        name,
        cpu=dice.choice(("500m", "1", "1", "1200m")),
        memory=dice.choice(("1Gi", "2Gi")),
        requests={GPU: 1} if dice.chance(0.3) else {},
        namespace=_namespace(dice),
        labels=dice.labels(POD_LABELS, 0.85),
        nodeName=host,
        priorityClassName=dice.choices(list(_PRIORITIES), (2, 6, 4, 2, 1))[0],
        affinity=_anti_affinity(dice) if dice.uses("existing anti-affinity", 0.1) else {},
    )
    started = _EPOCH + timedelta(minutes=minute)
    return result | {"status": {"phase": "Running", "startTime": started.isoformat()}}


def _nominee(dice, host):
    """A pod that keeps its nomination: it fits nowhere, and may not look for other victims."""
    result = pod(
        f"nominee-{host}",
        cpu=dice.choice(("0", "1")),
        host_port=80 if dice.chance(0.2) else None,
        labels=dice.labels(POD_LABELS, 0.85),
        priorityClassName=f"patient-{dice.choice(list(_PRIORITIES))}",
        nodeSelector={"absent": "label"},
    )
    return result | {"status": {"nominatedNodeName": host}}


def _preemptor(dice, name):
    # A small pod has room, so only its other rules can call for victims.
    small = dice.chance(0.35)
    rule_chance = 0.55 if small else 0.2
    affinity = _anti_affinity(dice) if dice.chance(rule_chance) else {}
    if dice.chance(0.1):
        affinity["podAffinity"] = {rules.REQUIRED: [_term(dice)]}
    spread = _term(dice) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread |= dice.optional(0.5, minDomains=200)
    return pod(
        name,
        cpu=None if small else f"{dice.randint(12, 35)}00m",
        memory=None if small else f"{dice.randint(1, 5)}Gi",
        requests={GPU: dice.randint(1, 2)} if not small and dice.chance(0.2) else {},
        host_port=80 if dice.chance(rule_chance) else None,
        namespace=_namespace(dice),
        labels=dice.labels(POD_LABELS, 0.9),
        priorityClassName=dice.choices([*_PRIORITIES, "patient-top"], (0, 1, 4, 6, 4, 1))[0],
        affinity=affinity,
        topologySpreadConstraints=[spread] if dice.chance(rule_chance) else [],
        nodeSelector={ZONE: dice.choice("abc")} if dice.chance(rule_chance) else {},
    )


def _namespace(dice):
    return "side" if dice.chance(0.12) else "default"


def _term(dice):
    key = dice.choice((HOSTNAME, HOSTNAME, HOSTNAME, ZONE))
    return {"topologyKey": key, "labelSelector": rules.label_selector(dice)}


def _anti_affinity(dice):
    return {"podAntiAffinity": {rules.REQUIRED: [_term(dice)]}}


def _budget(dice, name, pods):
    disrupted = {item["metadata"]["name"]: _EPOCH.isoformat() for item in dice.some(pods, 0, 3)}
    return manifest(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        namespace=_namespace(dice),
        spec={"minAvailable": 1, **dice.optional(0.95, selector=rules.label_selector(dice))},
        status={"disruptionsAllowed": dice.choice((0, 0, 1, 2)), "disruptedPods": disrupted},
    )
