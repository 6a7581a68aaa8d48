import math

from prometheus_client import generate_latest

from berth.engine.instructions import Bind
from berth.model import volcano
from berth.runtime.health import _Collected
from berth.runtime.metrics import teams
from tests.support.claimed_gpus import DEVICES, holding, machine
from tests.support.devices import device_class
from tests.support.engine import Harness
from tests.support.gangs import gang, in_phase
from tests.support.manifests import manifest, node, pod
from tests.support.metrics import exposed, families, followed, values
from tests.support.quotas import GPU, quota, team_pod


def queue(name, **spec):
    return manifest(volcano.API_VERSION, "Queue", name, spec=spec)


def within(name):
    return {"annotations": {volcano.QUEUE_NAME: name}}


def aged(seconds, *manifests):
    """As of the time at which a harness starts."""
    minute, second = divmod(1000 - seconds, 60)
    for each in manifests:
        each["metadata"]["creationTimestamp"] = f"1970-01-01T00:{minute:02}:{second:02}Z"
    return manifests


def run(harness, metrics):
    for order in harness.run():
        if isinstance(order, Bind):
            metrics.bound(order, harness.now)


def gpu_node(name, model=None):
    return node(name, resources={GPU: 8}, labels={f"{GPU}.product": model} if model else {})


def test_use_and_share_include_the_queues_below():
    harness = Harness(
        node("a", cpu=12),
        queue("lab", weight=3),
        queue("shop"),
        queue("vision", parent="lab", deserved={"cpu": 5}, capability={"cpu": "7500m"}),
        queue("speech", parent="lab"),
        pod("v", cpu="1500m", nodeName="a", **within("vision")),
        pod("s", cpu=1, nodeName="a", **within("speech")),
    )
    found = values(followed(harness), "berth_queue_resource", "resource", "queue", "type")
    expected = {"lab used": 2.5, "lab share": 9, "shop used": 0, "shop share": 3}
    expected |= {"speech share": 2, "vision used": 1.5, "vision share": 7}
    expected |= {"vision deserved": 5, "vision capability": 7.5}
    assert {key: found[f"cpu {key}"] for key in expected} == expected
    assert "cpu speech deserved" not in found


def test_a_gang_is_one_waiting_job_and_a_gated_pod_is_none():
    harness = Harness(
        node("a"),
        queue("lab"),
        queue("vision", parent="lab"),
        queue("speech", parent="lab"),
        *aged(300, *gang("big", 3, cpu=64, **within("vision"))),
        *aged(200, pod("v", cpu=64, **within("vision"))),
        *aged(100, pod("s", cpu=64, **within("speech"))),
        *aged(900, pod("gated", schedulingGates=[{"name": "g"}], **within("speech"))),
        *gang("elastic", 6, min_member=2, on="aa", **within("speech")),
    )
    harness.run()
    metrics = followed(harness)
    jobs = values(metrics, "berth_queue_waiting_jobs", "queue")
    assert jobs == {"default": 0, "lab": 3, "vision": 2, "speech": 1}
    ages = values(metrics, "berth_queue_oldest_waiting_job_age_seconds", "queue")
    assert ages == {"default": 0, "lab": 300, "vision": 300, "speech": 100}


def test_each_job_that_starts_adds_one_wait():
    running, replacement = aged(700, *gang("old", 2, **within("lab")))
    harness = Harness(
        node("a", cpu=8),
        queue("lab"),
        *aged(100, *gang("new", 3, **within("lab"))),
        *aged(15, pod("single", **within("lab"))),
        in_phase(running, "Running"),
        replacement,
    )
    run(harness, metrics := followed(harness))
    assert values(metrics, "berth_pod_creation_to_binding_seconds_count") == {"": 5}
    name = "berth_queue_job_wait_seconds"
    assert values(metrics, f"{name}_sum", "queue") == {"default": 0, "lab": 115}
    buckets = values(metrics, f"{name}_bucket", "queue", "le")
    assert [buckets[f"lab {le}"] for le in (2.0, 15.0, 60.0, 300.0, "+Inf")] == [0, 1, 1, 2, 2]


