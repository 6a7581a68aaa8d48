import json
import signal
import time
from pathlib import Path

import pytest

from berth.runtime.usage.record import KEY
from tests.support.definitions import install_definitions
from tests.support.manifests import manifest, node, pod
from tests.support.outcomes import node_of, wait_until_bound, wait_until_refused
from tests.support.volcano import queue, queued
from tests.support.waiting import wait_for

HOME = ("berth-usage", "kube-system")


@pytest.fixture
def queues(api):
    install_definitions(api, "Queue")
    api.create_all([node("a"), queue("early"), queue("late")])


def store(api, text, **others):
    api.create(manifest("v1", "ConfigMap", HOME[0], namespace=HOME[1], data={KEY: text, **others}))


def stored(api):
    return json.loads(api.get("ConfigMap", *HOME)["data"][KEY])


def record(**averages):
    return json.dumps({"format": 1, "at": time.time(), "averages": averages, "added": []})


def contend(api):
    """With no history, the pod of the first queue would win the node."""
    for name in ("early", "late"):
        api.create(queued(name, name, cpu=4))


def use_the_node(api):
    api.create(queued("past", "early", cpu=4))
    wait_until_bound(api, "past")
    api.create(pod("probe", cpu=4))
    wait_until_refused(api, "probe")
    api.delete("Pod", "probe")


@pytest.mark.parametrize("crashes", [False, True])
def test_past_use_survives_a_restart(api, queues, start_berth, crashes):
    berth = start_berth(*[f"--plugin={Path(__file__).with_name('frequent_saves.py')}"] * crashes)
    use_the_node(api)
    if crashes:
        wait_for(lambda: '"early"' in str(api.list("ConfigMap", HOME[1])), "a periodic write")
        berth.send(signal.SIGKILL)
        berth.exit_status()
    else:
        assert berth.terminate() == 0
    assert stored(api)["averages"]["early"]["cpu"] > 0
    api.delete("Pod", "past")
    contend(api)
    start_berth()
    wait_until_refused(api, "early")
    wait_until_bound(api, "late")


def test_a_successor_reads_what_the_leader_wrote_before_it_let_go(api, queues, proxy, start_berth):
    store(api, record(early={"cpu": 3000}), other="kept")
    leader = start_berth(elect=True)
    leader.wait_for_log("Scheduling pods")
    standby = start_berth(elect=True, kubeconfig=proxy.kubeconfig)
    assert "past use" not in standby.output
    before = stored(api)["at"]
    assert leader.terminate() == 0
    standby.wait_for_log("Scheduling pods")
    assert stored(api)["at"] > before
    assert standby.terminate() == 0
    assert len(proxy.seen("patch", "configmaps")) == 1
    assert stored(api)["averages"]["early"]["cpu"] == pytest.approx(3000, rel=0.01)
    assert api.get("ConfigMap", *HOME)["data"]["other"] == "kept"


def test_an_unreadable_record_is_replaced(api, queues, start_berth):
    store(api, record(early={"cpu": 3000}, late={"cpu": -1}))
    contend(api)
    berth = start_berth()
    wait_until_bound(api, "early")
    assert berth.terminate() == 0
    assert berth.output.count("Fair share starts afresh") == 1
    assert stored(api)["averages"].keys() == {"early", "root"}


@pytest.mark.parametrize("fault", [{"hold": True}, {"status": 403}])
def test_a_record_that_is_out_of_reach_is_read_later(api, queues, proxy, start_berth, fault):
    store(api, record(early={"cpu": 3000}))
    failing = proxy.inject("get", "configmaps", **fault)
    berth = start_berth(kubeconfig=proxy.kubeconfig)
    api.create(pod("full", cpu=4))
    wait_until_bound(api, "full")
    # The run times are read from the same ConfigMap.
    wait_for(lambda: len(failing.hits) > 2, "another try")
    assert berth.output.count("Fair share starts afresh") == ("status" in fault)
    failing.lift()
    berth.wait_for_log("Read the queues' past use")
    contend(api)
    for name in ("early", "late"):
        wait_until_refused(api, name)
    api.delete("Pod", "full")
    wait_until_bound(api, "late")
    assert not node_of(api, "early")


def test_a_cluster_without_queues_has_no_record(api, proxy, start_berth):
    api.create_all([node("a"), pod("p")])
    berth = start_berth(kubeconfig=proxy.kubeconfig)
    wait_until_bound(api, "p")
    assert berth.terminate() == 0
    # Forecasts read the run times that the ConfigMap may have.
    assert {each.verb for each in proxy.requests if each.resource == "configmaps"} <= {"get"}
