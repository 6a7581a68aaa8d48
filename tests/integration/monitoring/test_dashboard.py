import json
import math
import re

from berth.model import volcano
from tests.support.definitions import install_definitions
from tests.support.gangs import gang
from tests.support.manifests import manifest, namespace, node, pod, priority_class
from tests.support.outcomes import wait_until_bound, wait_until_refused
from tests.support.prometheus import FILES, Prometheus
from tests.support.quotas import GPU, quota, team_pod
from tests.support.waiting import wait_for

DASHBOARD = json.loads((FILES / "dashboard.json").read_text())
VARIABLES = {
    "$job": "berth",
    "$namespace": "system",
    "$__rate_interval": "10m",
    "$queue": "research",
}


def filled(expression):
    return re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], expression)


QUERIES = {
    panel["title"]: [filled(target["expr"]) for target in panel["targets"]]
    for panel in DASHBOARD["panels"]
    if panel["type"] != "row"
}
EXPECTED = {
    "Leaders": {"": 1},
    "Replicas up": {"": 2},
    "Pending pods": {"active": 0, "backoff": 0, "unschedulable": 2, "gated": 1},
    "Blocked pods by plugin": {"NodeResourcesFit": 1, "Coscheduling": 1, "SchedulingGates": 1},
    "Pods preempted in 5 minutes, by namespace": {"default": 1},
    "Requested of allocatable": {"cpu": 1, "memory": 0, "pods": 0.4, GPU: 0.25},
    "Nodes": {"": 1},
    "Gangs": {"waiting": 1, "running": 1, "below_minimum": 0},
    "Quota used of min": {"t cpu": 0.5},
    "Quota used of max": {"t cpu": 0.25},
    "Use": {"cpu": 2, "memory": 0, GPU: 2},
    "Used of share": {"cpu": 2, "memory": 0, GPU: 0.5},
    "Waiting jobs": {"": 1},
}
IN_QUEUE = {"annotations": {volcano.QUEUE_NAME: "research"}, "requests": {GPU: 1}}


def run_workload(api):
    victim = pod("victim", cpu=1, priorityClassName="low")
    api.create_all([team_pod("t1"), *gang("pair", 2, **IN_QUEUE), victim])
    for name in ("pair-0", "pair-1", "victim"):
        wait_until_bound(api, name)
    wait_until_bound(api, "t1", "t")
    api.create(pod("urgent", cpu=1))
    wait_until_bound(api, "urgent")
    gated = pod("gated", schedulingGates=[{"name": "example.com/hold"}])
    api.create_all([gated, pod("huge", cpu=64, **IN_QUEUE), *gang("short", 1, min_member=2)])
    wait_until_refused(api, "huge")
    wait_until_refused(api, "short-0")


def eventually(read, expected):
    """Prometheus trails the cluster by a scrape."""
    try:
        wait_for(lambda: read() == expected, "the next scrape")
    except AssertionError:
        assert read() == expected


def test_prometheus_answers_every_query_and_counts_the_standby_once(
    api, kubelet, start_berth, tmp_path
):
    install_definitions(api, "ElasticQuota", "Queue", "VolcanoPodGroup", "PodGroup")
    api.create(node("a", cpu=4, pods=10, resources={GPU: 8}))
    api.create_all([namespace("t"), priority_class("low", -1)])
    api.create(manifest(volcano.API_VERSION, "Queue", "research", spec={"weight": 1}))
    api.create(quota("t", min=2, max=4))
    # On a busy machine the default Lease could change hands, and split the counts.
    patient = {"leaderElection": {"leaseDuration": "90s", "renewDeadline": "60s"}}
    replicas = [start_berth(elect=True, wait=False, config=patient) for _ in range(2)]
    with Prometheus(tmp_path, [each.address for each in replicas]) as prometheus:
        query = prometheus.query
        for each in replicas:
            each.wait_until_ready()
        eventually(lambda: sorted(query("berth_leader").values()), [0, 1])
        run_workload(api)

        eventually(lambda: {title: query(QUERIES[title][0]) for title in EXPECTED}, EXPECTED)
        totals = {
            'scheduler_schedule_attempts_total{result="scheduled"}': 5,
            'scheduler_queue_incoming_pods_total{event="UnschedulablePodAdd"}': 7,
            "scheduler_preemption_victims_sum": 1,
            "berth_pod_creation_to_binding_seconds_count": 5,
            'berth_queue_job_wait_seconds_count{queue="research"}': 1,
            'berth_watch_fresh{resource="podgroups",api_version=~".*(x-k8s.io|volcano.sh).*"}': 4,
        }
        eventually(lambda: {name: query(f"sum({name})")[""] for name in totals}, totals)

        def without_data():
            return [
                expression
                for expressions in QUERIES.values()
                for expression in expressions
                if not any(map(math.isfinite, query(expression).values()))
            ]

        eventually(without_data, [])
        sampled = "scheduler_framework_extension_point_duration_seconds_count"
        assert query(f"sum by (extension_point) ({sampled}) > 0").keys() >= {"Filter", "Bind"}

        choices = {"job": ["berth"], "namespace": ["system"]}
        choices["queue"] = ["default", "research", "t/quota"]
        for variable in DASHBOARD["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            found = prometheus.ask(f"label/{label}/values", **{"match[]": filled(selector)})
            assert found == choices[variable["name"]]

        [group] = prometheus.ask("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        assert [rule["name"] for rule in group["rules"] if rule["state"] == "firing"] == []