def test_gpu_seconds_are_by_model_and_only_for_the_time_as_leader():
    on_a, on_b = (pod(f"on-{n}", requests={GPU: 2}, nodeName=n, **within("lab")) for n in "ab")
    harness, term = Harness(gpu_node("a", "A100"), gpu_node("b"), queue("lab"), on_a, on_b), [1]
    metrics = followed(harness, lambda: term[0])

    def after(seconds):
        harness.run(seconds)
        return values(metrics, "berth_queue_gpu_seconds_total", "queue", "resource", "model")

    assert after(0) == {f"lab {GPU} A100": 0, f"lab {GPU} ": 0}
    harness.run(10)
    harness.delete(on_b)
    assert after(20) == {f"lab {GPU} A100": 60, f"lab {GPU} ": 20}
    term[0] = 0
    assert after(100) == {}
    assert not any(name.startswith("berth_queue") for name in exposed(metrics))
    term[0] = 2
    after(0)
    assert after(5) == {f"lab {GPU} A100": 10, f"lab {GPU} ": 0}


def test_devices_are_reported_as_devices_and_shares_as_shares():
    served = pod("served", requests={GPU: 1}, nodeName="a", **within("lab"))
    share = holding("lab-p", "a", 0, memory="20Gi")
    harness = Harness(device_class(extendedResourceName=GPU), *machine("a"), queue("lab"))
    harness.apply(*share[::-1])
    metrics = followed(harness, lambda: 1)
    assert values(metrics, "berth_resource_allocatable", "resource")[DEVICES] == 4
    assert values(metrics, "berth_resource_requested", "resource")[DEVICES] == 0.25
    use = values(metrics, "berth_queue_resource", "queue", "resource", "type")
    assert use[f"lab {DEVICES} used"] == 0.25
    harness.apply(served)
    harness.run(20)
    seconds = values(metrics, "berth_queue_gpu_seconds_total", "queue", "resource", "model")
    assert seconds == {f"lab {DEVICES} ": 5 + 20}


def test_a_reservation_says_whose_it_is_and_when_its_room_is_free():
    limited = in_phase(pod("limited", cpu=3, activeDeadlineSeconds=500), "Running")
    limited["status"]["startTime"] = "1970-01-01T00:16:40Z"
    limited["spec"]["terminationGracePeriodSeconds"] = 20
    harness = Harness(
        node("a"), queue("lab"), limited, *aged(300, pod("big", cpu=4, **within("lab")))
    )
    harness.run()
    harness.apply(pod("small", cpu=1))
    harness.run()
    metrics, name = followed(harness), "berth_reservation_remaining_seconds"
    assert values(metrics, name, "queue", "owner") == {"lab default/big": 520}
    assert values(metrics, "berth_pods_behind_holds", "hold", "owner") == {"pod default/big": 1}


def test_without_queues_only_a_gangs_reservation_is_reported():
    harness = Harness(node("a"), pod("busy", cpu=3, nodeName="a"), *aged(300, *gang("g", 2)))
    run(harness, metrics := followed(harness))
    found = exposed(metrics)
    assert not any(found[name].samples for name in found if name.startswith("berth_queue"))
    remaining = values(metrics, "berth_reservation_remaining_seconds", "queue", "owner")
    assert remaining == {" default/g": math.inf}


def test_an_elastic_quota_is_a_queue_until_it_is_deleted():
    harness = Harness(node("a"), queue("lab"), quota("t", min=2), team_pod("t1"))
    run(harness, metrics := followed(harness))
    assert values(metrics, "berth_queue_job_wait_seconds_count", "queue")["t/quota"] == 1
    harness.delete(quota("t"))
    assert "t/quota" not in str(exposed(metrics))


def test_the_series_are_bounded_and_the_top_of_the_tree_is_kept(monkeypatch):
    monkeypatch.setattr(teams, "MOST_QUEUES", 3)
    many = {f"example.com/r{i}": 1 for i in range(40)}
    below = (queue(f"a{i}", parent="top") for i in range(5))
    metrics = followed(Harness(queue("top", capability=many), *below))
    assert values(metrics, "berth_queue_waiting_jobs", "queue").keys() == {"default", "top", "a0"}
    assert len(values(metrics, "berth_queue_resource", "resource")) == teams.MOST_RESOURCES


def test_what_was_collected_does_not_change_while_it_waits_to_be_written():
    harness = Harness(gpu_node("a"), queue("lab"))
    metrics = followed(harness)
    before, collected = exposed(metrics), _Collected(list(metrics.registry.collect()))
    harness.apply(pod("p", cpu=1, requests={GPU: 1}, **within("lab")))
    run(harness, metrics)
    written = families(generate_latest(collected).decode())
    names = [name for name in written if name.startswith("berth_queue")]
    assert [written[name] for name in names] == [before[name] for name in names]
